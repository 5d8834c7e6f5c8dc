//! Queueing a round's copies on a rank's streams, behind a gate, and reading their times.

use super::relay::{Relay, Turn};
use super::round::{Flow, Round};
use crate::backend::{Address, Moment, Stream, Timer};
use crate::error::Outcome;
use crate::model::Engine;
use crate::rank::Rank;
use std::rc::Rc;

/// Enough to fill PCIe when host memory is busy, and answers slowly.
const BLOCKS_TO_HOST: u32 = 32;

#[derive(Clone, Copy)]
pub struct Transfer {
    pub to: Address,
    pub from: Address,
    pub bytes: u64,
}

/// What one flow moves in a pass.
pub struct Schedule {
    /// Untimed, just before the rest, since the link has idled while the last pass was verified.
    pub warm_up: Transfer,
    pub timed: Vec<Transfer>,
    pub cover: Vec<Transfer>,
}

#[derive(Clone, Copy)]
enum Command {
    Copy(Transfer),
    NoteTime,
}

/// When this rank's streams passed the gate, and the times that it noted for each flow.
#[derive(Default)]
pub struct Moments {
    starts: Vec<Moment>,
    /// When each flow's timed bytes had arrived, if this rank sees that.
    ends: Vec<Option<Moment>>,
}

impl Moments {
    /// Counted from the earliest stream to pass the gate, so that one that had to wait looks slow.
    pub fn times_ns(&self, stream: &dyn Stream) -> Outcome<Vec<Option<f64>>> {
        let since_gate = |end: &Moment| {
            self.starts.iter().try_fold(0.0, |longest: f64, start| Ok(longest.max(stream.elapsed_ns(start, end)?)))
        };
        self.ends.iter().map(|end| end.as_ref().map(since_gate).transpose()).collect()
    }
}

struct Lane {
    stream: Rc<dyn Stream>,
    /// The chunk of the relay's ring that it is working on.
    turn: Option<Turn>,
    /// The first of two copies that one kernel makes.
    held: Option<Transfer>,
}

pub struct Lanes<'a> {
    rank: &'a Rank<'a>,
    pub relay: Option<Relay>,
    arrivals: Address,
    lanes: Vec<Lane>,
}

impl<'a> Lanes<'a> {
    /// A stream for each flow that this rank moves at once, or with a relay one to send and one to receive.
    pub fn new(rank: &'a Rank<'a>, rounds: &[Round], relay: Option<Relay>) -> Outcome<Self> {
        let moved_here = |round: &Round| round.flows.iter().filter(|flow| flow.mover == rank.index()).count();
        let count = if relay.is_some() { 2 } else { rounds.iter().map(moved_here).max().unwrap_or(0) };
        let streams = std::iter::once(Ok(rank.stream.clone())).chain((1..count).map(|_| rank.another_stream()));
        let lanes = streams.map(|stream| Ok(Lane { stream: stream?, turn: None, held: None }));
        Ok(Self { rank, relay, lanes: lanes.collect::<Outcome<_>>()?, arrivals: rank.arrivals()? })
    }

    fn copies(&self, transfers: &[Transfer]) -> Vec<Command> {
        let longest = self.relay.as_ref().map_or(u64::MAX, |relay| relay.chunk_bytes);
        let chunks = |&Transfer { to, from, bytes }: &Transfer| {
            let chunk = move |at| Transfer { to: to + at, from: from + at, bytes: longest.min(bytes - at) };
            (0..bytes).step_by(longest as usize).map(chunk).map(Command::Copy)
        };
        transfers.iter().flat_map(chunks).collect()
    }

    fn timed_steps(&self, schedule: &Schedule) -> Vec<Command> {
        [self.copies(&schedule.timed), vec![Command::NoteTime], self.copies(&schedule.cover)].concat()
    }

    /// Which of this rank's lanes works on each flow.
    fn assign(&self, round: &Round) -> Vec<Option<usize>> {
        let me = self.rank.index();
        let mut free = 0..;
        let lane = |flow: &Flow| match self.relay {
            Some(_) => [flow.from.rank, flow.to.rank].iter().position(|&end| end == me),
            None if round.has_two_way_kernel() => (flow.mover == me).then_some(0),
            None => (flow.mover == me).then(|| free.next()).flatten(),
        };
        round.flows.iter().map(lane).collect()
    }

    /// A second gate follows the warm-up, so that all flows still start together. Passes count from 1.
    pub fn queue(&mut self, round: &Round, schedules: &[Schedule], pass: u64) -> Outcome<Moments> {
        let warm_ups: Vec<_> = schedules.iter().map(|schedule| self.copies(&[schedule.warm_up])).collect();
        self.queue_behind_gate(round, &warm_ups, 2 * pass - 1)?;
        let steps: Vec<_> = schedules.iter().map(|schedule| self.timed_steps(schedule)).collect();
        let moments = self.queue_behind_gate(round, &steps, 2 * pass)?;
        self.rank.open_gate(2 * pass);
        Ok(moments)
    }

    /// Every rank takes the steps of all flows in one order, so that no two can deadlock on the relay's rings.
    fn queue_behind_gate(&mut self, round: &Round, steps: &[Vec<Command>], ticket: u64) -> Outcome<Moments> {
        let rank = self.rank;
        let assigned = self.assign(round);
        let in_use = assigned.iter().flatten().max().map_or(1, |last| last + 1);
        let mut moments = Moments { starts: Vec::new(), ends: vec![None; round.flows.len()] };
        for lane in &self.lanes[..in_use] {
            rank.gate(&*lane.stream, Some(self.arrivals), ticket)?;
            moments.starts.push(lane.stream.record(Timer(0))?);
        }
        // A kernel that filled the device would keep the other flows waiting.
        let blocks = (rank.abilities().multiprocessors / in_use as u32 / rank.ranks_on_device()).max(1);
        let turns = steps.iter().map(Vec::len).max().unwrap_or(0);
        for (turn, (index, flow)) in itertools::iproduct!(0..turns, round.flows.iter().enumerate()) {
            let (Some(lane), Some(&step)) = (assigned[index], steps[index].get(turn)) else { continue };
            match step {
                Command::Copy(transfer) => self.copy(round, flow, lane, transfer, blocks)?,
                // Through a ring, only the receiver knows when the data has arrived.
                Command::NoteTime if self.relay.is_some() && flow.to.rank != rank.index() => {}
                Command::NoteTime => moments.ends[index] = Some(self.lanes[lane].stream.record(Timer(1 + index))?),
            }
        }
        for lane in &mut self.lanes {
            if let (Some(relay), Some(turn)) = (&self.relay, lane.turn.take()) {
                relay.between(rank, &*lane.stream, Some(&turn), None)?;
            }
        }
        Ok(moments)
    }

    fn copy(&mut self, round: &Round, flow: &Flow, lane: usize, mut transfer: Transfer, blocks: u32) -> Outcome {
        let rank = self.rank;
        let lane = &mut self.lanes[lane];
        if let Some(relay) = &mut self.relay {
            let turn = relay.next_turn(flow, rank.index());
            relay.between(rank, &*lane.stream, lane.turn.as_ref(), Some(&turn))?;
            *(if flow.from.rank == rank.index() { &mut transfer.to } else { &mut transfer.from }) = turn.slot;
            lane.turn = Some(turn);
        }
        let Transfer { to, from, bytes } = transfer;
        let stream = &*lane.stream;
        if round.engine == Engine::Copy {
            stream.copy(to, from, bytes)
        } else if !round.has_two_way_kernel() {
            let reaches_host = flow.from.on_host || flow.to.on_host || self.relay.is_some();
            let has_device_to_itself =
                round.flows.len() == 1 && rank.devices[flow.from.rank].is(&rank.devices[flow.to.rank]);
            let blocks =
                if reaches_host { Some(blocks.min(BLOCKS_TO_HOST)) } else { (!has_device_to_itself).then_some(blocks) };
            rank.copy_by_kernel(stream, to, from, bytes, blocks)
        } else if let Some(first) = lane.held.take() {
            rank.copy_both(
                stream,
                [(first.to, first.from), (to, from)],
                bytes,
                (rank.ranks_on_device() > 1).then_some(blocks),
            )
        } else {
            lane.held = Some(transfer);
            Ok(())
        }
    }
}
