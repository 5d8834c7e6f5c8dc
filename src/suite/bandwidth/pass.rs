//! One pass of a round: poison, time the transfers, verify.

use super::lanes::{Lanes, Moments, Schedule, Transfer};
use super::layout::Layout;
use super::relay::Relay;
use super::round::{End, Flow, Round};
use crate::backend::{Address, Purpose};
use crate::error::Outcome;
use crate::model::{Corruption, Route};
use crate::rank::{Blame, Pattern, Rank};
use crate::sampling::stop::slowest_transfer;
use std::time::Duration;

/// Memory of this rank that a flow writes, and what it must then hold.
struct Target {
    flow: usize,
    at: Address,
    pattern: Pattern,
}

pub struct Passes<'a> {
    rank: &'a Rank<'a>,
    lanes: Lanes<'a>,
    device_pools: Vec<Address>,
    host_pool: Address,
    count: u64,
    seed: u32,
    /// The flows whose data was wrong in the last pass.
    pub corrupt_flows: Vec<(usize, Corruption)>,
}

impl<'a> Passes<'a> {
    pub fn new(rank: &'a Rank<'a>, route: Route, rounds: &[Round], layouts: &[Option<Layout>]) -> Outcome<Self> {
        let me = rank.index();
        let flows = || rounds.iter().flat_map(|round| &round.flows);
        let joins_ranks = flows().any(Flow::joins_ranks);
        let relay = (joins_ranks && route == Route::Host).then(|| Relay::new(rank, rounds)).transpose()?;
        let is_mapped = joins_ranks && relay.is_none();

        let needs = layouts.iter().flatten().flat_map(|layout| &layout.needs);
        rank.extend_timeout(slowest_transfer(needs.map(|need| need.host).max().unwrap_or(0)))?;
        let own_needs = || layouts.iter().flatten().map(|layout| layout.needs[me]);
        let allocate = |bytes: Option<u64>, purpose| {
            bytes.filter(|&bytes| bytes > 0).map(|bytes| rank.allocate(bytes, purpose)).transpose()
        };
        let purpose = if is_mapped { Purpose::Shared } else { Purpose::Private };
        let device_pool = allocate(own_needs().map(|need| need.device).max(), purpose)?;
        let host_pool = allocate(own_needs().map(|need| need.host).max(), Purpose::Host)?.unwrap_or(0);
        // A GPU without NVSwitch maps at most eight peers, so each opens only those that it will touch.
        let touches = |other| flows().any(|flow| flow.mover == me && [flow.from.rank, flow.to.rank].contains(&other));
        let mut device_pools = if is_mapped { rank.expose(device_pool, touches)? } else { vec![0; rank.count()] };
        device_pools[me] = device_pool.unwrap_or(0);
        let lanes = Lanes::new(rank, rounds, relay)?;
        Ok(Self { rank, lanes, device_pools, host_pool, count: 0, seed: 0, corrupt_flows: Vec::new() })
    }

    /// A flow's source and target, as far as this rank sees them.
    fn buffers(&self, round: &Round, layout: &Layout, flow: usize) -> (Address, Address) {
        let pool = |end: End| if end.on_host { self.host_pool } else { self.device_pools[end.rank] };
        let Flow { from, to, .. } = round.flows[flow];
        let offsets = layout.flows[flow];
        (pool(from) + offsets.source, pool(to) + offsets.target)
    }

    fn pattern(&self, layout: &Layout, flow: usize, bytes: u64, slots: u64) -> Pattern {
        Pattern { slots: slots as u32, slot_bytes: layout.stride, ..Pattern::words(bytes, flow, self.seed) }
    }

    /// Once for each round, since filling host memory takes as long as copying it.
    pub fn fill(&mut self, round: &Round, layout: &Layout) -> Outcome {
        self.seed += 1;
        for flow in (0..round.flows.len()).filter(|&flow| round.flows[flow].from.rank == self.rank.index()) {
            let pattern = self.pattern(layout, flow, layout.stride, layout.slots);
            self.rank.fill(self.buffers(round, layout, flow).0, &pattern)?;
        }
        Ok(())
    }

    /// The copies go to one slot after another. Whole ones take the source's slots in turn, and the rest its first.
    fn schedule(&self, round: &Round, layout: &Layout, flow: usize, batch: u64, cover: u64) -> Schedule {
        let (source, target) = self.buffers(round, layout, flow);
        let from = source + Layout::shift(self.count);
        let slot = |number: u64| target + number * layout.stride;
        let whole = |number| Transfer {
            to: slot(number),
            from: from + number % layout.slots * layout.stride,
            bytes: round.size,
        };
        let wholes = batch + cover / round.size;
        let rest = Some(Transfer { to: slot(wholes), from, bytes: cover % round.size }).filter(|rest| rest.bytes > 0);
        Schedule {
            warm_up: Transfer { to: slot(layout.target_slots()), from, bytes: layout.warm_up_bytes.min(round.size) },
            timed: (0..batch).map(whole).collect(),
            cover: (batch..wholes).map(whole).chain(rest).collect(),
        }
    }

    /// Where this rank receives the copies of a schedule. Each target is one turn through the source's slots.
    fn targets(&self, layout: &Layout, flow: usize, schedule: &Schedule) -> Vec<Target> {
        let copies = [&schedule.timed[..], &schedule.cover, &[schedule.warm_up]].concat();
        let target = |turn: &[Transfer]| {
            let pattern = self.pattern(layout, flow, turn[0].bytes, turn.len() as u64);
            Target { flow, at: turn[0].to, pattern: Pattern { source_offset: Layout::shift(self.count), ..pattern } }
        };
        copies.chunk_by(|copy, next| next.from > copy.from).map(target).collect()
    }

    /// For the rows of a round, if too little shared host memory has slowed it.
    pub fn shortage(&self, round: &Round) -> Option<String> {
        self.lanes.relay.as_ref()?.shortage(round.size)
    }

    /// Gives every flow's time in nanoseconds. With `probe_work`, it gives up soon after that long.
    pub fn run(
        &mut self,
        round: &Round,
        layout: &Layout,
        batch: u64,
        cover: &[u64],
        probe_work: Option<Duration>,
    ) -> Outcome<Vec<f64>> {
        self.count += 1;
        let rank = self.rank;
        let flows = 0..round.flows.len();
        let schedules: Vec<_> =
            flows.clone().map(|flow| self.schedule(round, layout, flow, batch, cover[flow])).collect();
        let received = flows.clone().filter(|&flow| round.flows[flow].to.rank == rank.index());
        let targets: Vec<_> = received.flat_map(|flow| self.targets(layout, flow, &schedules[flow])).collect();
        for Target { at, pattern, .. } in &targets {
            rank.poison(*at, u64::from(pattern.slots - 1) * pattern.slot_bytes + pattern.piece_bytes)?;
        }
        rank.finish()?;
        rank.group.barrier()?;

        let mut moments = Moments::default();
        let mut queue = || self.lanes.queue(round, &schedules, self.count).map(|queued| moments = queued);
        match probe_work {
            Some(work) => rank.probe(work, Blame::Stall, queue)?,
            // After this every transfer into this rank is over too.
            None => queue().and_then(|()| rank.sync_and_check(Blame::Stall))?,
        }
        let (times, wrong): (Vec<_>, Vec<_>) =
            rank.group.all_gather(&(moments.times_ns(&*rank.stream)?, self.verify(&targets)?))?.into_iter().unzip();
        self.corrupt_flows = wrong.concat();
        if let Some(&(flow, corruption)) = self.corrupt_flows.first() {
            return Err(round.flows[flow].arrived_wrong(rank, corruption));
        }
        Ok(flows.filter_map(|flow| times.iter().find_map(|times| times[flow])).collect())
    }

    /// One flow at a time, so that wrong data is blamed on the flow that brought it.
    fn verify(&self, targets: &[Target]) -> Outcome<Vec<(usize, Corruption)>> {
        let mut wrong = Vec::new();
        for of_flow in targets.chunk_by(|one, other| one.flow == other.flow) {
            of_flow.iter().try_for_each(|target| self.rank.verify(target.at, &target.pattern))?;
            wrong.extend(self.rank.take_corruption()?.map(|corruption| (of_flow[0].flow, corruption)));
        }
        Ok(wrong)
    }
}
