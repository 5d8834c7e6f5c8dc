//! Values as files that are either whole or absent.

use crate::error::{Fault, Outcome};
use serde::Serialize;
use serde::de::DeserializeOwned;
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

fn draft(path: &Path, value: &impl Serialize) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(path.parent().expect("a file is in a folder"))?;
    file.write_all(&serde_json::to_vec(value)?)?;
    Ok(file)
}

pub fn publish(path: &Path, value: &impl Serialize) -> Outcome {
    let published = draft(path, value).and_then(|file| Ok(file.persist(path)?));
    published.map(drop).map_err(|error| unwritable(path, &error))
}

/// Fails if the file is there already.
pub fn publish_first(path: &Path, value: &impl Serialize) -> io::Result<()> {
    draft(path, value)?.persist_noclobber(path)?;
    Ok(())
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

/// NFS remembers that a name was missing until its folder is opened again.
pub fn refresh(folder: &Path) {
    std::fs::read_dir(folder).ok();
}
