//! Where counters live. PCIe peers may have no atomics, so no two threads raise the same word: each has a slot of
//! its own, into which it stores how often it has raised the counter, and a waiter adds up the slots.

use super::model::{Action, Barrier, Counter, Plan, Position};
use std::collections::{BTreeMap, BTreeSet};

/// Words that different blocks poll do not share a cache line.
const LINE: u64 = 128;

/// The same for every size, and on every rank.
#[derive(Debug, Default)]
pub struct CounterLayout {
    counters: BTreeMap<Counter, Placement>,
    barriers: BTreeMap<Barrier, u64>,
    /// The zeroed memory that each rank needs, of which peers write the first kind.
    pub shared_bytes: u64,
    pub private_bytes: u64,
}

#[derive(Debug, Default)]
pub(super) struct Placement {
    /// In the home rank's shared memory for a channel, and in its private memory for a semaphore.
    pub offset: u64,
    /// The slot of each raiser: a block, and a position in an operation's list, which picks the thread.
    pub slots: BTreeMap<(usize, usize), u64>,
    /// In private memory, if several blocks wait.
    pub tickets: Option<u64>,
    waiters: BTreeSet<usize>,
}

impl CounterLayout {
    pub fn new(plan: &Plan) -> Self {
        let mut layout = Self::default();
        for operation in plan.operations() {
            layout.note(operation.position, &operation.action);
        }
        let mut shared = vec![LINE; plan.rank_count()];
        let mut private = shared.clone();
        let take = |used: &mut u64, words: u64| std::mem::replace(used, *used + (8 * words).next_multiple_of(LINE));
        for (counter, placement) in &mut layout.counters {
            let home = counter.home();
            let memory = if matches!(counter, Counter::Channel { .. }) { &mut shared } else { &mut private };
            placement.offset = take(&mut memory[home], placement.slots.len() as u64);
            placement.tickets = (placement.waiters.len() > 1).then(|| take(&mut private[home], 1));
        }
        for (barrier, offset) in &mut layout.barriers {
            *offset = take(&mut private[barrier.rank], 1);
        }
        layout.shared_bytes = shared.into_iter().fold(0, u64::max);
        layout.private_bytes = private.into_iter().fold(0, u64::max);
        layout
    }

    fn note(&mut self, position: Position, action: &Action) {
        match action {
            Action::Raise { .. } | Action::Post(_) => {
                for (lane, &counter) in action.raised().iter().enumerate() {
                    let slots = &mut self.counters.entry(counter).or_default().slots;
                    let next = slots.len() as u64;
                    slots.entry((position.block, lane)).or_insert(next);
                }
            }
            Action::Await { counters, .. } => {
                for &counter in counters {
                    self.counters.entry(counter).or_default().waiters.insert(position.block);
                }
            }
            Action::Barrier(barrier) => drop(self.barriers.insert(*barrier, 0)),
            Action::SyncBlock | Action::Move(_) => {}
        }
    }

    pub(super) fn counter(&self, counter: Counter) -> &Placement {
        &self.counters[&counter]
    }

    pub(super) fn barrier(&self, barrier: Barrier) -> u64 {
        self.barriers[&barrier]
    }
}
