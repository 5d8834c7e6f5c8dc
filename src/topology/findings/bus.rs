//! Findings about PCIe: the IOMMU, access control, BARs and widths.

use super::{alike, suspicion_if};
use crate::model::{Finding, LinkClass, Severity};
use crate::topology::address::Address;
use crate::topology::gpu::Gpu;
use crate::topology::links::Pair;
use crate::topology::pci::Hop;
use crate::units::{self, MIB};
use std::collections::{BTreeMap, BTreeSet};

pub const IOMMU: &str = "translating-iommu";
pub const ACS: &str = "acs-redirect";
pub const ACS_UNKNOWN: &str = "acs-unknown";
pub const SMALL_BAR: &str = "small-bar";
const NARROW_LINK: &str = "narrow-link";

/// The size of a BAR that was never resized.
const LEGACY_BAR: u64 = 256 * MIB;

pub fn findings(gpus: &[Gpu], pairs: &[Pair]) -> Vec<Finding> {
    [iommu(gpus, pairs), acs(gpus, pairs), small_bars(gpus, pairs), narrow_links(gpus)].concat()
}

fn iommu(gpus: &[Gpu], pairs: &[Pair]) -> Vec<Finding> {
    // Only NVLink bypasses it: ROCm asks for passthrough with xGMI too.
    let matters = pairs.iter().any(|pair| pair.class != LinkClass::Nvlink);
    let finding = |(mode, ids): (String, Vec<&str>)| {
        let message = format!(
            "the IOMMU translates addresses (mode {mode}) for {}, which can drop or corrupt peer writes over PCIe",
            ids.join(", ")
        );
        let advice = "boot with iommu=pt on the kernel's command line, or turn the IOMMU off in the firmware";
        Finding::new(IOMMU, suspicion_if(matters), message).about(ids).advising(advice)
    };
    alike(gpus, |gpu| gpu.iommu_mode.clone().filter(|mode| mode.starts_with("DMA"))).into_iter().map(finding).collect()
}

/// Bridges in one state, and the GPUs whose peer traffic crosses them.
#[derive(Default)]
struct Crossings<'a> {
    bridges: BTreeSet<Address>,
    ids: BTreeSet<&'a str>,
    below_one_switch: bool,
}

fn acs(gpus: &[Gpu], pairs: &[Pair]) -> Vec<Finding> {
    let mut states = BTreeMap::new();
    let mut by_state: BTreeMap<Option<bool>, Crossings> = BTreeMap::new();
    for pair in pairs.iter().filter(|pair| pair.over_pcie()) {
        for bridge in pair.bridges_climbed() {
            let state = *states.entry(bridge.address).or_insert_with(|| bridge.redirects_peers());
            let crossings = by_state.entry(state).or_default();
            crossings.bridges.insert(bridge.address);
            crossings.ids.insert(pair.from.id());
            crossings.below_one_switch |= pair.class == LinkClass::PcieSwitch;
        }
    }
    let finding = |(state, crossings): (Option<bool>, Crossings)| {
        let bridges = crossings.bridges.iter().map(Address::to_string).collect::<Vec<_>>().join(", ");
        let finding = match state {
            Some(false) => return None,
            // Between root ports the traffic passes the CPU in any case.
            Some(true) => {
                let message = format!("ACS redirects peer traffic through the CPU at these bridges: {bridges}");
                Finding::new(ACS, suspicion_if(crossings.below_one_switch), message).advising(
                    "turn ACS off in the firmware, or until the next boot with `setpci -s BRIDGE ECAP_ACS+6.w=0`; \
                     virtual machines need it on",
                )
            }
            None => {
                let message = format!("it takes root to tell whether ACS redirects peer traffic at {bridges}");
                Finding::new(ACS_UNKNOWN, Severity::Note, message).advising("run `p2pbench topo` as root on the host")
            }
        };
        Some(finding.about(gpus.iter().map(Gpu::id).filter(|id| crossings.ids.contains(id))))
    };
    by_state.into_iter().filter_map(finding).collect()
}

fn small_bars(gpus: &[Gpu], pairs: &[Pair]) -> Vec<Finding> {
    let small = |gpu: &Gpu| {
        let bar = gpu.device.bar_bytes?;
        let memory = gpu.device.memory_bytes;
        let matters = pairs.iter().any(|pair| pair.to.id() == gpu.id() && pair.over_pcie());
        memory.map_or(bar <= LEGACY_BAR, |memory| bar < memory).then_some((bar, memory, matters))
    };
    let finding = |((bar, memory, matters), ids): ((u64, Option<u64>, bool), Vec<&str>)| {
        let against = memory.map(|memory| format!(" for {} of memory", units::size(memory))).unwrap_or_default();
        let message = format!(
            "the BAR of {} is only {}{against}, so peers over PCIe may be refused or reach just a part",
            ids.join(", "),
            units::size(bar)
        );
        let advice = "turn on Above 4G Decoding and Resizable BAR in the firmware; some cards need a newer VBIOS";
        Finding::new(SMALL_BAR, suspicion_if(matters), message).about(ids).advising(advice)
    };
    alike(gpus, small).into_iter().map(finding).collect()
}

/// Width only: an idle GPU lowers its link's speed to save power.
fn narrow_links(gpus: &[Gpu]) -> Vec<Finding> {
    let mut links: BTreeMap<Address, (Hop, bool, Vec<&str>)> = BTreeMap::new();
    for gpu in gpus {
        for (height, hop) in gpu.hops().into_iter().enumerate() {
            links.entry(hop.lower_end).or_insert((hop, height == 0, Vec::new())).2.push(gpu.id());
        }
    }
    links.into_values().filter_map(|(hop, own, ids)| narrow_link(&hop, own, ids)).collect()
}

fn narrow_link(hop: &Hop, own: bool, ids: Vec<&str>) -> Option<Finding> {
    let (width, most) = hop.working_width.zip(hop.state.max_width).filter(|(width, most)| width < most)?;
    let whose = if own { "of".into() } else { format!("of switch {}, above", hop.lower_end) };
    let fact = format!("the PCIe link {whose} {} runs at x{width} of x{most}", ids.join(", "));
    let finding = if hop.port_width.is_some_and(|port| port <= width) {
        Finding::new(NARROW_LINK, Severity::Note, format!("{fact}, which is all that its slot offers"))
            .advising("use a wider slot, or look at how the firmware shares lanes among the slots")
    } else {
        Finding::new(NARROW_LINK, Severity::Suspicion, fact)
            .advising("if it stays so under load, reseat the card and its riser, and look at the slot's wiring")
    };
    Some(finding.about(ids))
}
