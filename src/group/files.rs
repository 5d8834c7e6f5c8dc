//! Values as files that are either whole or absent, and a directory of such files as a transport.

use super::board::Transport;
use crate::error::{Fault, Outcome};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

pub fn unwritable(path: &Path, error: &io::Error) -> Fault {
    Fault::no_resource(format!("cannot write {}: {error}", path.display()))
}

pub fn free_bytes(folder: &Path) -> io::Result<u64> {
    let system = rustix::fs::statvfs(folder)?;
    // A tmpfs without a limit reports no blocks at all.
    Ok(if system.f_blocks == 0 { u64::MAX } else { system.f_bavail * system.f_frsize })
}

fn draft(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(path.parent().expect("a file is in a folder"))?;
    file.write_all(bytes)?;
    Ok(file)
}

fn replace(path: &Path, bytes: &[u8]) -> Outcome {
    let published = draft(path, bytes).and_then(|file| Ok(file.persist(path)?));
    published.map(drop).map_err(|error| unwritable(path, &error))
}

pub fn publish(path: &Path, value: &impl Serialize) -> Outcome {
    replace(path, &serde_json::to_vec(value).map_err(|error| unwritable(path, &error.into()))?)
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// NFS remembers that a name was missing until its folder is opened again.
pub fn refresh(folder: &Path) {
    fs::read_dir(folder).ok();
}

/// A board is a folder in it, and a post is the file `SUBJECT.AUTHOR`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Directory(pub PathBuf);

impl Directory {
    fn folder(&self, board: &str) -> PathBuf {
        self.0.join(board).components().collect()
    }

    fn file(&self, board: &str, subject: &str, author: usize) -> PathBuf {
        self.folder(board).join(format!("{subject}.{author}"))
    }
}

impl Transport for Directory {
    fn open(&self, board: &str) -> Outcome {
        let folder = self.folder(board);
        fs::create_dir_all(&folder).map_err(|error| unwritable(&folder, &error))
    }

    fn clear(&self, board: &str) {
        fs::remove_dir_all(self.folder(board)).ok();
    }

    fn receive(&self) {}

    fn refresh(&self, board: &str) -> Outcome {
        refresh(&self.folder(board));
        Ok(())
    }

    fn post(&self, board: &str, subject: &str, author: usize, value: &[u8]) -> Outcome {
        replace(&self.file(board, subject, author), value)
    }

    fn post_first(&self, board: &str, subject: &str, value: &[u8]) -> Option<Vec<u8>> {
        let path = self.file(board, subject, 0);
        draft(&path, value).and_then(|file| Ok(file.persist_noclobber(&path)?)).ok();
        fs::read(path).ok()
    }

    fn withdraw(&self, board: &str, subject: &str, author: usize) {
        fs::remove_file(self.file(board, subject, author)).ok();
    }

    fn read(&self, board: &str, subject: &str, author: usize) -> Option<Vec<u8>> {
        fs::read(self.file(board, subject, author)).ok()
    }

    fn unfollow(&self, _board: &str, _subject: &str) {}

    fn is_complete(&self, board: &str, subject: &str, authors: usize) -> bool {
        (0..authors).all(|author| self.file(board, subject, author).exists())
    }
}
