//! The ring algorithm: each rank writes only to the next, by that hop's own route.

use super::mailboxes::Mailboxes;
use super::pipeline::{Move, Operand, Schedule};
use crate::collective::ring::Ring;
use crate::collective::routing::{self, Buffers, Span};
use crate::collective::shape::Shape;
use crate::model::Op;

/// How many lanes a mailbox needs: one for each time that data passes a hop.
pub fn lane_count(shape: &Shape) -> u64 {
    let hops = shape.ranks as u64 - 1;
    match shape.op {
        Op::Allreduce => 2 * hops,
        Op::ReduceScatter | Op::Allgather => hops,
        Op::Broadcast | Op::Sendrecv => 1,
        Op::Alltoall | Op::Reduce | Op::Gather | Op::Scatter => unreachable!("there is no ring for {:?}", shape.op),
    }
}

/// A rank's two hops, and the mailboxes on their routes.
pub struct Neighbours<'a> {
    pub ring: &'a Ring,
    pub incoming: &'a Mailboxes,
    pub outgoing: &'a Mailboxes,
}

pub fn schedule(neighbours: &Neighbours, lane_bytes: u64, shape: &Shape, me: usize, buffers: Buffers) -> Schedule {
    let Neighbours { ring, incoming, outgoing } = *neighbours;
    let Buffers { input, output } = buffers;
    let last = shape.ranks - 1;
    let inbox = |lane: usize| Operand::Mailbox(incoming.of(me) + lane as u64 * lane_bytes);
    let outbox = |lane: usize| Operand::Mailbox(outgoing.of(ring.next(me)) + lane as u64 * lane_bytes);
    // The part of a buffer that belongs to the rank `hops` before this one.
    let part = |span: Span, hops: usize| span.part(ring.before(me, hops), shape.ranks);
    let piece = |span: Span, hops: usize| span.piece(ring.before(me, hops), shape);

    // Takes what came in lane `lag - 1`, adds `addend`, keeps it in `kept`, and unless `ends` sends it in lane `lag`.
    let stage = |lag: usize, addend: Option<Span>, kept: Option<Span>, ends: bool| Move {
        lag,
        bytes: addend.or(kept).map_or(0, |span| span.bytes),
        sources: lag.checked_sub(1).map(inbox).into_iter().chain(addend.map(|span| Operand::Buffer(span.at))).collect(),
        targets: (!ends).then(|| outbox(lag)).into_iter().chain(kept.map(|span| Operand::Buffer(span.at))).collect(),
    };
    let moves: Vec<_> = match shape.op {
        Op::Allreduce => {
            let addend = |lag| (lag <= last).then(|| part(input, lag + 1));
            let kept = |lag| (lag >= last).then(|| part(output, lag - last));
            (0..=2 * last).map(|lag| stage(lag, addend(lag), kept(lag), lag == 2 * last)).collect()
        }
        Op::ReduceScatter => {
            let kept = |lag| (lag == last).then_some(output);
            (0..=last).map(|lag| stage(lag, Some(piece(input, lag + 1)), kept(lag), lag == last)).collect()
        }
        Op::Allgather => {
            let addend = |lag| (lag == 0).then_some(input);
            (0..=last).map(|lag| stage(lag, addend(lag), Some(piece(output, lag)), lag == last)).collect()
        }
        Op::Sendrecv => vec![stage(0, Some(input), None, false), stage(1, None, Some(output), true)],
        Op::Broadcast => {
            let lag = ring.position(me);
            let source = if lag == 0 { Operand::Buffer(input.at) } else { inbox(0) };
            let targets = (lag < last).then(|| outbox(0)).into_iter().chain([Operand::Buffer(output.at)]).collect();
            vec![Move { lag, bytes: output.bytes, sources: vec![source], targets }]
        }
        Op::Alltoall | Op::Reduce | Op::Gather | Op::Scatter => unreachable!("there is no ring for {:?}", shape.op),
    };
    let mut peers = vec![outgoing.counters(ring.next(me)), incoming.counters(ring.before(me, 1))];
    peers.dedup();
    let greatest_lag = if shape.op == Op::Broadcast { last } else { moves.len() - 1 };
    Schedule { moves, peers, longest: routing::longest_lane(shape, shape.op == Op::Allreduce), greatest_lag }
}
