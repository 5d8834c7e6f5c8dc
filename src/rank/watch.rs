//! Waiting for the device, always with a deadline, and agreeing on how its work went.

use super::Rank;
use crate::backend::{Address, DeviceInfo};
use crate::error::{Fault, Outcome};
use crate::poll::Waiting;
use crate::record::{Corruption, Status};
use crate::units;
use bytemuck::{Pod, Zeroable};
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
const PROBE_ROUNDS: u32 = 5;
/// Kernels have the same deadline as the host, and know better who kept them waiting.
const KERNELS_FIRST: Duration = Duration::from_millis(200);
const SPINNING: Duration = Duration::from_micros(200);
const LOOK_INTERVAL: Duration = Duration::from_millis(10);

/// What bounds a kernel's waits.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Watch {
    status: Address,
    patience_ticks: u64,
}

/// What one rank's kernels have reported so far.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Seen {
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

    pub fn watch(&self) -> Watch {
        self.watch_for(self.group.patience())
    }

    pub fn watch_for(&self, patience: Duration) -> Watch {
        Watch { status: self.pinned_address, patience_ticks: self.ticks(patience) }
    }

    pub(super) fn abort_kernels(&self) {
        self.status(ABORT).store(1, Ordering::Release);
    }

    /// Lets through the gate kernels up to this ticket.
    pub fn open_gate(&self, ticket: u64) {
        self.status(GATE).store(ticket, Ordering::Release);
    }

    /// Spins at first, because calibration times this. Gives the device's clock at the mark.
    pub(super) fn await_mark(&self, mark: u64) -> Outcome<u64> {
        let mut waiting = Waiting::begin();
        // Some drivers hold queued work back until they are asked about it. A CPU core needs this thread to step
        // aside, and wakes it sooner than a yield would return.
        let is_gpu = self.devices[self.index()].is_gpu();
        self.stream.finishes_within(if is_gpu { Duration::ZERO } else { SPINNING })?;
        while self.status(MARK).load(Ordering::Acquire) < mark {
            if waiting.elapsed() < SPINNING {
                std::thread::yield_now();
                continue;
            }
            // What a finished kernel wrote is there already, or lost.
            let is_idle = self.stream.finishes_within(Duration::ZERO)?;
            if is_idle && waiting.elapsed() > FIRST_PROBE && self.status(MARK).load(Ordering::Acquire) < mark {
                return Err(Fault::timeout("its kernels' writes to host memory never arrived"));
            }
            self.group.look_around()?;
            if waiting.elapsed() > self.group.patience() {
                return Err(self.unfinished());
            }
            waiting.pause();
        }
        Ok(self.status(MARK_TICKS).load(Ordering::Relaxed))
    }

    /// Waits for the main stream only.
    pub fn catch_up(&self) -> Outcome {
        self.await_mark(self.mark()?).map(drop)
    }

    fn unfinished(&self) -> Fault {
        let cause = self.awaited().map(|peer| format!(": it waited for {}", self.group.name(peer))).unwrap_or_default();
        Fault::timeout(format!("the device did not finish within {}{cause}", units::duration(self.group.patience())))
    }

    /// Time in which this process was stopped or starved does not count against the device.
    fn idle_within(&self, patience: Duration) -> Outcome<bool> {
        let mut waited = Duration::ZERO;
        for stream in self.streams.borrow().iter() {
            while !stream.finishes_within(LOOK_INTERVAL)? {
                self.group.look_around()?;
                waited += LOOK_INTERVAL;
                if waited >= patience {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// The ranks confer as they wait, so time in which any of them was stopped or starved does not count either.
    fn all_idle_within(&self, patience: Duration) -> Outcome<bool> {
        for _ in 0..PROBE_ROUNDS {
            if self.group.combine(&self.idle_within(patience / PROBE_ROUNDS)?, |idle| !idle.contains(&false))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn finish_within(&self, patience: Duration) -> Outcome {
        if self.idle_within(patience)? {
            return Ok(());
        }
        self.abort_kernels();
        self.idle_within(KERNELS_FIRST)?;
        // Once a kernel has given up, each launch that is queued behind it still takes a moment to do the same.
        if self.awaited().is_some() && self.idle_within(patience)? { Ok(()) } else { Err(self.unfinished()) }
    }

    fn awaited(&self) -> Option<usize> {
        (self.status(AWAITED_RANK).load(Ordering::Acquire) as usize).checked_sub(1)
    }

    /// Waits until every stream of this rank is idle.
    pub fn finish(&self) -> Outcome {
        self.finish_within(self.group.patience() + KERNELS_FIRST)
    }

    /// Finishes, and tells what this rank's kernels reported.
    pub fn inspect(&self) -> Outcome<Seen> {
        if self.streams.borrow().len() > 1 {
            self.finish()?;
        }
        Ok(Seen { corruption: self.read_tally()?, awaited: self.awaited() })
    }

    /// Finishes, and fails on every rank if any found wrong data or gave up waiting.
    pub fn settle(&self, blame: Blame) -> Outcome {
        self.agree(self.inspect()?, blame, self.group.patience())
    }

    /// Like `settle` after `queue`, but gives up soon after all ranks are running. `work` is how long it may take.
    pub fn probe(&self, work: Duration, blame: Blame, queue: impl FnOnce() -> Outcome) -> Outcome {
        let running = self.mark()?;
        queue()?;
        self.await_mark(running)?;
        self.group.barrier()?;
        // Between CPU cores there is no link that could be dead, and only a busy host can be slow.
        let has_links = self.devices.iter().any(DeviceInfo::is_gpu);
        let patience = if has_links { (FIRST_PROBE + work).min(self.group.patience()) } else { self.group.patience() };
        if !self.all_idle_within(patience)? {
            self.abort_kernels();
        }
        self.agree(self.inspect()?, blame, patience)?;
        // Nobody gave up, so whatever was aborted had just finished.
        self.status(ABORT).store(0, Ordering::Release);
        Ok(())
    }

    fn agree(&self, seen: Seen, blame: Blame, patience: Duration) -> Outcome {
        let all = self.group.all_gather(&seen)?;
        let name = |rank| self.group.name(rank);
        let corrupt = all.iter().enumerate().find_map(|(rank, seen)| {
            let reason = format!("{} got wrong data: {}", name(rank), seen.corruption?);
            Some(Fault { status: Status::Corrupt, reason, corruption: seen.corruption })
        });
        let waits = all.iter().enumerate().filter_map(|(rank, seen)| Some((rank, seen.awaited?)));
        let waits: Vec<_> = waits.map(|(rank, peer)| format!("{} waited for {}", name(rank), name(peer))).collect();
        let stalled = (!waits.is_empty())
            .then(|| Fault::timeout(format!("no answer within {}: {}", units::duration(patience), waits.join(", "))));
        let fault = if blame == Blame::Data { corrupt.or(stalled) } else { stalled.or(corrupt) };
        fault.map_or(Ok(()), |fault| Err(self.group.give_up(fault)))
    }
}
