//! The directories of one run.

use super::directory::Directory;
use super::files;
use super::private_dir::{self, PrivateDir};
use super::store::{AnyTransport, Store};
use crate::error::Error;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;

/// What the processes of a run have in common.
#[derive(Clone, Serialize, Deserialize)]
pub struct Workspace {
    pub store: Store,
    /// The private directory that the ranks of this node have in common. It is on a tmpfs, because drivers pin a mapped
    /// file only there.
    pub memory_dir: PathBuf,
}

impl Workspace {
    pub fn store_of_case(&self, number: u64) -> Store {
        self.store.prefixed(&format!("case-{number}"))
    }
}

/// Keeps a run's directories for as long as it lives.
pub struct RunDirs {
    pub workspace: Workspace,
    dir: PrivateDir,
    /// A second directory, where the first is not on a tmpfs.
    _memory: Option<PrivateDir>,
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
        // The name has the boot id, so that only this host's stale runs are removed. Locks say nothing about other
        // hosts.
        let kind = format!("run-{:.8}-", boot_id().unwrap_or_else(fresh_nonce));
        let nonce = fresh_nonce();
        parent.inspect(|parent| private_dir::remove_stale(parent, &kind));
        Self::in_directory(PrivateDir::enter(parent, &(kind + &nonce))?, &nonce)
    }

    /// For a run whose store is in `dir`.
    pub(super) fn in_directory(dir: PrivateDir, nonce: &str) -> Result<Self, Error> {
        let folder = dir.path.join(nonce);
        std::fs::create_dir_all(&folder).map_err(|error| files::unwritable(&folder, &error))?;
        let on_tmpfs = rustix::fs::statfs(&folder).is_ok_and(|system| system.f_type == TMPFS_MAGIC);
        let memory = (!on_tmpfs).then(|| PrivateDir::enter(None, &format!("memory-{nonce}"))).transpose()?;
        let workspace = Workspace {
            memory_dir: memory.as_ref().map_or(&folder, |memory| &memory.path).clone(),
            store: Store::new(AnyTransport::Directory(Directory(folder))),
        };
        Ok(Self { workspace, dir, _memory: memory })
    }

    /// For a run whose store is reached over TCP. Each node gets a directory, for shared memory alone.
    pub(super) fn over_tcp(store: Store, nonce: &str) -> Result<Self, Error> {
        let dir = PrivateDir::enter(None, &format!("memory-{nonce}"))?;
        Ok(Self { workspace: Workspace { store, memory_dir: dir.path.clone() }, dir, _memory: None })
    }

    /// If it is, locks cannot tell who leaves last, so one process must call `remove`.
    pub(super) fn is_shared_by_hosts(&self) -> bool {
        !self.dir.all_on_this_host
    }

    pub(super) fn remove(&self) {
        private_dir::remove_if_ours(&self.dir.path);
    }
}
