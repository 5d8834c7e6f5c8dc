//! Noticing that a process of the session has died or stopped.
//!
//! On one host a dropped lock shows death at once, across PID namespaces too. Heartbeats show the rest.

use super::{FAULT_FILE, abort, files};
use crate::error::{Fault, Outcome};
use crate::model::Cause;
use crate::poll::Stopwatch;
use crate::{interrupt, units};
use std::cell::{Cell, RefCell};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

const BEAT_INTERVAL: Duration = Duration::from_millis(100);

struct WatchedPeer {
    rank: usize,
    name: String,
    lock: Option<PathBuf>,
    last_beat: Cell<u64>,
    /// When its beat last changed, by `Heartbeat::clock`.
    last_heard: Cell<Duration>,
}

pub struct Heartbeat {
    folder: PathBuf,
    rank: usize,
    name: String,
    watched: Vec<WatchedPeer>,
    beats: Cell<u64>,
    clock: RefCell<Stopwatch>,
    last_beat: Cell<Duration>,
    timeout: Duration,
}

impl Heartbeat {
    /// `lock_of` gives a rank's lock file, where its lock can be trusted.
    pub(super) fn new(
        folder: &Path,
        rank: usize,
        names: &[String],
        lock_of: impl Fn(usize) -> Option<PathBuf>,
        timeout: Duration,
    ) -> Self {
        // Rank 0 watches everyone and they watch it, so that the cost grows no faster than the job.
        let watched = (0..names.len()).filter(|&other| (other == 0) != (rank == 0)).map(|other| WatchedPeer {
            rank: other,
            name: names[other].clone(),
            lock: lock_of(other),
            last_beat: Cell::default(),
            last_heard: Cell::default(),
        });

        Self {
            folder: folder.into(),
            rank,
            name: names[rank].clone(),
            watched: watched.collect(),
            beats: Cell::default(),
            clock: RefCell::new(Stopwatch::read_every(2 * BEAT_INTERVAL)),
            last_beat: Cell::default(),
            timeout,
        }
    }

    fn beat_file(&self, rank: usize) -> PathBuf {
        self.folder.join(format!("beat.{rank}"))
    }

    /// Writes this process's beat when it is due. Fails once any process is known to be lost.
    pub fn check(&self) -> Outcome {
        if interrupt::check().is_err() {
            return Err(self.report(Fault::failed(format!("{} was interrupted", self.name))));
        }
        let now = self.clock.borrow_mut().elapsed();
        if now - self.last_beat.get() >= BEAT_INTERVAL {
            self.last_beat.set(now);
            self.beats.set(self.beats.get() + 1);
            match files::publish(&self.beat_file(self.rank), &self.beats.get()) {
                // On a full file system no process can write its beat. Report that, rather than a stall.
                Err(no_room) if !no_room.status.is_failure() => return Err(self.report(no_room)),
                _ => {}
            }
            files::refresh(&self.folder);

            self.watched.iter().try_for_each(|peer| self.check_peer(peer, now)).map_err(|fault| self.report(fault))?;
        }
        files::read(&self.folder.join(FAULT_FILE)).map_or(Ok(()), Err)
    }

    /// Ends the run for the whole session.
    pub(super) fn report(&self, fault: Fault) -> Fault {
        abort(&self.folder, fault)
    }

    fn check_peer(&self, peer: &WatchedPeer, now: Duration) -> Outcome {
        let lock = peer.lock.as_ref().and_then(|path| File::open(path).ok());
        if lock.is_some_and(|lock| lock.try_lock_shared().is_ok()) {
            return Err(
                Fault::failed(format!("{} is gone: its process has ended", peer.name)).caused_by(Cause::ProcessLost)
            );
        }
        let beat = files::read(&self.beat_file(peer.rank)).unwrap_or(peer.last_beat.get());
        if peer.last_beat.replace(beat) != beat {
            peer.last_heard.set(now);
        }
        if now - peer.last_heard.get() > self.timeout + 2 * BEAT_INTERVAL {
            let waited = units::duration(self.timeout);
            return Err(Fault::waited_for(
                Some(peer.rank),
                format!("{} stalled: no sign of life for {waited}", peer.name),
            ));
        }
        Ok(())
    }
}
