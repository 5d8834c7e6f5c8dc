//! From the flags and every task's GPUs to the one case that they run.

use super::flags::{Flags, OneOrAll};
use super::variables::{self, Split};
use super::{Invocation, TIMEOUT};
use crate::backend::{DeviceInfo, ccl};
use crate::collective::perf::{Perf, Series, Uneven};
use crate::error::Error;
use crate::machine::Machine;
use crate::model::{Dtype, Op, Program, Reduce, Register, Route};
use crate::render::nccl_tests::ListedRank;
use crate::run::joined::{self, Placement, RankDevice};
use crate::select::{DeviceName, RankSlot, Routed, usable_devices};
use crate::suite::{Case, Task};
use crate::units::GIB;
use itertools::{Itertools, iproduct};
use serde::{Deserialize, Serialize};

const MAX_LINES: usize = 100_000;
const SYMMETRIC_WINDOWS_SINCE: u32 = 22700;

/// The GPUs that one task drives.
#[derive(Serialize, Deserialize)]
pub struct TaskGpus {
    pid: u32,
    gpus: Vec<DeviceInfo>,
}

impl TaskGpus {
    /// The tasks of a node take its GPUs in order, each as many as it drives.
    pub fn here(flags: &Flags, local_rank: usize) -> Result<Self, Error> {
        let machine = Machine::discover(&DeviceName::vendors(&[]), TIMEOUT)?;
        let usable = usable_devices(&machine)?.into_iter().find(DeviceInfo::is_gpu);
        let vendor =
            usable.ok_or(Error::Unmeasured("there is no GPU, and NCCL and RCCL run only on GPUs".into()))?.id.vendor;
        let visible = machine.gpus.into_iter().filter(|gpu| gpu.id.vendor == vendor).collect_vec();
        let count = flags.gpus_per_task();
        let first = variables::first_gpu()?.unwrap_or(local_rank * count);
        let gpus = visible.get(first..first + count).ok_or_else(|| {
            Error::Unmeasured(format!(
                "Invalid number of GPUs: {} requested but only {} were found\n\
                 try: a lower -g or fewer tasks; or NCCL_TESTS_DEVICE=0, if each task sees only its own GPUs",
                first + count,
                visible.len()
            ))
        })?;
        Ok(Self { pid: std::process::id(), gpus: gpus.into() })
    }
}

#[derive(Serialize, Deserialize)]
pub struct PerfJob {
    pub case: Case,
    pub ranks: Vec<ListedRank>,
    pub library_version: u32,
    pub least_bus_rate: Option<f64>,
    /// What was changed or left out of what the flags ask for.
    pub notes: Vec<String>,
}

/// A slot for each GPU of each task. The library finds the links by itself, so no task's view of them is needed.
fn slots(members: &[TaskGpus], placement: &Placement) -> Vec<RankSlot> {
    let view = &Machine::default();
    let devices = members
        .iter()
        .enumerate()
        .flat_map(|(rank, member)| member.gpus.iter().map(move |device| RankDevice { rank, device, view }));
    joined::merge_job(&devices.collect_vec(), placement).1
}

/// The largest buffer that nccl-tests would allow on these GPUs. With the same limit, the table has the same rows.
fn memory_limit(gpus: &[DeviceInfo], flags: &Flags) -> Option<u64> {
    let memory = gpus.iter().filter_map(|gpu| gpu.record.memory_bytes).min()?;
    let reserved = (memory.div_ceil(16 * GIB).min(4) + 1) * GIB;
    Some(memory.checked_sub(reserved)? / if flags.check > 0 { 3 } else { 2 })
}

impl PerfJob {
    pub fn new(invocation: &Invocation, members: &[TaskGpus], placement: &Placement) -> Result<Self, Error> {
        let Invocation { program, flags, .. } = invocation;
        if let Some(task) = members.iter().position(|member| member.gpus.len() != flags.gpus_per_task()) {
            return Err(Error::Usage(format!("rank {task} has another -t or -g than rank 0")));
        }
        let slots = slots(members, placement);
        let gpus = slots.iter().map(|slot| slot.device.clone()).collect_vec();
        let split = Split::from_environment()?;
        let groups = slots.iter().map(|slot| split.map_or(0, |(_, split)| split.group_of(slot.number))).collect_vec();
        let group_sizes = groups.iter().counts().into_values().sorted().dedup().collect_vec();
        if let Some(ranks) = group_sizes.iter().find(|ranks| *program == Program::Hypercube && !ranks.is_power_of_two())
        {
            return Err(Error::Unmeasured(format!("a hypercube needs a power of 2 of ranks, not {ranks}")));
        }

        let vendor = gpus[0].id.vendor;
        let library = ccl::load(vendor)?;
        let mut notes = Vec::new();
        let series = series(program.op(), flags, group_sizes[0], &mut notes, |dtype, reduce| {
            library.lacks(dtype, reduce, &gpus).map(|fault| fault.reason)
        })?;
        let most_bytes = flags.maxbytes.min(memory_limit(&gpus, flags).unwrap_or(u64::MAX));
        if most_bytes < flags.maxbytes {
            notes.push(format!("Reducing maxBytes to {most_bytes} due to memory limitation"));
        }
        let sizes = flags.sizes(most_bytes).take(MAX_LINES + 1).collect_vec();
        if sizes.len().saturating_mul(series.len()).saturating_mul(flags.run_cycles as usize) > MAX_LINES {
            return Err(Error::Usage(format!("-b, -e, -i, -f and -N make more than {MAX_LINES} rows")));
        }
        let mut register = flags.register();
        if register == Some(Register::Symmetric) && library.version < SYMMETRIC_WINDOWS_SINCE {
            notes.push(format!("{} has no symmetric windows, so -R 2 registers as -R 1 does", library.title()));
            register = Some(Register::Local);
        }
        let perf = Perf {
            program: *program,
            uneven: (*program == Program::Alltoallv).then(|| uneven(&group_sizes, &sizes, most_bytes)).transpose()?,
            series,
            sizes,
            most_bytes,
            cycles: flags.run_cycles,
            method: flags.method(vendor),
            memory: flags.memory_type,
            register,
            unalign: flags.unalign.into(),
            groups,
        };
        let listed = |(rank, slot): (usize, &RankSlot)| {
            let host = &placement.hosts[slot.number];
            let device = Some(&slot.device.record);
            ListedRank {
                group: perf.groups[rank],
                pid: members[slot.number].pid,
                ..ListedRank::new(rank, host, slot.device.id.index, device)
            }
        };
        Ok(Self {
            ranks: slots.iter().enumerate().map(listed).collect(),
            case: Case::by_library(&Routed::apart(&slots, Route::Host), Task::Perf(perf)),
            library_version: library.version,
            least_bus_rate: variables::least_bus_rate()?,
            notes,
        })
    }

    pub fn perf(&self) -> &Perf {
        let Task::Perf(perf) = &self.case.task else { unreachable!("the case is of a program") };
        perf
    }
}

/// Each type, reduction and root, in nccl-tests' order. `all` leaves out what the library `lacks`, and notes why.
fn series(
    op: Op,
    flags: &Flags,
    fewest_ranks: usize,
    notes: &mut Vec<String>,
    lacks: impl Fn(Dtype, Option<Reduce>) -> Option<String>,
) -> Result<Vec<Series>, Error> {
    let dtypes = flags.datatype.among(Dtype::IN_LIBRARY_ORDER);
    let reduces =
        if op.lists_a_reduction() { flags.op } else { OneOrAll::One(Reduce::Sum) }.among(Reduce::IN_LIBRARY_ORDER);
    let roots = if op.has_root() { flags.root } else { OneOrAll::One(0) }.among(0..fewest_ranks);
    if roots[0] >= fewest_ranks {
        return Err(Error::Usage(format!("-r {} is not among the {fewest_ranks} ranks, which count from 0", roots[0])));
    }
    let mut lacked = Vec::new();
    let mut all =
        iproduct!(dtypes, reduces, roots).map(|(dtype, reduce, root)| Series { dtype, reduce, root }).collect_vec();
    all.retain(|one| lacks(one.dtype, op.reduces().then_some(one.reduce)).map(|why| lacked.push(why)).is_none());
    if all.is_empty() {
        return Err(Error::Unmeasured(format!("-d and -o: {}", lacked[0])));
    }
    notes.extend(lacked.into_iter().unique().map(|why| format!("Left out: {why}")));
    Ok(all)
}

fn uneven(group_sizes: &[usize], sizes: &[u64], most_bytes: u64) -> Result<Uneven, Error> {
    let most_ranks = *group_sizes.last().expect("there is a group");
    let uneven = variables::uneven(most_ranks)?;
    let needed = uneven.busiest(most_ranks, 0);
    if matches!(uneven, Uneven::Matrix(_)) && (sizes.len() > 1 || needed > most_bytes) {
        return Err(Error::Usage(format!("with this traffic matrix, -b and -e must be equal, and at least {needed}")));
    }
    Ok(uneven)
}
