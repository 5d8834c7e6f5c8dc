//! Waiting on the host for something that gives no notice.

use std::thread;
use std::time::{Duration, Instant};

/// A pause that lasts longer shows that this process was stopped or starved, as those that it waits for may have been.
const LONGEST_COUNTED_PAUSE: Duration = Duration::from_millis(100);

/// Pauses that grow with the time already waited, so that a short wait ends promptly and a long one costs little.
pub struct Waiting(Instant);

impl Waiting {
    pub fn begin() -> Self {
        Self(Instant::now())
    }

    pub fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }

    pub fn pause(&mut self) {
        let began = Instant::now();
        thread::sleep((self.elapsed() / 16).clamp(Duration::from_micros(10), Duration::from_millis(10)));
        self.0 += began.elapsed().saturating_sub(LONGEST_COUNTED_PAUSE);
    }
}

/// The first `Some` that `look` gives, or `None` once `patience` has run out. It always looks once after that.
pub fn poll<T, E>(patience: Duration, mut look: impl FnMut() -> Result<Option<T>, E>) -> Result<Option<T>, E> {
    let mut waiting = Waiting::begin();
    loop {
        let expired = waiting.elapsed() >= patience;
        let found = look()?;
        if found.is_some() || expired {
            return Ok(found);
        }
        waiting.pause();
    }
}
