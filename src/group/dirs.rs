//! The directories of one run.

use super::files;
use super::rendezvous::{self, Rendezvous};
use crate::error::Error;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Folders {
    pub messages: PathBuf,
    /// For the host route's files. Drivers pin a mapped file only on a tmpfs.
    pub memory: PathBuf,
}

impl Folders {
    pub fn of_case(&self, number: u64) -> PathBuf {
        self.messages.join(format!("case-{number}"))
    }
}

/// Keeps a run's directories for as long as it lives.
pub struct RunDirs {
    pub folders: Folders,
    pub(super) rendezvous: Rendezvous,
    _memory: Option<Rendezvous>,
}

pub(super) fn fresh_nonce() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// Equal for processes under one kernel, whatever their containers.
pub(super) fn boot_id() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().into())
}

impl RunDirs {
    /// For a run whose ranks are all started by this process.
    pub fn private(parent: Option<&Path>) -> Result<Self, Error> {
        // Other hosts may use `parent` too, and locks say nothing about their runs.
        let kind = format!("run-{:.8}-", boot_id().unwrap_or_else(fresh_nonce));
        let nonce = fresh_nonce();
        parent.inspect(|parent| rendezvous::remove_stale(parent, &kind));
        Self::within(Rendezvous::enter(parent, &(kind + &nonce))?, &nonce)
    }

    pub(super) fn within(rendezvous: Rendezvous, nonce: &str) -> Result<Self, Error> {
        let messages = rendezvous.path.join(nonce);
        std::fs::create_dir_all(&messages).map_err(|error| files::unwritable(&messages, &error))?;
        let on_tmpfs = rustix::fs::statfs(&messages).is_ok_and(|system| system.f_type == TMPFS_MAGIC);
        let memory = (!on_tmpfs).then(|| Rendezvous::enter(None, &format!("memory-{nonce}"))).transpose()?;
        let folders = Folders { memory: memory.as_ref().map_or(&messages, |memory| &memory.path).clone(), messages };
        Ok(Self { folders, rendezvous, _memory: memory })
    }
}
