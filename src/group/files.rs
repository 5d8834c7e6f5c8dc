//! Values as files that are either whole or absent: each is written under a temporary name, and renamed.

use crate::error::{Fault, Outcome};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use tempfile::NamedTempFile;

pub fn unwritable(path: &Path, error: &io::Error) -> Fault {
    Fault::no_resource(format!("cannot write {}: {error}", path.display()))
}

pub fn free_bytes(folder: &Path) -> io::Result<u64> {
    let system = rustix::fs::statvfs(folder)?;
    // A tmpfs without a limit reports no blocks at all.
    Ok(if system.f_blocks == 0 { u64::MAX } else { system.f_bavail * system.f_frsize })
}

/// A temporary file beside `path`.
pub fn draft(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(path.parent().expect("a file is in a folder"))?;
    file.write_all(bytes)?;
    Ok(file)
}

pub fn replace(path: &Path, bytes: &[u8]) -> Outcome {
    let published = draft(path, bytes).and_then(|file| Ok(file.persist(path)?));
    published.map(drop).map_err(|error| unwritable(path, &error))
}

pub fn publish(path: &Path, value: &impl Serialize) -> Outcome {
    replace(path, &serde_json::to_vec(value).map_err(|error| unwritable(path, &error.into()))?)
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Opens the folder again, since NFS otherwise remembers that a name was missing.
pub fn refresh(folder: &Path) {
    fs::read_dir(folder).ok();
}
