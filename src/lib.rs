//! The parts of the `p2pbench` binary. `docs/architecture.md` is the map; none of this is a stable interface.
//! Only the modules that tests and benchmarks use are public, so that the compiler finds dead code in the rest.

mod alike;
mod backend;
mod child;
pub mod cli;
mod collective;
mod command;
pub mod error;
mod group;
pub mod import;
mod interrupt;
pub mod judge;
mod logging;
pub mod machine;
pub mod model;
pub mod plan;
mod poll;
pub mod profile;
mod rank;
pub mod render;
mod rounds;
pub mod run;
mod sampling;
pub mod select;
mod suite;
mod text;
mod topology;
pub mod units;
