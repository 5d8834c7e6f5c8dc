//! What a collective of one size takes in and must give out, and where its buffers lie.

use crate::backend::Address;
use crate::error::Outcome;
use crate::model::{CollectiveSpec, Dtype, Op, Reduce};
use crate::rank::{Pattern, Rank, Values};
use serde::{Deserialize, Serialize};

/// Pieces begin on this boundary wherever they are this long, so that kernels can use their widest accesses.
pub const VECTOR_BYTES: u64 = 16;
const SLOT_ALIGNMENT: u64 = 256;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Shape {
    pub op: Op,
    pub dtype: Dtype,
    pub reduce: Reduce,
    /// 0 for an operation that has none.
    pub root: usize,
    /// Sendrecv is to the rank this much further on: the next, unless a plan says otherwise.
    pub distance: usize,
    pub in_place: bool,
    pub ranks: usize,
    /// The larger of input and output, in bytes.
    pub size: u64,
}

/// Where one operation's buffers are, as offsets into a rank's pool.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub input: u64,
    pub output: u64,
}

impl Shape {
    /// A sum of floats, out of place.
    pub fn plain(op: Op, ranks: usize, size: u64) -> Self {
        Self { op, dtype: Dtype::F32, reduce: Reduce::Sum, root: 0, distance: 1, in_place: false, ranks, size }
    }

    /// `None` if it only copies.
    pub fn reduction(&self) -> Option<Reduce> {
        self.op.reduces().then_some(self.reduce)
    }

    /// What of it our own kernels and plans do not have.
    pub fn beyond_own_kernels(&self) -> Option<String> {
        match self.reduction() {
            _ if matches!(self.op, Op::Reduce | Op::Gather | Op::Scatter) => Some(self.op.to_string()),
            _ if !self.dtype.is_in_own_kernels() => Some(self.dtype.to_string()),
            Some(reduce) if !reduce.is_in_own_kernels() => Some(reduce.to_string()),
            _ => (self.root != 0).then(|| format!("root {}", self.root)),
        }
    }

    pub fn values(&self, partial_sums_round: bool) -> Values {
        Values::for_collective(self.dtype, self.reduction(), self.ranks, partial_sums_round)
    }

    /// The nearest size that gives every rank an equal piece: rounded down, but to no less than an element each.
    pub fn fitted(self) -> Self {
        let pieces = self.pieces();
        let element = self.dtype.bytes();
        let piece = self.size / pieces;
        let unit = if pieces > 1 && piece >= VECTOR_BYTES { VECTOR_BYTES } else { element };
        Self { size: (piece / unit * unit).max(element) * pieces, ..self }
    }

    fn pieces(&self) -> u64 {
        if self.op.has_pieces() { self.ranks as u64 } else { 1 }
    }

    /// What one rank has for one other.
    pub fn piece(&self) -> u64 {
        self.size / self.pieces()
    }

    pub fn input_bytes(&self) -> u64 {
        if matches!(self.op, Op::Allgather | Op::Gather) { self.piece() } else { self.size }
    }

    pub fn output_bytes(&self) -> u64 {
        if matches!(self.op, Op::ReduceScatter | Op::Scatter) { self.piece() } else { self.size }
    }

    /// How many ranks get an output.
    pub fn receivers(&self) -> usize {
        if matches!(self.op, Op::Reduce | Op::Gather) { 1 } else { self.ranks }
    }

    /// In place, the smaller of input and output is the rank's own piece of the larger.
    pub fn offsets(&self, rank: usize) -> Slot {
        let own_piece = |bytes| if self.in_place && bytes < self.size { rank as u64 * self.piece() } else { 0 };
        Slot { input: own_piece(self.input_bytes()), output: own_piece(self.output_bytes()) }
    }

    fn strides(&self) -> (u64, u64) {
        let padded = |bytes: u64| bytes.next_multiple_of(SLOT_ALIGNMENT);
        if self.in_place {
            (padded(self.size), padded(self.size))
        } else {
            (padded(self.input_bytes()), padded(self.output_bytes()))
        }
    }

    /// The memory that one operation takes on each rank.
    pub fn footprint(&self) -> u64 {
        let (input, output) = self.strides();
        if self.in_place { input } else { input + output }
    }
}

impl From<&Shape> for CollectiveSpec {
    fn from(shape: &Shape) -> Self {
        Self {
            dtype: Some(shape.dtype),
            reduce: shape.reduction(),
            root: (shape.root > 0).then_some(shape.root as u32),
            in_place: Some(shape.in_place),
            ..Self::of(shape.op)
        }
    }
}

/// Operations that run back to back, each on buffers of its own: all the inputs, and then all the outputs.
#[derive(Clone, Copy, Debug)]
pub struct Batch {
    pub shape: Shape,
    pub operations: u32,
}

impl Batch {
    pub fn footprint(&self) -> u64 {
        self.shape.footprint() * u64::from(self.operations)
    }

    /// The offset and length of all that holds outputs.
    pub fn outputs(&self) -> (u64, u64) {
        let bytes = self.shape.strides().1 * u64::from(self.operations);
        (self.footprint() - bytes, bytes)
    }

    pub fn slot(&self, operation: u32, rank: usize) -> Slot {
        let (input_stride, output_stride) = self.shape.strides();
        let offsets = self.shape.offsets(rank);
        Slot {
            input: u64::from(operation) * input_stride + offsets.input,
            output: self.outputs().0 + u64::from(operation) * output_stride + offsets.output,
        }
    }

    /// Poisons the outputs, and then writes fresh inputs.
    pub fn fill(&self, rank: &Rank, pool: Address, values: Values, seed: u32) -> Outcome {
        let (outputs, bytes) = self.outputs();
        rank.poison(pool + outputs, bytes)?;
        rank.fill(pool + self.slot(0, rank.index()).input, &self.input(rank.index(), values, seed))
    }

    pub fn verify(&self, rank: &Rank, pool: Address, values: Values, seed: u32) -> Outcome {
        let Some(pattern) = self.output(rank.index(), values, seed) else { return Ok(()) };
        rank.verify(pool + self.slot(0, rank.index()).output, &pattern)
    }

    /// What `rank` starts with, from its first slot on.
    pub fn input(&self, rank: usize, values: Values, seed: u32) -> Pattern {
        let words = Pattern::words(self.shape.input_bytes(), rank, seed);
        Pattern { values, slots: self.operations, slot_bytes: self.shape.strides().0, ..words }
    }

    /// What `rank` must end with, by the collective's definition. `None` if it gets no output.
    pub fn output(&self, rank: usize, values: Values, seed: u32) -> Option<Pattern> {
        let Shape { op, ranks, reduce, root, .. } = self.shape;
        let slot_bytes = self.shape.strides().1;
        let piece_bytes = self.shape.piece();
        let from_first = Pattern { slot_bytes, piece_bytes, reduce, ..self.input(0, values, seed) };
        let source_offset = rank as u64 * piece_bytes;
        Some(match op {
            Op::Reduce | Op::Gather if rank != root => return None,
            Op::Allreduce | Op::Reduce => from_first.reduced_over(ranks),
            Op::ReduceScatter => Pattern { source_offset, ..from_first.reduced_over(ranks) },
            Op::Allgather | Op::Gather => Pattern { pieces: ranks as u32, ..from_first },
            Op::Alltoall => Pattern { pieces: ranks as u32, source_offset, ..from_first },
            Op::Broadcast => Pattern { first_rank: root, ..from_first },
            Op::Scatter => Pattern { first_rank: root, source_offset, ..from_first },
            Op::Sendrecv => Pattern { first_rank: (rank + ranks - self.shape.distance) % ranks, ..from_first },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_fitted_to_equal_pieces() {
        let fitted = |op, ranks, size| Shape::plain(op, ranks, size).fitted().size;
        assert_eq!(fitted(Op::Allreduce, 3, 1028), 1028);
        assert_eq!(fitted(Op::Allgather, 3, 1024), 3 * 336);
        assert_eq!(fitted(Op::Alltoall, 3, 40), 3 * 12);
        assert_eq!(fitted(Op::ReduceScatter, 8, 4), 8 * 4);
    }
}
