//! Keeping a stream in step with the host: a gate holds the stream, and a mark tells the host how far it has come. The
//! arguments mirror kernels/modules/data.cpp.

use super::{Kernel, Rank, Watchdog};
use crate::backend::{Address, Device, Stream};
use crate::error::Outcome;
use bytemuck::{Pod, Zeroable};
use std::time::Duration;

/// Longer than queueing any batch takes, unless a call blocks until its work is done.
const GATE_HOLD: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct MarkArgs {
    status: Address,
    mark: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct GateArgs {
    watchdog: Watchdog,
    arrivals: Address,
    ticket: u64,
    hold_ticks: u64,
    rank: u32,
    ranks: u32,
}

pub(super) struct GateKernels {
    mark: Kernel<MarkArgs>,
    gate: Kernel<GateArgs>,
}

impl GateKernels {
    pub fn load(device: &dyn Device) -> Outcome<Self> {
        Ok(Self { mark: Kernel::load(device, "data", "mark")?, gate: Kernel::load(device, "data", "gate")? })
    }
}

impl Rank<'_> {
    /// The words at which all ranks' gates meet.
    pub fn arrivals(&self) -> Outcome<Address> {
        Ok(self.share(if self.index() == 0 { 8 * self.count() as u64 } else { 0 }, self.control_route())?[0])
    }

    /// Holds the stream until `open_gate(ticket)` and then, with `arrivals`, until all ranks have reached that gate.
    pub fn gate(&self, stream: &dyn Stream, arrivals: Option<Address>, ticket: u64) -> Outcome {
        let args = GateArgs {
            watchdog: self.watchdog(),
            arrivals: arrivals.unwrap_or(0),
            ticket,
            hold_ticks: self.ticks(GATE_HOLD.min(self.group.timeout() / 2)),
            rank: self.index() as u32,
            ranks: arrivals.map_or(0, |_| self.count() as u32),
        };
        self.gate_kernels.gate.launch(stream, self.grid(1, 32), &args)
    }

    pub(super) fn mark(&self) -> Outcome<u64> {
        self.marks.set(self.marks.get() + 1);
        let args = MarkArgs { status: self.pinned_address, mark: self.marks.get() };
        self.gate_kernels.mark.launch(&*self.stream, self.grid(1, 1), &args).map(|()| args.mark)
    }
}
