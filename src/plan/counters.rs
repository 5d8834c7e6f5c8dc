//! Where counters live. PCIe peers may have no atomics, so no two threads raise the same word: each has a slot of
//! its own, into which it stores how often it has raised the counter, and a waiter adds up the slots.

use super::model::{Action, Barrier, Counter, Plan, Position};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};

/// Counters that kernels raise do not share a cache line.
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
        let take = |used: &mut u64, bytes: u64| std::mem::replace(used, *used + bytes);
        // Port channels come last and lie side by side, so that one copy by a proxy can carry several signals.
        let is_port = |counter: &Counter| matches!(counter, Counter::Channel { port: true, .. });
        for (counter, placement) in layout.counters.iter_mut().sorted_by_key(|(counter, _)| is_port(counter)) {
            let home = counter.home();
            let memory = if matches!(counter, Counter::Channel { .. }) { &mut shared } else { &mut private };
            let bytes = (8 * placement.slots.len() as u64).next_multiple_of(if is_port(counter) { 8 } else { LINE });
            placement.offset = take(&mut memory[home], bytes);
            placement.tickets = (placement.waiters.len() > 1).then(|| take(&mut private[home], LINE));
        }
        for (barrier, offset) in &mut layout.barriers {
            *offset = take(&mut private[barrier.rank], LINE);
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
