//! The library's collectives, timed as nccl-tests times them: on the host, over a run of operations whose buffers take
//! turns. The data is checked in operations of its own.

mod bench;
mod operation;
mod uneven;

pub use operation::Operation;
pub use uneven::Uneven;

use crate::error::Outcome;
use crate::model::{CaseKey, Dtype, Memory, Program, Reduce, Register};
use crate::rank::{Rank, Rows};
use bench::Bench;
use itertools::{Itertools, iproduct};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// One start of a program of nccl-tests.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Perf {
    pub program: Program,
    /// What each rank of `alltoallv_perf` sends to each other.
    pub uneven: Option<Uneven>,
    pub series: Vec<Series>,
    /// As they were asked for, before they are divided among the ranks.
    pub sizes: Vec<u64>,
    /// The size of the input buffer and of the output buffer.
    pub most_bytes: u64,
    pub cycles: u32,
    pub method: Method,
    pub memory: Memory,
    pub register: Option<Register>,
    /// The index of the buffers' first element.
    pub unalign: u64,
    /// For each rank. Those with equal numbers form a communicator, and all communicators run at the same time.
    pub groups: Vec<u64>,
}

/// What stays the same from size to size.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Series {
    pub dtype: Dtype,
    pub reduce: Reduce,
    pub root: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Method {
    pub iterations: u32,
    /// How many operations an iteration queues, as one group.
    pub aggregated: u32,
    pub warm_up: u32,
    pub checks: u32,
    /// How often a graph of all iterations is replayed. With 0 there is no graph.
    pub graph_launches: u32,
    pub blocking: Blocking,
    pub average: Average,
    /// Consecutive ranks that nccl-tests drives from one thread, which has one time for them all.
    pub gpus_per_thread: usize,
    /// For each wait for the device. Without one, the deadline follows the size.
    pub timeout: Option<Duration>,
}

/// Numbered as `-z` is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::FromRepr)]
pub enum Blocking {
    Never,
    /// After each operation, wait for it and then for all ranks.
    WaitAndBarrier,
    Wait,
    /// After each iteration, wait for it and then, untimed, for all ranks.
    UntimedBarrier,
}

/// Whose time is reported. Numbered as `-a` is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::FromRepr)]
pub enum Average {
    First,
    Mean,
    Least,
    Greatest,
}

impl Method {
    /// The one time for all ranks.
    fn average(&self, times: &[f64]) -> f64 {
        let slowest = |times: &[f64]| times.iter().copied().fold(0.0, f64::max);
        let threads = times.chunks(self.gpus_per_thread).map(slowest).collect_vec();
        match self.average {
            Average::First => threads[0],
            Average::Mean => threads.iter().sum::<f64>() / threads.len() as f64,
            Average::Least => threads.iter().copied().fold(f64::INFINITY, f64::min),
            Average::Greatest => slowest(&threads),
        }
    }
}

impl Perf {
    /// The ranks of the communicator that `rank` is in.
    pub fn members(&self, rank: usize) -> Vec<usize> {
        self.groups.iter().positions(|&group| group == self.groups[rank]).collect()
    }

    /// Each size of a series, out of place and then in place.
    fn steps(&self) -> impl Iterator<Item = (u64, bool)> {
        iproduct!(0..self.cycles, &self.sizes, [false, true]).map(|(_, &size, in_place)| (size, in_place))
    }

    /// What each row is of. As in nccl-tests, the rows describe the communicator of rank 0.
    pub fn reported(&self) -> impl Iterator<Item = Operation<'_>> {
        let ranks = self.members(0).len();
        self.series.iter().flat_map(move |&series| {
            self.steps().map(move |(size, in_place)| Operation::new(self, series, size, in_place, ranks))
        })
    }

    /// Wrong data does not end it: the row has its figures, and `details.corruption`.
    pub fn measure(&self, rank: &Rank, key: impl Fn(&Operation) -> CaseKey, rows: &Rows) -> Outcome {
        let mut bench = Bench::new(rank, self)?;
        let mut reported = self.reported();
        for &series in &self.series {
            bench.warm_up(series)?;
            for ((size, in_place), shown) in self.steps().zip(&mut reported) {
                rows.deliver(bench.measure(series, size, in_place)?.row(key(&shown), &shown));
            }
        }
        bench.close()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_takes_as_long_as_its_slowest_gpu_and_threads_are_then_averaged() {
        let method = |average| Method {
            iterations: 1,
            aggregated: 1,
            warm_up: 0,
            checks: 0,
            graph_launches: 0,
            blocking: Blocking::Never,
            average,
            gpus_per_thread: 2,
            timeout: None,
        };
        let each = [Average::First, Average::Mean, Average::Least, Average::Greatest];
        assert_eq!(each.map(|how| method(how).average(&[1.0, 4.0, 2.0, 1.0, 9.0, 3.0])), [4.0, 5.0, 2.0, 9.0]);
    }
}
