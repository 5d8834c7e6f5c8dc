//! A plan in a few figures.

use super::geometry::Geometry;
use super::model::{Operand, Plan, Transfer};
use crate::model::{PlanSummary, RankSummary};
use std::collections::{BTreeMap, BTreeSet};

impl Plan {
    pub fn summary(&self) -> PlanSummary {
        let checked = self.geometries_to_check().expect("a plan that no size fits is refused");
        let largest = checked.last().expect("there is at least the smallest size");
        let pipelines = self.stages().filter_map(|stage| stage.pipeline).map(|_| "pipeline");
        let mut operations = BTreeMap::new();
        for name in self.operations().map(|operation| operation.position.name).chain(pipelines) {
            *operations.entry(name).or_default() += 1;
        }
        PlanSummary {
            name: self.name.clone(),
            collective: self.op,
            reduce: self.reduce,
            in_place: self.in_place,
            packets: self.packets,
            threads_per_block: self.threads,
            size_step_bytes: self.size_step(),
            min_size_bytes: checked[0].size,
            max_size_bytes: Some(*self.sizes.end()).filter(|&size| size < u64::MAX),
            checked_sizes_bytes: checked.iter().map(|geometry| geometry.size).collect(),
            operations,
            ranks: (0..self.rank_count()).map(|rank| largest.summarize(rank)).collect(),
        }
    }
}

impl Geometry<'_> {
    fn summarize(&self, rank: usize) -> RankSummary {
        let blocks = &self.plan.ranks[rank].blocks;
        let stages = || blocks.iter().flat_map(|block| &block.stages);
        let transfers = || stages().flat_map(|stage| &stage.operations).flat_map(|op| op.action.transfers());
        let remote = |side: fn(&Transfer) -> &Vec<Operand>| {
            let copies =
                |transfer| side(transfer).iter().filter(|to| to.rank != rank).map(|to| 1 + u64::from(to.packets));
            let bytes = transfers().map(|transfer| self.length(transfer) as f64 * copies(transfer).sum::<u64>() as f64);
            bytes.fold(0.0, |total, bytes| total + bytes) / self.size as f64
        };
        let touched: BTreeSet<_> = transfers().flat_map(Transfer::operands).map(|operand| operand.rank).collect();
        let doublings = u32::from(self.plan.packets) + u32::from(self.plan.double_scratch);
        RankSummary {
            rank,
            blocks: blocks.len(),
            operations: stages().map(|stage| stage.operations.len() + usize::from(stage.pipeline.is_some())).sum(),
            peers: touched.into_iter().filter(|&peer| peer != rank).collect(),
            writes_to_peers: remote(|transfer| &transfer.destinations),
            reads_from_peers: remote(|transfer| &transfer.sources),
            scratch: (self.plan.ranks[rank].scratch_chunks << doublings) as f64 / self.plan.chunks as f64,
        }
    }
}
