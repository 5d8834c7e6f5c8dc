//! Adds a topology to a measurement of the same machine, for `show --topology`.

use super::gpus;
use crate::model::{Device, Document, Endpoint, Facts, Finding, FindingKind, Link, LinkClass, Severity};
use itertools::Itertools;
use std::collections::HashMap;

/// Adds to `measured` what `topology` knows of its GPUs and their links.
pub fn join(mut measured: Document, topology: &Document) -> Result<Document, String> {
    let (counterparts, assumption) = counterparts(&measured.gpus(), topology)?;
    let known: HashMap<_, _> = topology.links.iter().map(|link| ((&link.from, &link.to), link)).collect();
    let own: HashMap<_, _> = measured.links.iter().map(|link| ((&link.from, &link.to), link)).collect();
    let caveats =
        topology.findings.iter().filter(|it| matches!(it.kind(), FindingKind::PcieOnly | FindingKind::Incomplete));
    let is_pcie_only = caveats.clone().any(|finding| finding.kind() == FindingKind::PcieOnly);
    let mut links = Vec::new();
    for (from, theirs_from) in &counterparts {
        for (to, theirs_to) in &counterparts {
            let own = own.get(&(from, to)).copied();
            let known = known.get(&(&theirs_from.id, &theirs_to.id));
            let known = known.map(|&link| {
                let class = if is_pcie_only { LinkClass::Unknown } else { link.class };
                Link { from: from.clone(), to: to.clone(), class, ..link.clone() }
            });
            links.extend(merged(own, known));
        }
    }
    *measured.links = links;
    measured.findings.extend(assumption.map(|facts| Finding::new(Severity::Note, facts)));
    for caveat in caveats {
        if !measured.findings.contains(caveat) {
            measured.findings.push(Finding { severity: Severity::Note, ..caveat.clone() });
        }
    }
    measured.findings.retain(|finding| finding.kind() != FindingKind::IndirectLinks);
    measured.findings.extend(gpus::indirect_links(&measured));
    for (id, theirs) in counterparts.iter().filter(|_| counterparts.len() == topology.gpus().len()) {
        let device = measured.devices.iter_mut().find(|device| device.id == *id).expect("it came from there");
        device.numa_node = device.numa_node.or(theirs.numa_node);
    }
    Ok(measured)
}

/// Combines the measurement's link with the topology's. The measurement wins on peer access, since it shows what the
/// run really had.
fn merged(own: Option<&Link>, known: Option<Link>) -> Option<Link> {
    let Some((own, known)) = own.zip(known.as_ref()) else { return known.or(own.cloned()) };
    let classed = if known.class == LinkClass::Unknown { own } else { known };
    let lanes = classed.lanes.or(own.lanes.filter(|_| own.class == classed.class));
    Some(Link { lanes, peer_access: own.peer_access.or(known.peer_access), ..classed.clone() })
}

type Counterparts<'a> = Vec<(Endpoint, &'a Device)>;

/// Matches each measured GPU to one in the topology, by PCI address or else by order. Also gives a note if the order
/// had to be assumed.
fn counterparts<'a>(measured: &[&Device], topology: &'a Document) -> Result<(Counterparts<'a>, Option<Facts>), String> {
    let listed = topology.gpus();
    let tool = &topology.source.tool;
    gpus::check_count(measured.len()).map_err(|cause| format!("in the measurement, {cause}"))?;
    gpus::check_count(listed.len()).map_err(|cause| format!("in the topology, {cause}"))?;
    check_one_machine(measured, &listed)?;
    if topology.links.is_empty() && measured.len() > 1 {
        return Err("the topology lists no links".into());
    }
    let have_addresses = |gpus: &[&Device]| gpus.iter().all(|gpu| gpu.pci.is_some());
    if have_addresses(measured) && have_addresses(&listed) {
        let found = measured.iter().map(|gpu| match listed.iter().find(|listed| listed.pci == gpu.pci) {
            Some(&listed) => Ok((gpu.id.clone(), listed)),
            None => Err(format!("the topology has no GPU at {}", gpu.pci.as_deref().unwrap_or_default())),
        });
        return Ok((found.collect::<Result<_, _>>()?, None));
    }
    let kind = |link: &Link| (link.class, link.lanes, link.peer_access, link.indirect);
    let is_uniform = topology.complete && topology.links.iter().map(kind).all_equal();
    if measured.len() > listed.len() || (measured.len() < listed.len() && !is_uniform) {
        let measured = measured.len();
        let listed = listed.len();
        return Err(format!(
            "{measured} GPUs were measured and the topology has {listed}; nothing says which are which"
        ));
    }
    // The vendors' management tools number GPUs in PCI order, and their runtimes need not.
    let assumption = Facts::TopologyJoined { tool: tool.clone(), measurement_has_addresses: have_addresses(measured) };
    let ids = Device::in_pci_order(measured.to_vec()).into_iter().map(|gpu| gpu.id.clone());
    Ok((ids.zip(Device::in_pci_order(listed)).collect(), (!is_uniform).then_some(assumption)))
}

fn check_one_machine(measured: &[&Device], listed: &[&Device]) -> Result<(), String> {
    if measured.iter().any(|gpu| gpu.id.vendor().is_none()) {
        return Err("the measurement does not list the GPU of each rank".into());
    }
    match measured.iter().find(|gpu| listed.iter().all(|listed| listed.id.vendor() != gpu.id.vendor())) {
        Some(gpu) => Err(format!("the topology has no GPU of the same vendor as {}", gpu.id)),
        None if measured.iter().any(|gpu| gpu.id.node() != measured[0].id.node()) => {
            Err("the measurement spans several nodes, and a topology is of one".into())
        }
        None => Ok(()),
    }
}
