//! `--trace`: one more launch at each size, by a kernel that stamps, between two exchanges of echoes.

mod chrome;
mod clocks;

pub use chrome::begin as begin_file;

use super::Tracing;
use super::plan::{Launcher, PlanArgs, general_kernel};
use super::shape::Batch;
use crate::backend::{Address, Purpose};
use crate::error::{Fault, Outcome};
use crate::model::{Dtype, Packet, Route};
use crate::plan::Plan;
use crate::rank::{Kernel, Rank};
use crate::sampling::stamps::CLOCK_WORDS;
use chrome::{Span, Writer};
use clocks::{Alignment, ECHO_ROUNDS, RankClock};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::PathBuf;

const ECHO_WORDS: usize = CLOCK_WORDS + 1 + 2 * ECHO_ROUNDS as usize;

/// One case's part of a trace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TraceFile {
    pub path: PathBuf,
    /// Which of the file's cases it is, and what tells it from the others.
    pub case: usize,
    pub label: String,
}

/// What a block did between two of its stamps.
pub struct Step {
    pub name: &'static str,
    pub moves_data: bool,
    /// An object, which viewers show with the span.
    pub facts: Value,
}

/// What one block stamped in one launch.
#[derive(Serialize, Deserialize)]
pub struct Track {
    pub block: usize,
    /// As in kernels/include/stamps.h.
    pub words: Vec<u64>,
    /// Whether it ran out of room, so that its last span covers several steps.
    pub is_cut: bool,
}

pub struct Tracer<'a> {
    rank: &'a Rank<'a>,
    echo_kernel: Kernel<PlanArgs>,
    echo: Launcher<'a>,
    /// Those of the first echoes, and then of the second.
    echo_stamps: Address,
    /// Where the traced launches stamp.
    pub stamps: Address,
    /// Rank 0's.
    writer: Option<Writer>,
}

pub(super) fn refusal(why: impl std::fmt::Display) -> Tracing {
    Tracing::Refused(format!("not traced: {why}"))
}

impl<'a> Tracer<'a> {
    /// Has room for `words` of stamps. The echoes are a plan, and go by `route`.
    pub fn new(rank: &'a Rank<'a>, file: &TraceFile, route: Route, words: u64) -> Outcome<Self> {
        let plan = Plan::echo(rank.count(), ECHO_ROUNDS);
        let mut echo = Launcher::new(rank, &plan, route)?;
        echo.install(&plan.at(plan.size_step(), Packet::Ll8).map_err(Fault::failed)?, &[], &Default::default())?;
        Ok(Self {
            echo_kernel: general_kernel(rank, Dtype::F32)?,
            echo_stamps: rank.allocate(16 * (ECHO_WORDS * rank.count()) as u64, Purpose::Private)?,
            stamps: rank.allocate(8 * words, Purpose::Private)?,
            writer: (rank.index() == 0).then(|| Writer::new(file)).transpose().map_err(chrome::unwritable)?,
            rank,
            echo,
        })
    }

    /// The words that one exchange of echoes stamps on this rank.
    fn echo_words(&self) -> usize {
        ECHO_WORDS * self.echo.blocks as usize
    }

    fn exchange_echoes(&self, turn: usize) -> Outcome {
        let stamps = self.echo_stamps + 8 * (turn * self.echo_words()) as u64;
        self.echo.launch(&self.echo_kernel, &self.echo.args().stamping(stamps, ECHO_WORDS), false)
    }

    /// `launch` queues the operation. Each overwrites the stamps of the one before, which only warms up.
    pub fn enqueue(&self, batch: &Batch, operation: u32, launch: impl FnOnce() -> Outcome) -> Outcome {
        if operation == 0 {
            self.exchange_echoes(0)?;
        }
        launch()?;
        if operation + 1 == batch.operations { self.exchange_echoes(1) } else { Ok(()) }
    }

    /// Adds every rank's tracks to the file. `steps` names the spans of a rank's track.
    pub fn write(&mut self, size: u64, tracks: Vec<Track>, steps: impl Fn(usize, &Track) -> Vec<Step>) -> Outcome {
        let rank = self.rank;
        let echoes = rank.read_words(self.echo_stamps, 2 * self.echo_words())?;
        let all = rank.group.all_gather(&(echoes, tracks))?;
        rank.slow_step("write the trace", || {
            let Some(writer) = &mut self.writer else { return Ok(()) };
            let reference = RankClock::new(&all[0].0, ECHO_WORDS)?;
            let mut spans = Vec::new();
            for (index, (echoes, tracks)) in all.iter().enumerate() {
                let clock = RankClock::new(echoes, ECHO_WORDS)?;
                let alignment = Alignment::of(index, &clock, &reference);
                let clock_error_ns = alignment.error_ticks * rank.ns_per_tick();
                for track in tracks {
                    let ticks = clock.ticks(&track.words)?;
                    let ns = |stamp: usize| alignment.apply(ticks[stamp]) * rank.ns_per_tick();
                    let block = track.block;
                    let span = |(at, step)| Span {
                        rank: index,
                        block,
                        step,
                        start_ns: ns(at),
                        end_ns: ns(at + 1),
                        clock_error_ns,
                    };
                    spans.extend(steps(index, track).into_iter().enumerate().map(span));
                }
            }
            writer.append(size, &spans, rank.devices).map_err(chrome::unwritable)
        })
    }
}
