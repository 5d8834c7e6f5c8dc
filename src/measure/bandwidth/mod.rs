//! Copy bandwidth: one transfer, or several that contend.
//!
//! A transfer that finishes early is followed by untimed cover traffic, so that the slower ones are timed under
//! contention to their end. The sum is all bytes moved over the time until the last has arrived.

mod lanes;
mod layout;
mod pass;
mod relay;

use crate::backend::Purpose;
use crate::error::{Fault, Outcome};
use crate::model::{Corruption, Engine, Route, Samples};
use crate::rank::Rank;
use crate::rank::Rows;
use crate::sampling::stop::{StopRule, slowest_transfer};
use crate::units;
use lanes::Times;
use layout::{Layout, Room};
use pass::Passes;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Long enough that the cost of starting and timing a batch is lost in it.
const BATCH_TIME_NS: f64 = 4e6;
/// A transfer is not covered for a shorter time than this share of the slowest.
const LEAST_COVER: f64 = 0.02;
/// In multiples of the timed bytes.
const MOST_COVER: f64 = 16.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub rank: usize,
    /// In the rank's pinned host memory, and not on its device.
    pub on_host: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Flow {
    pub from: End,
    pub to: End,
    /// The rank whose device copies.
    pub mover: usize,
}

/// Flows that run at once. It gives a row for each and, if there are several, one for their sum.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Round {
    pub flows: Vec<Flow>,
    pub engine: Engine,
    pub size: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bandwidth {
    /// Between the ranks, if there are several.
    pub route: Route,
    pub rounds: Vec<Round>,
    pub samples: Option<u64>,
    pub time_budget: Duration,
}

impl Round {
    /// Whether each rank moves its data to and from the host in one kernel.
    fn pairs_up(&self) -> bool {
        let flows = || self.flows.iter();
        self.engine == Engine::Kernel && flows().any(|flow| flow.from.on_host) && flows().any(|flow| flow.to.on_host)
    }

    /// How much each flow must move after its timed bytes to last as long as the slowest.
    fn cover_bytes(&self, times: &[Times], timed_bytes: u64) -> Vec<u64> {
        let slowest = times.iter().map(|time| time.timed_ns).fold(0.0, f64::max);
        let cover = |(index, flow): (usize, &Flow)| {
            // The two copies of one kernel take the same steps.
            let leader = self.flows.iter().position(|other| self.pairs_up() && other.mover == flow.mover);
            let share = slowest / times[leader.unwrap_or(index)].timed_ns - 1.0;
            if share > LEAST_COVER { (share.min(MOST_COVER) * timed_bytes as f64) as u64 / 256 * 256 } else { 0 }
        };
        self.flows.iter().enumerate().map(cover).collect()
    }
}

impl Flow {
    fn arrived_wrong(&self, rank: &Rank, corruption: Corruption) -> Fault {
        let name = |end: End| if end.on_host { "host memory" } else { rank.group.name(end.rank) };
        let reason = format!("{} got wrong data from {}: {corruption}", name(self.to), name(self.from));
        Fault::corrupt(reason, corruption)
    }

    fn joins_ranks(&self) -> bool {
        self.from.rank != self.to.rank
    }
}

/// Of several flows, only those known to be at fault are blamed. The round's own fault is left for their sum's row.
fn fail_round(rank: &Rank, round: &Round, corrupt: &[(usize, Corruption)], fault: Fault, rows: &mut Rows) -> Outcome {
    for (index, flow) in round.flows.iter().enumerate().filter(|_| round.flows.len() > 1) {
        let own =
            corrupt.iter().find(|(culprit, _)| *culprit == index).map(|&(_, found)| flow.arrived_wrong(rank, found));
        rows.fill(|row| Ok(own.unwrap_or(Fault::not_tried("it ran among transfers that failed")).fail_row(row)))?;
    }
    if corrupt.is_empty() {
        return Err(fault);
    }
    // No rank may hear of the fault before it has heard who is to blame.
    rank.group.barrier().ok();
    Err(rank.group.abort(fault))
}

impl Bandwidth {
    pub fn run(&self, rank: &Rank, rows: &mut Rows) -> Outcome {
        let room = Room { device: rank.room(Purpose::Private)?, host: rank.room(Purpose::Host)? };
        let layouts: Vec<_> = self.rounds.iter().map(|round| Layout::new(round, rank.count(), room)).collect();
        let mut passes = Passes::new(rank, self.route, &self.rounds, &layouts)?;
        for (round, layout) in self.rounds.iter().zip(&layouts) {
            let row_count = round.flows.len() + usize::from(round.flows.len() > 1);
            let Some(layout) = layout else {
                let size = units::size(round.size);
                let free = units::size(room.device.min(room.host));
                let refusal = Fault::no_room(format!("the buffers for {size} do not fit in the {free} that is free"));
                (0..row_count).try_for_each(|_| rows.fill(|row| Ok(refusal.fail_row(row))))?;
                continue;
            };
            rank.step(&format!("copy {}", units::size(round.size)));
            let (all_samples, batch) = match self.sample(rank, &mut passes, round, layout) {
                Ok(sampled) => sampled,
                Err(fault) => return fail_round(rank, round, &passes.corrupt_flows, fault, rows),
            };
            for (index, samples) in all_samples.iter().enumerate().take(row_count) {
                rows.fill(|row| {
                    let mut row = row.with_samples(samples, batch);
                    row.details.footprint_bytes = Some(layout.footprint(round, batch));
                    row.details.bytes_verified =
                        (index < round.flows.len()).then(|| samples.count() * batch * round.size);
                    Ok(row)
                })?;
            }
        }
        Ok(())
    }

    /// Each flow's time for one transfer, then the time in which all together move as much; and the batch.
    fn sample(&self, rank: &Rank, passes: &mut Passes, round: &Round, layout: &Layout) -> Outcome<(Vec<Samples>, u64)> {
        let flows = round.flows.len();
        let first_work = slowest_transfer(round.size * flows as u64);
        rank.extend_timeout(first_work * (3 + layout.slots as u32))?;
        passes.fill(round, layout)?;
        let first = passes.run(round, layout, 1, &vec![0; flows], Some(first_work))?;
        let slowest = first.iter().map(|time| time.timed_ns).fold(1.0, f64::max);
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
                    samples
                        .iter_mut()
                        .zip(&times)
                        .for_each(|(samples, time)| samples.record(time.timed_ns / batch as f64));
                    let all_bytes = timed_bytes * flows as u64 + cover.iter().sum::<u64>();
                    let all_done_ns = times.iter().map(|time| time.covered_ns).fold(0.0, f64::max);
                    samples[flows].record(all_done_ns * round.size as f64 / all_bytes as f64);
                    cover = round.cover_bytes(&times, timed_bytes);
                }
                Ok(wave)
            },
        )?;
        Ok((samples, batch))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faster_flows_are_covered_until_the_slowest_ends() {
        let times = [100.0, 50.0, 99.0, 1.0].map(|timed_ns| Times { timed_ns, covered_ns: timed_ns });
        let end = End { rank: 0, on_host: false };
        let round = Round { flows: vec![Flow { from: end, to: end, mover: 0 }; 4], engine: Engine::Copy, size: 1024 };
        assert_eq!(round.cover_bytes(&times, 1024), [0, 1024, 0, 16 * 1024]);
    }
}
