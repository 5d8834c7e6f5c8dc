//! Ctrl-C, termination and the end of a Ctrl-Z, turned into flags that the supervisor looks at.

use crate::error::Error;
use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGTERM};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
static RESUMED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Whether the signal is ignored, as SIGHUP is under `nohup`. A handler would undo that.
fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

/// From now on these signals do not end the process by themselves.
pub fn catch() {
    for signal in [SIGINT, SIGTERM].into_iter().chain((!is_ignored(SIGHUP)).then_some(SIGHUP)) {
        signal_hook::flag::register_usize(signal, RECEIVED.clone(), signal as usize).expect("these can be caught");
    }
    signal_hook::flag::register(SIGCONT, RESUMED.clone()).expect("it can be caught");
}

/// Whether this process was stopped and continued since `forget_resumption`.
pub fn was_resumed() -> bool {
    RESUMED.load(Ordering::Relaxed)
}

pub fn forget_resumption() {
    RESUMED.store(false, Ordering::Relaxed);
}

pub fn check() -> Result<(), Error> {
    match RECEIVED.load(Ordering::Relaxed) {
        0 => Ok(()),
        signal => Err(Error::Interrupted(signal as u8)),
    }
}
