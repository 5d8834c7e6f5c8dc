//! Builds sysfs trees, laid out as the kernel does.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

pub const GIB: u64 = 1 << 30;
pub const KFD: &str = "devices/virtual/kfd/kfd";

pub struct Tree(Box<dyn AsRef<Path>>);

impl Tree {
    pub fn new() -> Self {
        Self(Box::new(TempDir::new().unwrap()))
    }

    pub fn at(root: &Path) -> Self {
        Self(Box::new(root.to_owned()))
    }

    pub fn root(&self) -> &Path {
        (*self.0).as_ref()
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// `function` is an address without its domain, such as `01:00.0`.
    fn folder(function: &str) -> PathBuf {
        format!("bus/pci/devices/0000:{function}").into()
    }

    pub fn set(&self, function: &str, attribute: &str, value: impl ToString) -> &Self {
        self.write(Self::folder(function).join(attribute), value.to_string() + "\n");
        self
    }

    /// Adds the functions of `path`, from a root port down, as healthy bridges of generation 4 and 16 lanes.
    fn chain(&self, path: &[&str]) {
        let mut folder = PathBuf::from(format!("devices/pci0000:{}", &path[0][..2]));
        fs::create_dir_all(self.root().join("bus/pci/devices")).unwrap();
        for function in path {
            folder.push(format!("0000:{function}"));
            if self.root().join(&folder).exists() {
                continue;
            }
            fs::create_dir_all(self.root().join(&folder)).unwrap();
            symlink(Path::new("../../..").join(&folder), self.root().join(Self::folder(function))).unwrap();
            self.set(function, "vendor", "0x8086").set(function, "class", "0x060400").set(function, "numa_node", 0);
            for when in ["current", "max"] {
                self.set(function, &format!("{when}_link_speed"), "16.0 GT/s PCIe");
                self.set(function, &format!("{when}_link_width"), 16);
            }
            self.acs(function, 0);
        }
    }

    pub fn device(&self, path: &[&str], vendor: &str, class: &str) -> &Self {
        self.chain(path);
        let function = path[path.len() - 1];
        self.set(function, "vendor", vendor).set(function, "class", class).set(function, "device", "0x2684")
    }

    pub fn nvidia(&self, path: &[&str]) -> &Self {
        self.device(path, "0x10de", "0x030200").bar(path[path.len() - 1], 128 * GIB)
    }

    /// The last two bridges of `path` are the card's own.
    pub fn amd(&self, path: &[&str]) -> &Self {
        self.device(path, "0x1002", "0x038000");
        for bridge in &path[path.len() - 3..path.len() - 1] {
            self.set(bridge, "vendor", "0x1002");
        }
        self.bar(path[path.len() - 1], 64 * GIB)
    }

    /// An InfiniBand NIC at the end of `path`, with one active port of 400 Gb/s.
    pub fn nic(&self, name: &str, path: &[&str]) -> &Self {
        self.device(path, "0x15b3", "0x020700");
        let function = fs::read_link(self.root().join(Self::folder(path[path.len() - 1]))).unwrap();
        let folder = function.strip_prefix("../../..").unwrap().join("infiniband").join(name);
        for made in [&folder, Path::new("class/infiniband")] {
            fs::create_dir_all(self.root().join(made)).unwrap();
        }
        symlink(Path::new("../..").join(&folder), self.root().join("class/infiniband").join(name)).unwrap();
        symlink(Path::new("../../..").join(function.file_name().unwrap()), self.root().join(folder).join("device"))
            .unwrap();
        self.port(name, 1, "4: ACTIVE", "400 Gb/sec (4X NDR)")
    }

    pub fn port(&self, nic: &str, port: u32, state: &str, rate: &str) -> &Self {
        for (attribute, value) in [("state", state), ("rate", rate), ("link_layer", "InfiniBand")] {
            self.write(format!("class/infiniband/{nic}/ports/{port}/{attribute}"), format!("{value}\n"));
        }
        self
    }

    pub fn bar(&self, function: &str, bytes: u64) -> &Self {
        let line = |start: u64, size: u64| format!("{start:#018x} {:#018x} {:#018x}\n", start + size - 1, 0x14220c);
        let unused = format!("{0:#018x} {0:#018x} {0:#018x}\n", 0);
        // The last is the window of the virtual functions, which is no BAR of the GPU.
        let lines = [line(0xf600_0000, 16 << 20), line(1 << 44, bytes), unused.repeat(5), line(1 << 45, 512 * GIB)];
        self.set(function, "resource", lines.concat().trim_end())
    }

    /// Configuration space with error reporting first and then ACS, able to do everything and set to `control`.
    pub fn acs(&self, bridge: &str, control: u16) -> &Self {
        let mut config = vec![0; 4096];
        config[0x100..0x104].copy_from_slice(&0x1481_0001_u32.to_le_bytes());
        config[0x148..0x14e].copy_from_slice(&[0x0d, 0, 1, 0, 0x7f, 0]);
        config[0x14e..0x150].copy_from_slice(&control.to_le_bytes());
        self.write(Self::folder(bridge).join("config"), config);
        self
    }

    pub fn config_hidden(&self, bridge: &str) -> &Self {
        self.write(Self::folder(bridge).join("config"), [0; 64]);
        self
    }

    pub fn iommu(&self, function: &str, mode: &str) -> &Self {
        let group = format!("kernel/iommu_groups/{}", u8::from_str_radix(&function[..2], 16).unwrap());
        self.write(format!("{group}/type"), format!("{mode}\n"));
        symlink(format!("/sys/{group}"), self.root().join(Self::folder(function)).join("iommu_group")).unwrap();
        self
    }

    pub fn driver(&self, function: &str, name: &str) -> &Self {
        symlink(format!("/sys/bus/pci/drivers/{name}"), self.root().join(Self::folder(function)).join("driver"))
            .unwrap();
        self
    }

    pub fn numa_node(&self, node: u32, socket: u32) -> &Self {
        let cpu = node * 8;
        self.write(format!("devices/system/node/node{node}/cpulist"), format!("{cpu}-{}\n", cpu + 7));
        self.write(format!("devices/system/cpu/cpu{cpu}/topology/physical_package_id"), format!("{socket}\n"));
        self
    }

    /// A KFD node for a gfx942 of 64 GiB at `location`, with node 0 as its CPU.
    pub fn kfd_gpu(&self, node: u32, location: u32, hive: u32) -> &Self {
        let folder = format!("{KFD}/topology/nodes/{node}");
        self.write(format!("{KFD}/topology/nodes/0/properties"), "cpu_cores_count 8\nsimd_count 0\n");
        let properties = format!(
            "cpu_cores_count 0\nsimd_count 1216\ngfx_target_version 90402\ndevice_id 29857\nlocation_id {location}\n\
             domain 0\nhive_id {hive}\nunique_id {}\n",
            location >> 8
        );
        self.write(format!("{folder}/properties"), properties);
        self.write(format!("{folder}/gpu_id"), format!("{}\n", 1000 + node));
        self.write(format!("{folder}/mem_banks/0/properties"), format!("heap_type 1\nsize_in_bytes {}\n", 64 * GIB));
        self.write(format!("{folder}/io_links/0/properties"), "type 2\nnode_to 0\nweight 20\n");
        self
    }

    pub fn xgmi(&self, one: u32, other: u32, hops: u32, links: u32) -> &Self {
        for (from, to) in [(one, other), (other, one)] {
            let weight = 15 * hops;
            let rate = 50000 * links;
            let link = format!("type 11\nnode_to {to}\nweight {weight}\nmin_bandwidth 50000\nmax_bandwidth {rate}\n");
            self.write(format!("{KFD}/topology/nodes/{from}/io_links/{to}/properties"), link);
        }
        self
    }
}

/// GPUs 03:00.0 and 04:00.0, on ports 02:00.0 and 02:08.0 of one switch.
pub fn two_on_a_switch() -> Tree {
    let tree = Tree::new();
    tree.nvidia(&["00:01.0", "01:00.0", "02:00.0", "03:00.0"]).nvidia(&["00:01.0", "01:00.0", "02:08.0", "04:00.0"]);
    tree
}
