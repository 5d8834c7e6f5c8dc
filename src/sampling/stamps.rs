//! Sampling with clock stamps inside a kernel, spread over many multiprocessors and flag addresses.

use super::load::Load;
use super::stop::{StopRule, WAVE};
use crate::backend::{Address, Purpose};
use crate::error::{Fault, Outcome};
use crate::model::{CaseKey, Route, Row, Samples};
use crate::rank::{Blame, Rank};
use crate::units::{KIB, MIB};
use std::time::Duration;

/// Both clocks at the start and at the end, as in kernels/include/stamps.h.
pub const CLOCK_WORDS: usize = 4;
const MOST_LAUNCHES_IN_WAVE: u64 = 128;
/// The load for a whole wave is queued beforehand.
const MOST_LAUNCHES_UNDER_LOAD: u64 = 16;
/// Enough that the mix of placements, and so the median, is the same from run to run.
const WANTED_PLACEMENTS: u64 = 1024;
const MOST_SAMPLES_IN_LAUNCH: u64 = 1000;

/// How much memory to spread the flags over. Shared host memory can be scarce.
pub fn flag_region_bytes(route: Route) -> u64 {
    if route == Route::Host { 256 * KIB } else { 2 * MIB }
}

/// One launch on every rank.
#[derive(Clone, Copy)]
pub struct Placement {
    number: u64,
    pub samples: u32,
    pub stamps: Address,
    /// The first launch only shows that the path works, and should be as short as it can.
    pub is_probe: bool,
}

impl Placement {
    /// Which of `count` places the given side takes. Large prime strides scatter them, differently for each side.
    fn pick(&self, side: usize, count: u64) -> u64 {
        (self.number * [7919, 104_729][side] + side as u64 * (1 + self.number / count)) % count
    }

    /// The block that works, in a grid of one block for each multiprocessor.
    pub fn block(&self, rank: &Rank) -> u32 {
        self.pick(rank.index(), rank.abilities().multiprocessors.into()) as u32
    }

    /// Where the slot of `side` is, in a region that holds many.
    pub fn offset(&self, side: usize, slot_bytes: u64, region_bytes: u64) -> u64 {
        self.pick(side, region_bytes / slot_bytes) * slot_bytes
    }
}

pub struct Sampling {
    pub rule: StopRule,
    /// The rank whose kernel stamps.
    pub timekeeper: usize,
    /// What the time between two stamps is divided by.
    pub divisor: f64,
    pub batch: u64,
    /// How long the probe may take on a slow path.
    pub probe_work: Duration,
    pub load: Option<Load>,
}

/// The length of a fine tick during one launch, in steady ticks.
pub fn steady_per_fine(words: &[u64]) -> Outcome<f64> {
    let steady = words[2].saturating_sub(words[0]);
    let fine = words[3].saturating_sub(words[1]);
    if steady == 0 || fine == 0 || !words[CLOCK_WORDS..].is_sorted() {
        return Err(Fault::failed("the device's clock stood still or ran backwards"));
    }
    Ok(steady as f64 / fine as f64)
}

/// The times between a launch's stamps, and the length of a fine tick, both in steady ticks.
fn intervals(words: &[u64]) -> Outcome<(impl Iterator<Item = f64>, f64)> {
    let steady_per_fine = steady_per_fine(words)?;
    Ok((words[CLOCK_WORDS..].windows(2).map(move |pair| (pair[1] - pair[0]) as f64 * steady_per_fine), steady_per_fine))
}

impl Sampling {
    /// `launch` queues this rank's kernel, which must leave one stamp more than it has samples.
    pub fn run(&self, rank: &Rank, key: CaseKey, mut launch: impl FnMut(Placement) -> Outcome) -> Outcome<Row> {
        let per_launch = self.rule.target.div_ceil(WANTED_PLACEMENTS).clamp(1, MOST_SAMPLES_IN_LAUNCH);
        let launch_words = CLOCK_WORDS + per_launch as usize + 1;
        let stamps = rank.allocate(8 * launch_words as u64 * MOST_LAUNCHES_IN_WAVE, Purpose::Private)?;
        rank.group.barrier()?;
        rank.step("exchange a first message");
        rank.probe(self.probe_work, Blame::Data, || {
            launch(Placement { number: 0, samples: 1, stamps, is_probe: true })
        })?;

        rank.step("exchange messages");
        let mut samples = Samples::default();
        let mut placements = 0;
        let mut tick_ns = 0.0;
        // A wave under load takes at least one copy's time, however few its samples, so the load sizes its own.
        let longest_wave = if self.load.is_some() { Duration::MAX } else { WAVE };
        self.rule.run_in_waves(rank, longest_wave, |wave| {
            let wave = self.load.as_ref().map_or(wave, |load| wave.min(load.most_samples()));
            let counts = (0..wave).step_by(per_launch as usize).map(|before| per_launch.min(wave - before));
            let most_launches = if self.load.is_some() { MOST_LAUNCHES_UNDER_LOAD } else { MOST_LAUNCHES_IN_WAVE };
            let counts: Vec<_> = counts.take(most_launches as usize).collect();
            let mut queue = || {
                counts.iter().enumerate().try_for_each(|(index, &count)| {
                    let number = placements + 1 + index as u64;
                    let stamps = stamps + (8 * launch_words * index) as u64;
                    launch(Placement { number, samples: count as u32, stamps, is_probe: false })
                })
            };
            let is_valid = match &self.load {
                Some(load) => load.covers(rank, counts.iter().sum(), queue)?,
                None => queue().and_then(|()| rank.sync_and_check(Blame::Data)).map(|()| true)?,
            };
            if !is_valid {
                return Ok(0);
            }
            placements += counts.len() as u64;
            if rank.index() == self.timekeeper {
                let words = rank.read_words(stamps, launch_words * counts.len())?;
                for (words, &count) in words.chunks(launch_words).zip(&counts) {
                    let (intervals, steady_per_fine) = intervals(&words[..=CLOCK_WORDS + count as usize])?;
                    intervals.for_each(|ticks| samples.record(ticks * rank.ns_per_tick() / self.divisor));
                    tick_ns = steady_per_fine * rank.ns_per_tick();
                }
            }
            Ok(counts.iter().sum())
        })?;

        let mut row = Row::timed(key, &samples, self.batch);
        row.details.placements = Some(placements);
        row.details.clock_resolution_ns = Some(tick_ns);
        rank.group.broadcast(self.timekeeper, row)
    }
}
