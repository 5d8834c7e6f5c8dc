//! A plan's timeline: the general kernel stamps the end of each operation.

use super::launcher::{Launcher, PlanArgs};
use crate::collective::Tracing;
use crate::collective::shape::Batch;
use crate::collective::trace::{self, Step, TraceFile, Tracer, Track};
use crate::error::Outcome;
use crate::model::Route;
use crate::plan::{Geometry, Plan, TracedStep};
use crate::rank::{Kernel, Rank};
use crate::sampling::stamps::CLOCK_WORDS;
use serde_json::json;

/// At one size, if every block took as many steps as the busiest. That much is some 40 MB of JSON.
const MOST_SPANS: u64 = 1 << 18;
const MOST_BLOCKS: u64 = 1024;

pub struct PlanTracer<'a> {
    rank: &'a Rank<'a>,
    tracer: Tracer<'a>,
    kernel: Kernel<PlanArgs>,
    /// How many words each block stamps, while a trace is being recorded.
    block_words: Option<usize>,
}

impl<'a> PlanTracer<'a> {
    pub fn new(rank: &'a Rank<'a>, kernel: Kernel<PlanArgs>, route: Route, file: &TraceFile) -> Outcome<Self> {
        let tracer = Tracer::new(rank, file, route, MOST_SPANS + MOST_BLOCKS * (CLOCK_WORDS as u64 + 1))?;
        Ok(Self { rank, tracer, kernel, block_words: None })
    }

    pub fn is_recording(&self) -> bool {
        self.block_words.is_some()
    }

    pub fn begin(&mut self, plan: &Plan, geometry: &Geometry) -> Tracing {
        let blocks: u32 = (0..plan.rank_count()).map(|rank| plan.block_count(rank)).sum();
        if geometry.most_steps() * u64::from(blocks) > MOST_SPANS {
            return trace::refusal(format!("the limit is {MOST_SPANS} spans at one size"));
        }
        self.block_words = Some(CLOCK_WORDS + 1 + geometry.most_steps() as usize);
        Tracing::Begun
    }

    pub fn enqueue(&self, launcher: &Launcher, args: PlanArgs, batch: &Batch, operation: u32) -> Outcome {
        let args = args.stamping(self.tracer.stamps, self.block_words.expect("recording"));
        self.tracer.enqueue(batch, operation, || launcher.launch(&self.kernel, &args, false))
    }

    pub fn end(&mut self, plan: &Plan, geometry: &Geometry, size: u64) -> Outcome {
        let me = self.rank.index();
        let block_words = self.block_words.take().expect("recording");
        let words = self.rank.read_words(self.tracer.stamps, block_words * plan.block_count(me) as usize)?;
        let track = |(block, words): (usize, &[u64])| Track {
            block,
            words: words[..=CLOCK_WORDS + geometry.steps(me, block).len()].into(),
            is_cut: false,
        };
        let tracks = words.chunks(block_words).enumerate().map(track).collect();
        self.tracer.write(size, tracks, |rank, track| geometry.steps(rank, track.block).into_iter().map(step).collect())
    }
}

fn step(TracedStep { position, iteration, bytes }: TracedStep) -> Step {
    let mut facts = json!({"operation": position.number()});
    for (name, value) in [("iteration", iteration), ("bytes", bytes)] {
        if let Some(value) = value {
            facts[name] = value.into();
        }
    }
    Step { name: position.name, moves_data: bytes.is_some(), facts }
}
