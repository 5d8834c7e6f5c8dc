//! From what each task of a job reported to the nodes that the search compares.

use crate::error::Error;
use crate::group::Placement;
use crate::judge::cluster::{Node, RailGpu, RailNic};
use crate::judge::fleet::hostlist;
use crate::machine::Machine;
use crate::run::joined::{self, Member};
use crate::select::RankSlot;
use crate::units::MIB;
use itertools::Itertools;
use std::collections::HashSet;

/// A smaller allreduce spends much of its time starting, and is not held to a NIC's rate.
const SMALLEST_AT_LINE_RATE: u64 = 64 * MIB;

/// A rank, with its view of the machine or why it has none.
type RankReport<'a> = (usize, &'a Result<Member, Error>);

/// Each node with its slots, in the order of their ranks. `absent` are the ranks that never came, in order.
pub(super) fn survey(
    members: &[Result<Member, Error>],
    placement: &Placement,
    absent: &[usize],
    size: u64,
) -> Vec<(Node, Vec<RankSlot>)> {
    let present = members.iter().enumerate().filter(|(rank, _)| absent.binary_search(rank).is_err());
    let by_node = present.into_group_map_by(|(rank, _)| placement.nodes[*rank]);
    let mut names = HashSet::new();
    let mut nodes = Vec::new();
    for (first_rank, ranks) in by_node.into_iter().sorted_by_key(|&(first_rank, _)| first_rank) {
        let name = &placement.node_names[first_rank];
        let name = if names.insert(name) { name.clone() } else { format!("{name}-rank{first_rank}") };
        nodes.push(survey_node(name, &ranks, placement, size));
    }
    if !absent.is_empty() {
        // Only Slurm tells which nodes there should be.
        let listed = std::env::var("SLURM_STEP_NODELIST").ok().and_then(|list| hostlist::parse(&list).ok());
        let missing = listed.into_iter().flatten().filter(|name| !names.contains(name));
        nodes.extend(missing.map(|name| (Node { name, gpus: Err("none of its tasks came".into()) }, Vec::new())));
    }
    nodes
}

fn survey_node(name: String, ranks: &[RankReport], placement: &Placement, size: u64) -> (Node, Vec<RankSlot>) {
    let devices = ranks.iter().map(|&(rank, member)| member.as_ref().map(|member| member.as_rank(rank)));
    let devices: Vec<_> = match devices.collect() {
        Ok(devices) => devices,
        Err(error) => return (Node { name, gpus: Err(Error::on_one_line(error)) }, Vec::new()),
    };
    let (_, slots) = joined::merge(&devices, &placement.nodes, |_| Some(&name));
    let gpu = |(rail, slot): (usize, &RankSlot)| RailGpu {
        model: slot.device.record.name.clone(),
        is_repeat: slots[..rail].iter().any(|earlier| earlier.device.is(&slot.device)),
        nic: nearest_nic(devices[rail].view, slot, size),
    };
    (Node { name, gpus: Ok(slots.iter().enumerate().map(gpu).collect()) }, slots)
}

fn nearest_nic(machine: &Machine, slot: &RankSlot, size: u64) -> Option<RailNic> {
    let is_switched_off = machine.host.environment.get("NCCL_IB_DISABLE").is_some_and(|value| value != "0");
    let is_held_to_rate = size >= SMALLEST_AT_LINE_RATE && !is_switched_off;
    let nearest = slot.device.record.nic.as_ref()?;
    let port = machine.host.nics.iter().find(|port| port.label() == nearest.label());
    let gb_per_s = port.and_then(|port| port.gbit_per_s).filter(|_| is_held_to_rate).map(|gbit| gbit / 8.0);
    Some(RailNic { name: nearest.label(), distance: nearest.path, gb_per_s })
}
