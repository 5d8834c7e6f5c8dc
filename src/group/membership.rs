//! What a process holds while it is in a session, and joining one through a directory.

use super::JoinSpec;
use super::handshake::{self, Hello, Members};
use super::heartbeat::HasEnded;
use super::private_dir::PrivateDir;
use super::{RunDirs, files};
use crate::error::Error;
use crate::interrupt;
use crate::poll::poll;
use std::any::Any;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub struct Membership {
    pub members: Members,
    /// Where the session meets, in words.
    pub place: String,
    /// Kept until this process leaves, since the others depend on it: its lock, or rank 0's server.
    pub _guard: Box<dyn Any>,
    pub dirs: RunDirs,
}

fn lock_path(folder: &Path, rank: usize) -> PathBuf {
    folder.join(format!("lock.{rank}"))
}

/// Locks this rank's file, which keeps a second process from taking the rank and shows the others that this one is
/// alive. Also tells whether the file system has locks.
fn lock_rank(folder: &Path, spec: &JoinSpec) -> Result<(File, bool), Error> {
    let path = lock_path(folder, spec.rank);
    let lock = File::options().read(true).append(true).create(true).open(&path);
    let lock = lock.map_err(|error| files::unwritable(&path, &error))?;
    // Retried, since a process of the previous run may hold the lock for a moment longer.
    let locked = poll(Duration::from_millis(300), || match lock.try_lock() {
        Err(TryLockError::WouldBlock) => interrupt::check().map(|()| None),
        other => Ok(Some(other.is_ok())),
    })?;
    let role = &spec.roles[spec.rank];
    let remedy = if spec.may_span_hosts { "job its own --join directory" } else { "pair its own --session" };
    let taken = || format!("another {role} is already running in {}\ntry: give each {remedy}", folder.display());
    Ok((lock, locked.ok_or_else(|| Error::Usage(taken()))?))
}

impl Membership {
    /// Calls `waiting` with the directory at every poll, until all ranks have come.
    pub fn in_directory(
        parent: Option<&Path>,
        name: &str,
        spec: &JoinSpec,
        waiting: &dyn Fn(&Path),
    ) -> Result<(Self, HasEnded), Error> {
        let mut dir = PrivateDir::enter(parent, name)?;
        dir.all_on_this_host = parent.is_none() || !spec.may_span_hosts;
        let folder = dir.path.clone();
        let place = folder.display().to_string();
        let (lock, locks_work) = lock_rank(&folder, spec)?;
        let own = Hello::new(spec.roles.len());
        let waiting = || waiting(&folder);
        let members = match spec.rank {
            0 => Some(handshake::lead(&folder, &own, spec.own_wait(), &waiting)?),
            rank => handshake::follow(&folder, rank, &own, spec.own_wait(), &waiting)?,
        };
        let members = members.ok_or_else(|| spec.never_came(&spec.roles[0], &place))?;
        let nonce = spec.admit(&members, &own, &place)?;

        let is_here = |member: &Option<Hello>| locks_work && member.as_ref().is_some_and(|it| it.node == own.node);
        let has_trusted_lock: Vec<_> = members.iter().map(is_here).collect();
        dir.all_on_this_host = !has_trusted_lock.contains(&false);
        let has_ended = Box::new(move |rank: usize| {
            has_trusted_lock[rank] && File::open(lock_path(&folder, rank)).is_ok_and(|it| it.try_lock_shared().is_ok())
        });
        let dirs = RunDirs::in_directory(dir, &nonce)?;
        Ok((Self { members, place, _guard: Box::new(lock), dirs }, has_ended))
    }
}
