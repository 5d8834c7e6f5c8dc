//! Converts other tools' GPU numbers and PCI addresses into the document's devices.

use super::pattern;
use crate::model::{Device, Document, Endpoint, Facts, Finding, Link, LinkClass, Severity, Vendor};
use std::collections::HashSet;

/// A table's cells grow with the square of this.
pub const MAX_GPUS_IN_A_TABLE: usize = 256;

pub fn check_count(count: usize) -> Result<(), String> {
    match count {
        0 => Err("no GPU is listed".into()),
        1..=MAX_GPUS_IN_A_TABLE => Ok(()),
        _ => Err(format!("{count} GPUs are more than the limit of {MAX_GPUS_IN_A_TABLE}")),
    }
}

pub fn numbered(vendor: Vendor, index: usize) -> Device {
    Device::new(Endpoint::new(vendor, u32::try_from(index).unwrap_or(u32::MAX)))
}

pub fn link(from: &Device, to: &Device) -> Link {
    Link::new(from.id.clone(), to.id.clone(), LinkClass::Unknown, None)
}

/// The note on the document's indirect links, if it has any.
pub fn indirect_links(document: &Document) -> Option<Finding> {
    let links = document.links.iter().filter(|link| link.indirect && link.from < link.to);
    let pairs: Vec<_> = links.map(|link| [link.from.clone(), link.to.clone()]).collect();
    (!pairs.is_empty()).then(|| Finding::new(Severity::Note, Facts::IndirectLinks { pairs }))
}

/// The full form of `00000000:C:0` or `0000:0c:00.1`. A bus number alone is no address.
pub fn pci_address(text: &str) -> Option<String> {
    let parts = pattern!(r"(?i-u)^([0-9a-f]{1,8}):([0-9a-f]{1,2}):([0-9a-f]{1,2})(?:\.([0-7]))?$").captures(text)?;
    let part = |index| parts.get(index).and_then(|part| u32::from_str_radix(part.as_str(), 16).ok()).unwrap_or(0);
    Some(format!("{:04x}:{:02x}:{:02x}.{}", part(1), part(2), part(3), part(4)))
}

/// Clears all PCI addresses if any two are equal. Virtual machines and partitions give several GPUs one address, which
/// then cannot identify them.
pub fn forget_repeated_addresses(devices: &mut [Device]) {
    let mut seen = HashSet::new();
    if !devices.iter().filter_map(|device| device.pci.as_ref()).all(|address| seen.insert(address)) {
        devices.iter_mut().for_each(|device| device.pci = None);
    }
}
