//! One pass of a round: poison, time the transfers behind a gate, verify.

use super::layout::Layout;
use super::relay::{Relay, Turn};
use super::{End, Flow, Round};
use crate::backend::{Address, Moment, Purpose, Stream, Timer};
use crate::error::Outcome;
use crate::measure::stop::slowest_transfer;
use crate::rank::{Blame, Pattern, Rank};
use crate::record::{Engine, Route};
use serde::{Deserialize, Serialize};
use std::rc::Rc;
use std::time::Duration;

/// Enough to fill PCIe. More only crowd each other.
const BLOCKS_TO_HOST: u32 = 16;

/// From the opening of the gate until a flow's timed bytes had arrived, and until its cover had.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Times {
    pub timed_ns: f64,
    pub covered_ns: f64,
}

#[derive(Clone, Copy)]
enum Step {
    /// Offsets into the flow's buffers.
    Copy { target: u64, source: u64, bytes: u64 },
    /// The flow's first or second note of the time.
    Time(usize),
}

/// A stream, and the turn at a ring that it has yet to end.
struct Lane {
    stream: Rc<dyn Stream>,
    turn: Option<Turn>,
    /// The first of two copies that one kernel makes.
    held: Option<(Address, Address)>,
}

pub struct Passes<'a> {
    rank: &'a Rank<'a>,
    device_pools: Vec<Address>,
    host_pool: Address,
    arrivals: Address,
    relay: Option<Relay>,
    lanes: Vec<Lane>,
    count: u64,
    seed: u32,
}

fn source_pattern(layout: &Layout, flow: usize, bytes: u64, slots: u64, seed: u32) -> Pattern {
    Pattern { slots: slots as u32, slot_bytes: layout.stride, ..Pattern::words(bytes, flow, seed) }
}

impl<'a> Passes<'a> {
    pub fn new(rank: &'a Rank<'a>, route: Route, rounds: &[Round], layouts: &[Option<Layout>]) -> Outcome<Self> {
        let (me, flows) = (rank.index(), || rounds.iter().flat_map(|round| &round.flows));
        let joins_ranks = flows().any(Flow::joins_ranks);
        let relay = (joins_ranks && route == Route::Host).then(|| Relay::new(rank, rounds)).transpose()?;
        let is_mapped = joins_ranks && relay.is_none();

        let needs = || layouts.iter().flatten().flat_map(|layout| &layout.needs);
        rank.allow(slowest_transfer(needs().map(|need| need.host).max().unwrap_or(0)))?;
        let own_needs = || layouts.iter().flatten().map(|layout| layout.needs[me]);
        let allocate = |bytes: Option<u64>, purpose| {
            bytes.filter(|&bytes| bytes > 0).map(|bytes| rank.allocate(bytes, purpose)).transpose()
        };
        let purpose = if is_mapped { Purpose::Shared } else { Purpose::Private };
        let device_pool = allocate(own_needs().map(|need| need.device).max(), purpose)?;
        let host_pool = allocate(own_needs().map(|need| need.host).max(), Purpose::Host)?.unwrap_or(0);
        // A GPU without NVSwitch maps at most eight peers, so each opens only those that it will touch.
        let touches =
            |other| flows().any(|flow| flow.mover == me && (flow.from.rank == other || flow.to.rank == other));
        let mut device_pools = if is_mapped { rank.expose(device_pool, touches)? } else { vec![0; rank.count()] };
        device_pools[me] = device_pool.unwrap_or(0);

        let arrivals = rank.arrivals()?;
        let moved_here = |round: &Round| round.flows.iter().filter(|flow| flow.mover == me).count();
        let lanes = if relay.is_some() { 2 } else { rounds.iter().map(moved_here).max().unwrap_or(0) };
        let streams = std::iter::once(Ok(rank.stream.clone())).chain((1..lanes).map(|_| rank.another_stream()));
        let lanes =
            streams.map(|stream| Ok(Lane { stream: stream?, turn: None, held: None })).collect::<Outcome<_>>()?;
        Ok(Self { rank, device_pools, host_pool, arrivals, relay, lanes, count: 0, seed: 0 })
    }

    fn pool(&self, end: End) -> Address {
        if end.on_host { self.host_pool } else { self.device_pools[end.rank] }
    }

    /// Once for each round, since filling host memory takes as long as copying it.
    pub fn fill(&mut self, round: &Round, layout: &Layout) -> Outcome {
        self.seed += 1;
        let mut own = round
            .flows
            .iter()
            .zip(&layout.flows)
            .enumerate()
            .filter(|(_, (flow, _))| flow.from.rank == self.rank.index());
        own.try_for_each(|(index, (flow, buffers))| {
            let pattern = source_pattern(layout, index, layout.stride, layout.slots, self.seed);
            self.rank.fill(self.pool(flow.from) + buffers.source, &pattern)
        })
    }

    /// Gives every flow's times. With `probe_work`, it gives up soon after that long.
    pub fn run(
        &mut self,
        round: &Round,
        layout: &Layout,
        batch: u64,
        cover: &[u64],
        probe_work: Option<Duration>,
    ) -> Outcome<Vec<Times>> {
        self.count += 1;
        let (rank, me, source_offset) = (self.rank, self.rank.index(), Layout::shift(self.count));
        let pattern =
            |flow, bytes, slots| Pattern { source_offset, ..source_pattern(layout, flow, bytes, slots, self.seed) };
        let spare = layout.slots * layout.stride;
        let mut targets = Vec::new();
        for (index, (flow, buffers)) in round.flows.iter().zip(&layout.flows).enumerate() {
            if flow.to.rank == me {
                let target = self.pool(flow.to) + buffers.target;
                rank.poison(target, batch * layout.stride)?;
                targets.push((target, pattern(index, round.size, batch)));
                let covered = cover[index].min(layout.spare_bytes);
                if covered > 0 {
                    rank.poison(target + spare, covered)?;
                    targets.push((target + spare, pattern(index, covered, 1)));
                }
            }
        }
        rank.finish()?;
        rank.group.barrier()?;

        let mut moments = Default::default();
        let mut queue = || self.queue(round, layout, batch, cover).map(|queued| moments = queued);
        match probe_work {
            Some(work) => rank.probe(work, Blame::Stall, queue)?,
            None => queue().and_then(|()| rank.finish())?,
        }
        // This gather also shows that every transfer into this rank is over.
        let times = rank.group.all_gather(&self.times(&moments)?)?;
        targets.iter().try_for_each(|(target, pattern)| rank.verify(*target, pattern))?;
        rank.settle(Blame::Stall)?;
        Ok((0..round.flows.len()).filter_map(|flow| times.iter().find_map(|times| times[flow])).collect())
    }

    /// Counted from the earliest of this rank's streams to pass the gate, so that one that had to wait looks slow.
    fn times(&self, (starts, ends): &(Vec<Moment>, Vec<Vec<Moment>>)) -> Outcome<Vec<Option<Times>>> {
        let since_gate = |end: &Moment| {
            starts.iter().try_fold(0.0, |longest: f64, start| Ok(longest.max(self.rank.stream.elapsed_ns(start, end)?)))
        };
        let of_flow = |ends: &Vec<Moment>| {
            let both = ends.first().zip(ends.last());
            both.map(|(timed, covered)| Ok(Times { timed_ns: since_gate(timed)?, covered_ns: since_gate(covered)? }))
                .transpose()
        };
        ends.iter().map(of_flow).collect()
    }

    fn steps(&self, round: &Round, layout: &Layout, batch: u64, cover: u64) -> Vec<Step> {
        let longest = self.relay.as_ref().map_or(u64::MAX, |relay| relay.chunk_bytes);
        let copy = |target: u64, source: u64, bytes: u64| {
            let chunk = move |at| Step::Copy {
                target: target + at,
                source: source + Layout::shift(self.count) + at,
                bytes: longest.min(bytes - at),
            };
            (0..bytes).step_by(longest as usize).map(chunk)
        };
        let mut steps: Vec<_> =
            (0..batch).flat_map(|slot| copy(slot * layout.stride, slot * layout.stride, round.size)).collect();
        steps.push(Step::Time(0));
        if cover > 0 && layout.spare_bytes > 0 {
            let lengths = (0..cover).step_by(layout.spare_bytes as usize).map(|at| layout.spare_bytes.min(cover - at));
            steps.extend(lengths.flat_map(|bytes| copy(layout.slots * layout.stride, 0, bytes)).chain([Step::Time(1)]));
        }
        steps
    }

    /// Which of this rank's lanes works on each flow.
    fn lanes_of(&self, round: &Round) -> Vec<Option<usize>> {
        let (me, mut free) = (self.rank.index(), 0..);
        let lane = |flow: &Flow| match self.relay {
            Some(_) => [flow.from.rank, flow.to.rank].iter().position(|&end| end == me),
            None if round.pairs_up() => (flow.mover == me).then_some(0),
            None => (flow.mover == me).then(|| free.next()).flatten(),
        };
        round.flows.iter().map(lane).collect()
    }

    /// Every rank takes the steps of all flows in one order, so that no two can wait for each other at the rings.
    /// Gives the moments at which its streams passed the gate, and those that it noted for each flow.
    fn queue(
        &mut self,
        round: &Round,
        layout: &Layout,
        batch: u64,
        cover: &[u64],
    ) -> Outcome<(Vec<Moment>, Vec<Vec<Moment>>)> {
        let (rank, lanes) = (self.rank, self.lanes_of(round));
        let in_use = lanes.iter().flatten().max().map_or(1, |last| last + 1);
        let open = |lane: &Lane| {
            rank.gate(&*lane.stream, Some(self.arrivals), self.count).and_then(|()| lane.stream.record(Timer(0)))
        };
        let starts = self.lanes[..in_use].iter().map(open).collect::<Outcome<_>>()?;
        let steps: Vec<_> = cover.iter().map(|&cover| self.steps(round, layout, batch, cover)).collect();
        let mut ends = vec![Vec::new(); round.flows.len()];
        for turn in 0..steps.iter().map(Vec::len).max().unwrap_or(0) {
            for (index, flow) in round.flows.iter().enumerate() {
                let (Some(lane), Some(&step)) = (lanes[index], steps[index].get(turn)) else { continue };
                match step {
                    Step::Copy { target, source, bytes } => {
                        let buffers = layout.flows[index];
                        let (to, from) = (
                            self.pool(flow.to) + buffers.target + target,
                            self.pool(flow.from) + buffers.source + source,
                        );
                        self.copy(round, flow, lane, (to, from, bytes), in_use as u32)?;
                    }
                    Step::Time(_) if self.relay.is_some() && flow.to.rank != rank.index() => {}
                    Step::Time(note) => ends[index].push(self.lanes[lane].stream.record(Timer(1 + 2 * index + note))?),
                }
            }
        }
        for lane in &mut self.lanes {
            if let (Some(relay), Some(turn)) = (&self.relay, lane.turn.take()) {
                relay.between(rank, &*lane.stream, Some(&turn), None)?;
            }
        }
        rank.open_gate(self.count);
        Ok((starts, ends))
    }

    fn copy(
        &mut self,
        round: &Round,
        flow: &Flow,
        lane: usize,
        (mut to, mut from, bytes): (Address, Address, u64),
        lanes: u32,
    ) -> Outcome {
        let (rank, pairs_up, lane) = (self.rank, round.pairs_up(), &mut self.lanes[lane]);
        if let Some(relay) = &mut self.relay {
            let turn = relay.next_turn(flow, rank.index());
            relay.between(rank, &*lane.stream, lane.turn.as_ref(), Some(&turn))?;
            *(if flow.from.rank == rank.index() { &mut to } else { &mut from }) = turn.slot;
            lane.turn = Some(turn);
        }
        if round.engine == Engine::Copy {
            return lane.stream.copy(to, from, bytes);
        }
        // A kernel that fills the device would keep the other flows waiting.
        let share = (rank.abilities().multiprocessors / lanes / rank.sharing(rank.index())).max(1);
        if pairs_up {
            let Some(first) = lane.held.take() else {
                lane.held = Some((to, from));
                return Ok(());
            };
            return rank.copy_both(&*lane.stream, [first, (to, from)], bytes, share.min(BLOCKS_TO_HOST / 4));
        }
        let blocks = if flow.from.on_host || flow.to.on_host || self.relay.is_some() {
            Some(share.min(BLOCKS_TO_HOST))
        } else {
            (round.flows.len() > 1).then_some(share)
        };
        rank.copy_by_kernel(&*lane.stream, to, from, bytes, blocks)
    }
}
