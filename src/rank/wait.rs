//! Waiting for the device, always with a deadline, and agreeing on how its work went.

use super::{Rank, proxy};
use crate::backend::{Address, DeviceInfo};
use crate::error::{Fault, Outcome};
use crate::model::Corruption;
use crate::poll::Stopwatch;
use crate::units;
use bytemuck::{Pod, Zeroable};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

// The status words of kernels/include/wait.h.
const ABORT: usize = 0;
const AWAITED_RANK: usize = 64;
const MARK: usize = 128;
const MARK_TICKS: usize = MARK + 8;
const GATE: usize = 192;
pub const STATUS_BYTES: u64 = 4096;

/// Once all ranks are running, a first message that takes longer than this is not coming.
const FIRST_PROBE: Duration = Duration::from_millis(250);
/// Or than this share of a timeout that the user has raised.
const TIMEOUT_PER_PROBE: u32 = 40;
const PROBE_ROUNDS: u32 = 5;
/// The host waits this much longer than the kernels, because only a kernel can tell which rank it waited for.
const KERNELS_FIRST: Duration = Duration::from_millis(200);
const SPINNING: Duration = Duration::from_micros(200);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The timeout of a kernel's waits, and where it finds the abort word.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Watchdog {
    status: Address,
    timeout_ticks: u64,
}

/// What one rank's kernels have reported so far.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct KernelReport {
    pub corruption: Option<Corruption>,
    /// The rank that a kernel gave up waiting for.
    pub awaited: Option<usize>,
}

/// Which to report when there is both wrong data and a wait that expired.
#[derive(Clone, Copy, PartialEq)]
pub enum Blame {
    /// Only data that had arrived was compared.
    Data,
    /// The data was compared regardless, so the stall explains it.
    Stall,
}

impl Rank<'_> {
    fn status(&self, offset: usize) -> &AtomicU64 {
        &self.pinned.words()[offset / 8]
    }

    pub fn watchdog(&self) -> Watchdog {
        self.watchdog_for(self.group.timeout())
    }

    pub fn watchdog_for(&self, timeout: Duration) -> Watchdog {
        Watchdog { status: self.pinned_address, timeout_ticks: self.ticks(timeout) }
    }

    pub(super) fn abort_kernels(&self) {
        self.status(ABORT).store(1, Ordering::Release);
    }

    /// Releases the gate kernels whose ticket is at most this.
    pub fn open_gate(&self, ticket: u64) {
        self.status(GATE).store(ticket, Ordering::Release);
    }

    /// `check` is called during long waits for the device. A library's kernel spins for ever after its work has failed.
    pub fn check_while_waiting(&self, check: impl Fn() -> Outcome + 'static) {
        *self.library_check.borrow_mut() = Box::new(check);
    }

    /// Fails if a peer, the proxy or the library has.
    fn check_others(&self, waited: Duration) -> Outcome {
        self.group.check_peers()?;
        self.check_proxy()?;
        if waited < POLL_INTERVAL { Ok(()) } else { self.library_check.borrow()() }
    }

    /// Waits for a `mark` kernel and gives the device's clock at it. Spins at first, because calibration times this.
    pub(super) fn await_mark(&self, mark: u64) -> Outcome<u64> {
        let mut waiting = Stopwatch::start();
        // Some drivers hold queued work back until they are asked about it. A CPU core needs this thread to step
        // aside, and wakes it sooner than a yield would return.
        let is_gpu = self.devices[self.index()].is_gpu();
        self.stream.finishes_within(if is_gpu { Duration::ZERO } else { SPINNING })?;
        while self.status(MARK).load(Ordering::Acquire) < mark {
            if waiting.elapsed() < SPINNING {
                std::thread::yield_now();
                continue;
            }
            // If the stream is idle and the mark is still missing, the kernel's write was lost.
            let is_idle = self.stream.finishes_within(Duration::ZERO)?;
            if is_idle && waiting.elapsed() > FIRST_PROBE && self.status(MARK).load(Ordering::Acquire) < mark {
                return Err(Fault::timeout("its kernels' writes to host memory never arrived"));
            }
            self.check_others(waiting.elapsed())?;
            if waiting.elapsed() > self.group.timeout() {
                return Err(self.unfinished());
            }
            waiting.back_off();
        }
        Ok(self.status(MARK_TICKS).load(Ordering::Relaxed))
    }

    /// Waits for the main stream only.
    pub fn sync_main_stream(&self) -> Outcome {
        self.await_mark(self.mark()?).map(drop)
    }

    fn unfinished(&self) -> Fault {
        if self.proxy_finishes_within(POLL_INTERVAL) == Ok(false) {
            return proxy::timed_out(self.group.timeout());
        }
        let cause = self.awaited().map(|peer| format!(": it waited for {}", self.group.name(peer))).unwrap_or_default();
        Fault::waited_for(
            self.awaited(),
            format!("the device did not finish within {}{cause}", units::duration(self.group.timeout())),
        )
    }

    /// Whether every stream of this rank finishes in time, and then its proxy.
    fn idle_within(&self, timeout: Duration) -> Outcome<bool> {
        let mut waited = Stopwatch::read_every(POLL_INTERVAL);
        let mut in_time = |finishes: &dyn Fn() -> Outcome<bool>| {
            while !finishes()? {
                self.check_others(waited.elapsed())?;
                if waited.elapsed() >= timeout {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        for stream in self.streams.borrow().iter() {
            if !in_time(&|| stream.finishes_within(POLL_INTERVAL))? {
                return Ok(false);
            }
        }
        in_time(&|| self.proxy_finishes_within(POLL_INTERVAL))
    }

    /// The wait is cut into rounds with a barrier after each, so that a rank that was descheduled is not blamed.
    fn all_idle_within(&self, timeout: Duration) -> Outcome<bool> {
        for _ in 0..PROBE_ROUNDS {
            if self.group.reduce(&self.idle_within(timeout / PROBE_ROUNDS)?, |idle| !idle.contains(&false))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn finish_within(&self, timeout: Duration) -> Outcome {
        if self.idle_within(timeout)? {
            return Ok(());
        }
        self.abort_kernels();
        self.idle_within(KERNELS_FIRST)?;
        // Once a kernel has given up, each launch that is queued behind it still takes a moment to do the same.
        if self.awaited().is_some() && self.idle_within(timeout)? { Ok(()) } else { Err(self.unfinished()) }
    }

    fn awaited(&self) -> Option<usize> {
        (self.status(AWAITED_RANK).load(Ordering::Acquire) as usize).checked_sub(1)
    }

    /// Waits until every stream of this rank is idle.
    pub fn finish(&self) -> Outcome {
        self.finish_within(self.group.timeout() + KERNELS_FIRST)
    }

    /// Waits for all streams, and gives what this rank's kernels reported.
    pub fn inspect(&self) -> Outcome<KernelReport> {
        // A copy that waits behind a kernel can hold up the proxy's, for which that kernel waits.
        if self.streams.borrow().len() > 1 || self.proxy.borrow().is_some() {
            self.finish()?;
        }
        Ok(KernelReport { corruption: self.read_tally()?, awaited: self.awaited() })
    }

    /// Waits for all streams, and fails on every rank if any found wrong data or gave up waiting.
    pub fn sync_and_check(&self, blame: Blame) -> Outcome {
        self.agree(self.inspect()?, blame, self.group.timeout())
    }

    /// Like `sync_and_check` after `queue`, but gives up soon after all ranks are running.
    /// `work` is how long it may take.
    pub fn probe(&self, work: Duration, blame: Blame, queue: impl FnOnce() -> Outcome) -> Outcome {
        let running = self.mark()?;
        queue()?;
        self.await_mark(running)?;
        self.group.barrier()?;
        // Between CPU cores there is no link that could be dead, and only a busy host can be slow.
        let has_links = self.devices.iter().any(DeviceInfo::is_gpu);
        let short_timeout = FIRST_PROBE.max(self.context.timeout / TIMEOUT_PER_PROBE);
        let timeout = if has_links { (short_timeout + work).min(self.group.timeout()) } else { self.group.timeout() };
        if !self.all_idle_within(timeout)? {
            self.abort_kernels();
            // The peers will not wait much longer to hear why.
            if !self.proxy_finishes_within(timeout / 2)? {
                return Err(proxy::timed_out(timeout));
            }
        }
        self.agree(self.inspect()?, blame, timeout)?;
        // No kernel reported a timeout, so the work finished just as the abort word was set. Clear it.
        self.status(ABORT).store(0, Ordering::Release);
        Ok(())
    }

    /// Names the algorithm that runs from now on, for a test that tries several.
    pub fn set_algorithm(&self, name: String) {
        self.algorithm.replace(Some(name));
    }

    fn agree(&self, seen: KernelReport, blame: Blame, timeout: Duration) -> Outcome {
        let all = self.group.all_gather(&seen)?;
        let name = |rank| self.group.name(rank);
        let corrupt = all.iter().enumerate().find_map(|(rank, seen)| {
            let corruption = seen.corruption?;
            Some(Fault::corrupt(format!("{} got wrong data: {corruption}", name(rank)), corruption))
        });
        let waits = all.iter().enumerate().filter_map(|(rank, seen)| Some((rank, seen.awaited?)));
        let waits: Vec<_> = waits.map(|(rank, peer)| format!("{} waited for {}", name(rank), name(peer))).collect();
        let awaited = all.iter().filter_map(|seen| seen.awaited).all_equal_value().ok();
        let stalled = (!waits.is_empty()).then(|| {
            Fault::waited_for(awaited, format!("no answer within {}: {}", units::duration(timeout), waits.join(", ")))
        });
        let fault = if blame == Blame::Data { corrupt.or(stalled) } else { stalled.or(corrupt) };
        let Some(mut fault) = fault else { return Ok(()) };
        if let Some(algorithm) = &*self.algorithm.borrow() {
            fault.reason += &format!(" (with --algo {algorithm})");
        }
        Err(self.group.abort(fault))
    }
}
