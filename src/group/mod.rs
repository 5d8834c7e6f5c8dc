//! How ranks find and talk to each other: through a key-value store, in a directory or over TCP.

mod directory;
mod dirs;
mod files;
mod handshake;
mod heartbeat;
mod join_spec;
pub mod launcher;
mod membership;
mod placement;
mod private_dir;
mod rendezvous;
pub mod session;
mod store;
mod tcp;
#[cfg(test)]
mod tests;

pub use dirs::{RunDirs, Workspace};
pub use files::free_bytes;
pub use handshake::host_name;
pub use join_spec::{JoinSpec, OnLoss};
pub use placement::Placement;
pub use rendezvous::{JoinTarget, Rendezvous};
pub use store::Store;

use crate::error::{Error, Fault, Outcome};
use crate::poll::poll;
use crate::units;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::cell::Cell;
use std::time::{Duration, Instant};

/// Extra time in a wait for another rank, in which that rank can report its own stall with more detail.
const GRACE: Duration = Duration::from_millis(600);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_millis(20);

/// Tells the supervisor that a waiting rank is alive. The argument is the longest that it may now stay silent.
pub type KeepAlive = Box<dyn Fn(Duration) -> Outcome>;

/// Raises the soft limit on open files, which workers inherit.
pub fn raise_file_limit(needed: u64) -> Result<(), Error> {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|limit| limit < needed)
        && setrlimit(Resource::Nofile, Rlimit { current: Some(needed), maximum }).is_err()
    {
        return Err(Error::Unmeasured(format!("this run needs {needed} open files, and `ulimit -n` allows fewer")));
    }
    Ok(())
}

/// The ranks of one case. Every one of them must make the same calls in the same order.
pub struct Group {
    store: Store,
    rank: usize,
    names: Vec<String>,
    /// How many exchanges there have been.
    round: Cell<u64>,
    timeout: Cell<Duration>,
    keep_alive: KeepAlive,
    last_keep_alive: Cell<Instant>,
}

impl Group {
    pub fn new(
        store: Store,
        rank: usize,
        names: Vec<String>,
        timeout: Duration,
        keep_alive: KeepAlive,
    ) -> Outcome<Self> {
        store.open()?;
        let last_keep_alive = Cell::new(Instant::now());
        Ok(Self { store, rank, names, round: Cell::new(0), timeout: Cell::new(timeout), keep_alive, last_keep_alive })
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
        self.store.check()
    }

    pub fn abort(&self, fault: Fault) -> Fault {
        self.store.abort(fault)
    }

    /// Waits for what `look` finds for each of the first `count` ranks.
    fn await_each<T>(&self, count: usize, grace: Duration, look: impl Fn(usize) -> Option<T>) -> Outcome<Vec<T>> {
        self.check_peers()?;
        let mut all = Vec::new();
        let complete = poll(self.timeout() + grace, || {
            self.store.receive();
            loop {
                let found = look(all.len());
                let is_waiting = found.is_none();
                all.extend(found);
                if all.len() == count {
                    return Ok(Some(()));
                }
                // Also between values that are all there: decoding thousands takes seconds.
                self.check_peers()?;
                if is_waiting {
                    return Ok::<_, Fault>(None);
                }
            }
        })?;
        if complete.is_none() {
            let late = self.name(all.len());
            let waited = units::duration(self.timeout());
            return Err(self.abort(Fault::waited_for(
                Some(all.len()),
                format!("{late} stalled: it did not respond for {waited}"),
            )));
        }
        Ok(all)
    }

    /// Gathers every rank's value on rank 0, combines them there, and broadcasts the result.
    pub fn reduce<Own, All>(&self, mine: &Own, combine: impl FnOnce(Vec<Own>) -> All) -> Outcome<All>
    where
        Own: Serialize + DeserializeOwned,
        All: Serialize + DeserializeOwned,
    {
        self.exchange(mine, |sent, rank| self.store.get(sent, rank), combine)
    }

    /// Like `reduce`, with a fault in place of the value of each rank for which `loss_of` gives one.
    fn reduce_past_losses<Own, All>(
        &self,
        mine: &Own,
        loss_of: impl Fn(usize) -> Option<Fault>,
        combine: impl FnOnce(Vec<Outcome<Own>>) -> All,
    ) -> Outcome<All>
    where
        Own: Serialize + DeserializeOwned,
        All: Serialize + DeserializeOwned,
    {
        self.exchange(mine, |sent, rank| loss_of(rank).map(Err).or_else(|| self.store.get(sent, rank).map(Ok)), combine)
    }

    /// Each rank sets one value and gets one. `collect` looks for a rank's value under the given key.
    fn exchange<Part, All: Serialize + DeserializeOwned>(
        &self,
        mine: &impl Serialize,
        collect: impl Fn(&str, usize) -> Option<Part>,
        combine: impl FnOnce(Vec<Part>) -> All,
    ) -> Outcome<All> {
        let round = self.round.replace(self.round.get() + 1);
        let sent = format!("{round}");
        let result = format!("all-{round}");
        self.store.set(&sent, self.rank, mine)?;
        if self.rank == 0 {
            let parts = self.await_each(self.size(), GRACE, |rank| collect(&sent, rank))?;
            self.store.set(&result, 0, &combine(parts))?;
            self.store.unsubscribe(&sent);
            // Everyone has reached this round, so everyone has read the result of the one before.
            self.store.delete(&format!("all-{}", round.wrapping_sub(1)), 0);
        }
        // Longer than rank 0 waits, since only it can tell who is late.
        let all = self.await_each(1, 2 * GRACE, |lead| self.store.get(&result, lead))?.remove(0);
        self.store.unsubscribe(&result);
        self.store.delete(&sent, self.rank);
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
        self.store.set(stage, self.rank, &()).ok();
        let everyone = poll(timeout, || {
            let reachable = self.store.refresh();
            if self.store.is_complete(stage, self.size()) {
                return Ok(Some(()));
            }
            reachable.and_then(|()| (self.keep_alive)(self.timeout())).map(|()| None)
        });
        everyone == Ok(Some(()))
    }
}
