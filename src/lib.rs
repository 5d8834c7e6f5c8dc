//! The parts of the `p2pbench` binary. `docs/architecture.md` is the map; none of this is a stable interface.
//! Only the modules that tests and benchmarks use are public, so that the compiler finds dead code in the rest.

mod backend;
mod child;
pub mod cli;
pub mod error;
mod group;
pub mod import;
mod interrupt;
pub mod job;
pub mod judge;
pub mod machine;
mod measure;
pub mod plan;
mod poll;
pub mod profile;
mod rank;
pub mod record;
pub mod render;
mod supervise;
mod text;
mod topology;
pub mod units;
