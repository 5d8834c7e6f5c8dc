//! A directory as the transport of a store.

use super::files::{self, draft, replace, unwritable};
use super::store::Transport;
use crate::error::Outcome;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::PathBuf;

/// A prefix is a folder in it, and a value is the file `KEY.WRITER`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Directory(pub PathBuf);

impl Directory {
    fn folder(&self, prefix: &str) -> PathBuf {
        self.0.join(prefix).components().collect()
    }

    fn file(&self, prefix: &str, key: &str, writer: usize) -> PathBuf {
        self.folder(prefix).join(format!("{key}.{writer}"))
    }
}

impl Transport for Directory {
    fn open(&self, prefix: &str) -> Outcome {
        let folder = self.folder(prefix);
        fs::create_dir_all(&folder).map_err(|error| unwritable(&folder, &error))
    }

    fn clear(&self, prefix: &str) {
        fs::remove_dir_all(self.folder(prefix)).ok();
    }

    fn receive(&self) {}

    fn refresh(&self, prefix: &str) -> Outcome {
        files::refresh(&self.folder(prefix));
        Ok(())
    }

    fn set(&self, prefix: &str, key: &str, writer: usize, value: &[u8]) -> Outcome {
        replace(&self.file(prefix, key, writer), value)
    }

    fn set_if_absent(&self, prefix: &str, key: &str, value: &[u8]) -> Option<Vec<u8>> {
        let path = self.file(prefix, key, 0);
        draft(&path, value).and_then(|file| Ok(file.persist_noclobber(&path)?)).ok();
        fs::read(path).ok()
    }

    fn delete(&self, prefix: &str, key: &str, writer: usize) {
        fs::remove_file(self.file(prefix, key, writer)).ok();
    }

    fn get(&self, prefix: &str, key: &str, writer: usize) -> Option<Vec<u8>> {
        fs::read(self.file(prefix, key, writer)).ok()
    }

    fn unsubscribe(&self, _prefix: &str, _key: &str) {}

    fn is_complete(&self, prefix: &str, key: &str, writers: usize) -> bool {
        (0..writers).all(|writer| self.file(prefix, key, writer).exists())
    }
}
