//! Noticing that a process of the session has died or stopped.
//!
//! A dropped lock or a closed connection shows death at once, across PID namespaces too. Heartbeats show the rest.
//! Rank 0 watches everyone and they watch it, so that the cost grows no faster than the job.

use super::{JoinSpec, OnLoss, Store};
use crate::error::{Fault, Outcome};
use crate::model::Cause;
use crate::poll::Stopwatch;
use crate::{interrupt, units};
use serde::{Deserialize, Serialize};
use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// Rank 0 reads every beat, so a large job beats more slowly.
const INTERVAL_PER_RANK: Duration = Duration::from_micros(100);
/// For how many timeouts a process may be busy. It is then taken to be stuck, as on a dead file server.
const BUSY_TIMEOUTS: f64 = 10.0;
/// The key under which rank 0 lists the lost ranks.
const LOSSES: &str = "lost";

/// The ranks that a session goes on without, and what happened to each.
pub type Losses = BTreeMap<usize, Fault>;

/// Whether a rank's process is known to have ended.
pub(super) type HasEnded = Box<dyn Fn(usize) -> bool>;

#[derive(Serialize, Deserialize)]
enum Beat {
    Alive(u64),
    Quit(Fault),
}

struct WatchedPeer {
    rank: usize,
    name: String,
    last_beat: Cell<u64>,
    /// When its beat last changed, by `Heartbeat::clock`.
    last_heard: Cell<Duration>,
}

pub struct Heartbeat {
    store: Store,
    rank: usize,
    name: String,
    on_loss: OnLoss,
    watched: Vec<WatchedPeer>,
    has_ended: HasEnded,
    losses: RefCell<Losses>,
    beats: AtomicU64,
    clock: RefCell<Stopwatch>,
    last_beat: Cell<Duration>,
    interval: Duration,
    timeout: Duration,
}

/// Rank 0 has a key to itself, so that those who watch it are not sent everyone's beats.
fn beat_key(rank: usize) -> &'static str {
    if rank == 0 { "lead-beat" } else { "beat" }
}

fn send_beat(store: &Store, rank: usize, beats: &AtomicU64) -> Outcome {
    store.set(beat_key(rank), rank, &Beat::Alive(beats.fetch_add(1, Ordering::Relaxed) + 1))
}

impl Heartbeat {
    /// `absent` are the ranks that never came.
    pub(super) fn new(store: Store, spec: &JoinSpec, has_ended: HasEnded, absent: Losses) -> Self {
        let JoinSpec { rank, ref roles, timeout, on_loss, .. } = *spec;
        let watched = (0..roles.len()).filter(|&other| (other == 0) != (rank == 0)).map(|other| WatchedPeer {
            rank: other,
            name: roles[other].clone(),
            last_beat: Cell::default(),
            last_heard: Cell::default(),
        });
        let interval = (INTERVAL_PER_RANK * roles.len() as u32).max(SHORTEST_INTERVAL);
        Self {
            store,
            rank,
            name: roles[rank].clone(),
            on_loss,
            watched: watched.collect(),
            has_ended,
            losses: RefCell::new(absent),
            beats: AtomicU64::default(),
            clock: RefCell::new(Stopwatch::read_every(2 * interval)),
            last_beat: Cell::default(),
            interval,
            timeout,
        }
    }

    pub fn losses(&self) -> Ref<'_, Losses> {
        self.losses.borrow()
    }

    /// Sets this process's beat when it is due. Fails once the session as a whole cannot go on.
    pub fn check(&self) -> Outcome {
        if interrupt::check().is_err() {
            return Err(self.quit(Fault::failed(format!("{} was interrupted", self.name))));
        }
        let now = self.clock.borrow_mut().elapsed();
        if now - self.last_beat.get() >= self.interval {
            self.last_beat.set(now);
            self.beat()?;
            self.store.check()?;
            self.watch(now).map_err(|fault| self.store.abort(fault))?;
        }
        self.store.receive();
        self.store.fault().map_or(Ok(()), Err)
    }

    /// Beats from another thread during `work`, which does not call `check`.
    pub(super) fn while_busy<T>(&self, work: impl FnOnce() -> T) -> T {
        let Self { rank, interval, ref beats, .. } = *self;
        let store = self.store.clone();
        let most_beats = (BUSY_TIMEOUTS * self.timeout.div_duration_f64(interval)) as u64;
        thread::scope(|scope| {
            // Dropping the sender ends the thread.
            let (_sender, busy) = mpsc::channel::<()>();
            let keep_beating = move || {
                for _ in (0..most_beats).take_while(|_| busy.recv_timeout(interval) == Err(RecvTimeoutError::Timeout)) {
                    send_beat(&store, rank, beats).ok();
                }
            };
            // Without the thread, the work has one timeout.
            thread::Builder::new().spawn_scoped(scope, keep_beating).ok();
            work()
        })
    }

    /// Tells the others that this process cannot go on. Gives the fault to report, which may be another's.
    pub(super) fn quit(&self, fault: Fault) -> Fault {
        if self.is_needed(self.rank) {
            return self.store.abort(fault);
        }
        let first = self.losses.borrow_mut().entry(self.rank).or_insert(fault).clone();
        self.store.set(beat_key(self.rank), self.rank, &Beat::Quit(first.clone())).ok();
        first
    }

    fn is_needed(&self, rank: usize) -> bool {
        rank == 0 || self.on_loss == OnLoss::End
    }

    fn beat(&self) -> Outcome {
        if self.losses().contains_key(&self.rank) {
            return Ok(());
        }
        match send_beat(&self.store, self.rank, &self.beats) {
            // On a full file system no process can write its beat. Report that, rather than a stall.
            Err(no_room) if !no_room.status.is_failure() => Err(self.quit(no_room)),
            _ => Ok(()),
        }
    }

    fn watch(&self, now: Duration) -> Outcome {
        let mut losses = self.losses.borrow_mut();
        let known = losses.len();
        for peer in &self.watched {
            if !losses.contains_key(&peer.rank)
                && let Err(fault) = self.check_peer(peer, now)
            {
                if self.is_needed(peer.rank) {
                    return Err(fault);
                }
                log::debug!("going on without {}: {fault}", peer.name);
                losses.insert(peer.rank, fault);
            }
        }
        if losses.len() > known {
            self.store.set(LOSSES, 0, &*losses)?;
        } else if !self.is_needed(self.rank) {
            losses.extend(self.store.get::<Losses>(LOSSES, 0).unwrap_or_default());
        }
        Ok(())
    }

    fn check_peer(&self, peer: &WatchedPeer, now: Duration) -> Outcome {
        let has_ended = (self.has_ended)(peer.rank);
        match self.store.get(beat_key(peer.rank), peer.rank) {
            Some(Beat::Quit(fault)) => return Err(fault),
            Some(Beat::Alive(beat)) if peer.last_beat.replace(beat) != beat => peer.last_heard.set(now),
            _ => {}
        }
        if has_ended {
            return Err(
                Fault::failed(format!("{} is gone: its process has ended", peer.name)).caused_by(Cause::ProcessLost)
            );
        }
        if now - peer.last_heard.get() > self.timeout + 2 * self.interval {
            let waited = units::duration(self.timeout);
            return Err(Fault::waited_for(
                Some(peer.rank),
                format!("{} stalled: no heartbeat for {waited}", peer.name),
            ));
        }
        Ok(())
    }
}
