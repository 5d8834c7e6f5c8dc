//! Noticing that a process of the company has died or stopped.
//!
//! On one host a dropped lock shows death at once, across PID namespaces too. Heartbeats show the rest.

use super::{FAULT_FILE, files, give_up};
use crate::error::{Fault, Outcome};
use crate::{interrupt, units};
use std::cell::Cell;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const BEAT_INTERVAL: Duration = Duration::from_millis(100);

struct Peer {
    rank: usize,
    name: String,
    seat: Option<PathBuf>,
    last_beat: Cell<u64>,
    silence: Cell<Duration>,
}

pub struct Presence {
    folder: PathBuf,
    rank: usize,
    name: String,
    watched: Vec<Peer>,
    beats: Cell<u64>,
    last_look: Cell<Instant>,
    timeout: Duration,
}

impl Presence {
    /// `seat_of` gives a rank's lock file, where its lock can be trusted.
    pub(super) fn new(
        folder: &Path,
        rank: usize,
        names: &[String],
        seat_of: impl Fn(usize) -> Option<PathBuf>,
        timeout: Duration,
    ) -> Self {
        // Rank 0 watches everyone and they watch it, so that the cost grows no faster than the job.
        let watched = (0..names.len()).filter(|&other| (other == 0) != (rank == 0)).map(|other| Peer {
            rank: other,
            name: names[other].clone(),
            seat: seat_of(other),
            last_beat: Cell::default(),
            silence: Cell::default(),
        });
        let (beats, last_look) = (Cell::default(), Cell::new(Instant::now()));
        Self {
            folder: folder.into(),
            rank,
            name: names[rank].clone(),
            watched: watched.collect(),
            beats,
            last_look,
            timeout,
        }
    }

    fn beat_file(&self, rank: usize) -> PathBuf {
        self.folder.join(format!("beat.{rank}"))
    }

    /// Shows that this process lives, and fails from the moment that anyone is known to be lost.
    pub fn check(&self) -> Outcome {
        if interrupt::check().is_err() {
            return Err(self.report(Fault::failed(format!("{} was interrupted", self.name))));
        }
        let since = self.last_look.get().elapsed();
        if since >= BEAT_INTERVAL {
            self.last_look.set(Instant::now());
            self.beats.set(self.beats.get() + 1);
            match files::publish(&self.beat_file(self.rank), &self.beats.get()) {
                // On a full file system all fall silent, and none has stalled.
                Err(no_room) if !no_room.status.is_failure() => return Err(self.report(no_room)),
                _ => {}
            }
            files::refresh(&self.folder);
            // Time in which this process itself was stopped is not the peer's silence.
            let listened = since.min(4 * BEAT_INTERVAL);
            self.watched
                .iter()
                .try_for_each(|peer| self.look_at(peer, listened))
                .map_err(|fault| self.report(fault))?;
        }
        files::read(&self.folder.join(FAULT_FILE)).map_or(Ok(()), Err)
    }

    /// Ends the run for the whole company.
    pub(super) fn report(&self, fault: Fault) -> Fault {
        give_up(&self.folder, fault)
    }

    fn look_at(&self, peer: &Peer, listened: Duration) -> Outcome {
        let seat = peer.seat.as_ref().and_then(|path| File::open(path).ok());
        if seat.is_some_and(|seat| seat.try_lock_shared().is_ok()) {
            return Err(Fault::failed(format!("{} is gone: its process has ended", peer.name)));
        }
        let beat = files::read(&self.beat_file(peer.rank)).unwrap_or(peer.last_beat.get());
        let silent = peer.last_beat.replace(beat) == beat;
        peer.silence.set(if silent { peer.silence.get() + listened } else { Duration::ZERO });
        if peer.silence.get() > self.timeout + 2 * BEAT_INTERVAL {
            let waited = units::duration(self.timeout);
            return Err(Fault::timeout(format!("{} stalled: no sign of life for {waited}", peer.name)));
        }
        Ok(())
    }
}
