//! What the counters, the sensors and a runtime's error codes say about the hardware.
//!
//! The limits are the defaults of NVIDIA's DCGM, and AMD's counters are held to those of their nearest equivalents.

use crate::alike::in_all;
use crate::model::*;
use crate::units::MIB;
use itertools::Itertools;
use std::collections::HashMap;

/// PCIe allows one wrong bit in this many, and each may cost a replay.
const BITS_PER_ERROR: f64 = 1e12;
/// A shorter run is allowed as many replays as one this long.
const SHORTEST_WINDOW_S: f64 = 60.0;
const CRC_ERRORS_PER_S: f64 = 100.0;
/// For a link whose speed or width is unknown: the fastest and widest on a GPU.
const DEFAULT_LINK: (u32, u32) = (5, 16);

fn allowed_replays(device: &Device, health: &Health) -> f64 {
    let pcie = device.pcie.unwrap_or_default();
    let generation = health.pcie_generation_under_load.or(pcie.best_generation()).unwrap_or(DEFAULT_LINK.0);
    let bits_per_s = Pcie::gt_per_s(generation).unwrap_or(0.0) * 1e9 * f64::from(pcie.width.unwrap_or(DEFAULT_LINK.1));
    (bits_per_s / BITS_PER_ERROR * health.seconds.max(SHORTEST_WINDOW_S)).ceil()
}

fn of_counter(device: &Device, health: &Health, counter: Counter, count: &Count) -> Option<Finding> {
    let rise = count.rise as f64;
    let past_limit = match counter {
        Counter::EccUncorrectable | Counter::XgmiUncorrectable if count.total > 0 => true,
        _ if count.rise == 0 => return None,
        Counter::PcieReplay | Counter::PcieCorrectable if rise <= allowed_replays(device, health) => return None,
        Counter::NvlinkCrc | Counter::XgmiCorrectable => rise >= CRC_ERRORS_PER_S * health.seconds.max(1.0),
        _ => true,
    };
    let address = device.pci.clone();
    let facts = Facts::ErrorCounter { address, counter, count: count.clone(), seconds: health.seconds, past_limit };
    Some(Finding::new(if past_limit { Severity::Fail } else { Severity::Suspicion }, facts).about([&device.id]))
}

/// The rates of the large copies that crossed a GPU's PCIe link.
fn rates_over_pcie<'a>(document: &'a Document, gpu: &'a Endpoint) -> Vec<f64> {
    let crossed = |row: &&Row| match (&row.key.parties, row.key.route) {
        (Parties::Pair(ends), _) if !ends.contains(gpu) || row.key.spec.is_sum() => false,
        (Parties::Pair([from, to]), Some(Route::Peer)) => {
            document.link(from, to).is_some_and(|link| !link.class.is_fabric())
        }
        (Parties::Pair(_), route) => route == Some(Route::Host),
        _ => false,
    };
    let copies = document.results.iter().filter(|row| row.test() == Test::Bandwidth && row.key.size_bytes >= Some(MIB));
    copies.filter(crossed).filter_map(Row::gb_per_s).collect()
}

/// Reports a PCIe link that stays at a low generation under load. The reading may have caught an idle moment, so the
/// copies must be that slow too.
fn slow_pcie(document: &Document, device: &Device, health: &Health) -> Option<Finding> {
    let pcie = device.pcie?;
    let generation = health.pcie_generation_under_load?;
    let max_generation = pcie.best_generation().filter(|&best| generation < best)?;
    let fastest = rates_over_pcie(document, &device.id).into_iter().reduce(f64::max)?;
    device.nominal_host_gb_per_s?;
    if fastest > Pcie::gb_per_s(generation, health.pcie_width_under_load.or(pcie.width)?)? {
        return None;
    }
    // In a virtual machine the port is hidden and may really be older. But no slot for a GPU is as old as Gen1.
    let severity = if pcie.port_generation.is_some() || generation == 1 { Severity::Fail } else { Severity::Note };
    let facts =
        Facts::SlowPcie { address: device.pci.clone(), port: device.pcie_port.clone(), generation, max_generation };
    Some(Finding::new(severity, facts).about([&device.id]))
}

/// Reported only with several GPUs, since a single GPU works without its fabric.
fn fabric_down(document: &Document) -> Option<Finding> {
    let down: Vec<_> = document.health.iter().filter(|health| health.fabric > Some(FabricState::Ready)).collect();
    let state = down.first().filter(|_| document.gpus().len() > 1)?.fabric;
    Some(Finding::new(Severity::Fail, Facts::FabricDown { state }).about(down.iter().map(|health| &health.device)))
}

fn of_error_codes(document: &Document) -> Option<Finding> {
    let faulty = document.results.iter().filter_map(|row| Some((row, row.fault()?.hardware_fault()?))).collect_vec();
    let &(first, fault) = faulty.first()?;
    if fault == HardwareFault::FabricDown {
        return Some(Finding::new(Severity::Fail, Facts::FabricDown { state: None }));
    }
    let common = in_all(faulty.iter().map(|(row, _)| &row.key.parties[..]));
    let suspects = if common.iter().any(|end| end.is_gpu()) { common } else { first.key.parties.iter().collect() };
    let gpus = suspects.into_iter().filter(|end| end.is_gpu()).unique();
    Some(Finding::new(Severity::Fail, Facts::HardwareFault { fault }).about(gpus))
}

/// Each reading with its GPU. A job can have thousands, so they are not searched for one by one.
fn with_devices(document: &Document) -> impl Iterator<Item = (&Device, &Health)> {
    let devices: HashMap<_, _> = document.devices.iter().map(|device| (&device.id, device)).collect();
    document.health.iter().filter_map(move |health| Some((*devices.get(&health.device)?, health)))
}

/// The findings on counters alone, which a long run needs again for each interval's sums.
pub fn counter_findings(document: &Document) -> Vec<Finding> {
    let of_gpu = |(device, health): (&Device, &Health)| {
        let findings = health.counts().filter_map(|(counter, count)| of_counter(device, health, counter, count));
        findings.min_by_key(|finding| std::cmp::Reverse(finding.severity))
    };
    with_devices(document).filter_map(of_gpu).collect()
}

/// Adds the findings on the hardware, and drops those on links that were narrow only while idle.
pub fn add_findings(document: &mut Document) {
    let slow = with_devices(document).filter_map(|(device, health)| slow_pcie(document, device, health));
    let fatal = of_error_codes(document).or_else(|| fabric_down(document));
    let fresh: Vec<_> = fatal.into_iter().chain(counter_findings(document)).chain(slow).collect();
    let widened = |finding: &Finding| match finding.facts {
        Facts::NarrowLink { switch: None, width, .. } => finding
            .devices
            .iter()
            .filter_map(|gpu| document.health_of(gpu)?.pcie_width_under_load)
            .any(|now| now > width),
        _ => false,
    };
    document.findings = document.findings.iter().filter(|finding| !widened(finding)).cloned().chain(fresh).collect();
}
