//! The staged algorithm: every rank writes plain chunks to every other's mailbox.

use super::mailboxes::Mailboxes;
use super::pipeline::{Move, Operand, Schedule};
use crate::collective::routing::{self, Buffers, Exchange, peers_of};
use crate::collective::shape::Shape;

/// Where one step of the collective passes through the mailboxes.
struct Lanes<'a> {
    mailboxes: &'a Mailboxes,
    first: u64,
    lane_bytes: u64,
    /// Data for all peers is written once, to the sender's own mailbox, and every peer reads it there.
    writes_once: bool,
}

/// Host memory is as near to every rank as to its owner.
fn writes_once(mailboxes: &Mailboxes, exchange: &Exchange) -> bool {
    mailboxes.on_host && exchange.multicasts
}

fn lanes_of(mailboxes: &Mailboxes, exchange: &Exchange) -> u64 {
    if writes_once(mailboxes, exchange) { 1 } else { exchange.lanes.len() as u64 - 1 }
}

/// How many lanes a mailbox needs.
pub fn lane_count(mailboxes: &Mailboxes, shape: &Shape, two_shot: bool) -> u64 {
    let exchanges = routing::exchanges(shape, 0, Buffers::default(), two_shot);
    exchanges.iter().map(|exchange| lanes_of(mailboxes, exchange)).sum()
}

impl Lanes<'_> {
    fn between(&self, sender: usize, receiver: usize) -> Operand {
        let owner = if self.writes_once { sender } else { receiver };
        let lane = if self.writes_once { 0 } else { sender - usize::from(sender > receiver) };
        Operand::Mailbox(self.mailboxes.of(owner) + (self.first + lane as u64) * self.lane_bytes)
    }

    /// Where `sender` puts what is for every peer.
    fn to_all(&self, sender: usize, ranks: usize) -> Vec<Operand> {
        let copies = if self.writes_once { 1 } else { ranks };
        peers_of(sender, ranks).take(copies).map(|peer| self.between(sender, peer)).collect()
    }
}

pub fn schedule(
    mailboxes: &Mailboxes,
    lane_bytes: u64,
    shape: &Shape,
    me: usize,
    buffers: Buffers,
    two_shot: bool,
) -> Schedule {
    let exchanges = routing::exchanges(shape, me, buffers, two_shot);
    let peers = || peers_of(me, shape.ranks);
    let mut moves: Vec<Move> = Vec::new();
    let mut first = 0;
    for (step, exchange) in exchanges.iter().enumerate() {
        let lanes = Lanes { mailboxes, first, lane_bytes, writes_once: writes_once(mailboxes, exchange) };
        first += lanes_of(mailboxes, exchange);
        let own = exchange.lanes[me];
        let send = |span: routing::Span, targets| Move {
            lag: 0,
            bytes: span.bytes,
            sources: vec![Operand::Buffer(span.at)],
            targets,
        };
        if step > 0 {
            // The second step sends what the first received, so the move that receives it also passes it on.
            let received = [Operand::Buffer(own.send.at)];
            let receiving = moves.iter_mut().filter(|one| one.bytes > 0 && one.targets == received);
            receiving.for_each(|one| one.targets.extend(lanes.to_all(me, shape.ranks)));
        } else if exchange.multicasts {
            moves.push(send(own.send, lanes.to_all(me, shape.ranks)));
        } else {
            moves.extend(peers().map(|peer| send(exchange.lanes[peer].send, vec![lanes.between(me, peer)])));
        }

        let source = |rank| if rank == me { Operand::Buffer(own.send.at) } else { lanes.between(rank, me) };
        let receive = |span: routing::Span, sources| Move {
            lag: step + 1,
            bytes: span.bytes,
            sources,
            targets: vec![Operand::Buffer(span.at)],
        };
        if exchange.reduces {
            moves.push(receive(own.receive, (0..shape.ranks).map(source).collect()));
        } else {
            moves.extend(peers().chain([me]).map(|rank| receive(exchange.lanes[rank].receive, vec![source(rank)])));
        }
    }
    let peers = peers().map(|peer| mailboxes.counters(peer)).collect();
    Schedule { moves, peers, longest: exchanges[0].longest, greatest_lag: exchanges.len() }
}
