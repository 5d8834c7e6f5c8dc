//! The queue in pinned host memory to which a kernel posts its requests. Mirrors kernels/include/plan_port.h.

use crate::backend::{Address, HostMemory};
use std::io;
use std::sync::atomic::Ordering;

pub const QUEUE_LENGTH: u64 = 256;

// All in words of 8 bytes.
const ENTRY_WORDS: usize = 8;
/// Within an entry.
const POSTED: usize = 6;
const FINISHED: usize = QUEUE_LENGTH as usize * ENTRY_WORDS;
/// A word for each entry, from which signals are copied. The kernel does not use these.
const SIGNAL_VALUES: usize = FINISHED + 16;
const WORDS: usize = SIGNAL_VALUES + QUEUE_LENGTH as usize;

/// A copy, unless `bytes` is 0, and then a signal, unless `flag` is 0.
#[derive(Clone, Copy, Default)]
pub struct Request {
    pub from: Address,
    pub to: Address,
    pub bytes: u64,
    pub flag: Address,
    pub flag_value: u64,
    /// Whether the kernel waits to hear that it has finished.
    pub flushes: bool,
}

/// Requests are numbered by tickets, which count up for ever.
pub struct Queue {
    pub memory: HostMemory,
}

impl Queue {
    pub fn new() -> io::Result<Self> {
        let bytes = (8 * WORDS).next_multiple_of(rustix::param::page_size());
        Ok(Self { memory: HostMemory::anonymous(bytes as u64)? })
    }

    /// `None` until it has been posted.
    pub fn request(&self, ticket: u64) -> Option<Request> {
        let entry = &self.memory.words()[(ticket % QUEUE_LENGTH) as usize * ENTRY_WORDS..];
        (entry[POSTED].load(Ordering::Acquire) == ticket + 1).then(|| {
            let [from, to, bytes, flag, flag_value, flush] =
                std::array::from_fn(|word| entry[word].load(Ordering::Relaxed));
            Request { from, to, bytes, flag, flag_value, flushes: flush != 0 }
        })
    }

    /// All requests with a lower ticket have finished, and the kernel may reuse their entries.
    pub fn finished(&self) -> u64 {
        self.memory.words()[FINISHED].load(Ordering::Acquire)
    }

    pub fn set_finished(&self, ticket: u64) {
        self.memory.words()[FINISHED].store(ticket, Ordering::Release);
    }

    /// Stores a value that stays until this ticket has finished, and gives its offset in bytes.
    pub fn stage_signal(&self, ticket: u64, value: u64) -> u64 {
        let word = SIGNAL_VALUES + (ticket % QUEUE_LENGTH) as usize;
        self.memory.words()[word].store(value, Ordering::Release);
        8 * word as u64
    }
}
