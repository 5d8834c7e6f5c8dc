//! The topology that AMD's compute driver publishes: a node for each CPU and GPU, and the links between them.

use super::address::Address;
use super::{pci, sysfs};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const DRIVER: &str = "devices/virtual/kfd/kfd";
const XGMI: u64 = 11;
const WEIGHT_OF_ONE_XGMI_HOP: u64 = 15;

/// A GPU, or one partition of one.
#[derive(Clone, Debug)]
pub struct Node {
    number: u64,
    pub address: Address,
    pub uuid: Option<String>,
    pub architecture: Option<String>,
    pub device_id: u64,
    pub memory_bytes: Option<u64>,
    pub numa_node: Option<u32>,
    pub in_hive: bool,
    pub other_processes: Option<u32>,
    links: Vec<Properties>,
}

/// The xGMI connection between two GPUs.
pub struct Xgmi {
    /// Bonded links; unknown on older GPUs, and where the way leads through a third GPU.
    pub links: Option<u32>,
    /// Of all of them, each way.
    pub gb_per_s: Option<f64>,
}

/// The GPUs in the driver's order. A container may not read the nodes of GPUs that it was not given.
pub fn gpus(root: &Path) -> Vec<Node> {
    let Some(folder) = nodes_folder(root) else { return Vec::new() };
    let nodes: Vec<_> = sysfs::numbered(folder)
        .into_iter()
        .map(|(number, folder)| (number, Properties::read(&folder), folder))
        .collect();
    // The driver makes one CPU node for each NUMA node, in order.
    let cpus: Vec<_> = nodes.iter().filter(|(_, node, _)| node.get("cpu_cores_count") > 0).map(|node| node.0).collect();
    let gpus = nodes.iter().filter(|(_, node, _)| node.get("simd_count") > 0);
    gpus.map(|(number, properties, folder)| Node::read(root, *number, properties, folder, &cpus)).collect()
}

/// Where there is no PCI bus to ask, the packages that have memory of their own.
pub fn discrete_gpus_in_kfd(root: &Path) -> usize {
    if !pci::functions(root).is_empty() {
        return 0;
    }
    gpus(root)
        .iter()
        .filter(|node| node.memory_bytes.is_some())
        .map(|node| node.address.package())
        .collect::<BTreeSet<_>>()
        .len()
}

/// In a whole sysfs, in a copy of the topology alone, or in the one such copy that a folder holds.
fn nodes_folder(root: &Path) -> Option<PathBuf> {
    let holds_nodes = |folder: &PathBuf| folder.join("0/properties").is_file();
    let whole = [DRIVER, "class/kfd/kfd"].map(|driver| sysfs::follow(root, &root.join(driver), "devices"));
    let usual = whole.map(|driver| driver.join("topology/nodes")).into_iter().chain([root.join("nodes"), root.into()]);
    usual.into_iter().find(holds_nodes).or_else(|| {
        let children = sysfs::entries(root, |_| Some(())).into_iter().map(|(_, child)| child.join("nodes"));
        let [only] = children.filter(holds_nodes).collect::<Vec<_>>().try_into().ok()?;
        Some(only)
    })
}

impl Node {
    fn read(root: &Path, number: u64, properties: &Properties, folder: &Path, cpus: &[u64]) -> Self {
        let links = Properties::read_each(&folder.join("io_links"));
        let nearest_cpu = links.iter().find_map(|link| cpus.iter().position(|&cpu| cpu == link.get("node_to")));
        let banks = Properties::read_each(&folder.join("mem_banks"));
        let frame_buffers = banks.iter().filter(|bank| matches!(bank.get("heap_type"), 1 | 2));
        Self {
            number,
            address: Address::new(properties.get("domain") as u32, properties.get("location_id") as u16),
            uuid: properties.nonzero("unique_id").map(|id| format!("GPU-{id:016x}")),
            architecture: properties.nonzero("gfx_target_version").map(architecture),
            device_id: properties.get("device_id"),
            memory_bytes: frame_buffers.filter_map(|bank| bank.nonzero("size_in_bytes")).reduce(u64::saturating_add),
            numa_node: nearest_cpu.map(|node| node as u32),
            in_hive: properties.get("hive_id") != 0,
            other_processes: sysfs::number(folder.join("gpu_id")).and_then(|id| processes_with_queues(root, id)),
            links,
        }
    }

    pub fn xgmi_to(&self, peer: &Self) -> Option<Xgmi> {
        let link = self.links.iter().find(|link| link.get("node_to") == peer.number && link.get("type") == XGMI)?;
        let direct = link.get("weight") <= WEIGHT_OF_ONE_XGMI_HOP && self.address.package() != peer.address.package();
        // The driver gives the rate of one link as the minimum, and of all of them as the maximum.
        let links = link.get("max_bandwidth").checked_div(link.get("min_bandwidth"));
        let links = links.filter(|&links| direct && links > 0).map(|links| links as u32);
        Some(Xgmi { links, gb_per_s: links.map(|_| link.get("max_bandwidth") as f64 / 1000.0) })
    }
}

/// 90010 is gfx90a: two decimal digits for each of the last two hexadecimal ones.
fn architecture(version: u64) -> String {
    format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100)
}

fn processes_with_queues(root: &Path, gpu_id: u64) -> Option<u32> {
    let folder = Some(root.join(DRIVER).join("proc")).filter(|folder| folder.is_dir())?;
    let uses_gpu = |process: &Path| {
        let queues = sysfs::numbered(process.join("queues"));
        queues.iter().any(|(_, queue)| sysfs::number(queue.join("gpuid")) == Some(gpu_id))
    };
    let others = sysfs::numbered(folder).into_iter().filter(|(pid, _)| *pid != u64::from(std::process::id()));
    Some(others.filter(|(_, process)| uses_gpu(process)).count() as u32)
}

/// A `properties` file: a name and a decimal number on each line.
#[derive(Clone, Debug)]
struct Properties(BTreeMap<String, u64>);

impl Properties {
    fn read(folder: &Path) -> Self {
        let entry = |line: &str| {
            let mut words = line.split_whitespace();
            Some((words.next()?.to_owned(), words.next()?.parse().ok()?))
        };
        Self(sysfs::text(folder.join("properties")).unwrap_or_default().lines().filter_map(entry).collect())
    }

    fn read_each(parent: &Path) -> Vec<Self> {
        let all = sysfs::numbered(parent).into_iter().map(|(_, folder)| Self::read(&folder));
        all.filter(|properties| !properties.0.is_empty()).collect()
    }

    fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    fn nonzero(&self, name: &str) -> Option<u64> {
        Some(self.get(name)).filter(|&value| value != 0)
    }
}
