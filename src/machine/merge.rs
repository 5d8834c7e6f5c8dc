//! One view of the devices of several processes, which may see different GPUs, number them differently, or run on
//! different nodes. A job can have thousands of GPUs, so none is compared with all the others.

use super::Machine;
use crate::backend::DeviceInfo;
use crate::model::{Device, DeviceId, Endpoint, Finding, FindingKind, Link, LinkClass, Location};
use itertools::{Itertools, iproduct};
use std::collections::{HashMap, HashSet};
use std::hash::Hash;

/// A device as another process sees it.
pub struct ForeignDevice<'a> {
    pub device: &'a DeviceInfo,
    /// That process's view of its machine.
    pub view: &'a Machine,
    /// Equal for the devices of one node. The view that they are merged into is of node 0.
    pub node: usize,
    /// Becomes part of the device's name if it names a node, or if the plain name is taken.
    pub location: Location,
}

/// Tells GPUs apart within a job. Nodes that are built alike have the same PCI addresses, and some GPUs have no UUID.
fn gpu_key(gpu: &DeviceInfo, node: usize) -> impl Eq + Hash {
    (gpu.identity(), gpu.record.uuid.is_none().then_some(node))
}

fn free_name(id: DeviceId, location: &Location, taken: &HashSet<Endpoint>) -> Endpoint {
    let duplicates = [None].into_iter().chain((2..).map(Some));
    let mut names = duplicates.map(|duplicate| Endpoint::located(id, Location { duplicate, ..location.clone() }));
    names.find(|name| !taken.contains(name)).expect("some number is free")
}

/// Through the switches, a pair has as many links as the lesser of its GPUs.
fn switched_link(from: &Device, to: &Device) -> Link {
    let lanes = from.nvswitch_links.min(to.nvswitch_links);
    let nominal_gb_per_s = from.nominal_nvlink_gb_per_s.zip(to.nominal_nvlink_gb_per_s).map(|(a, b)| a.min(b));
    Link { nominal_gb_per_s, ..Link::new(from.id.clone(), to.id.clone(), LinkClass::Nvlink, lanes) }
}

impl Machine {
    /// This view with the GPUs among `devices` and their links added. Also gives each device under its name in results.
    pub fn merged_with(&self, devices: &[ForeignDevice]) -> (Self, Vec<DeviceInfo>) {
        let mut merged = self.clone();
        let mut indices: HashMap<_, _> = self.gpus.iter().enumerate().map(|(at, gpu)| (gpu_key(gpu, 0), at)).collect();
        let mut names: HashSet<_> = self.gpus.iter().map(|gpu| gpu.endpoint().clone()).collect();
        let mut all_renamed = Vec::new();
        for &ForeignDevice { device, view, node, ref location } in devices {
            let mut renamed = device.clone();
            if let Some(&known) = indices.get(&gpu_key(device, node)) {
                renamed.record = merged.gpus[known].record.clone();
                all_renamed.push(renamed);
                continue;
            }
            if location.node.is_some() || names.contains(device.endpoint()) {
                renamed.record.id = free_name(device.id, location, &names);
            }
            if device.is_gpu() {
                let neighbours = view.gpus.iter().filter_map(|gpu| Some((*indices.get(&gpu_key(gpu, node))?, gpu)));
                for (known, neighbour) in neighbours.sorted_by_key(|&(known, _)| known) {
                    let known = merged.gpus[known].endpoint().clone();
                    merged.copy_link(view.link(neighbour, device), &known, renamed.endpoint());
                    merged.copy_link(view.link(device, neighbour), renamed.endpoint(), &known);
                }
                if location.node.is_some() {
                    merged.copy_findings(view, device, renamed.endpoint());
                }
                indices.insert(gpu_key(device, node), merged.gpus.len());
                names.insert(renamed.endpoint().clone());
                merged.gpus.push(renamed.clone());
            }
            all_renamed.push(renamed);
        }
        (merged, all_renamed)
    }

    fn copy_link(&mut self, link: Option<&Link>, from: &Endpoint, to: &Endpoint) {
        self.links.extend(link.map(|link| Link { from: from.clone(), to: to.clone(), ..link.clone() }));
    }

    /// Copies the findings of another node's `view` that would slow the NVLinks of its `device`, which is called `name`
    /// here. Equal findings of several nodes become one.
    fn copy_findings(&mut self, view: &Self, device: &DeviceInfo, name: &Endpoint) {
        use FindingKind::*;
        let is_wanted = |finding: &&Finding| {
            matches!(finding.kind(), MissingNvlink | BusyGpu | ConfidentialComputing)
                && finding.devices.contains(device.endpoint())
        };
        for finding in view.findings.iter().filter(is_wanted) {
            let is_earlier_copy = |known: &&mut Finding| {
                known.facts == finding.facts && known.devices.first().is_some_and(|id| id.node().is_some())
            };
            match self.findings.iter_mut().find(is_earlier_copy) {
                Some(known) => known.devices.push(name.clone()),
                None => self.findings.push(finding.clone().about([name])),
            }
        }
    }

    /// Adds the links between GPUs of one NVLink domain that no single process has seen together.
    pub fn link_nvlink_domains(&mut self) {
        let gpus = self.gpus.iter().map(|gpu| &gpu.record);
        let is_unseen = |(from, to): &(&Device, &Device)| {
            let is_one_domain = from.nvlink_domain.is_some() && from.nvlink_domain == to.nvlink_domain;
            is_one_domain && from.id != to.id && self.links.between(&from.id, &to.id).is_none()
        };
        let unseen = iproduct!(gpus.clone(), gpus).filter(is_unseen).map(|(from, to)| switched_link(from, to));
        let unseen = unseen.collect_vec();
        self.links.extend(unseen);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::cpu;
    use crate::model::Vendor;

    /// The first GPU of each of three nodes that are built alike. Two tasks of the last node share theirs.
    fn merge(uuid_of_node: fn(usize) -> Option<String>) -> (Machine, Vec<DeviceInfo>) {
        let id = DeviceId { vendor: Vendor::Hip, index: 0 };
        let view = |node| {
            let record =
                Device { pci: Some("0000:03:00.0".into()), uuid: uuid_of_node(node), ..Device::new(id.into()) };
            Machine { gpus: vec![DeviceInfo { id, record, ..cpu::describe(0) }], ..Machine::default() }
        };
        let views = [0, 1, 2].map(view);
        let devices = [0, 1, 2, 2].map(|node| ForeignDevice {
            device: &views[node].gpus[0],
            view: &views[node],
            node,
            location: Location { node: Some(format!("n{node}")), ..Location::default() },
        });
        Machine::default().merged_with(&devices)
    }

    #[test]
    fn gpus_at_one_address_on_different_nodes_are_different_gpus_with_or_without_a_uuid() {
        for (machine, devices) in [merge(|node| Some(format!("GPU-{node}"))), merge(|_| None)] {
            assert_eq!(devices.iter().map(DeviceInfo::endpoint).join(" "), "hip:0@n0 hip:0@n1 hip:0@n2 hip:0@n2");
            assert!(!devices[0].is(&devices[1]) && devices[2].is(&devices[3]));
            assert_eq!(machine.gpu_counts().visible, 3);
        }
    }
}
