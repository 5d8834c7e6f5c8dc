//! `--join`: one job for ranks that a launcher started, on one node or many.

use super::{Job, Workload};
use crate::backend::DeviceInfo;
use crate::error::Error;
use crate::judge::allowances::Allowances;
use crate::machine::Machine;
use crate::model::Location;
use crate::select::{DeviceOptions, RankSlot, Selection, usable_devices};
use serde::{Deserialize, Serialize};

/// One rank's view of its machine, and its device.
#[derive(Serialize, Deserialize)]
pub struct Member {
    machine: Machine,
    device: DeviceInfo,
}

impl Member {
    /// The ranks of a node take its devices in turn. A launcher may also show each rank only its own.
    pub fn new(machine: Machine, options: &DeviceOptions, local_rank: usize) -> Result<Self, Error> {
        let device = match &options.devices[..] {
            [] => usable_devices(&machine).map(|devices| devices[local_rank % devices.len()].clone()),
            named => named[local_rank % named.len()].find(&machine),
        };
        Ok(Self { device: device?, machine })
    }
}

/// `nodes` holds equal numbers for ranks on one node, and `hosts` their names.
pub fn job(
    members: &[Member],
    nodes: &[usize],
    hosts: &[String],
    options: &DeviceOptions,
    allowances: &Allowances,
    plan: impl FnOnce(&Selection) -> Result<Workload, Error>,
) -> Result<Job, Error> {
    let spans_nodes = nodes.iter().any(|&node| node != nodes[0]);
    let mut machine = members[0].machine.clone();
    if spans_nodes {
        (machine.gpus, machine.links) = Default::default();
    }
    let slot = |(number, member): (usize, &Member)| {
        let node = spans_nodes.then(|| hosts[number].clone());
        let location = Location { node, tag: (!spans_nodes).then(|| format!("rank{number}")), duplicate: None };
        RankSlot { device: machine.adopt(&member.machine, &member.device, location), number }
    };
    let slots = members.iter().enumerate().map(slot).collect();
    let selection = Selection { spans_nodes, ..Selection::of(&machine, slots, Vec::new(), options.path)? };
    let mut job = Job::new(&selection, plan(&selection)?, allowances);
    let on_each_node = members.iter().enumerate().filter(|&(rank, _)| nodes[rank] == rank);
    job.gpus.installed =
        on_each_node.map(|(_, member)| member.machine.gpu_counts().installed).sum::<usize>().max(job.gpus.visible);
    for case in job.cases.iter_mut().filter(|case| case.refusal.is_none()) {
        case.refusal = case.time_slices();
    }
    Ok(job)
}
