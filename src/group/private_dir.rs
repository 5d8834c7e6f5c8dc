//! A private directory that lasts as long as someone uses it.
//!
//! Each user holds a shared lock on the directory itself. Whoever can lock it exclusively is alone, and removes it.

use super::files;
use crate::error::Error;
use crate::poll::poll;
use crate::units;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const SHARED_MEMORY: &str = "/dev/shm";
/// The sticky bit does nothing on a private directory. It marks those that we made, from the moment that they exist.
const OWN_MODE: u32 = 0o1700;
const LEAST_ROOM: u64 = 256 * units::KIB;

pub struct PrivateDir {
    pub path: PathBuf,
    lock: File,
    /// Only then is it removed when dropped: locks say nothing about users on other hosts.
    pub all_on_this_host: bool,
}

fn own_uid() -> u32 {
    rustix::process::geteuid().as_raw()
}

fn prefix() -> String {
    format!("p2pbench-{}-", own_uid())
}

fn is_still_at(folder: &File, path: &Path) -> bool {
    matches!((folder.metadata(), path.symlink_metadata()), (Ok(held), Ok(named)) if held.ino() == named.ino())
}

fn remove_if_unused(path: &Path) {
    if let Ok(folder) = File::open(path)
        && folder.try_lock().is_ok()
        && is_still_at(&folder, path)
    {
        remove_if_ours(path);
    }
}

pub(super) fn remove_if_ours(path: &Path) {
    if path.symlink_metadata().is_ok_and(|folder| folder.mode() & 0o1777 == OWN_MODE) {
        fs::remove_dir_all(path).ok();
    }
}

/// Clears what killed runs left in `parent` under names that begin with `kind`.
pub(super) fn remove_stale(parent: &Path, kind: &str) {
    let prefix = prefix() + kind;
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_ours = entry.metadata().is_ok_and(|found| found.is_dir() && found.uid() == own_uid());
        if is_ours && entry.file_name().to_string_lossy().starts_with(&prefix) {
            remove_if_unused(&entry.path());
        }
    }
}

/// Refuses other owners, who could swap the memory handles that pass through the directory.
fn check_owner(owner: u32, allowed: &[u32]) -> io::Result<()> {
    if allowed.contains(&owner) {
        return Ok(());
    }
    Err(io::Error::other(format!("it is owned by user {owner}, and you are user {}", own_uid())))
}

/// Refuses a full file system beforehand, since ranks report their faults through files.
fn require_room(parent: &Path) -> Result<(), Error> {
    match files::free_bytes(parent) {
        Ok(free) if free < LEAST_ROOM => {
            let parent = parent.display();
            let free = units::size(free);
            let advice = "try: free some space, or enlarge it (with Docker, --shm-size)";
            Err(Error::Unmeasured(format!("cannot meet in {parent}: only {free} is free\n{advice}")))
        }
        _ => Ok(()),
    }
}

/// `None` if its last user is removing it just now.
fn try_enter(path: &Path) -> io::Result<Option<File>> {
    let opened = match DirBuilder::new().mode(OWN_MODE).create(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => path
            .symlink_metadata()
            .and_then(|found| check_owner(found.uid(), &[own_uid()]))
            .and_then(|()| File::open(path)),
    };
    let folder = match opened {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other?,
    };
    // Errors are ignored: on a file system without locks, no other run can lock the directory to remove it.
    let being_removed = matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock));
    Ok((!being_removed && is_still_at(&folder, path)).then_some(folder))
}

impl PrivateDir {
    /// Enters the directory for `name` under `parent`, by default in shared memory.
    pub fn enter(parent: Option<&Path>, name: &str) -> Result<Self, Error> {
        remove_stale(SHARED_MEMORY.as_ref(), "");
        let refuse = |path: &Path, cause: &dyn std::fmt::Display| {
            let message = format!(
                "cannot meet in {}: {cause}\ntry: name a directory of your own with --rendezvous",
                path.display()
            );
            if parent.is_some() || path.parent() == Some(SHARED_MEMORY.as_ref()) && path.exists() {
                Error::Usage(message)
            } else {
                Error::Unmeasured(message)
            }
        };
        let parent = parent.unwrap_or(SHARED_MEMORY.as_ref());
        fs::create_dir_all(parent)
            .and_then(|()| check_owner(parent.metadata()?.uid(), &[own_uid(), 0]))
            .map_err(|error| refuse(parent, &error))?;
        require_room(parent)?;
        let path = parent.join(prefix() + name);
        let lock = poll(Duration::from_secs(5), || try_enter(&path)).map_err(|error| refuse(&path, &error))?;
        let lock = lock.ok_or_else(|| refuse(&path, &"it is a link, or another process keeps it locked"))?;
        Ok(Self { path, lock, all_on_this_host: true })
    }
}

impl Drop for PrivateDir {
    fn drop(&mut self) {
        self.lock.unlock().ok();
        if self.all_on_this_host {
            remove_if_unused(&self.path);
        }
    }
}
