//! The parts of the `p2pbench` binary. `docs/architecture.md` is the map; none of this is a stable interface.

pub mod record;
pub mod render;
pub mod units;
