//! The directories of one run.

use super::board::{Board, Medium};
use super::files::{self, Directory};
use super::rendezvous::{self, Rendezvous};
use crate::error::Error;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;

#[derive(Clone, Serialize, Deserialize)]
pub struct Folders {
    pub messages: Board,
    /// The private directory that the ranks of this node have in common. It is on a tmpfs, because drivers pin a mapped
    /// file only there.
    pub memory: PathBuf,
}

impl Folders {
    pub fn of_case(&self, number: u64) -> Board {
        self.messages.within(&format!("case-{number}"))
    }
}

/// Keeps a run's directories for as long as it lives.
pub struct RunDirs {
    pub folders: Folders,
    rendezvous: Rendezvous,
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
        let folders = Folders {
            memory: memory.as_ref().map_or(&messages, |memory| &memory.path).clone(),
            messages: Board::new(Medium::Directory(Directory(messages))),
        };
        Ok(Self { folders, rendezvous, _memory: memory })
    }

    /// For a job whose messages need no directory: one on each node, which the ranks there have in common.
    pub(super) fn beside(messages: Board, nonce: &str) -> Result<Self, Error> {
        let rendezvous = Rendezvous::enter(None, &format!("memory-{nonce}"))?;
        Ok(Self { folders: Folders { messages, memory: rendezvous.path.clone() }, rendezvous, _memory: None })
    }

    /// Locks then cannot tell who leaves last, so one process must call `remove`.
    pub(super) fn is_shared_by_hosts(&self) -> bool {
        !self.rendezvous.all_on_this_host
    }

    pub(super) fn remove(&self) {
        rendezvous::remove_if_ours(&self.rendezvous.path);
    }
}
