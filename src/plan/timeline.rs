//! What a traced launch stamps, and the plan that ties the ranks' clocks together.

use super::geometry::Geometry;
use super::model::{Action, Block, Counter, Operation, Pipeline, Plan, Position, Rank, Stage};
use crate::model::Op;

/// One run of one operation.
#[derive(Clone, Copy, Debug)]
pub struct TracedStep {
    pub position: Position,
    /// Within a pipeline.
    pub iteration: Option<u64>,
    /// The payload of a data operation.
    pub bytes: Option<u64>,
}

impl Geometry<'_> {
    /// The most steps that any block takes.
    pub fn most_steps(&self) -> u64 {
        let steps = |stage: &Stage| self.iterations(stage) * stage.operations.len() as u64;
        self.plan.blocks().map(|block| block.stages.iter().map(steps).sum()).fold(0, u64::max)
    }

    pub fn steps(&self, rank: usize, block: usize) -> Vec<TracedStep> {
        let mut steps = Vec::new();
        for stage in &self.plan.ranks[rank].blocks[block].stages {
            let unit = stage.pipeline.map_or(u64::MAX, |pipeline| pipeline.unit_size);
            for iteration in 0..self.iterations(stage) {
                let moved = |transfer| self.length(transfer).saturating_sub(iteration * unit).min(unit);
                steps.extend(stage.operations.iter().map(|operation| TracedStep {
                    position: operation.position,
                    iteration: stage.pipeline.map(|_| iteration),
                    bytes: operation.action.transfers().iter().map(moved).reduce(|a, b| a + b),
                }));
            }
        }
        steps
    }
}

impl Plan {
    /// Block `p - 1` of rank 0 signals rank `p` and waits for its answer, `rounds` times. Its size is `size_step`.
    pub fn echo(ranks: usize, rounds: u32) -> Self {
        const ALIGNMENT: u64 = 16;
        let block = |rank, block, peer| {
            let counters = |from, to| vec![Counter::Channel { from, to, ordinal: 0, port: false }];
            let signal = Action::Raise { counters: counters(rank, peer), relaxed: true };
            let wait = Action::Await { counters: counters(peer, rank), relaxed: true };
            let position = Position { rank, block, index: 0, nested: None, name: "" };
            let actions = if rank == 0 { [signal, wait] } else { [wait, signal] };
            let operations = actions.map(|action| Operation { position, action, reduce: None }).into();
            let pipeline = Some(Pipeline { unit_size: ALIGNMENT, num_chunks: rounds });
            Block { stages: vec![Stage { pipeline, operations }] }
        };
        let blocks = |rank| match rank {
            0 => (1..ranks).map(|peer| block(0, peer - 1, peer)).collect(),
            _ => vec![block(rank, 0, 0)],
        };
        Self {
            name: "echo".into(),
            op: Op::Allreduce,
            reduce: None,
            in_place: false,
            packets: false,
            threads: 1,
            alignment: ALIGNMENT,
            double_scratch: false,
            reuse_scratch: false,
            sizes: ALIGNMENT..=ALIGNMENT,
            chunks: 1,
            ranks: (0..ranks).map(|rank| Rank { scratch_chunks: 0, blocks: blocks(rank) }).collect(),
        }
    }
}
