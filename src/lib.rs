//! The parts of the `p2pbench` binary. `docs/architecture.md` is the map; none of this is a stable interface.

pub mod backend;
pub mod child;
pub mod cli;
pub mod error;
pub mod group;
pub mod import;
pub mod interrupt;
pub mod job;
pub mod judge;
pub mod machine;
pub mod measure;
pub mod plan;
pub mod poll;
pub mod profile;
pub mod rank;
pub mod record;
pub mod render;
pub mod supervise;
pub mod text;
pub mod topology;
pub mod units;
