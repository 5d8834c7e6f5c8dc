//! Finds waits that can never end, by playing one launch through with everything but the data.
//!
//! A launch that finishes and leaves every counter as it found it can be repeated for ever. Where several blocks
//! compete for one counter, only one order is played; the kernel's deadline covers the others.

use super::geometry::Geometry;
use super::model::{Action, Barrier, Block, Counter, Operand, Operation, Position, Transfer};
use super::races::Races;
use itertools::Itertools;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

impl Geometry<'_> {
    /// Checks that every block of every rank reaches its end, launch after launch.
    pub fn check_progress(&self) -> Result<(), String> {
        self.check_launch(None)
    }

    pub(super) fn check_progress_and_races(&self) -> Result<(), String> {
        self.check_launch(Races::new(self))
    }

    /// A wait that is wrong comes before the race that follows from it.
    fn check_launch(&self, races: Option<Races>) -> Result<(), String> {
        let mut launch = Launch::new(self);
        let outcome = launch.play(None).and_then(|()| launch.check_finished()).and_then(|()| launch.check_balance());
        let outcome = outcome.and_then(|()| races.map_or(Ok(()), |races| Launch::new(self).play(Some(races))));
        outcome.map_err(|error| format!("{error}\nfound at a size of {} bytes", self.size))
    }
}

/// How far a block has come.
struct Cursor<'a> {
    block: &'a Block,
    stage: usize,
    iteration: u64,
    operation: usize,
    /// The counters of the current operation that it has passed.
    passed: usize,
    stuck: Option<(Position, Need)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Need {
    Counter(Counter),
    Barrier(Barrier),
    /// Packets at this byte of a rank's scratch payload.
    Packets {
        rank: usize,
        offset: u64,
    },
}

#[derive(Default)]
struct Tally {
    raised: u64,
    awaited: u64,
    first_wait: Option<Position>,
}

struct Launch<'a> {
    geometry: &'a Geometry<'a>,
    cursors: Vec<Cursor<'a>>,
    runnable: VecDeque<usize>,
    parked: BTreeMap<Need, VecDeque<usize>>,
    tallies: BTreeMap<Counter, Tally>,
    /// Each run of packets by its rank and start: its end and its writer.
    written: BTreeMap<(usize, u64), (u64, Position)>,
}

impl<'a> Launch<'a> {
    fn new(geometry: &'a Geometry<'a>) -> Self {
        let cursor = |block| Cursor { block, stage: 0, iteration: 0, operation: 0, passed: 0, stuck: None };
        let cursors: Vec<_> = geometry.plan.blocks().map(cursor).collect();
        let runnable = (0..cursors.len()).collect();
        Self {
            geometry,
            cursors,
            runnable,
            parked: BTreeMap::new(),
            tallies: BTreeMap::new(),
            written: BTreeMap::new(),
        }
    }

    fn play(&mut self, mut races: Option<Races>) -> Result<(), String> {
        while let Some(block) = self.runnable.pop_front() {
            self.cursors[block].stuck = None;
            while let Some(operation) = self.current(block) {
                races.iter_mut().for_each(|races| races.reach(block, operation));
                if let Some(need) = self.attempt(block, operation)? {
                    self.cursors[block].stuck = Some((operation.position, need));
                    self.parked.entry(need).or_default().push_back(block);
                    break;
                }
                let Cursor { block: Block { stages }, stage, iteration, .. } = self.cursors[block];
                races.iter_mut().try_for_each(|races| races.run(block, &stages[stage], iteration, operation))?;
                self.cursors[block].operation += 1;
                self.cursors[block].passed = 0;
            }
        }
        Ok(())
    }

    fn current(&mut self, block: usize) -> Option<&'a Operation> {
        let cursor = &mut self.cursors[block];
        loop {
            let stage = cursor.block.stages.get(cursor.stage)?;
            if stage.operations.is_empty() || cursor.iteration == self.geometry.iterations(stage) {
                (cursor.stage, cursor.iteration) = (cursor.stage + 1, 0);
            } else if cursor.operation == stage.operations.len() {
                (cursor.iteration, cursor.operation) = (cursor.iteration + 1, 0);
            } else {
                return Some(&stage.operations[cursor.operation]);
            }
        }
    }

    /// Runs an operation, or says what it must wait for. Whoever ends a wait counts it in the waiter's `passed`.
    fn attempt(&mut self, block: usize, operation: &Operation) -> Result<Option<Need>, String> {
        match &operation.action {
            Action::SyncBlock => {}
            Action::Barrier(barrier) => return Ok(self.arrive(block, *barrier)),
            Action::Await { counters, .. } => {
                while let Some(&counter) = counters.get(self.cursors[block].passed) {
                    let tally = self.tallies.entry(counter).or_default();
                    tally.awaited += 1;
                    tally.first_wait.get_or_insert(operation.position);
                    if tally.awaited > tally.raised + u64::from(counter.initial()) {
                        return Ok(Some(Need::Counter(counter)));
                    }
                    self.cursors[block].passed += 1;
                }
            }
            // A proxy waits for nothing but its copies, so a request is as good as carried out.
            action @ (Action::Move(_) | Action::Raise { .. } | Action::Post(_)) => {
                let transfers = action.transfers();
                if let Some(need) = transfers.iter().find_map(|transfer| self.missing_packets(transfer)) {
                    return Ok(Some(need));
                }
                transfers.iter().try_for_each(|transfer| self.write_packets(operation.position, transfer))?;
                for &counter in action.raised() {
                    self.tallies.entry(counter).or_default().raised += 1;
                    self.pass(Need::Counter(counter));
                }
            }
        }
        Ok(None)
    }

    /// Lets the longest waiter go on.
    fn pass(&mut self, need: Need) {
        if let Some(block) = self.parked.get_mut(&need).and_then(VecDeque::pop_front) {
            self.cursors[block].passed += 1;
            self.runnable.push_back(block);
        }
    }

    fn waiting_for(&self, need: Need) -> usize {
        self.parked.get(&need).map_or(0, VecDeque::len)
    }

    fn arrive(&mut self, block: usize, barrier: Barrier) -> Option<Need> {
        let need = Need::Barrier(barrier);
        if self.cursors[block].passed == 0 {
            if self.waiting_for(need) + 1 < barrier.blocks as usize {
                return Some(need);
            }
            (1..barrier.blocks).for_each(|_| self.pass(need));
        }
        None
    }

    fn payload(&self, transfer: &Transfer, operand: &Operand) -> Range<u64> {
        let start = self.geometry.start(transfer, operand);
        start..start + self.geometry.length(transfer)
    }

    /// The last run of packets that starts before `end`, if it reaches past `start`.
    fn overlap(&self, rank: usize, Range { start, end }: Range<u64>) -> Option<(u64, Position)> {
        self.written.range((rank, 0)..(rank, end)).next_back().map(|(_, &run)| run).filter(|&(end, _)| end > start)
    }

    fn missing_packets(&self, transfer: &Transfer) -> Option<Need> {
        transfer.sources.iter().filter(|source| source.packets).find_map(|source| {
            let Range { start: mut offset, end } = self.payload(transfer, source);
            while offset < end {
                match self.overlap(source.rank, offset..offset + 1) {
                    Some((run_end, _)) => offset = run_end,
                    None => return Some(Need::Packets { rank: source.rank, offset }),
                }
            }
            None
        })
    }

    fn write_packets(&mut self, position: Position, transfer: &Transfer) -> Result<(), String> {
        for destination @ &Operand { rank, index, .. } in transfer.destinations.iter().filter(|to| to.packets) {
            let bytes = self.payload(transfer, destination);
            if bytes.is_empty() {
                continue;
            }
            if let Some((_, earlier)) = self.overlap(rank, bytes.clone()) {
                return Err(position.error(format!(
                    "its packets at chunk {index} of rank {rank}'s scratch overlap those of {earlier}; \
                     both carry the same flag, so no reader can tell them apart"
                )));
            }
            self.written.insert((rank, bytes.start), (bytes.end, position));
            let needs = Need::Packets { rank, offset: bytes.start }..Need::Packets { rank, offset: bytes.end };
            self.runnable.extend(self.parked.range_mut(needs).flat_map(|(_, blocks)| blocks.drain(..)));
        }
        Ok(())
    }

    /// Names the wait that nothing in the plan serves, if there is one: the others are only stuck behind it.
    fn check_finished(&self) -> Result<(), String> {
        const MOST_EXAMINED: usize = 256;
        let stuck: Vec<_> = self.cursors.iter().filter_map(|cursor| cursor.stuck).collect();
        let Some(&(first, first_need)) = stuck.first() else { return Ok(()) };
        let mut causes =
            stuck.iter().unique_by(|(_, need)| need).take(MOST_EXAMINED).filter_map(|&(position, need)| {
                self.shortfall(need)
                    .map(|lack| position.error(format!("it waits for {}, but {lack}", self.describe(need))))
            });
        Err(causes.next().unwrap_or_else(|| {
            let others = stuck.iter().skip(1).take(3).map(|(position, _)| format!("\nalso stuck: {position}"));
            let need = self.describe(first_need);
            let others = others.collect::<String>();
            first.error(format!("deadlock: it waits for {need}, behind blocks that are waiting themselves{others}"))
        }))
    }

    fn describe(&self, need: Need) -> String {
        match need {
            Need::Counter(counter) => counter.to_string(),
            Need::Barrier(Barrier { id, blocks, .. }) => format!("{blocks} blocks at barrier {id}"),
            Need::Packets { offset, .. } => format!("packets in scratch chunk {}", self.geometry.scratch_chunk(offset)),
        }
    }

    /// Why a need would go unmet even if every other block ran to its end.
    fn shortfall(&self, need: Need) -> Option<String> {
        let times = |serves: &dyn Fn(&Action) -> usize| -> u64 {
            let per_iteration =
                |operations: &[Operation]| operations.iter().map(|op| serves(&op.action) as u64).sum::<u64>();
            self.geometry
                .plan
                .stages()
                .map(|stage| self.geometry.iterations(stage) * per_iteration(&stage.operations))
                .sum()
        };
        match need {
            Need::Counter(counter) => {
                let raises = times(&|action| action.raised().iter().filter(|&&other| other == counter).count());
                (raises == self.tallies[&counter].raised).then(|| match raises {
                    0 => format!("nothing {} it", verbs(counter).0),
                    _ => format!("earlier waits have used up all that the plan {} ({raises})", verbs(counter).0),
                })
            }
            Need::Barrier(barrier) => {
                let arrivals = times(&|action| matches!(action, Action::Barrier(other) if *other == barrier).into());
                (!arrivals.is_multiple_of(barrier.blocks.into())).then(|| format!("arrivals there total {arrivals}"))
            }
            Need::Packets { rank, offset } => {
                let covers = |transfer: &&Transfer| {
                    let mut packets = transfer.destinations.iter().filter(|to| to.packets && to.rank == rank);
                    packets.any(|to| self.payload(transfer, to).contains(&offset))
                };
                (times(&|action| action.transfers().iter().filter(covers).count()) == 0)
                    .then(|| "nothing writes them".into())
            }
        }
    }

    fn check_balance(&self) -> Result<(), String> {
        for (&counter, &Tally { raised, awaited, first_wait }) in &self.tallies {
            if let Some(position) = first_wait.filter(|_| raised != awaited) {
                let (raises, awaits) = verbs(counter);
                let effect = if raised > awaited { "pass it too early" } else { "wait for ever" };
                return Err(position.error(format!(
                    "on {counter} one launch has {raised} {raises} and {awaited} {awaits}, so later launches would {effect}"
                )));
            }
        }
        Ok(())
    }
}

fn verbs(counter: Counter) -> (&'static str, &'static str) {
    match counter {
        Counter::Channel { .. } => ("signals", "waits"),
        Counter::Semaphore { .. } => ("releases", "acquires"),
    }
}
