//! A collective at each size. Our kernels and the vendor's library run in the very same harness.

pub mod ccl_check;
mod harness;
mod library;
mod own;
mod passes;
pub mod perf;
pub mod plan;
mod pool;
mod ring;
mod routing;
mod selection;
mod shape;
mod singles;
pub mod trace;

pub use own::{Choice, Links, MAX_BLOCKS, MAX_RANKS, can_trace, multicast_could_win};
pub use ring::{Ring, Way};
pub use shape::Shape;

use crate::backend::Address;
use crate::error::{Fault, Outcome};
use crate::model::{Details, Launch, Memory, Register, Spec};
use crate::rank::Rank;
use crate::rank::Rows;
use harness::Harness;
use serde::{Deserialize, Serialize};
use shape::Batch;
use std::path::PathBuf;

/// The most operations in one sample.
pub const MAX_BATCH: u32 = 10_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sweep {
    /// One for each row, smallest first.
    pub shapes: Vec<Shape>,
    pub method: Method,
    pub memory: Memory,
    pub launch: Launch,
    pub batch: Option<u32>,
    pub samples: Option<u64>,
    pub warm_up: u32,
    /// Ranks on different nodes share no memory, and meet through the library.
    pub spans_nodes: bool,
    pub per_rank: Option<PathBuf>,
    pub trace: Option<trace::TraceFile>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Method {
    Own(Choice),
    Library { register: Option<Register> },
    Plan(plan::PlanRun),
}

/// Something that runs a collective. All ranks make the same calls, and must give the same answers.
trait Collective {
    /// How large a pool every rank can have.
    fn room(&self) -> Outcome<u64>;

    /// Makes the pool that holds all inputs and outputs, and gives this rank's.
    fn allocate(&mut self, bytes: u64) -> Outcome<Address>;

    /// Why this shape cannot be run, if so. The sweep goes on.
    fn refusal(&self, shape: &Shape) -> Option<Fault>;

    /// The most operations that may be queued at once.
    fn largest_batch(&self) -> u32 {
        MAX_BATCH
    }

    /// The ways to run a shape: for each family of them, how many grids it has.
    fn grid_counts(&self, _: &Shape) -> Vec<usize> {
        vec![1]
    }

    /// Called while all ranks are idle, before a candidate's first operation.
    fn prepare(&mut self, shape: &Shape, candidate: Candidate) -> Outcome<Prepared>;

    /// Queues one operation of the batch on the rank's stream.
    fn enqueue(&self, batch: &Batch, operation: u32) -> Outcome;

    /// Queues a little untimed traffic, since the links have idled while the data was verified and filled. Between
    /// nodes, where the gate reaches no other rank, this must be a barrier.
    fn wake_links(&self, _: &Shape) -> Outcome {
        Ok(())
    }

    /// Queues the comparison of any data that `wake_links` moved.
    fn verify_wake_up(&self) -> Outcome {
        Ok(())
    }

    /// Whether a shape's first operation may connect or compile, and so take long.
    fn starts_slowly(&self) -> bool {
        false
    }

    /// Called after a shape's samples. Once begun, `enqueue` records a timeline until `end_trace`.
    fn begin_trace(&mut self, _: &Shape) -> Outcome<Tracing> {
        Ok(Tracing::Unwanted)
    }

    fn end_trace(&mut self, _: &Shape) -> Outcome {
        Ok(())
    }

    /// Called after the last size, if all went well.
    fn close(&mut self) -> Outcome {
        Ok(())
    }
}

enum Tracing {
    Unwanted,
    Begun,
    Refused(String),
}

/// One way to run a shape, as indices into `Collective::grid_counts`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Candidate {
    family: usize,
    grid: usize,
}

#[derive(Default)]
struct Prepared {
    /// Names the algorithm and its grid.
    details: Details,
    /// Whether it may round each partial sum to the element type, and not only the total.
    rounds_partial_sums: bool,
    /// Where each operation of a batch writes the device's clock as it begins.
    stamps: Option<Address>,
}

impl Sweep {
    /// Delivers a row of `spec` for each shape.
    pub fn run(&self, rank: &Rank, spec: &Spec, rows: &Rows) -> Outcome {
        let mut collective: Box<dyn Collective> = match self.method {
            Method::Own(ref choice) => Box::new(own::Own::new(rank, self, choice)?),
            Method::Library { register } => Box::new(library::Library::new(rank, self.memory, register)?),
            Method::Plan(ref run) => Box::new(plan::Planned::new(rank, self, run)?),
        };
        let mut harness = Harness::new(rank, self, &mut *collective)?;
        for shape in &self.shapes {
            rows.deliver(harness.measure(shape, rows.template.key(spec.clone(), Some(shape.size)))?);
        }
        collective.close()
    }
}
