//! A plan's programs and counters on the device. The argument block mirrors kernels/include/plan.h.

use crate::backend::{Address, Grid, Purpose};
use crate::error::Outcome;
use crate::model::{Dtype, Reduce, Route};
use crate::plan::{Buffers, CounterLayout, Geometry, MAX_PROGRAM_BYTES, Memory, Multicast, Plan, ProxyQueue};
use crate::rank::{Kernel, Rank, Watchdog};
use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct PlanArgs {
    watchdog: Watchdog,
    programs: Address,
    program_bytes: u32,
    reduce: u32,
    rank: u32,
    stamp_bytes: u32,
    stamps: Address,
    pub input_shift: u64,
    pub output_shift: u64,
    scratch_half: u64,
    next_launch_fits: u32,
    unused: u32,
}

impl PlanArgs {
    /// Makes the general kernel stamp, with `block_words` for each block.
    pub fn stamping(self, stamps: Address, block_words: usize) -> Self {
        Self { stamps, stamp_bytes: 8 * block_words as u32, ..self }
    }
}

pub struct Launcher<'a> {
    rank: &'a Rank<'a>,
    layout: CounterLayout,
    shared_counters: Vec<Address>,
    private_counters: Address,
    proxy: Option<ProxyQueue>,
    threads: u32,
    pub blocks: u32,
    args: PlanArgs,
}

/// The kernel that has every instruction, and can stamp.
pub fn general_kernel(rank: &Rank, dtype: Dtype) -> Outcome<Kernel<PlanArgs>> {
    rank.kernel(&format!("plan_{dtype}"), &format!("general_plan_{dtype}"))
}

/// The tickets count on from size to size, as the proxy does.
fn start_proxy(rank: &Rank) -> Outcome<ProxyQueue> {
    const TICKET_BYTES: u64 = 16;
    let tickets = rank.allocate(TICKET_BYTES, Purpose::Private)?;
    rank.set(tickets, TICKET_BYTES, 0)?;
    Ok(ProxyQueue { entries: rank.start_proxy()?, tickets })
}

impl<'a> Launcher<'a> {
    pub fn new(rank: &'a Rank<'a>, plan: &Plan, route: Route) -> Outcome<Self> {
        let layout = CounterLayout::new(plan);
        let blocks = plan.block_count(rank.index());
        let on_device = (0..rank.count()).filter(|&other| rank.devices[other].is(&rank.devices[rank.index()]));
        let blocks_on_device: u32 = on_device.map(|other| plan.block_count(other)).sum();
        let proxy = plan.has_ports().then(|| start_proxy(rank)).transpose()?;
        // A proxy's copies may need the multiprocessors that the next launch would take.
        let next_launch_fits = proxy.is_none() && 2 * blocks_on_device <= rank.abilities().multiprocessors;
        let args = PlanArgs {
            programs: rank.allocate(u64::from(blocks) * MAX_PROGRAM_BYTES as u64, Purpose::Private)?,
            reduce: plan.reduce.unwrap_or(Reduce::Sum) as u32,
            rank: rank.index() as u32,
            next_launch_fits: next_launch_fits.into(),
            ..PlanArgs::zeroed()
        };
        Ok(Self {
            private_counters: rank.allocate(layout.private_bytes, Purpose::Private)?,
            shared_counters: rank.share(layout.shared_bytes, route)?,
            threads: plan.threads,
            rank,
            layout,
            proxy,
            blocks,
            args,
        })
    }

    /// Starts from launch 0 at a new size. All ranks must be idle, and must meet before the first launch.
    pub fn install(&mut self, geometry: &Geometry, buffers: &[Buffers], multicast: &Multicast) -> Outcome {
        let rank = self.rank;
        let layout = &self.layout;
        let shared_counters = &self.shared_counters[..];
        let private_counters = self.private_counters;
        let proxy = self.proxy.unwrap_or_default();
        let memory = Memory { buffers, shared_counters, private_counters, layout, proxy, multicast };
        let programs = geometry.lower(rank.index(), &memory);
        rank.set(shared_counters[rank.index()], layout.shared_bytes, 0)?;
        rank.set(private_counters, layout.private_bytes, 0)?;
        self.args.program_bytes = programs.bytes_each;
        self.args.scratch_half = geometry.scratch_half();
        rank.write_words(self.args.programs, &bytemuck::pod_collect_to_vec(&programs.code))
    }

    pub fn args(&self) -> PlanArgs {
        PlanArgs { watchdog: self.rank.watchdog(), ..self.args }
    }

    pub fn launch(&self, kernel: &Kernel<PlanArgs>, args: &PlanArgs, dependent_launch: bool) -> Outcome {
        let dependent_launch = dependent_launch && self.proxy.is_none();
        kernel.launch(&*self.rank.stream, Grid { dependent_launch, ..self.rank.grid(self.blocks, self.threads) }, args)
    }
}
