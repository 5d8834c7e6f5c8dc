//! Merging the requests that are waiting into few copies. A call to the driver costs microseconds, however little it moves.

use super::queue::Request;
use crate::backend::Address;
use crate::units::KIB;
use itertools::Itertools;

/// A batch's signals follow all of its data. With more data than this, that would delay them more than merging saves.
const MOST_BYTES: u64 = 256 * KIB;
const MOST_REQUESTS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    pub to: Address,
    pub from: Address,
    pub bytes: u64,
}

/// Consecutive requests that write to different places, so that their copies may run in any order.
#[derive(Default)]
pub struct Batch(Vec<Request>);

fn conflict(one: &Request, other: &Request) -> bool {
    let overlap = one.to.max(other.to) < (one.to + one.bytes).min(other.to + other.bytes);
    overlap || (one.flag != 0 && one.flag == other.flag)
}

/// Joins each transfer to the one before it, where it begins at that one's end on both sides.
fn merged(transfers: impl Iterator<Item = Transfer>) -> Vec<Transfer> {
    let join = |first: Transfer, next: Transfer| {
        let follows = next.to == first.to + first.bytes && next.from == first.from + first.bytes;
        if follows { Ok(Transfer { bytes: first.bytes + next.bytes, ..first }) } else { Err((first, next)) }
    };
    transfers.coalesce(join).collect()
}

impl Batch {
    /// As many of the first requests as can go together.
    pub fn of(waiting: impl Iterator<Item = Request>) -> Self {
        let mut batch = Self::default();
        let mut bytes = 0;
        for request in waiting.take(MOST_REQUESTS) {
            bytes += request.bytes;
            let fits =
                bytes <= MOST_BYTES && !batch.flushes() && !batch.0.iter().any(|other| conflict(other, &request));
            if !batch.0.is_empty() && !fits {
                break;
            }
            batch.0.push(request);
        }
        batch
    }

    pub fn request_count(&self) -> u64 {
        self.0.len() as u64
    }

    pub fn flushes(&self) -> bool {
        self.0.last().is_some_and(|request| request.flushes)
    }

    pub fn data(&self) -> Vec<Transfer> {
        let copies = self.0.iter().filter(|request| request.bytes > 0).sorted_by_key(|request| request.to);
        merged(copies.map(|&Request { to, from, bytes, .. }| Transfer { to, from, bytes }))
    }

    /// `stage(index, value)` stores the value of the batch's signal `index`, and gives its address.
    pub fn signals(&self, stage: impl Fn(u64, u64) -> Address) -> Vec<Transfer> {
        let signals = self.0.iter().filter(|request| request.flag != 0).sorted_by_key(|request| request.flag);
        let transfer = |(request, index): (&Request, u64)| Transfer {
            to: request.flag,
            from: stage(index, request.flag_value),
            bytes: 8,
        };
        merged(signals.zip(0..).map(transfer))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::RefCell;

    fn put(from: Address, to: Address, bytes: u64) -> Request {
        Request { from, to, bytes, ..Request::default() }
    }

    fn signal(flag: Address, flag_value: u64) -> Request {
        Request { flag, flag_value, ..Request::default() }
    }

    fn batch(requests: &[Request]) -> Batch {
        Batch::of(requests.iter().copied())
    }

    #[test]
    fn copies_merge_only_where_both_their_sources_and_their_targets_are_neighbours() {
        let data = batch(&[put(116, 516, 16), put(100, 500, 16), put(200, 532, 16), put(216, 600, 16)]).data();
        let expected = [(100, 500, 32), (200, 532, 16), (216, 600, 16)];
        assert_eq!(data, expected.map(|(from, to, bytes)| Transfer { to, from, bytes }));
    }

    #[test]
    fn neighbouring_signals_become_one_copy_of_their_values_in_address_order() {
        let staged = RefCell::new(Vec::new());
        let signals = batch(&[signal(808, 7), signal(900, 9), signal(800, 5)]).signals(|index, value| {
            staged.borrow_mut().push(value);
            8 * index
        });
        assert_eq!(signals, [Transfer { to: 800, from: 0, bytes: 16 }, Transfer { to: 900, from: 16, bytes: 8 }]);
        assert_eq!(staged.take(), [5, 7, 9]);
    }

    #[test]
    fn a_batch_ends_before_a_second_write_to_one_place_after_a_flush_and_at_its_size_limit() {
        let flush = Request { flushes: true, ..Request::default() };
        let count = |requests: &[Request]| batch(requests).request_count();
        assert_eq!(count(&[put(0, 500, 16), put(16, 516, 16), put(32, 492, 16)]), 2);
        assert_eq!(count(&[signal(800, 1), signal(808, 1), signal(800, 2)]), 2);
        assert_eq!(count(&[signal(800, 1), flush, signal(808, 1)]), 2);
        assert_eq!(count(&[signal(800, 1), put(0, 1000, MOST_BYTES + 1)]), 1);
        assert_eq!(count(&[put(0, 1000, MOST_BYTES + 1), signal(800, 1)]), 1);
    }
}
