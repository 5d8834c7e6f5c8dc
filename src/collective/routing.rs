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
    fn part(self, index: usize, parts: usize) -> Self {
        let length = part_bytes(self.bytes, parts);
        self.window(index as u64 * length, length)
    }
}

fn part_bytes(bytes: u64, parts: usize) -> u64 {
    if parts == 1 { bytes } else { bytes.div_ceil(parts as u64).next_multiple_of(VECTOR_BYTES).min(bytes) }
}

/// One operation's buffers on one rank.
#[derive(Clone, Copy)]
pub struct Buffers {
    input: Span,
    output: Span,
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

/// One step through the mailboxes.
pub struct Exchange {
    pub reduces: bool,
    /// The most that any rank sends to any other.
    pub longest: u64,
    /// For each rank, what is sent to it and where what comes from it goes.
    pub lanes: Vec<(Span, Span)>,
}

/// Whether sending parts and then gathering them moves less over each link than sending the whole.
pub fn gains_by_two_steps(shape: &Shape) -> bool {
    shape.ranks > 2 && matches!(shape.op, Op::Allreduce | Op::Broadcast)
}

pub fn longest_lane(shape: &Shape, two_steps: bool) -> u64 {
    if two_steps { part_bytes(shape.size, shape.ranks) } else { shape.piece() }
}

pub fn exchanges(shape: &Shape, me: usize, own: Buffers, two_steps: bool) -> Vec<Exchange> {
    let Buffers { input, output } = own;
    let ranks = shape.ranks;
    let longest = longest_lane(shape, two_steps);
    let step = |reduces: bool, lane: &dyn Fn(usize) -> (Span, Span)| {
        let mut lanes: Vec<_> = (0..ranks).map(lane).collect();
        if !reduces && lanes[me].0.at == lanes[me].1.at {
            lanes[me] = Default::default();
        }
        Exchange { reduces, longest, lanes }
    };
    let only_if = |wanted: bool, span: Span| if wanted { span } else { Span::default() };
    let piece = |span: Span, rank: usize| span.window(rank as u64 * shape.piece(), shape.piece());
    let part = |span: Span, rank: usize| span.part(rank, ranks);
    let gather_parts = || step(false, &|peer| (part(output, me), part(output, peer)));
    match shape.op {
        Op::Allreduce if two_steps => vec![step(true, &|peer| (part(input, peer), part(output, me))), gather_parts()],
        Op::Broadcast if two_steps => {
            let scatter = |peer| (only_if(me == 0, part(input, peer)), only_if(peer == 0, part(output, me)));
            vec![step(false, &scatter), gather_parts()]
        }
        Op::Allreduce => vec![step(true, &|_| (input, output))],
        Op::Broadcast => vec![step(false, &|peer| (only_if(me == 0, input), only_if(peer == 0, output)))],
        Op::ReduceScatter => vec![step(true, &|peer| (piece(input, peer), output))],
        Op::Allgather => vec![step(false, &|peer| (input, piece(output, peer)))],
        Op::Alltoall => vec![step(false, &|peer| (piece(input, peer), piece(output, peer)))],
        Op::Sendrecv => {
            let lane = |peer| (only_if(peer == (me + 1) % ranks, input), only_if((peer + 1) % ranks == me, output));
            vec![step(false, &lane)]
        }
        Op::Reduce | Op::Gather | Op::Scatter => unreachable!("only imported logs have {:?}", shape.op),
    }
}

/// What one rank does in the direct algorithm.
pub struct Transfer {
    pub bytes: u64,
    pub sources: Vec<Address>,
    pub targets: Vec<Address>,
}

/// In place, these would overwrite a peer's input before it is read.
pub fn direct_would_clobber(shape: &Shape) -> bool {
    shape.in_place && matches!(shape.op, Op::Alltoall | Op::Sendrecv)
}

/// The most that any rank moves, counting what it reduces or fans out once.
pub fn most_moved(shape: &Shape) -> u64 {
    match shape.op {
        Op::Allreduce => part_bytes(shape.size, shape.ranks),
        Op::Alltoall => shape.size,
        _ => shape.piece(),
    }
}

/// `all` holds every rank's buffers.
pub fn transfer(shape: &Shape, me: usize, all: &[Buffers]) -> Transfer {
    let ranks = shape.ranks;
    let piece = shape.piece();
    let own = all[me];
    // Each rank starts at a different peer, and ends with itself.
    let in_turn = || (1..=ranks).map(move |distance| (me + distance) % ranks);
    let inputs = |offset: u64| in_turn().map(|rank| all[rank].input.at + offset).collect();
    let outputs = |offset: u64| in_turn().map(move |rank| all[rank].output.at + offset);
    let whole = Span { at: 0, bytes: shape.size };
    let mine = me as u64 * piece;
    let (bytes, sources, mut targets): (_, Vec<_>, Vec<_>) = match shape.op {
        Op::Allreduce => {
            let part = whole.part(me, ranks);
            (part.bytes, inputs(part.at), outputs(part.at).collect())
        }
        Op::ReduceScatter => (piece, inputs(mine), vec![own.output.at]),
        Op::Allgather => (piece, vec![own.input.at], outputs(mine).collect()),
        Op::Alltoall => {
            (piece, in_turn().map(|rank| own.input.at + rank as u64 * piece).collect(), outputs(mine).collect())
        }
        Op::Sendrecv => (piece, vec![own.input.at], vec![all[(me + 1) % ranks].output.at]),
        // With one receiver, the root writes both copies from one read.
        Op::Broadcast if ranks == 2 => (if me == 0 { piece } else { 0 }, vec![own.input.at], outputs(0).collect()),
        Op::Broadcast if me == 0 => (if shape.in_place { 0 } else { piece }, vec![own.input.at], vec![own.output.at]),
        // Each receiver fetches a part and hands it on, so that the root's link carries the data only once.
        Op::Broadcast => {
            let part = whole.part(me - 1, ranks - 1);
            let receivers = in_turn().filter(|&rank| rank != 0).map(|rank| all[rank].output.at + part.at);
            (part.bytes, vec![all[0].input.at + part.at], receivers.collect())
        }
        Op::Reduce | Op::Gather | Op::Scatter => unreachable!("only imported logs have {:?}", shape.op),
    };
    if let [source] = sources[..] {
        targets.retain(|&target| target != source);
    }
    Transfer { bytes, sources, targets }
}
