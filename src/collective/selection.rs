//! Choosing among the ways to run a size, by timing them. All ranks see the same times, and so choose the same.

use super::Candidate;
use super::passes::Passes;
use super::shape::Batch;
use crate::error::Outcome;
use crate::rank::Blame;
use crate::units;
use itertools::Itertools;
use std::time::{Duration, Instant};

/// What is this much slower than the best gets no second batch, and its family no second grid.
const CUTOFF: f64 = 1.3;
/// Once the trials of a size have taken this long, no further grid is tried. Every family still gets its first.
const TIME_BUDGET: Duration = Duration::from_millis(80);
/// A trial takes the median of this many batches, or of fewer once it has taken `LONG_TRIAL`.
const BATCHES: usize = 3;
const LONG_TRIAL: Duration = Duration::from_millis(4);
/// Trials of one candidate differ by a few percent, so the best few that are this close get further trials.
const CLOSE: f64 = 1.04;
const FINALISTS: usize = 3;
const FINAL_ROUNDS: usize = 2;

#[derive(Clone, Copy)]
struct Trial {
    /// The time of one operation on the slowest rank.
    ns: f64,
    /// How long the trial took, by rank 0's clock.
    cost: Duration,
}

/// Leaves the fastest candidate prepared, and gives how many were timed. `None` where there is nothing to choose.
pub fn prepare_fastest(passes: &mut Passes, batch: &Batch) -> Outcome<Option<u32>> {
    let grid_counts = passes.collective.grid_counts(&batch.shape);
    if grid_counts == [1] {
        return Ok(None);
    }
    let (best, timed) = search(&grid_counts, |candidate, best_ns| time(passes, batch, candidate, best_ns))?;
    passes.prepare(&batch.shape, best)?;
    Ok(Some(timed as u32))
}

/// A trial is verified like a sample: wrong data fails the row, whichever candidate would have won.
fn time(passes: &mut Passes, batch: &Batch, candidate: Candidate, best_ns: f64) -> Outcome<Trial> {
    let rank = passes.rank;
    passes.prepare(&batch.shape, candidate)?;
    let began = Instant::now();
    passes.capture(batch)?;
    let mut times = Vec::new();
    let mut cost = Duration::ZERO;
    while times.is_empty() || times.len() < BATCHES && times[0] <= CUTOFF * best_ns && cost < LONG_TRIAL {
        let pass = passes.run(batch)?;
        rank.sync_and_check(Blame::Stall)?;
        let all = rank.group.all_gather(&(pass.device_ns, began.elapsed()))?;
        times.push(all.iter().map(|time| time.0).fold(0.0, f64::max));
        cost = all[0].1;
    }
    times.sort_by(f64::total_cmp);
    let ns = times[(times.len() - 1) / 2];
    log::debug!("it takes {ns:.0} ns for {}", units::size(batch.shape.size));
    Ok(Trial { ns, cost })
}

/// Times each family on its first grid, and then those that came close on their other grids, in turn. Gives the winner,
/// and how many candidates were timed. `grid_counts` has an entry for each family. `time` is told the best time so far.
fn search(
    grid_counts: &[usize],
    mut time: impl FnMut(Candidate, f64) -> Outcome<Trial>,
) -> Outcome<(Candidate, usize)> {
    let mut best_ns = f64::INFINITY;
    let mut family_bests = vec![f64::INFINITY; grid_counts.len()];
    let mut timed = Vec::new();
    let mut spent = Duration::ZERO;
    for grid in 0..grid_counts.iter().copied().max().unwrap_or(0) {
        for family in (0..grid_counts.len()).filter(|&family| grid < grid_counts[family]) {
            if grid > 0 && (spent >= TIME_BUDGET || family_bests[family] > CUTOFF * best_ns) {
                continue;
            }
            let candidate = Candidate { family, grid };
            let trial = time(candidate, best_ns)?;
            spent += trial.cost;
            family_bests[family] = family_bests[family].min(trial.ns);
            best_ns = best_ns.min(trial.ns);
            timed.push((candidate, trial.ns));
        }
    }

    let by_time = |one: &(Candidate, f64), other: &(Candidate, f64)| one.1.total_cmp(&other.1);
    let close = timed.iter().copied().filter(|&(_, ns)| ns <= CLOSE * best_ns);
    let mut finalists = close.sorted_by(by_time).take(FINALISTS).collect_vec();
    for _ in 0..FINAL_ROUNDS {
        if finalists.len() < 2 || spent >= TIME_BUDGET {
            break;
        }
        for (candidate, total_ns) in &mut finalists {
            let trial = time(*candidate, best_ns)?;
            spent += trial.cost;
            *total_ns += trial.ns;
        }
    }
    let winner = finalists.into_iter().min_by(by_time).map_or(Candidate::default(), |(candidate, _)| candidate);
    Ok((winner, timed.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The winner and how many were timed, where `times[family][grid]` is known and each trial takes `cost`.
    fn outcome(times: &[&[f64]], cost: Duration) -> ((usize, usize), usize) {
        let counts: Vec<_> = times.iter().map(|grids| grids.len()).collect();
        let time = |Candidate { family, grid }, _| Ok(Trial { ns: times[family][grid], cost });
        let (best, timed) = search(&counts, time).unwrap();
        ((best.family, best.grid), timed)
    }

    #[test]
    fn a_family_that_comes_close_is_tried_on_every_grid_and_a_far_slower_one_is_not() {
        assert_eq!(outcome(&[&[20.0, 1.0], &[10.0], &[12.0, 11.0, 9.0]], Duration::ZERO), ((2, 2), 5));
    }

    #[test]
    fn one_lucky_trial_does_not_win_over_a_close_candidate_that_is_faster_on_average() {
        let mut trials = [vec![104.0, 104.0, 99.0], vec![100.0, 100.0, 100.0]];
        let time =
            |candidate: Candidate, _| Ok(Trial { ns: trials[candidate.grid].pop().unwrap(), cost: Duration::ZERO });
        assert_eq!(search(&[2], time).unwrap(), (Candidate { family: 0, grid: 1 }, 2));
    }

    #[test]
    fn every_family_is_timed_however_long_that_takes() {
        assert_eq!(outcome(&[&[11.0, 1.0], &[12.0, 1.0], &[10.0, 1.0]], TIME_BUDGET), ((2, 0), 3));
    }
}
