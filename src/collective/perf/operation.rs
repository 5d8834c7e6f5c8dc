//! One operation of a program: its size as nccl-tests rounds it, its calls, and its data.

use super::{Perf, Series, Uneven};
use crate::backend::ccl::{Call, Communicator, Message};
use crate::backend::{Address, Stream};
use crate::collective::shape::{Batch, Shape, VECTOR_BYTES};
use crate::error::Outcome;
use crate::model::Program;
use crate::rank::Pattern;

pub struct Operation<'a> {
    program: Program,
    uneven: Option<&'a Uneven>,
    /// Its size may be 0.
    pub shape: Shape,
    /// The larger of input and output, on the rank that has most.
    pub bytes: u64,
}

/// The two buffers of the rank that is `rank` in its communicator. In place they are one.
#[derive(Clone, Copy)]
pub struct Place {
    pub rank: usize,
    pub input: Address,
    pub output: Address,
}

impl<'a> Operation<'a> {
    pub(super) fn new(perf: &'a Perf, series: Series, size: u64, in_place: bool, ranks: usize) -> Self {
        let Series { dtype, reduce, root } = series;
        let op = perf.program.op();
        let unit = if op.has_pieces() { VECTOR_BYTES * ranks as u64 } else { dtype.bytes() };
        let shape = Shape { op, dtype, reduce, root, distance: 1, in_place, ranks, size: size - size % unit };
        let uneven = perf.uneven.as_ref();
        let bytes = uneven.map_or(shape.size, |uneven| uneven.busiest(ranks, shape.size));
        Self { program: perf.program, uneven, shape, bytes }
    }

    /// The `count` that the library is given.
    pub fn count(&self) -> u64 {
        if matches!(self.uneven, Some(Uneven::Matrix(_))) { 0 } else { self.shape.piece() / self.shape.dtype.bytes() }
    }

    /// The algbw and busbw of this time.
    pub fn rates(&self, ns: f64) -> (f64, f64) {
        let rate = self.bytes as f64 / ns;
        let on_bus = rate * self.shape.op.bus_factor(self.shape.ranks);
        (if self.program == Program::Hypercube { on_bus } else { rate }, on_bus)
    }

    /// Sends and receives that share a buffer are timed all the same, but give no defined result.
    pub(super) fn can_be_checked(&self) -> bool {
        !self.shape.in_place || self.shape.op.has_in_place_form_in_ccl()
    }

    pub(super) fn enqueue(&self, place: Place, communicator: &Communicator, stream: &dyn Stream) -> Outcome {
        let Shape { op, dtype, reduce, root, .. } = self.shape;
        let Place { rank, input, output } = self.within(place);
        if let Some(uneven) = self.uneven {
            let sends = self.end_to_end(input, |peer| self.length(uneven, rank, peer));
            let receives = self.end_to_end(output, |peer| self.length(uneven, peer, rank));
            return communicator.exchange(dtype, &sends, &receives, stream);
        }
        if self.program == Program::Hypercube {
            return self.enqueue_hypercube(Place { rank, input, output }, communicator, stream);
        }
        communicator.enqueue(Call { op, dtype, reduce, root, input, output, count: self.count() }, stream)
    }

    /// An allgather in which partners swap all that they have, which doubles at each step.
    fn enqueue_hypercube(&self, place: Place, communicator: &Communicator, stream: &dyn Stream) -> Outcome {
        let piece = self.shape.piece();
        let piece_of = |rank: usize| place.output + rank as u64 * piece;
        if !self.shape.in_place && piece > 0 {
            stream.copy(piece_of(place.rank), place.input, piece)?;
        }
        (0..self.shape.ranks.ilog2()).try_for_each(|step| {
            let peer = place.rank ^ 1 << step;
            let held_by =
                |rank: usize| Message { peer, at: piece_of(rank >> step << step), count: self.count() << step };
            communicator.exchange(self.shape.dtype, &[held_by(place.rank)], &[held_by(peer)], stream)
        })
    }

    fn length(&self, uneven: &Uneven, from: usize, to: usize) -> u64 {
        uneven.bytes(from, to, self.shape.ranks, self.shape.size)
    }

    /// A message for each peer that has any bytes.
    fn end_to_end(&self, mut next: Address, bytes: impl Fn(usize) -> u64) -> Vec<Message> {
        let message = |peer| {
            let at = next;
            next += bytes(peer);
            Message { peer, at, count: bytes(peer) / self.shape.dtype.bytes() }
        };
        (0..self.shape.ranks).map(message).filter(|message| message.count > 0).collect()
    }

    /// Where in the buffers the input and the output begin.
    fn within(&self, place: Place) -> Place {
        let offsets = self.shape.offsets(place.rank);
        Place { input: place.input + offsets.input, output: place.output + offsets.output, ..place }
    }

    fn alone(&self) -> Batch {
        Batch { shape: self.shape, operations: 1 }
    }

    /// What the rank starts with, and where.
    pub(super) fn input(&self, place: Place, seed: u32) -> (Address, Pattern) {
        let pattern = self.alone().input(place.rank, self.shape.values(true), seed);
        let piece_bytes = if self.uneven.is_some() { self.bytes } else { pattern.piece_bytes };
        (self.within(place).input, Pattern { piece_bytes, ..pattern })
    }

    /// What the rank must end with, and where.
    pub(super) fn outputs(&self, place: Place, seed: u32) -> Vec<(Address, Pattern)> {
        let Place { rank, output, .. } = self.within(place);
        let values = self.shape.values(true);
        let Some(uneven) = self.uneven else {
            return self.alone().output(rank, values, seed).map(|pattern| (output, pattern)).into_iter().collect();
        };
        let part = |Message { peer, at, .. }| {
            let source_offset = (0..rank).map(|earlier| self.length(uneven, peer, earlier)).sum();
            let piece_bytes = self.length(uneven, peer, rank);
            (at, Pattern { source_offset, piece_bytes, ..self.alone().input(peer, values, seed) })
        };
        self.end_to_end(output, |peer| self.length(uneven, peer, rank)).into_iter().map(part).collect()
    }
}
