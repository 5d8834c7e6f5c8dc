//! `--trace`: one more launch at each size, by the kernel that stamps, between two exchanges of echoes.

use super::chrome::{self, Span, Writer};
use super::clocks::{Alignment, ECHO_ROUNDS, RankClock};
use super::launcher::{Launcher, PlanArgs};
use crate::backend::{Address, Purpose};
use crate::collective::Tracing;
use crate::error::{Fault, Outcome};
use crate::model::{Packet, Route};
use crate::plan::{Geometry, Plan};
use crate::rank::{Kernel, Rank};
use crate::sampling::stamps::CLOCK_WORDS;
use std::path::Path;

/// At one size, if every block took as many steps as the busiest. That much is some 40 MB of JSON.
const MOST_SPANS: u64 = 1 << 18;
const MOST_BLOCKS: u64 = 1024;
const ECHO_WORDS: usize = CLOCK_WORDS + 1 + 2 * ECHO_ROUNDS as usize;

pub struct Tracer<'a> {
    rank: &'a Rank<'a>,
    kernel: Kernel<PlanArgs>,
    echo: Launcher<'a>,
    /// Those of the first echoes, the second echoes and the plan, one after the other.
    stamps: Address,
    /// How many words each block of the plan stamps, while a trace is being recorded.
    block_words: Option<usize>,
    /// Rank 0's.
    writer: Option<Writer>,
}

impl<'a> Tracer<'a> {
    pub fn new(rank: &'a Rank<'a>, module: &str, route: Route, path: &Path) -> Outcome<Self> {
        let plan = Plan::echo(rank.count(), ECHO_ROUNDS);
        let mut echo = Launcher::new(rank, &plan, route)?;
        echo.install(&plan.at(plan.size_step(), Packet::Ll8).map_err(Fault::failed)?, &[], &Default::default())?;
        let words = 2 * (ECHO_WORDS * rank.count()) as u64 + MOST_SPANS + MOST_BLOCKS * (CLOCK_WORDS as u64 + 1);
        Ok(Self {
            kernel: rank.kernel(module, &format!("general_{module}"))?,
            stamps: rank.allocate(8 * words, Purpose::Private)?,
            writer: (rank.index() == 0).then(|| Writer::new(path)).transpose().map_err(chrome::unwritable)?,
            block_words: None,
            rank,
            echo,
        })
    }

    pub fn is_recording(&self) -> bool {
        self.block_words.is_some()
    }

    pub fn begin(&mut self, plan: &Plan, geometry: &Geometry) -> Outcome<Tracing> {
        let blocks: u32 = (0..plan.rank_count()).map(|rank| plan.block_count(rank)).sum();
        if geometry.most_steps() * u64::from(blocks) > MOST_SPANS {
            return Ok(Tracing::Refused(format!("not traced: the limit is {MOST_SPANS} spans at one size")));
        }
        self.block_words = Some(CLOCK_WORDS + 1 + geometry.most_steps() as usize);
        Ok(Tracing::Begun)
    }

    /// The words that one exchange of echoes stamps on this rank.
    fn echo_words(&self) -> usize {
        ECHO_WORDS * self.echo.blocks as usize
    }

    fn launch(&self, launcher: &Launcher, mut args: PlanArgs, first_word: usize, block_words: usize) -> Outcome {
        (args.stamps, args.stamp_bytes) = (self.stamps + 8 * first_word as u64, 8 * block_words as u32);
        launcher.launch(&self.kernel, &args, false)
    }

    /// Each launch overwrites the stamps of the one before, which only warms up.
    pub fn enqueue(&self, launcher: &Launcher, args: PlanArgs, is_first: bool, is_last: bool) -> Outcome {
        if is_first {
            self.launch(&self.echo, self.echo.args(), 0, ECHO_WORDS)?;
        }
        self.launch(launcher, args, 2 * self.echo_words(), self.block_words.expect("recording"))?;
        if is_last {
            self.launch(&self.echo, self.echo.args(), self.echo_words(), ECHO_WORDS)?;
        }
        Ok(())
    }

    pub fn end(&mut self, plan: &Plan, geometry: &Geometry, size: u64) -> Outcome {
        let rank = self.rank;
        let block_words = self.block_words.take().expect("recording");
        let echo_words = 2 * self.echo_words();
        let mut echoes =
            rank.read_words(self.stamps, echo_words + block_words * plan.block_count(rank.index()) as usize)?;
        let launch = echoes.split_off(echo_words);
        let all = rank.group.all_gather(&(echoes, launch))?;
        rank.slow_step("write the trace", || {
            let Some(writer) = &mut self.writer else { return Ok(()) };
            let reference = RankClock::new(&all[0].0, ECHO_WORDS)?;
            let mut spans = Vec::new();
            for (index, (echoes, launch)) in all.iter().enumerate() {
                let clock = RankClock::new(echoes, ECHO_WORDS)?;
                let alignment = Alignment::of(index, &clock, &reference);
                for (block, words) in launch.chunks(block_words).enumerate() {
                    let steps = geometry.steps(index, block);
                    let ticks = clock.ticks(&words[..=CLOCK_WORDS + steps.len()])?;
                    let ns = |stamp: usize| alignment.apply(ticks[stamp]) * rank.ns_per_tick();
                    let clock_error_ns = alignment.error_ticks * rank.ns_per_tick();
                    let span = |(at, step)| Span { step, start_ns: ns(at), end_ns: ns(at + 1), clock_error_ns };
                    spans.extend(steps.into_iter().enumerate().map(span));
                }
            }
            writer.append(size, &spans, rank.devices).map_err(chrome::unwritable)
        })
    }
}
