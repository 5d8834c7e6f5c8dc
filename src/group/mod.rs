//! How ranks find and talk to each other: small files in one directory, which appear by rename.

mod dirs;
mod files;
mod handshake;
mod heartbeat;
pub mod launcher;
mod rendezvous;
pub mod session;

pub use dirs::{Folders, RunDirs};
pub use files::free_bytes;

use crate::error::{Fault, Outcome};
use crate::poll::poll;
use crate::units;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Extra time in a wait for another rank, in which that rank can report its own stall with more detail.
const GRACE: Duration = Duration::from_millis(600);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_millis(20);
const FAULT_FILE: &str = "fault";

/// Tells the supervisor that a waiting rank is alive. The argument is the longest that it may now stay silent.
pub type KeepAlive = Box<dyn Fn(Duration) -> Outcome>;

/// The ranks of one case. Every one of them must make the same calls in the same order.
pub struct Group {
    folder: PathBuf,
    rank: usize,
    names: Vec<String>,
    round: Cell<u64>,
    timeout: Cell<Duration>,
    keep_alive: KeepAlive,
    last_keep_alive: Cell<Instant>,
}

/// Tells every rank that uses `folder` to stop. Only the first fault is kept, and that one is returned.
pub fn abort(folder: &Path, fault: Fault) -> Fault {
    files::publish_first(&folder.join(FAULT_FILE), &fault).ok();
    files::read(&folder.join(FAULT_FILE)).unwrap_or(fault)
}

impl Group {
    pub fn new(
        folder: PathBuf,
        rank: usize,
        names: Vec<String>,
        timeout: Duration,
        keep_alive: KeepAlive,
    ) -> Outcome<Self> {
        std::fs::create_dir_all(&folder).map_err(|error| files::unwritable(&folder, &error))?;
        let last_keep_alive = Cell::new(Instant::now());
        Ok(Self { folder, rank, names, round: Cell::new(0), timeout: Cell::new(timeout), keep_alive, last_keep_alive })
    }

    pub fn rank(&self) -> usize {
        self.rank
    }

    pub fn size(&self) -> usize {
        self.names.len()
    }

    pub fn name(&self, rank: usize) -> &str {
        self.names.get(rank).map_or("an unknown rank", String::as_str)
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.get()
    }

    pub fn set_timeout(&self, timeout: Duration) -> Outcome {
        self.timeout.set(timeout);
        (self.keep_alive)(timeout)
    }

    /// Sends a keep-alive, and fails if another rank has aborted. Every wait calls it.
    pub fn check_peers(&self) -> Outcome {
        if self.last_keep_alive.get().elapsed() < KEEP_ALIVE_INTERVAL {
            return Ok(());
        }
        self.last_keep_alive.set(Instant::now());
        (self.keep_alive)(self.timeout())?;
        files::refresh(&self.folder);
        files::read(&self.folder.join(FAULT_FILE)).map_or(Ok(()), Err)
    }

    pub fn abort(&self, fault: Fault) -> Fault {
        abort(&self.folder, fault)
    }

    /// The files `name.0`, `name.1` and so on, of the first `count` ranks.
    fn await_files<T: DeserializeOwned>(&self, name: &str, count: usize, grace: Duration) -> Outcome<Vec<T>> {
        self.check_peers()?;
        let mut all = Vec::new();
        let complete = poll(self.timeout() + grace, || {
            all.extend((all.len()..count).map_while(|rank| files::read::<T>(&self.file(name, rank))));
            if all.len() == count { Ok(Some(())) } else { self.check_peers().map(|()| None) }
        })?;
        if complete.is_none() {
            let late = self.name(all.len());
            let waited = units::duration(self.timeout());
            return Err(
                self.abort(Fault::waited_for(Some(all.len()), format!("{late} stalled: no word from it for {waited}")))
            );
        }
        Ok(all)
    }

    fn file(&self, name: &str, rank: usize) -> PathBuf {
        self.folder.join(format!("{name}.{rank}"))
    }

    /// Gathers every rank's value on rank 0, combines them there, and broadcasts the result.
    pub fn reduce<Own, All>(&self, mine: &Own, combine: impl FnOnce(Vec<Own>) -> All) -> Outcome<All>
    where
        Own: Serialize + DeserializeOwned,
        All: Serialize + DeserializeOwned,
    {
        let round = self.round.replace(self.round.get() + 1);
        let sent = format!("{round}");
        let result = format!("all-{round}");
        files::publish(&self.file(&sent, self.rank), mine)?;
        if self.rank == 0 {
            files::publish(&self.file(&result, 0), &combine(self.await_files(&sent, self.size(), GRACE)?))?;
            // Everyone has written this round, so everyone has read the one before.
            std::fs::remove_file(self.file(&format!("all-{}", round.wrapping_sub(1)), 0)).ok();
        }
        // Longer than rank 0 waits, since only it can tell who is late.
        let all = self.await_files(&result, 1, 2 * GRACE)?.remove(0);
        std::fs::remove_file(self.file(&sent, self.rank)).ok();
        Ok(all)
    }

    pub fn all_gather<T: Serialize + DeserializeOwned>(&self, mine: &T) -> Outcome<Vec<T>> {
        self.reduce(mine, |all| all)
    }

    pub fn barrier(&self) -> Outcome {
        self.reduce(&(), drop)
    }

    /// The value of rank `from`; the others' is ignored.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&self, from: usize, mine: T) -> Outcome<T> {
        let value = self.reduce(&(self.rank == from).then_some(mine), |mut all| all.swap_remove(from))?;
        value.ok_or(Fault::failed("a broadcast came without its value"))
    }

    /// A barrier that works after a fault too. False if some rank did not reach `stage` within `timeout`.
    pub fn exit_barrier(&self, stage: &str, timeout: Duration) -> bool {
        files::publish(&self.file(stage, self.rank), &true).ok();
        let everyone = poll(timeout, || {
            files::refresh(&self.folder);
            let complete = (0..self.size()).all(|rank| self.has_reached(stage, rank));
            if complete { Ok(Some(())) } else { (self.keep_alive)(self.timeout()).map(|()| None) }
        });
        everyone == Ok(Some(()))
    }

    fn has_reached(&self, stage: &str, rank: usize) -> bool {
        self.file(stage, rank).exists()
    }
}
