//! MSCCL++ execution plans: read, validated, and lowered to programs for the plan kernel. Touches no device.
//!
//! `format` is the file, `resolve`, `tables` and `block` turn it into the `model`, `geometry` fits that to a size,
//! `progress` looks for deadlocks there and `races` for data races, and `lower` writes the `program`.

mod block;
mod counters;
mod format;
mod geometry;
mod lower;
mod model;
mod operations;
mod program;
mod progress;
mod races;
mod resolve;
mod summary;
mod switches;
mod tables;
mod timeline;

pub use counters::CounterLayout;
pub use geometry::Geometry;
pub use lower::{Buffers, Memory, Multicast, ProxyQueue};
pub use model::Plan;
pub use program::MAX_PROGRAM_BYTES;
pub use switches::SwitchGroup;
pub use timeline::TracedStep;

use crate::model::Packet;
use crate::units::{MAX_SIZE, MIB};

pub const MAX_FILE_BYTES: u64 = 64 * MIB;

impl Plan {
    /// Whether the text is meant as a plan, however broken: it has two of the keys that only plans have.
    pub fn is_in(text: &str) -> bool {
        let keys = ["collective", "protocol", "inplace", "threadblocks", "scratch_chunks"];
        keys.iter().filter(|key| text.contains(&format!("\"{key}\""))).count() >= 2
    }

    /// Checks all that does not depend on the sizes or the devices of a run.
    pub fn parse(text: &str) -> Result<Self, String> {
        let plan = resolve::resolve(&format::parse(text)?)?;
        plan.geometries_to_check()?.iter().try_for_each(Geometry::check_progress_and_races)?;
        Ok(plan)
    }

    /// The smallest size that the plan takes, and one at which no block's share is empty and every pipeline loops.
    fn geometries_to_check(&self) -> Result<Vec<Geometry<'_>>, String> {
        let step = self.size_step();
        let smallest = self.smallest_size();
        let units = self.stages().filter_map(|stage| stage.pipeline).map(|pipeline| pipeline.unit_size);
        let chunk = units.map(|unit| unit.saturating_mul(4)).fold(self.alignment * format::MAX_BLOCKS as u64, u64::max);
        let roomy = chunk.saturating_mul(self.chunks).min(*self.sizes.end()).min(MAX_SIZE) / step * step;
        let at_smallest = self.at(smallest, Packet::Ll8).map_err(|rule| format!("no size fits: {rule}"))?;
        let at_roomy = self.at(roomy, Packet::Ll8).ok().filter(|_| roomy > smallest);
        Ok([at_smallest].into_iter().chain(at_roomy).collect())
    }
}
