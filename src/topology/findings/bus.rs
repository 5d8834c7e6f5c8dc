//! Findings about PCIe: the IOMMU, access control, BARs and widths.

use super::{group_gpus, suspicion_if};
use crate::model::{Endpoint, Facts, Finding, LinkClass, Severity};
use crate::topology::address::Address;
use crate::topology::gpu::GpuSources;
use crate::topology::links::Pair;
use crate::topology::pci::Hop;
use crate::units::MIB;
use std::collections::{BTreeMap, BTreeSet};

/// The size of a BAR that was never resized.
const LEGACY_BAR: u64 = 256 * MIB;

pub fn findings(gpus: &[GpuSources], pairs: &[Pair]) -> Vec<Finding> {
    [iommu(gpus), acs(gpus, pairs), small_bars(gpus, pairs), narrow_links(gpus)].concat()
}

/// A translating IOMMU. It is only a note, since it is harmless unless a transfer fails.
fn iommu(gpus: &[GpuSources]) -> Vec<Finding> {
    let finding = |(mode, ids): (String, Vec<&Endpoint>)| {
        Finding::new(Severity::Note, Facts::TranslatingIommu { mode }).about(ids)
    };
    group_gpus(gpus, |gpu| gpu.iommu_mode.clone().filter(|mode| mode.starts_with("DMA")))
        .into_iter()
        .map(finding)
        .collect()
}

/// Bridges in one state, and the GPUs whose peer traffic crosses them.
#[derive(Default)]
struct Crossings<'a> {
    bridges: BTreeSet<Address>,
    ids: BTreeSet<&'a Endpoint>,
    below_one_switch: bool,
}

fn acs(gpus: &[GpuSources], pairs: &[Pair]) -> Vec<Finding> {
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
        let bridges = crossings.bridges.iter().map(Address::to_string).collect();
        let finding = match state {
            Some(false) => return None,
            // Between root ports the traffic passes the CPU in any case.
            Some(true) => Finding::new(suspicion_if(crossings.below_one_switch), Facts::AcsRedirect { bridges }),
            None => Finding::new(Severity::Note, Facts::AcsUnknown { bridges }),
        };
        Some(finding.about(gpus.iter().map(GpuSources::id).filter(|id| crossings.ids.contains(id))))
    };
    by_state.into_iter().filter_map(finding).collect()
}

/// BARs smaller than their GPU's memory. NVIDIA's default peer path needs no large BAR, so a small one is suspicious
/// only where other cards have a large one.
fn small_bars(gpus: &[GpuSources], pairs: &[Pair]) -> Vec<Finding> {
    let is_small = |gpu: &GpuSources| {
        gpu.device.bar_bytes.map(|bar| gpu.device.memory_bytes.map_or(bar <= LEGACY_BAR, |memory| bar < memory))
    };
    let small = |gpu: &GpuSources| {
        let is_odd = |pair: &Pair| pair.to.id() == gpu.id() && pair.over_pcie() && is_small(pair.from) == Some(false);
        is_small(gpu)?.then_some((gpu.device.bar_bytes?, gpu.device.memory_bytes, pairs.iter().any(is_odd)))
    };
    let finding = |((bar_bytes, memory_bytes, matters), ids): (_, Vec<&Endpoint>)| {
        Finding::new(suspicion_if(matters), Facts::SmallBar { bar_bytes, memory_bytes }).about(ids)
    };
    group_gpus(gpus, small).into_iter().map(finding).collect()
}

/// Links with fewer lanes than they could have. Speed is not judged, since an idle GPU lowers its link's speed to save
/// power.
fn narrow_links(gpus: &[GpuSources]) -> Vec<Finding> {
    let mut links: BTreeMap<Address, (Hop, bool, Vec<&Endpoint>)> = BTreeMap::new();
    for gpu in gpus {
        for (height, hop) in gpu.hops().into_iter().enumerate() {
            links.entry(hop.lower_end).or_insert((hop, height == 0, Vec::new())).2.push(gpu.id());
        }
    }
    links.into_values().filter_map(|(hop, own, ids)| narrow_link(&hop, own, ids)).collect()
}

fn narrow_link(hop: &Hop, own: bool, ids: Vec<&Endpoint>) -> Option<Finding> {
    let (width, max_width) = hop.working_width.zip(hop.state.max_width).filter(|(width, most)| width < most)?;
    let switch = (!own).then(|| hop.lower_end.to_string());
    let port_width = hop.state.port_width;
    let limited_by_slot = port_width.is_some_and(|port| port <= width);
    let severity = match port_width {
        Some(_) if limited_by_slot => Severity::Note,
        Some(_) => Severity::Fail,
        None => Severity::Suspicion,
    };
    let port = hop.upper_end.map(|port| port.to_string());
    let max_width = if severity == Severity::Fail { hop.nominal_width()? } else { max_width };
    let address = hop.lower_end.to_string();
    Some(
        Finding::new(severity, Facts::NarrowLink { switch, address, port, width, max_width, limited_by_slot })
            .about(ids),
    )
}
