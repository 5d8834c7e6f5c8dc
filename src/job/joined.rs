//! `--join`: one job for ranks that a launcher started, on one node or many.

use super::options::DeviceOptions;
use super::selection::usable_devices;
use super::{Job, Request, Selection};
use crate::backend::DeviceInfo;
use crate::error::Error;
use crate::machine::Machine;
use crate::supervise::RankSlot;
use serde::{Deserialize, Serialize};

/// What one rank brings.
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
    requests: &[&dyn Request],
) -> Result<Job, Error> {
    let spans_nodes = nodes.iter().any(|&node| node != nodes[0]);
    let mut machine = members[0].machine.clone();
    if spans_nodes {
        (machine.gpus, machine.links) = Default::default();
    }
    let slot = |(number, member): (usize, &Member)| {
        let place = if spans_nodes { hosts[number].clone() } else { format!("rank{number}") };
        RankSlot { device: machine.adopt(&member.machine, &member.device, &place, spans_nodes), number }
    };
    let slots = members.iter().enumerate().map(slot).collect();
    let selection = Selection::of(&machine, slots, Vec::new(), options.path)?;
    let mut job = Job::new(&Selection { spans_nodes, ..selection }, requests)?;
    let on_each_node = members.iter().enumerate().filter(|&(rank, _)| nodes[rank] == rank);
    job.gpu_counts.1 =
        on_each_node.map(|(_, member)| member.machine.gpu_counts().1).sum::<usize>().max(job.gpu_counts.0);
    for case in job.cases.iter_mut().filter(|case| case.refusal.is_none()) {
        case.refusal = case.time_slices();
    }
    Ok(job)
}
