//! PCI sysfs: where a GPU is attached, and the state of the links and bridges above it.

use super::address::Address;
use super::sysfs;
use crate::model::Pcie;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub const NVIDIA: u64 = 0x10de;
pub const AMD: u64 = 0x1002;
const AMD_PROCESSORS: u64 = 0x1022;
/// QEMU, VMware, Hyper-V and Amazon. Their ports claim any speed and width.
const HYPERVISORS: [u64; 4] = [0x1b36, 0x15ad, 0x1414, 0x1d0f];
const LISTING: &str = "bus/pci/devices";

/// A GPU, a bridge or any other PCI function.
#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    pub address: Address,
    pub folder: PathBuf,
}

pub fn functions(root: &Path) -> Vec<Function> {
    let listed = sysfs::entries(root.join(LISTING), Address::parse).into_iter();
    listed.filter_map(|(address, _)| Function::find(root, address)).collect()
}

/// The GPUs of a vendor on the bus, whatever their drivers say.
pub fn discrete_gpus(root: &Path, vendor: u64) -> Vec<Function> {
    // A virtual function is a share of a GPU that is counted already.
    let is_whole = |gpu: &Function| !gpu.is_integrated() && !gpu.folder.join("physfn").exists();
    functions(root).into_iter().filter(|function| function.is_gpu_of(vendor)).filter(is_whole).collect()
}

impl Function {
    pub fn find(root: &Path, address: Address) -> Option<Self> {
        let folder = sysfs::follow(root, &root.join(LISTING).join(address.to_string()), "devices");
        Self::at(&folder).filter(|_| folder.is_dir())
    }

    fn at(folder: &Path) -> Option<Self> {
        Some(Self { address: Address::parse(folder.file_name()?.to_str()?)?, folder: folder.into() })
    }

    pub fn attribute(&self, name: &str) -> Option<String> {
        sysfs::text(self.folder.join(name))
    }

    pub fn id(&self, name: &str) -> Option<u64> {
        sysfs::hex(&self.attribute(name)?)
    }

    /// The kernel module that is bound to it.
    pub fn driver(&self) -> Option<String> {
        Some(std::fs::read_link(self.folder.join("driver")).ok()?.file_name()?.to_str()?.into())
    }

    /// Whether it has fallen off the bus, after which its configuration space reads as all ones.
    pub fn has_fallen_off(&self) -> bool {
        let mut vendor = [0; 2];
        let read = File::open(self.folder.join("config")).and_then(|config| config.read_exact_at(&mut vendor, 0));
        read.is_ok() && vendor == [0xff; 2]
    }

    /// A display controller or a processing accelerator.
    pub fn is_gpu_of(&self, vendor: u64) -> bool {
        self.id("vendor") == Some(vendor) && self.id("class").is_some_and(|class| matches!(class >> 16, 0x03 | 0x12))
    }

    /// An AMD processor's own graphics sit behind its internal bridge, which is always function 08.1.
    fn is_integrated(&self) -> bool {
        let bridge = self.folder.parent().and_then(Self::at);
        bridge.is_some_and(|bridge| {
            bridge.id("vendor") == Some(AMD_PROCESSORS) && bridge.address.to_string().ends_with(":08.1")
        })
    }

    pub fn is_nvswitch(&self) -> bool {
        self.id("vendor") == Some(NVIDIA) && self.id("class") == Some(0x06_80_00)
    }

    /// The kernel writes -1 where the firmware names none.
    pub fn numa_node(&self) -> Option<u32> {
        sysfs::number(self.folder.join("numa_node"))
    }

    /// The largest of the six BARs, which is the window on a GPU's memory: BAR 1 on NVIDIA and BAR 0 on AMD.
    pub fn bar_bytes(&self) -> Option<u64> {
        let size = |line: &str| {
            let mut fields = line.split_whitespace().map(sysfs::hex);
            let first = fields.next()??;
            let last = fields.next()??;
            last.checked_sub(first).filter(|&span| span > 0)?.checked_add(1)
        };
        self.attribute("resource")?.lines().take(6).filter_map(size).max()
    }

    /// The default domain of its IOMMU group: `DMA`, `DMA-FQ`, `identity` or the like.
    pub fn iommu_mode(&self, root: &Path) -> Option<String> {
        let group = sysfs::follow(&root.join("kernel"), &self.folder.join("iommu_group"), "iommu_groups");
        sysfs::text(group.join("type"))
    }

    pub fn link(&self) -> Pcie {
        // A device that is asleep reads as all ones or all zeros.
        let width = |name| sysfs::number(self.folder.join(name)).filter(|lanes| (1..=32).contains(lanes));
        let generation = |name| generation(&self.attribute(name)?);
        Pcie {
            generation: generation("current_link_speed"),
            max_generation: generation("max_link_speed"),
            width: width("current_link_width"),
            max_width: width("max_link_width"),
            ..Pcie::default()
        }
    }

    /// Whether access control sends peer traffic up to the CPU. `None` where that is hidden: the kernel shows only
    /// the first 64 bytes of configuration space to anyone but root.
    pub fn redirects_peers(&self) -> Option<bool> {
        const EXTENDED_SPACE: u32 = 0x100;
        const MOST_CAPABILITIES: usize = 480;
        const ACS: u32 = 0x000d;
        const REQUEST_REDIRECT: u32 = 0x04;
        const COMPLETION_REDIRECT: u32 = 0x08;
        const EGRESS_CONTROL: u32 = 0x20;

        let config = File::open(self.folder.join("config")).ok()?;
        let word = |offset: u32| {
            let mut bytes = [0; 4];
            config.read_exact_at(&mut bytes, offset.into()).ok().map(|()| u32::from_le_bytes(bytes))
        };
        word(EXTENDED_SPACE - 4)?;
        let next = |&offset: &u32| Some(word(offset)? >> 20 & !3).filter(|&next| next >= EXTENDED_SPACE);
        let mut capabilities = std::iter::successors(Some(EXTENDED_SPACE), next).take(MOST_CAPABILITIES);
        let acs = capabilities.find(|&offset| word(offset).is_some_and(|header| header & 0xffff == ACS));
        let control = acs.and_then(|offset| word(offset + 4)).map_or(0, |registers| registers >> 16);
        Some(control & (REQUEST_REDIRECT | COMPLETION_REDIRECT | EGRESS_CONTROL) != 0)
    }

    /// The width to which an AMD GPU will return, while it has dropped lanes to save power.
    fn width_when_awake(&self, width_now: u32) -> Option<u32> {
        let levels = self.attribute("pp_dpm_pcie")?;
        let width = |level: &str| level.split_whitespace().find_map(|word| word.strip_prefix('x')?.parse::<u32>().ok());
        let top = levels.lines().last()?;
        let resting =
            levels.lines().any(|level| level != top && level.contains('*') && width(level) == Some(width_now));
        width(top).filter(|_| resting)
    }
}

/// From the likes of `16.0 GT/s PCIe`.
fn generation(speed: &str) -> Option<u32> {
    let rate: f64 = speed.split_whitespace().next()?.parse().ok()?;
    (1..).zip(Pcie::GT_PER_S).find(|&(_, known)| known == rate).map(|(number, _)| number)
}

/// One PCIe link on the way from a GPU to the CPU.
#[derive(Clone, Debug)]
pub struct Hop {
    /// The end nearer to the GPU, of which `state` speaks.
    pub lower_end: Address,
    pub state: Pcie,
    /// The width that a transfer would get.
    pub working_width: Option<u32>,
    /// The port above.
    pub upper_end: Option<Address>,
}

impl Hop {
    /// The width that it has, unless both of its ends are known to have more.
    pub fn nominal_width(&self) -> Option<u32> {
        self.state.max_width.zip(self.state.port_width).map(|(own, port)| own.min(port)).max(self.working_width)
    }

    pub fn nominal_gb_per_s(&self) -> Option<f64> {
        Pcie::gb_per_s(self.state.best_generation()?, self.nominal_width()?)
    }
}

/// The place on the bus of a GPU or a NIC.
#[derive(Clone, Debug)]
pub struct BusPosition {
    pub function: Function,
    /// From the root port down. `None` in a tree that was copied without its links.
    pub bridges: Option<Vec<Function>>,
    /// The card's own link first, and then those of the switches above it.
    pub hops: Vec<Hop>,
}

impl BusPosition {
    pub fn find(root: &Path, address: Address) -> Option<Self> {
        let function = Function::find(root, address).or_else(|| Function::find(root, address.package()))?;
        let upwards: Vec<_> = function.folder.ancestors().map_while(Function::at).collect();
        let nested = function.folder.parent() != Some(&root.join(LISTING));
        let bridges = nested.then(|| upwards[1..].iter().rev().cloned().collect());
        Some(Self { hops: hops(&upwards), function, bridges })
    }

    /// By an address as results spell it.
    pub fn of(root: &Path, pci: Option<&str>) -> Option<Self> {
        Self::find(root, Address::parse(pci?)?)
    }

    /// The upstream port of each switch above the card, from the processor down.
    pub fn switches(&self) -> Option<Vec<String>> {
        let uplinks = self.hops[1..].iter().rev().filter(|hop| hop.upper_end.is_some());
        self.bridges.as_ref().map(|_| uplinks.map(|hop| hop.lower_end.to_string()).collect())
    }
}

fn hops(upwards: &[Function]) -> Vec<Hop> {
    // Skip an AMD card's own switch, behind which the GPU always shows full speed and width.
    let on_card = upwards[1..].iter().take_while(|bridge| bridge.id("vendor") == Some(AMD)).count();
    let hop = |ends: &[Function]| {
        let own = ends[0].link();
        let port = ends.get(1).filter(|port| port.id("vendor").is_some_and(|id| !HYPERVISORS.contains(&id)));
        // A port that claims less than the link has trained to is virtual too.
        let is_real = |port: &Pcie| port.max_width >= own.width && port.max_generation >= own.generation;
        let port = port.map(Function::link).filter(is_real).unwrap_or_default();
        let state = Pcie { port_generation: port.max_generation, port_width: port.max_width, ..own };
        let upper_end = ends.get(1).map(|port| port.address);
        Hop { lower_end: ends[0].address, state, working_width: state.width, upper_end }
    };
    let mut hops: Vec<_> = upwards[on_card..].chunks(2).map(hop).collect();
    let card = &mut hops[0];
    let narrowed = card.state.width.filter(|&now| Some(now) < card.state.max_width);
    card.working_width = narrowed.and_then(|now| upwards[0].width_when_awake(now)).or(card.state.width);
    hops
}

/// The CPU package of a NUMA node. One package may be divided into several nodes.
pub fn socket(root: &Path, numa_node: u32) -> Option<u32> {
    let system = root.join("devices/system");
    let cpus = sysfs::text(system.join(format!("node/node{numa_node}/cpulist")))?;
    let first = cpus.split([',', '-']).next()?;
    sysfs::number(system.join(format!("cpu/cpu{first}/topology/physical_package_id")))
}
