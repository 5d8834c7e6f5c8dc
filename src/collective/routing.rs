//! Which bytes go from where to where, for each collective in each of our algorithms.

use super::shape::{Batch, Shape, VECTOR_BYTES};
use crate::backend::Address;
use crate::model::Op;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub at: Address,
    pub bytes: u64,
}

impl Span {
    /// What lies from `offset` on, up to `most` bytes.
    pub fn window(self, offset: u64, most: u64) -> Self {
        Self { at: self.at + offset, bytes: self.bytes.saturating_sub(offset).min(most) }
    }

    /// Part `index` of `parts` nearly equal ones. The last may be short or empty.
    pub fn part(self, index: usize, parts: usize) -> Self {
        let length = part_bytes(self.bytes, parts);
        self.window(index as u64 * length, length)
    }

    /// What is for, or from, one rank in a collective of `shape`.
    pub fn piece(self, rank: usize, shape: &Shape) -> Self {
        self.window(rank as u64 * shape.piece(), shape.piece())
    }
}

/// Long parts begin on a boundary of 512 bytes, so that a warp's accesses fill whole cache lines.
fn part_bytes(bytes: u64, parts: usize) -> u64 {
    let even = bytes.div_ceil(parts as u64);
    let alignment = (even / 16).next_power_of_two().clamp(VECTOR_BYTES, 512);
    even.next_multiple_of(alignment).min(bytes)
}

/// The other ranks, beginning with the next, so that each rank starts at a different peer.
pub fn peers_of(me: usize, ranks: usize) -> impl Iterator<Item = usize> {
    (1..ranks).map(move |distance| (me + distance) % ranks)
}

/// One operation's buffers on one rank.
#[derive(Clone, Copy, Default)]
pub struct Buffers {
    pub input: Span,
    pub output: Span,
}

impl Buffers {
    pub fn of(batch: &Batch, operation: u32, rank: usize, pool: Address) -> Self {
        let slot = batch.slot(operation, rank);
        let shape = &batch.shape;
        Self {
            input: Span { at: pool + slot.input, bytes: shape.input_bytes() },
            output: Span { at: pool + slot.output, bytes: shape.output_bytes() },
        }
    }
}

/// What passes between this rank and one other, or itself.
#[derive(Clone, Copy)]
pub struct Lane {
    pub send: Span,
    pub receive: Span,
}

/// One step through the mailboxes.
pub struct Exchange {
    /// Whether every lane has the same `receive`, which gets the reduction.
    pub reduces: bool,
    /// Whether each rank's lanes all have the same `send`.
    pub multicasts: bool,
    /// The most that any rank sends to any other.
    pub longest: u64,
    /// One for each rank.
    pub lanes: Vec<Lane>,
}

/// Whether sending parts and then gathering them moves less over each link than sending the whole.
pub fn gains_by_two_shots(shape: &Shape) -> bool {
    shape.ranks > 2 && matches!(shape.op, Op::Allreduce | Op::Broadcast)
}

pub fn longest_lane(shape: &Shape, two_shot: bool) -> u64 {
    if two_shot { part_bytes(shape.size, shape.ranks) } else { shape.piece() }
}

pub fn exchanges(shape: &Shape, me: usize, own: Buffers, two_shot: bool) -> Vec<Exchange> {
    let Buffers { input, output } = own;
    let ranks = shape.ranks;
    let step = |lane: &dyn Fn(usize) -> (Span, Span)| Exchange {
        reduces: shape.op.reduces(),
        multicasts: false,
        longest: longest_lane(shape, two_shot),
        lanes: (0..ranks).map(lane).map(|(send, receive)| Lane { send, receive }).collect(),
    };
    let multicast = |lane: &dyn Fn(usize) -> (Span, Span)| Exchange { multicasts: true, ..step(lane) };
    let only_if = |wanted: bool, span: Span| if wanted { span } else { Span::default() };
    let piece = |span: Span, rank: usize| span.piece(rank, shape);
    let part = |span: Span, rank: usize| span.part(rank, ranks);
    let gather_parts = || Exchange { reduces: false, ..multicast(&|peer| (part(output, me), part(output, peer))) };
    match shape.op {
        Op::Allreduce if two_shot => vec![step(&|peer| (part(input, peer), part(output, me))), gather_parts()],
        Op::Broadcast if two_shot => {
            let scatter = |peer| (only_if(me == 0, part(input, peer)), only_if(peer == 0, part(output, me)));
            vec![step(&scatter), gather_parts()]
        }
        Op::Allreduce => vec![multicast(&|_| (input, output))],
        Op::Broadcast => vec![multicast(&|peer| (only_if(me == 0, input), only_if(peer == 0, output)))],
        Op::ReduceScatter => vec![step(&|peer| (piece(input, peer), output))],
        Op::Allgather => vec![multicast(&|peer| (input, piece(output, peer)))],
        Op::Alltoall => vec![step(&|peer| (piece(input, peer), piece(output, peer)))],
        Op::Sendrecv => {
            vec![step(&|peer| (only_if(peer == (me + 1) % ranks, input), only_if((peer + 1) % ranks == me, output)))]
        }
        Op::Reduce | Op::Gather | Op::Scatter => unreachable!("only the library has {:?}", shape.op),
    }
}

/// What one rank does to its peers' own buffers. A reduction takes all sources to every target. A copy takes one source
/// to every target, or each of several to its own.
pub struct Transfer {
    pub bytes: u64,
    pub sources: Vec<Address>,
    pub targets: Vec<Address>,
}

impl Transfer {
    /// Leaves out a copy of a place to itself.
    fn new(bytes: u64, mut sources: Vec<Address>, mut targets: Vec<Address>, reduces: bool) -> Self {
        if let [source] = sources[..] {
            targets.retain(|&target| target != source);
        } else if !reduces && sources.last() == targets.last() {
            sources.pop();
            targets.pop();
        }
        Self { bytes: if targets.is_empty() { 0 } else { bytes }, sources, targets }
    }
}

/// In place, these would overwrite a peer's input before it is read.
pub fn would_clobber(shape: &Shape) -> bool {
    shape.in_place && matches!(shape.op, Op::Alltoall | Op::Sendrecv)
}

/// The most bytes of any rank's `Transfer`, and how many copies of that length it makes side by side.
pub fn most_moved(shape: &Shape, pulls: bool) -> (u64, u64) {
    let ranks = shape.ranks;
    match shape.op {
        Op::Allreduce if !pulls => (part_bytes(shape.size, ranks), 1),
        Op::Allgather if pulls => (shape.piece(), ranks as u64),
        Op::Alltoall => (shape.piece(), ranks as u64),
        _ => (shape.piece(), 1),
    }
}

/// Each rank reads what it needs, and writes only its own output. `all` holds every rank's buffers.
pub fn pull(shape: &Shape, me: usize, all: &[Buffers]) -> Transfer {
    let ranks = shape.ranks;
    let output = all[me].output;
    let in_turn = || peers_of(me, ranks).chain([me]);
    let wholes = |rank: usize| all[rank].input.at;
    let pieces = || in_turn().map(|rank| all[rank].input.piece(me, shape).at).collect();
    let places = || in_turn().map(|rank| output.piece(rank, shape).at).collect();
    let (sources, targets) = match shape.op {
        // In rank order, so that every rank rounds a sum alike.
        Op::Allreduce => ((0..ranks).map(wholes).collect(), vec![output.at]),
        Op::ReduceScatter => (pieces(), vec![output.at]),
        Op::Allgather => (in_turn().map(wholes).collect(), places()),
        Op::Alltoall => (pieces(), places()),
        Op::Broadcast => (vec![wholes(0)], vec![output.at]),
        Op::Sendrecv => (vec![wholes((me + ranks - 1) % ranks)], vec![output.at]),
        Op::Reduce | Op::Gather | Op::Scatter => unreachable!("only the library has {:?}", shape.op),
    };
    Transfer::new(shape.piece(), sources, targets, shape.op.reduces())
}

/// Each byte is read once, and written to all who need it.
pub fn direct(shape: &Shape, me: usize, all: &[Buffers]) -> Transfer {
    let ranks = shape.ranks;
    let piece = shape.piece();
    let own = all[me];
    let in_turn = || peers_of(me, ranks).chain([me]);
    let inputs = |offset: u64| in_turn().map(|rank| all[rank].input.at + offset).collect();
    let outputs = |offset: u64| in_turn().map(move |rank| all[rank].output.at + offset);
    let whole = Span { at: 0, bytes: shape.size };
    let mine = me as u64 * piece;
    let (bytes, sources, targets) = match shape.op {
        Op::Allreduce => {
            let part = whole.part(me, ranks);
            (part.bytes, inputs(part.at), outputs(part.at).collect())
        }
        Op::ReduceScatter => return pull(shape, me, all),
        Op::Allgather => (piece, vec![own.input.at], outputs(mine).collect()),
        Op::Alltoall => {
            (piece, in_turn().map(|rank| own.input.piece(rank, shape).at).collect(), outputs(mine).collect())
        }
        Op::Sendrecv => (piece, vec![own.input.at], vec![all[(me + 1) % ranks].output.at]),
        // With one receiver, the root writes both copies from one read.
        Op::Broadcast if ranks == 2 => (if me == 0 { piece } else { 0 }, vec![own.input.at], outputs(0).collect()),
        Op::Broadcast if me == 0 => (piece, vec![own.input.at], vec![own.output.at]),
        // Each receiver fetches a part and hands it on, so that the root's link carries the data only once.
        Op::Broadcast => {
            let part = whole.part(me - 1, ranks - 1);
            let receivers = in_turn().filter(|&rank| rank != 0).map(|rank| all[rank].output.at + part.at);
            (part.bytes, vec![all[0].input.at + part.at], receivers.collect())
        }
        Op::Reduce | Op::Gather | Op::Scatter => unreachable!("only the library has {:?}", shape.op),
    };
    Transfer::new(bytes, sources, targets, shape.op.reduces())
}
