//! RDMA NICs from sysfs, and the nearest to each GPU.

use super::address::Address;
use super::links::Attachment;
use super::pci::{self, BusPosition};
use super::sysfs;
use crate::model::{NearestNic, Nic, PortState};
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Every port of every NIC, in PCI order.
pub fn all(root: &Path) -> Vec<Nic> {
    let listed = sysfs::entries(root.join("class/infiniband"), |name| Some(name.to_owned()));
    let nics = listed.into_iter().flat_map(|(name, link)| ports(root, name, &sysfs::follow(root, &link, "devices")));
    nics.sorted_by_key(|nic| (nic.pci.is_none(), nic.pci.clone())).collect()
}

fn ports(root: &Path, name: String, folder: &Path) -> Vec<Nic> {
    let device = std::fs::read_link(folder.join("device")).ok();
    let address = device.and_then(|device| Address::parse(device.file_name()?.to_str()?));
    let position = address.and_then(|address| BusPosition::find(root, address));
    let port = |(port, folder): (u64, PathBuf)| {
        let state = sysfs::text(folder.join("state")).map_or(PortState::Unknown, |text| state(&text));
        let rate = sysfs::text(folder.join("rate")).and_then(|text| text.split(' ').next()?.parse::<f64>().ok());
        Nic {
            name: name.clone(),
            port: port as u32,
            state,
            // A port that is down reports some default.
            gbit_per_s: rate.filter(|rate| rate.is_finite() && *rate > 0.0 && state != PortState::Down),
            link_layer: sysfs::text(folder.join("link_layer")).filter(|layer| layer != "Unknown"),
            pci: address.map(|address| address.to_string()),
            numa_node: position.as_ref().and_then(|position| position.function.numa_node()),
            pcie: position.as_ref().map(|position| position.hops[0].state).filter(|link| link.width.is_some()),
        }
    };
    sysfs::numbered(folder.join("ports")).into_iter().map(port).collect()
}

/// From the likes of `4: ACTIVE`.
fn state(text: &str) -> PortState {
    match text.split(':').next() {
        Some("1") => PortState::Down,
        Some("2") => PortState::Init,
        Some("3") => PortState::Armed,
        Some("4" | "5") => PortState::Active,
        _ => PortState::Unknown,
    }
}

fn attachment<'a>(root: &Path, position: &'a BusPosition) -> Attachment<'a> {
    let numa_node = position.function.numa_node();
    Attachment {
        bridges: position.bridges.as_deref(),
        numa_node,
        socket: numa_node.and_then(|node| pci::socket(root, node)),
    }
}

/// The nearest of `nics` to each GPU on the bus, whether or not this process may see that GPU.
///
/// Among equally near NICs, an active one comes first and then a faster one. GPUs take the rest in turn.
pub fn nearest(root: &Path, nics: &[Nic], several_numa_nodes: bool) -> BTreeMap<Address, NearestNic> {
    let position_of = |nic: &Nic| BusPosition::of(root, nic.pci.as_deref());
    let placed: Vec<_> = nics.iter().filter_map(|nic| Some((nic, position_of(nic)?))).collect();
    if placed.is_empty() {
        return BTreeMap::new();
    }
    let mut times_taken = vec![0; placed.len()];
    let choose = |gpu: pci::Function| {
        let position = BusPosition::find(root, gpu.address)?;
        let own = attachment(root, &position);
        let rated = placed.iter().enumerate().filter_map(|(index, (nic, position))| {
            let theirs = attachment(root, position);
            let path = own.class_to(&theirs, several_numa_nodes)?;
            let distance = (path, Reverse(own.shared_bridges(&theirs).len()), own.numa_node != theirs.numa_node);
            let merit = (nic.state == PortState::Active, nic.gbit_per_s.map(|rate| rate as u64));
            Some((distance, Reverse(merit), times_taken[index], index))
        });
        let ((path, ..), .., index) = rated.min()?;
        times_taken[index] += 1;
        let Nic { name, port, .. } = placed[index].0;
        Some((gpu.address, NearestNic { name: name.clone(), port: *port, path }))
    };
    let is_gpu = |function: &pci::Function| function.is_gpu_of(pci::NVIDIA) || function.is_gpu_of(pci::AMD);
    pci::functions(root).into_iter().filter(is_gpu).filter_map(choose).collect()
}
