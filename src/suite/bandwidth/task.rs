//! Copy bandwidth: one transfer, or several that contend.
//!
//! The sum of several is their timed bytes over the time until the last of them has arrived.

use super::cover::Cover;
use super::layout::{Layout, Room};
use super::pass::Passes;
use super::round::Round;
use crate::backend::Purpose;
use crate::error::{Fault, Outcome};
use crate::model::{CaseKey, Corruption, Engine, KeyTemplate, Route, Row, Samples};
use crate::rank::{Rank, Rows};
use crate::sampling::deadline::{Pace, allowance};
use crate::sampling::stop::{StopRule, slowest_transfer};
use crate::suite::{Measure, Task};
use crate::units::{self, KIB};
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

/// Long enough that the cost of starting and timing a batch is lost in it.
const BATCH_TIME_NS: f64 = 4e6;
/// The first copy of a round, which shows that its paths work and about how fast they are.
const PROBE_BYTES: u64 = 64 * KIB;
/// The first whole copy may be this much slower, for each byte, than the short one.
const PROBE_MARGIN: f64 = 4.0;
/// How often a pass may send its bytes over a link: to poison, copy, cover and verify them.
const CROSSINGS: usize = 4;

struct Sampled {
    /// Those of each flow and then those of their sum, all as the time of one transfer.
    samples: Vec<Samples>,
    batch: u64,
    cover: Cover,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bandwidth {
    /// Between the ranks, if there are several.
    pub route: Route,
    pub rounds: Vec<Round>,
    pub samples: Option<u64>,
    pub time_budget: Duration,
}

/// Of several flows, only those known to be at fault are blamed. `fault` itself goes to the row of their sum.
fn fail_round(rank: &Rank, round: &Round, corrupt: &[(usize, Corruption)], fault: Fault, rows: &Rows) -> Outcome {
    let flows = round.flows.iter().zip(round.keys(rows.template));
    for (index, (flow, key)) in flows.enumerate().filter(|_| round.flows.len() > 1) {
        let own =
            corrupt.iter().find(|(culprit, _)| *culprit == index).map(|&(_, found)| flow.arrived_wrong(rank, found));
        rows.deliver(Row::failed(key, own.unwrap_or(Fault::not_tried("it ran among transfers that failed"))));
    }
    if corrupt.is_empty() {
        return Err(fault);
    }
    // Every rank must have delivered the rows above before any rank aborts.
    rank.group.barrier().ok();
    Err(rank.group.abort(fault))
}

impl Measure for Bandwidth {
    fn keys(&self, template: &KeyTemplate) -> Vec<CaseKey> {
        self.rounds.iter().flat_map(|round| round.keys(template)).collect()
    }

    fn by_other_engine(&self) -> Option<Task> {
        let other = |engine| if engine == Engine::Copy { Engine::Kernel } else { Engine::Copy };
        let rounds = self.rounds.iter().map(|round| Round { engine: other(round.engine), ..round.clone() });
        Some(Task::Bandwidth(Self { rounds: rounds.collect(), ..self.clone() }))
    }

    fn run(&self, rank: &Rank, rows: &Rows) -> Outcome {
        let room = Room { device: rank.room(Purpose::Private)?, host: rank.room(Purpose::Host)? };
        let layouts: Vec<_> =
            self.rounds.iter().map(|round| Layout::new(round, self.route, rank.count(), room)).collect();
        let mut passes = Passes::new(rank, self.route, &self.rounds, &layouts)?;
        for (round, layout) in self.rounds.iter().zip(&layouts) {
            let keys = round.keys(rows.template);
            let Some(layout) = layout else {
                let size = units::size(round.size);
                let free = units::size(room.device.min(room.host));
                let refusal = Fault::no_room(format!("the buffers for {size} do not fit in the {free} that is free"));
                keys.into_iter().for_each(|key| rows.deliver(Row::failed(key, refusal.clone())));
                continue;
            };
            rank.step(&format!("copy {}", units::size(round.size)));
            let Sampled { samples, batch, cover } = match self.sample(rank, &mut passes, round, layout) {
                Ok(sampled) => sampled,
                Err(fault) => return fail_round(rank, round, &passes.corrupt_flows, fault, rows),
            };
            for (flow, (key, samples)) in keys.into_iter().zip(&samples).enumerate() {
                let shortfall = (!key.spec.is_sum()).then(|| cover.shortfall(flow, batch, layout.target_slots()));
                let bytes_verified = (!key.spec.is_sum()).then(|| samples.count() * batch * round.size);
                let mut row = Row::timed(key, samples, batch);
                row.details.footprint_bytes = Some(layout.footprint(round, batch));
                row.details.bytes_verified = bytes_verified;
                row.details.note = passes.shortage(round).or(shortfall.flatten());
                rows.deliver(row);
            }
        }
        Ok(())
    }
}

fn slowest(times: &[f64]) -> f64 {
    times.iter().copied().fold(1.0, f64::max)
}

impl Bandwidth {
    /// One copy of each flow, with no cover. Gives their times, and the pace from which the next deadline follows.
    fn time_one(
        rank: &Rank,
        passes: &mut Passes,
        round: &Round,
        layout: &Layout,
        work: Duration,
    ) -> Outcome<(Vec<f64>, Pace)> {
        let flows = round.flows.len();
        let began = Instant::now();
        let times = passes.run(round, layout, 1, &vec![0; flows], Some(work))?;
        let whole_pass = rank.group.all_gather(&began.elapsed())?.into_iter().max().unwrap_or_default();
        let on_device = Duration::from_nanos(slowest(&times) as u64);
        Ok((times, Pace { footprint: round.size * flows as u64, on_device, whole_pass }))
    }

    /// A short copy comes first, so that a dead link is soon given up and a slow one gets the time that it needs.
    fn probe(rank: &Rank, passes: &mut Passes, round: &Round, layout: &Layout) -> Outcome<(Vec<f64>, Pace)> {
        let flows = round.flows.len() as u64;
        let short = Round { size: round.size.min(PROBE_BYTES), ..round.clone() };
        let on_slowest_link = |round: &Round| slowest_transfer(round.size * flows);
        // A GPU fills its own memory in no time, but host memory over its link.
        let fills_host = round.flows.iter().any(|flow| flow.from.on_host || !rank.devices[flow.from.rank].is_gpu());
        let filled_slots = if fills_host { layout.slots as u32 } else { 0 };
        rank.extend_timeout(on_slowest_link(round) * (3 + filled_slots))?;
        passes.fill(round, layout)?;
        let (times, pace) = Self::time_one(rank, passes, &short, layout, on_slowest_link(&short))?;
        if short.size == round.size {
            return Ok((times, pace));
        }
        let bytes = (round.size + layout.warm_up_bytes) * flows;
        let by_pace = pace.on_device.mul_f64(PROBE_MARGIN * bytes as f64 / pace.footprint as f64);
        let work = by_pace.max(slowest_transfer(bytes));
        rank.extend_timeout(3 * work)?;
        Self::time_one(rank, passes, round, layout, work)
    }

    fn sample(&self, rank: &Rank, passes: &mut Passes, round: &Round, layout: &Layout) -> Outcome<Sampled> {
        let flows = round.flows.len();
        let (first, pace) = Self::probe(rank, passes, round, layout)?;
        let mut cover = Cover::after(round, &first);
        let by_time = (BATCH_TIME_NS / slowest(&first)) as u64;
        let batch = by_time.min(cover.largest_batch(layout.target_slots())).clamp(1, layout.slots);
        let timed_bytes = batch * round.size;
        rank.extend_timeout(allowance(Some(pace), timed_bytes * flows as u64, CROSSINGS))?;
        let mut pass = || {
            let cover_bytes = cover.bytes(timed_bytes, (layout.target_slots() - batch) * round.size);
            passes.run(round, layout, batch, &cover_bytes, None).inspect(|times| cover = Cover::after(round, times))
        };
        if flows > 1 || batch > 1 {
            pass()?;
        }

        let mut samples = vec![Samples::default(); flows + 1];
        let rule = StopRule { floor: 5, target: 100, time_budget: self.time_budget }.or_exactly(self.samples);
        rule.run(rank, |wave| {
            for _ in 0..wave {
                let times = pass()?;
                samples.iter_mut().zip(&times).for_each(|(samples, time)| samples.record(time / batch as f64));
                samples[flows].record(slowest(&times) / (batch * flows as u64) as f64);
            }
            Ok(wave)
        })?;
        Ok(Sampled { samples, batch, cover })
    }
}
