//! Copy bandwidth: one transfer, or several that contend.
//!
//! A transfer that finishes early is followed by untimed cover traffic, so that the slower ones are timed under
//! contention to their end. The sum is the timed bytes over the time until the last of them has arrived.

use super::layout::{Layout, Room};
use super::pass::Passes;
use super::round::Round;
use crate::backend::Purpose;
use crate::error::{Fault, Outcome};
use crate::model::{CaseKey, Corruption, Engine, KeyTemplate, Route, Row, Samples};
use crate::rank::{Rank, Rows};
use crate::sampling::stop::{StopRule, slowest_transfer};
use crate::suite::{Measure, Task};
use crate::units;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Long enough that the cost of starting and timing a batch is lost in it.
const BATCH_TIME_NS: f64 = 4e6;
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
            let (all_samples, batch) = match self.sample(rank, &mut passes, round, layout) {
                Ok(sampled) => sampled,
                Err(fault) => return fail_round(rank, round, &passes.corrupt_flows, fault, rows),
            };
            for (key, samples) in keys.into_iter().zip(&all_samples) {
                let bytes_verified = (!key.spec.is_sum()).then(|| samples.count() * batch * round.size);
                let mut row = Row::timed(key, samples, batch);
                row.details.footprint_bytes = Some(layout.footprint(round, batch));
                row.details.bytes_verified = bytes_verified;
                rows.deliver(row);
            }
        }
        Ok(())
    }
}

impl Bandwidth {
    /// Gives the samples of each flow and then those of their sum, all as the time of one transfer; and the batch.
    fn sample(&self, rank: &Rank, passes: &mut Passes, round: &Round, layout: &Layout) -> Outcome<(Vec<Samples>, u64)> {
        let flows = round.flows.len();
        let first_work = slowest_transfer(round.size * flows as u64);
        rank.extend_timeout(first_work * (3 + layout.slots as u32))?;
        passes.fill(round, layout)?;
        let first = passes.run(round, layout, 1, &vec![0; flows], Some(first_work))?;
        let slowest = first.iter().copied().fold(1.0, f64::max);
        let batch = ((BATCH_TIME_NS / slowest) as u64).clamp(1, layout.slots);
        let timed_bytes = batch * round.size;
        rank.extend_timeout(4 * slowest_transfer(timed_bytes * flows as u64))?;
        let mut cover = round.cover_bytes(&first, timed_bytes);
        if flows > 1 || batch > 1 {
            cover = round.cover_bytes(&passes.run(round, layout, batch, &cover, None)?, timed_bytes);
        }

        let mut samples = vec![Samples::default(); flows + 1];
        StopRule { floor: 5, target: 100, time_budget: self.time_budget }.or_exactly(self.samples).run(
            rank,
            |wave| {
                for _ in 0..wave {
                    let times = passes.run(round, layout, batch, &cover, None)?;
                    samples.iter_mut().zip(&times).for_each(|(samples, time)| samples.record(time / batch as f64));
                    let last_ns = times.iter().copied().fold(0.0, f64::max);
                    samples[flows].record(last_ns / (batch * flows as u64) as f64);
                    cover = round.cover_bytes(&times, timed_bytes);
                }
                Ok(wave)
            },
        )?;
        Ok((samples, batch))
    }
}
