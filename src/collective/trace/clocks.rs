//! Putting the stamps of all blocks and ranks on one clock, rank 0's steady one.
//!
//! A block's fine ticks become its device's steady ticks by the two moments at which it read both. Devices are tied
//! together by echoes before and after the launch: a peer stamps between rank 0's asking and its hearing back.

use crate::error::Outcome;
use crate::sampling::stamps::{CLOCK_WORDS, steady_per_fine};

pub const ECHO_ROUNDS: u32 = 32;

/// One rank's steady ticks, counted from an early one so that a float holds them exactly.
pub struct RankClock {
    origin: u64,
    /// The stamps of each block of the first echoes, and then of the second.
    echoes: Vec<Vec<f64>>,
}

impl RankClock {
    pub fn new(echo_words: &[u64], block_words: usize) -> Outcome<Self> {
        let mut clock = Self { origin: echo_words[0], echoes: Vec::new() };
        clock.echoes = echo_words.chunks(block_words).map(|words| clock.ticks(words)).collect::<Outcome<_>>()?;
        Ok(clock)
    }

    /// The stamps of one block.
    pub fn ticks(&self, words: &[u64]) -> Outcome<Vec<f64>> {
        let start = difference(words[0], self.origin);
        let ratio = steady_per_fine(words)?;
        Ok(words[CLOCK_WORDS..].iter().map(|&fine| start + difference(fine, words[1]) * ratio).collect())
    }
}

fn difference(later: u64, earlier: u64) -> f64 {
    later.wrapping_sub(earlier) as i64 as f64
}

/// The peer's clock showed `answered` while rank 0's was between `asked` and `heard`.
#[derive(Clone, Copy)]
struct Echo {
    asked: f64,
    answered: f64,
    heard: f64,
}

impl Echo {
    fn quickest(asker: &[f64], answerer: &[f64]) -> Self {
        let round = |at: usize| Self { asked: asker[at], answered: answerer[at + 1], heard: asker[at + 2] };
        let rounds = (0..asker.len() - 2).step_by(2).map(round);
        rounds.min_by(|a, b| (a.heard - a.asked).total_cmp(&(b.heard - b.asked))).expect("there are rounds")
    }

    fn middle(self) -> f64 {
        self.asked.midpoint(self.heard)
    }
}

/// From one rank's ticks to rank 0's.
pub struct Alignment {
    scale: f64,
    offset: f64,
    /// The most that it can be off by.
    pub error_ticks: f64,
}

impl Alignment {
    pub fn of(rank: usize, clock: &RankClock, reference: &RankClock) -> Self {
        if rank == 0 {
            return Self { scale: 1.0, offset: 0.0, error_ticks: 0.0 };
        }
        let askers = reference.echoes.len() / 2;
        let echo = |turn: usize| Echo::quickest(&reference.echoes[turn * askers + rank - 1], &clock.echoes[turn]);
        Self::through([echo(0), echo(1)], difference(clock.origin, reference.origin))
    }

    /// Ranks on one device read one clock, and are left alone if the echoes agree with that.
    fn through(echoes @ [first, last]: [Echo; 2], offset_if_same: f64) -> Self {
        let is_same = echoes.iter().all(|echo| (echo.asked..=echo.heard).contains(&(echo.answered + offset_if_same)));
        let scale = if is_same { 1.0 } else { (last.middle() - first.middle()) / (last.answered - first.answered) };
        let offset = if is_same { offset_if_same } else { first.middle() - first.answered * scale };
        let error =
            |echo: Echo| (echo.answered * scale + offset - echo.middle()).abs() + (echo.heard - echo.asked) / 2.0;
        Self { scale, offset, error_ticks: error(first).max(error(last)) }
    }

    pub fn apply(&self, ticks: f64) -> f64 {
        ticks * self.scale + self.offset
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One block's words, where the clocks show `steady(t)` and three times that at time `t`.
    fn words(steady: impl Fn(u64) -> u64, times: &[u64]) -> Vec<u64> {
        let start = steady(times[0] - 100);
        let end = steady(times[times.len() - 1] + 100);
        [start, 3 * start, end, 3 * end].into_iter().chain(times.iter().map(|&time| 3 * steady(time))).collect()
    }

    /// Where the peer's stamp at time 50,000 lands, after a slow echo and a quick one on either side of it.
    fn aligned(peer: impl Fn(u64) -> u64 + Copy, answer_after: u64) -> (f64, f64) {
        let asker = |at: u64| words(|time| time, &[at, at + 10, at + 5000, at + 5010, at + 5400]);
        let answerer = |at: u64| words(peer, &[at, at + 4900, at + 4910, at + 5000 + answer_after, at + 5390]);
        let reference = RankClock::new(&[asker(1000), asker(90_000)].concat(), 9).unwrap();
        let clock = RankClock::new(&[answerer(1000), answerer(90_000)].concat(), 9).unwrap();
        let alignment = Alignment::of(1, &clock, &reference);
        let stamp = clock.ticks(&words(peer, &[50_000])).unwrap()[0];
        (alignment.apply(stamp) + reference.origin as f64, alignment.error_ticks)
    }

    #[test]
    fn a_clock_with_another_rate_and_origin_is_mapped_by_the_quickest_echoes() {
        let (time, error) = aligned(|time| (1 << 60) + time / 10, 200);
        assert!((time - 50_000.0).abs() < 1e-6 && (error - 200.0).abs() < 1e-6, "{time} ± {error}");
    }

    #[test]
    fn a_lopsided_echo_does_not_shift_a_clock_that_is_the_same() {
        assert!((aligned(|time| time, 50).0 - 50_000.0).abs() < 1e-6);
    }
}
