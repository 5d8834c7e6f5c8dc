//! Polling on the host, with a timeout.

use std::thread;
use std::time::{Duration, Instant};

const LONGEST_SLEEP: Duration = Duration::from_millis(10);

/// Times a wait, without the time in which this process was stopped (Ctrl-Z) or starved of CPU. The processes that it
/// waits for were probably stopped too, and must not be blamed for that.
#[derive(Clone, Copy)]
pub struct Stopwatch {
    counted: Duration,
    last_read: Instant,
    /// A longer gap between two readings counts as only this long.
    longest_gap: Duration,
}

impl Stopwatch {
    /// For a loop that sleeps by `back_off`.
    pub fn start() -> Self {
        Self::read_every(5 * LONGEST_SLEEP)
    }

    /// For a loop that reads it about this often.
    pub fn read_every(period: Duration) -> Self {
        Self { counted: Duration::ZERO, last_read: Instant::now(), longest_gap: 2 * period }
    }

    pub fn elapsed(&mut self) -> Duration {
        let now = Instant::now();
        self.counted += (now - self.last_read).min(self.longest_gap);
        self.last_read = now;
        self.counted
    }

    /// Sleeps longer as the wait goes on, so that a short wait ends promptly and a long one costs little.
    pub fn back_off(&mut self) {
        thread::sleep((self.elapsed() / 16).clamp(Duration::from_micros(10), LONGEST_SLEEP));
    }
}

/// The first `Some` that `look` gives, or `None` once `timeout` has run out. It always looks once more after that.
pub fn poll<T, E>(timeout: Duration, mut look: impl FnMut() -> Result<Option<T>, E>) -> Result<Option<T>, E> {
    let mut waited = Stopwatch::start();
    loop {
        let expired = waited.elapsed() >= timeout;
        let found = look()?;
        if found.is_some() || expired {
            return Ok(found);
        }
        waited.back_off();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_in_which_the_process_was_stopped_is_not_counted() {
        let mut stopwatch = Stopwatch::read_every(Duration::from_millis(1));
        thread::sleep(Duration::from_millis(20));
        assert_eq!(stopwatch.elapsed(), Duration::from_millis(2));
    }
}
