//! The parts of the `p2pbench` binary. `docs/architecture.md` is the map; none of this is a stable interface.

pub mod backend;
pub mod error;
pub mod interrupt;
pub mod poll;
pub mod record;
pub mod render;
pub mod units;
