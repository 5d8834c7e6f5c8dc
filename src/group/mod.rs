//! How ranks find and talk to each other: small files in one directory, which appear by rename.

pub mod company;
mod files;
mod handshake;
pub mod launcher;
mod presence;
mod rendezvous;
mod venue;

pub use files::free_bytes;
pub use venue::{Folders, Venue};

use crate::error::{Fault, Outcome};
use crate::poll::poll;
use crate::units;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Lets a rank that is about to report its own stall do so before the others blame it.
const GRACE: Duration = Duration::from_millis(600);
const PULSE_INTERVAL: Duration = Duration::from_millis(20);
const FAULT_FILE: &str = "fault";

/// Called while a rank is alive and waiting, with how long it may now go without calling again.
pub type Pulse = Box<dyn Fn(Duration) -> Outcome>;

/// The ranks of one case. Every one of them must make the same calls in the same order.
pub struct Group {
    folder: PathBuf,
    rank: usize,
    names: Vec<String>,
    round: Cell<u64>,
    patience: Cell<Duration>,
    pulse: Pulse,
    last_pulse: Cell<Instant>,
}

/// Tells all who work in `folder` to stop. The first fault stands, and is returned.
pub fn give_up(folder: &Path, fault: Fault) -> Fault {
    files::publish_first(&folder.join(FAULT_FILE), &fault).ok();
    files::read(&folder.join(FAULT_FILE)).unwrap_or(fault)
}

impl Group {
    pub fn new(folder: PathBuf, rank: usize, names: Vec<String>, patience: Duration, pulse: Pulse) -> Outcome<Self> {
        std::fs::create_dir_all(&folder).map_err(|error| files::unwritable(&folder, &error))?;
        let last_pulse = Cell::new(Instant::now());
        Ok(Self { folder, rank, names, round: Cell::new(0), patience: Cell::new(patience), pulse, last_pulse })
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

    pub fn patience(&self) -> Duration {
        self.patience.get()
    }

    pub fn set_patience(&self, patience: Duration) -> Outcome {
        self.patience.set(patience);
        (self.pulse)(patience)
    }

    /// Shows that this rank is alive, and fails if another has given up. Every wait calls it.
    pub fn look_around(&self) -> Outcome {
        if self.last_pulse.get().elapsed() < PULSE_INTERVAL {
            return Ok(());
        }
        self.last_pulse.set(Instant::now());
        (self.pulse)(self.patience())?;
        files::refresh(&self.folder);
        files::read(&self.folder.join(FAULT_FILE)).map_or(Ok(()), Err)
    }

    pub fn give_up(&self, fault: Fault) -> Fault {
        give_up(&self.folder, fault)
    }

    /// The files `name.0`, `name.1` and so on, of the first `count` ranks.
    fn await_files<T: DeserializeOwned>(&self, name: &str, count: usize, grace: Duration) -> Outcome<Vec<T>> {
        self.look_around()?;
        let mut all = Vec::new();
        let complete = poll(self.patience() + grace, || {
            all.extend((all.len()..count).map_while(|rank| files::read::<T>(&self.file(name, rank))));
            if all.len() == count { Ok(Some(())) } else { self.look_around().map(|()| None) }
        })?;
        if complete.is_none() {
            let (late, waited) = (self.name(all.len()), units::duration(self.patience()));
            return Err(self.give_up(Fault::timeout(format!("{late} stalled: no word from it for {waited}"))));
        }
        Ok(all)
    }

    fn file(&self, name: &str, rank: usize) -> PathBuf {
        self.folder.join(format!("{name}.{rank}"))
    }

    /// Rank 0 hears every rank's value, and all get what it makes of them. The work grows only as the ranks do.
    pub fn combine<Own, All>(&self, mine: &Own, combine: impl FnOnce(Vec<Own>) -> All) -> Outcome<All>
    where
        Own: Serialize + DeserializeOwned,
        All: Serialize + DeserializeOwned,
    {
        let round = self.round.replace(self.round.get() + 1);
        let (told, heard) = (format!("{round}"), format!("all-{round}"));
        files::publish(&self.file(&told, self.rank), mine)?;
        if self.rank == 0 {
            files::publish(&self.file(&heard, 0), &combine(self.await_files(&told, self.size(), GRACE)?))?;
            // Everyone has written this round, so everyone has read the one before.
            std::fs::remove_file(self.file(&format!("all-{}", round.wrapping_sub(1)), 0)).ok();
        }
        // Longer than rank 0 waits, since only it can tell who is late.
        let all = self.await_files(&heard, 1, 2 * GRACE)?.remove(0);
        std::fs::remove_file(self.file(&told, self.rank)).ok();
        Ok(all)
    }

    pub fn all_gather<T: Serialize + DeserializeOwned>(&self, mine: &T) -> Outcome<Vec<T>> {
        self.combine(mine, |all| all)
    }

    pub fn barrier(&self) -> Outcome {
        self.combine(&(), drop)
    }

    /// The value of rank `from`; the others' is ignored.
    pub fn broadcast<T: Serialize + DeserializeOwned>(&self, from: usize, mine: T) -> Outcome<T> {
        let value = self.combine(&(self.rank == from).then_some(mine), |mut all| all.swap_remove(from))?;
        value.ok_or(Fault::failed("a broadcast came without its value"))
    }

    /// A barrier that works after a fault too. False if some rank did not come to `occasion` within `patience`.
    pub fn part(&self, occasion: &str, patience: Duration) -> bool {
        files::publish(&self.file(occasion, self.rank), &true).ok();
        let everyone = poll(patience, || {
            files::refresh(&self.folder);
            let complete = (0..self.size()).all(|rank| self.has_parted(occasion, rank));
            if complete { Ok(Some(())) } else { (self.pulse)(self.patience()).map(|()| None) }
        });
        everyone == Ok(Some(()))
    }

    fn has_parted(&self, occasion: &str, rank: usize) -> bool {
        self.file(occasion, rank).exists()
    }
}
