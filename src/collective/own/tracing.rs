//! The timeline of our kernels, from their traced forms. Mirrors kernels/include/traced.h.

use super::Own;
use super::args::{CommonArgs, KernelName};
use crate::collective::Tracing;
use crate::collective::shape::{Batch, Shape};
use crate::collective::trace::{self, Step, TraceFile, Tracer, Track};
use crate::error::Outcome;
use crate::model::{Dtype, Reduce, Route};
use crate::rank::{Kernel, Rank};
use crate::sampling::stamps::CLOCK_WORDS;
use serde_json::json;

const LOG_WORDS: usize = 512;
const COUNT: usize = 1;
const STAMPS: usize = 2;
const LAST_STAMP: usize = LOG_WORDS - STAMPS - CLOCK_WORDS - 1;
/// One for each block of each launch of an operation.
const MOST_LOGS: usize = 2048;

pub struct OwnTracer<'a> {
    tracer: Tracer<'a>,
    recording: Option<Recording>,
}

struct Recording {
    kernel: Kernel<CommonArgs>,
    blocks: usize,
    launches: usize,
}

impl<'a> OwnTracer<'a> {
    pub fn new(rank: &'a Rank<'a>, file: &TraceFile, route: Route) -> Outcome<Self> {
        Ok(Self { tracer: Tracer::new(rank, file, route, (MOST_LOGS * LOG_WORDS) as u64)?, recording: None })
    }
}

/// Whether our kernels for this collective have traced forms.
pub fn can_trace(shape: &Shape) -> bool {
    shape.reduction().is_none_or(|reduce| (shape.dtype, reduce) == (Dtype::F32, Reduce::Sum))
}

impl Own<'_> {
    pub(super) fn begin_recording(&mut self, shape: &Shape) -> Outcome<Tracing> {
        if self.tracer.is_none() {
            return Ok(Tracing::Unwanted);
        }
        let (_, variant, _) = self.prepared.as_ref().expect("prepared");
        let blocks = variant.blocks as usize;
        let launches = self.launches(&Batch { shape: *shape, operations: 1 }, 0).len();
        if blocks * launches > MOST_LOGS {
            return Ok(trace::refusal(format!(
                "it takes {launches} launches of {blocks} blocks, over {MOST_LOGS} in all"
            )));
        }
        // What only moves bytes is the same for every type. All ranks are idle, so loading holds up none.
        let KernelName { module, name } = super::kernel_name(variant, &Shape { dtype: Dtype::F32, ..*shape });
        let kernel = self.rank.kernel(&format!("{module}_traced"), &format!("{name}_traced"))?;
        self.rank.step(&format!("trace {}", shape.op));
        self.tracer.as_mut().expect("there is one").recording = Some(Recording { kernel, blocks, launches });
        Ok(Tracing::Begun)
    }

    /// `None` unless a timeline is being recorded.
    pub(super) fn enqueue_recorded(&self, batch: &Batch, operation: u32) -> Option<Outcome> {
        let OwnTracer { tracer, recording } = self.tracer.as_ref()?;
        let Recording { kernel, blocks, .. } = recording.as_ref()?;
        let logs = (tracer.stamps..).step_by(8 * LOG_WORDS * blocks);
        let mut launches = self.launches(batch, operation).into_iter().zip(logs);
        Some(tracer.enqueue(batch, operation, || {
            launches.try_for_each(|(args, logs)| self.launch_one(kernel, args, logs, false))
        }))
    }

    pub(super) fn end_recording(&mut self, shape: &Shape) -> Outcome {
        let OwnTracer { tracer, recording } = self.tracer.as_mut().expect("recording");
        let Recording { blocks, launches, .. } = recording.take().expect("recording");
        let track = |(index, log): (usize, &[u64])| {
            let count = log[COUNT] as usize;
            let words = log[STAMPS..][..=CLOCK_WORDS + count.min(LAST_STAMP)].into();
            Track { block: index % blocks, words, is_cut: count > LAST_STAMP }
        };
        let logs = self.rank.read_words(tracer.stamps, LOG_WORDS * blocks * launches)?;
        let algorithm = self.prepared.as_ref().expect("prepared").1.family.algorithm.to_string();
        tracer.write(shape.size, logs.chunks(LOG_WORDS).enumerate().map(track).collect(), |_, track| {
            steps(track, &algorithm)
        })
    }
}

/// Work and waits take turns.
fn steps(track: &Track, algorithm: &str) -> Vec<Step> {
    let spans = track.words.len() - CLOCK_WORDS - 1;
    let step = |index: usize| {
        let name = match index + 1 == spans {
            true if track.is_cut => "further steps",
            true => "finish",
            false => ["work", "wait"][index % 2],
        };
        Step { name, moves_data: index.is_multiple_of(2), facts: json!({"algorithm": algorithm, "step": index / 2}) }
    };
    (0..spans).map(step).collect()
}
