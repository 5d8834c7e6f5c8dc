//! A machine's topology: the processor and PCIe switches above each GPU, and the NVSwitches and bridges between GPUs.

use super::{Device, Document, Link, LinkClass};
use itertools::Itertools;
use std::collections::HashSet;

/// No GPU has more NVLinks, so one whose links add up to more reaches its peers through a switch.
const MOST_NVLINKS: u32 = 18;

/// Parts that a result does not state, as in other tools' output, are inferred from the link classes.
#[derive(Default)]
pub struct Wiring<'a> {
    pub roots: Vec<Root<'a>>,
    /// The GPUs on each set of NVSwitches, each with its links to them.
    pub nvswitches: Vec<Vec<(&'a Device, Option<u32>)>>,
    /// NVLink and xGMI that run straight from GPU to GPU: one for each pair.
    pub bridges: Vec<&'a Link>,
}

/// A processor, with the PCIe tree below it.
pub struct Root<'a> {
    /// The host, in a result that spans several.
    pub node: Option<&'a str>,
    pub place: RootPlace,
    pub branches: Vec<Branch<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RootPlace {
    Socket(u32),
    NumaNode(u32),
    /// One of several sockets, whose number is not known.
    SomeSocket(usize),
    Unknown,
}

pub enum Branch<'a> {
    Gpu(&'a Device),
    Switch { address: Option<&'a str>, branches: Vec<Branch<'a>> },
}

impl<'a> Wiring<'a> {
    pub fn of(document: &'a Document) -> Self {
        let mut wiring = Self::default();
        let by_node = Device::in_pci_order(document.gpus()).into_iter().into_group_map_by(|gpu| gpu.id.node());
        for (node, gpus) in by_node.into_iter().sorted_by_key(|&(node, _)| node) {
            wiring.add_roots(document, node, &gpus);
            wiring.add_fabric(document, &gpus);
        }
        wiring
    }

    fn add_roots(&mut self, document: &Document, node: Option<&'a str>, gpus: &[&'a Device]) {
        let by_place = places(document, gpus).into_iter().zip(gpus).sorted_by_key(|&(place, _)| place);
        for (place, members) in &by_place.chunk_by(|&(place, _)| place) {
            let members: Vec<_> = members.map(|(_, &gpu)| gpu).collect();
            let is_stated = members.iter().any(|gpu| switch_at(gpu, 0).is_some());
            let branches = if is_stated { stated_tree(&members, 0) } else { tree_by_classes(document, &members) };
            self.roots.push(Root { node, place, branches });
        }
    }

    fn add_fabric(&mut self, document: &'a Document, gpus: &[&'a Device]) {
        let widths = |gpu: &Device| {
            let links = gpus.iter().filter_map(|peer| document.link(&gpu.id, &peer.id));
            links.filter(|link| link.class == LinkClass::Nvlink).map(|link| link.lanes).collect_vec()
        };
        let on_a_switch: HashSet<_> =
            gpus.iter().filter(|gpu| has_switch(gpu, &widths(gpu))).map(|gpu| &gpu.id).collect();
        let switched = |one: &Device, other: &Device| {
            class(document, one, other) == Some(LinkClass::Nvlink)
                && [one, other].iter().all(|gpu| on_a_switch.contains(&gpu.id))
        };
        let with_links = |gpu: &'a Device| (gpu, gpu.nvswitch_links.or(widths(gpu).into_iter().flatten().max()));
        let sets = components(gpus, switched).into_iter().filter(|members| members.len() > 1);
        self.nvswitches.extend(sets.map(|members| members.into_iter().map(with_links).collect()));
        let direct = gpus.iter().array_combinations().filter(|[one, other]| !switched(one, other));
        let links = direct.filter_map(|[one, other]| document.link(&one.id, &other.id));
        self.bridges.extend(links.filter(|link| link.class.is_fabric() && !link.indirect));
    }
}

fn class(document: &Document, one: &Device, other: &Device) -> Option<LinkClass> {
    Some(document.link(&one.id, &other.id)?.class)
}

/// Whether the GPU is on an NVSwitch. `widths` are its NVLink counts to each peer; they are unknown only where an
/// NVSwitch was seen on the bus without NVML.
fn has_switch(gpu: &Device, widths: &[Option<u32>]) -> bool {
    let total = widths.iter().try_fold(0u32, |total, &lanes| Some(total.saturating_add(lanes?)));
    gpu.nvswitch_links.map_or(total.is_none_or(|total| total > MOST_NVLINKS), |links| links > 0)
}

/// The sets of GPUs that reach each other by steps for which `joined` holds, each in the order given.
fn components<'a>(gpus: &[&'a Device], joined: impl Fn(&Device, &Device) -> bool) -> Vec<Vec<&'a Device>> {
    let mut sets: Vec<Vec<usize>> = Vec::new();
    for (at, gpu) in gpus.iter().enumerate() {
        let touched = sets.extract_if(.., |set| set.iter().any(|&member| joined(gpus[member], gpu)));
        let merged = touched.flatten().chain([at]).sorted().collect();
        sets.push(merged);
    }
    sets.into_iter().sorted().map(|set| set.into_iter().map(|at| gpus[at]).collect()).collect()
}

/// The socket or NUMA node of each GPU of one host. Without either, sockets are inferred from the cross-socket links.
fn places(document: &Document, gpus: &[&Device]) -> Vec<RootPlace> {
    let sockets = gpus.iter().map(|gpu| gpu.socket.map(RootPlace::Socket)).collect::<Option<_>>();
    let numa_nodes = || gpus.iter().map(|gpu| gpu.numa_node.map(RootPlace::NumaNode)).collect::<Option<_>>();
    sockets.or_else(numa_nodes).unwrap_or_else(|| {
        let mut sockets: Vec<usize> = Vec::new();
        for gpu in gpus {
            let far = gpus
                .iter()
                .zip(&sockets)
                .filter(|(other, _)| class(document, other, gpu) == Some(LinkClass::CrossSocket));
            let taken: Vec<_> = far.map(|(_, &socket)| socket).collect();
            sockets.extend((0..).find(|socket| !taken.contains(socket)));
        }
        let has_several = !sockets.iter().all_equal();
        sockets
            .into_iter()
            .map(|socket| if has_several { RootPlace::SomeSocket(socket) } else { RootPlace::Unknown })
            .collect()
    })
}

fn switch_at(gpu: &Device, depth: usize) -> Option<&str> {
    /// Real trees have two or three levels.
    const DEEPEST: usize = 6;
    gpu.pcie_switches.as_ref()?.get(depth).filter(|_| depth < DEEPEST).map(String::as_str)
}

fn stated_tree<'a>(gpus: &[&'a Device], depth: usize) -> Vec<Branch<'a>> {
    let share_a_switch = |one: &Device, other: &Device| {
        switch_at(one, depth).is_some_and(|switch| Some(switch) == switch_at(other, depth))
    };
    let branch = |members: Vec<&'a Device>| match switch_at(members[0], depth) {
        None => Branch::Gpu(members[0]),
        address => Branch::Switch { address, branches: stated_tree(&members, depth + 1) },
    };
    components(gpus, share_a_switch).into_iter().map(branch).collect()
}

fn tree_by_classes<'a>(document: &Document, gpus: &[&'a Device]) -> Vec<Branch<'a>> {
    let branch = |members: Vec<&'a Device>| match members[..] {
        [only] => Branch::Gpu(only),
        _ => Branch::Switch { address: None, branches: members.into_iter().map(Branch::Gpu).collect() },
    };
    let share_a_switch = |one: &Device, other: &Device| class(document, one, other) == Some(LinkClass::PcieSwitch);
    components(gpus, share_a_switch).into_iter().map(branch).collect()
}
