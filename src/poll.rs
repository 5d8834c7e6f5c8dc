//! Waiting on the host for something that gives no notice.

use std::thread;
use std::time::{Duration, Instant};

/// Pauses that grow with the time already waited, so that a short wait ends promptly and a long one costs little.
pub struct Waiting(Instant);

impl Waiting {
    pub fn begin() -> Self {
        Self(Instant::now())
    }

    pub fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }

    pub fn pause(&self) {
        thread::sleep((self.elapsed() / 16).clamp(Duration::from_micros(10), Duration::from_millis(10)));
    }
}

/// The first `Some` that `look` gives, or `None` once `patience` has run out. It always looks once after that.
pub fn poll<T, E>(patience: Duration, mut look: impl FnMut() -> Result<Option<T>, E>) -> Result<Option<T>, E> {
    let waiting = Waiting::begin();
    loop {
        let expired = waiting.elapsed() >= patience;
        let found = look()?;
        if found.is_some() || expired {
            return Ok(found);
        }
        waiting.pause();
    }
}
