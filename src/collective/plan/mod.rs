//! Collectives by a user's execution plan.

mod launcher;
mod tracing;

pub(super) use launcher::{Launcher, PlanArgs, general_kernel};

use super::pool::Pool;
use super::shape::{Batch, Shape};
use super::{Candidate, Collective, Links, MAX_BATCH, Prepared, Sweep, Tracing};
use crate::backend::{Address, DeviceInfo};
use crate::error::{Fault, Outcome};
use crate::model::{Details, Memory, Packet, Route};
use crate::plan::{Buffers, Geometry, Multicast, Plan, SwitchGroup};
use crate::rank::{Kernel, Rank};
use crate::sampling::stop::slowest_transfer;
use crate::units;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use tracing::PlanTracer;

/// A launch that finds the driver's queue full blocks the proxy's calls too, while the kernels ahead wait for them.
const LARGEST_BATCH_WITH_PROXY: u32 = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlanRun {
    /// The file as it was validated: it may have changed since, or have been a pipe.
    pub text: String,
    pub packet: Packet,
    pub route: Route,
    /// Whether switch operations use multicast, and are not emulated.
    pub multicast: bool,
}

/// Why these devices cannot run the plan at any size, if so.
pub fn obstacle(plan: &Plan, route: Route, links: Links, memory: Memory, devices: &[DeviceInfo]) -> Option<Fault> {
    let why = if plan.needs_ordered_writes() && links == Links::Unordered {
        "over PCIe these GPUs keep data and its flag in order only within a packet, and the plan sends plain data"
    } else if plan.touches_peers_data() && memory != Memory::Device {
        "the plan touches its peers' input or output, and peers can map only device memory"
    } else if plan.touches_peers_data() && route == Route::Host && devices.iter().any(DeviceInfo::is_gpu) {
        "the plan touches its peers' input or output, which they cannot map on the host route"
    } else {
        return None;
    };
    Some(Fault::unsupported(why))
}

/// Blocks wait for each other, so all those on a device must be resident at once. Each may fill a multiprocessor.
pub fn check_residency(plan: &Plan, devices: &[DeviceInfo]) -> Result<(), String> {
    for device in devices {
        // A GPU's driver makes some copies by a kernel of its own, which must not have to wait for the plan's.
        let for_proxy = plan.has_ports() && device.is_gpu();
        let room = device.abilities.resident_threads / device.abilities.block_width - u32::from(for_proxy);
        let ranks = || (0..devices.len()).filter(|&rank| devices[rank].is(device));
        let needed = ranks().map(|rank| plan.block_count(rank)).sum::<u32>();
        let mut before = 0;
        for rank in ranks() {
            if before + plan.block_count(rank) > room {
                return Err(format!(
                    "rank {rank}, block {}: the plan puts {needed} blocks on {}, and only {room} can be resident at once{}",
                    room - before,
                    device.record.id,
                    if for_proxy { " beside the proxy's copies" } else { "" },
                ));
            }
            before += plan.block_count(rank);
        }
    }
    Ok(())
}

pub struct Planned<'a> {
    rank: &'a Rank<'a>,
    plan: Plan,
    packet: Packet,
    kernel: Kernel<PlanArgs>,
    launcher: Launcher<'a>,
    scratch: Vec<Address>,
    scratch_bytes: u64,
    pool: Pool,
    pools: Vec<Address>,
    /// The groups that need a multicast address, and those that have one by now.
    switch_groups: BTreeSet<SwitchGroup>,
    multicast: Multicast,
    tracer: Option<PlanTracer<'a>>,
}

impl<'a> Planned<'a> {
    pub fn new(rank: &'a Rank<'a>, sweep: &Sweep, run: &PlanRun) -> Outcome<Self> {
        let plan = Plan::parse(&run.text).map_err(Fault::failed)?;
        let dtype = sweep.shapes[0].dtype;
        let module = format!("plan_{dtype}");
        let is_general = plan.has_ports() || plan.fans_out() || run.multicast;
        let kernel = if is_general { general_kernel(rank, dtype) } else { rank.kernel(&module, &module) }?;
        let launcher = Launcher::new(rank, &plan, run.route)?;
        let tracer = sweep
            .trace
            .as_ref()
            .map(|file| PlanTracer::new(rank, general_kernel(rank, dtype)?, run.route, file))
            .transpose()?;

        // Scratch memory is sized for the largest size that leaves room for its input and output too.
        let shared = Pool::Shared(run.route);
        let is_shared = plan.touches_peers_data();
        let room = shared.room(rank)?;
        let beside = is_shared || run.route != Route::Host;
        let needs = sweep.shapes.iter().filter_map(|shape| {
            let scratch = plan.at(shape.size, run.packet).ok()?.scratch_bytes();
            (scratch + if beside { shape.footprint() } else { 0 } <= room).then_some(scratch)
        });
        let scratch_bytes = needs.max().unwrap_or(0);
        let scratch = if scratch_bytes > 0 { shared.allocate(rank, scratch_bytes)? } else { vec![0; rank.count()] };
        let pool = if is_shared { shared } else { Pool::Private(sweep.memory) };
        Ok(Self {
            packet: run.packet,
            pools: Vec::new(),
            switch_groups: if run.multicast { plan.switch_groups() } else { BTreeSet::new() },
            multicast: Multicast::new(),
            rank,
            plan,
            kernel,
            launcher,
            scratch,
            scratch_bytes,
            pool,
            tracer,
        })
    }
}

fn geometry<'a>(plan: &'a Plan, shape: &Shape, packet: Packet) -> Outcome<Geometry<'a>> {
    plan.at(shape.size, packet).map_err(Fault::skipped)
}

impl Collective for Planned<'_> {
    fn room(&self) -> Outcome<u64> {
        self.pool.room(self.rank)
    }

    fn allocate(&mut self, bytes: u64) -> Outcome<Address> {
        self.pools = self.pool.allocate(self.rank, bytes)?;
        let me = self.rank.index();
        for &group in &self.switch_groups {
            let own = if group.is_scratch { self.scratch[me] } else { self.pools[me] };
            self.multicast.insert(group, self.rank.multicast(Some(own).filter(|&own| own != 0 && group.has(me)))?);
        }
        Ok(self.pools[me])
    }

    fn refusal(&self, shape: &Shape) -> Option<Fault> {
        match geometry(&self.plan, shape, self.packet).map(|geometry| geometry.scratch_bytes()) {
            Ok(needed) => (needed > self.scratch_bytes).then(|| {
                let needed = units::size(needed);
                let data = units::size(shape.footprint());
                Fault::no_room(format!(
                    "needs {needed} of scratch memory and {data} for data on each rank, which do not fit"
                ))
            }),
            Err(rule) => Some(rule),
        }
    }

    fn largest_batch(&self) -> u32 {
        if self.plan.has_ports() { LARGEST_BATCH_WITH_PROXY } else { MAX_BATCH }
    }

    fn prepare(&mut self, shape: &Shape, _: Candidate) -> Outcome<Prepared> {
        let rank = self.rank;
        let geometry = geometry(&self.plan, shape, self.packet)?;
        // Rank 0's slot says where an operation's buffers are; in place, each rank's own piece lies further on.
        let one = Batch { shape: *shape, operations: 1 };
        let buffers = |index: usize| Buffers {
            input: self.pools[index] + one.slot(0, index).input - one.slot(0, 0).input,
            output: self.pools[index] + one.slot(0, index).output - one.slot(0, 0).output,
            scratch: self.scratch[index],
        };
        // Flags count from the start again, so the packets of the size before must go.
        rank.extend_timeout(slowest_transfer(geometry.scratch_bytes()))?;
        rank.set(self.scratch[rank.index()], geometry.scratch_bytes(), 0)?;
        self.launcher.install(&geometry, &(0..rank.count()).map(buffers).collect::<Vec<_>>(), &self.multicast)?;
        rank.group.barrier()?;
        let most_blocks = (0..rank.count()).map(|index| self.plan.block_count(index)).max();
        let details = Details { algorithm: Some(self.plan.name.clone()), blocks: most_blocks, ..Details::default() };
        Ok(Prepared { details, rounds_partial_sums: true, stamps: None })
    }

    fn enqueue(&self, batch: &Batch, operation: u32) -> Outcome {
        let slot = batch.slot(operation, 0);
        let mut args = self.launcher.args();
        args.input_shift = slot.input;
        args.output_shift = slot.output;
        match self.tracer.as_ref().filter(|tracer| tracer.is_recording()) {
            Some(tracer) => tracer.enqueue(&self.launcher, args, batch, operation),
            None => self.launcher.launch(&self.kernel, &args, operation > 0),
        }
    }

    fn begin_trace(&mut self, shape: &Shape) -> Outcome<Tracing> {
        let Some(tracer) = &mut self.tracer else { return Ok(Tracing::Unwanted) };
        Ok(tracer.begin(&self.plan, &geometry(&self.plan, shape, self.packet)?))
    }

    fn end_trace(&mut self, shape: &Shape) -> Outcome {
        let geometry = geometry(&self.plan, shape, self.packet)?;
        self.tracer.as_mut().map_or(Ok(()), |tracer| tracer.end(&self.plan, &geometry, shape.size))
    }
}
