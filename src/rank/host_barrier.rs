//! A barrier in shared host memory, which all ranks leave within a microsecond or so. The group's takes far longer.

use super::Rank;
use crate::backend::HostMemory;
use crate::error::{Fault, Outcome};
use crate::group::Group;
use crate::poll::Stopwatch;
use crate::units;
use std::cell::Cell;
use std::sync::atomic::Ordering;
use std::time::Duration;

/// Each rank's count of arrivals has a cache line to itself.
const WORDS_PER_RANK: usize = 8;
/// A shorter wait only polls, and does not check that the peers are alive.
const SPINNING: Duration = Duration::from_millis(20);

pub struct HostBarrier {
    memory: HostMemory,
    generation: Cell<u64>,
}

impl Rank<'_> {
    /// `None` in a job that spans nodes, or unless every rank can open the memory of the first.
    pub fn host_barrier(&self) -> Outcome<Option<HostBarrier>> {
        if self.devices.iter().any(|device| device.endpoint().node().is_some()) {
            return Ok(None);
        }
        let bytes = (8 * WORDS_PER_RANK * self.count()) as u64;
        let file = (self.index() == 0).then(|| self.reserve_file(bytes)).transpose()?;
        let name = self.group.broadcast(0, file.as_ref().and_then(super::memory::name_of))?;
        let memory = name.and_then(|name| self.map_file(&name).ok());
        let all_have_it = self.group.reduce(&memory.is_some(), |each| !each.contains(&false))?;
        Ok(memory.filter(|_| all_have_it).map(|memory| HostBarrier { memory, generation: Cell::new(0) }))
    }
}

impl HostBarrier {
    pub fn wait(&self, group: &Group) -> Outcome {
        let arrivals = |rank: usize| &self.memory.words()[rank * WORDS_PER_RANK];
        let generation = self.generation.get() + 1;
        self.generation.set(generation);
        arrivals(group.rank()).store(generation, Ordering::Release);
        let mut waited = Stopwatch::start();
        for peer in 0..group.size() {
            while arrivals(peer).load(Ordering::Acquire) < generation {
                if waited.elapsed() > group.timeout() {
                    let reason =
                        format!("{} did not arrive within {}", group.name(peer), units::duration(group.timeout()));
                    return Err(Fault::waited_for(Some(peer), reason));
                }
                if waited.elapsed() > SPINNING {
                    group.check_peers()?;
                }
                std::thread::yield_now();
            }
        }
        Ok(())
    }
}
