//! Which discrete GPUs are in the machine, whatever their drivers say. A stub library is no GPU.

use super::sysfs_root;
use crate::backend::DeviceInfo;
use crate::model::{Facts, Finding, Severity, Vendor};
use crate::topology::{self, AMD, NVIDIA};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

const PASS_THROUGH_DRIVERS: [&str; 3] = ["vfio-pci", "pci-stub", "nvgrace_gpu_vfio_pci"];

fn pci_id(vendor: Vendor) -> u64 {
    if vendor == Vendor::Cuda { NVIDIA } else { AMD }
}

/// The GPUs of a vendor that are on the bus and that its driver lacks, unlike those that are hidden on purpose by a
/// mask, a container or a hypervisor.
pub fn missing(vendor: Vendor, visible: &[DeviceInfo], environment: &BTreeMap<String, String>) -> Option<Finding> {
    let root = sysfs_root();
    let on_bus = topology::discrete_gpus(&root, pci_id(vendor));
    let is_masked = environment.iter().any(|(name, value)| name.ends_with("_VISIBLE_DEVICES") && value != "all");
    let shows_drivers = on_bus.iter().any(|gpu| gpu.driver().is_some());
    // A container has device nodes only for its own GPUs.
    let has_spare_node = vendor == Vendor::Cuda && root == Path::new("/sys") && nvidia_device_nodes() >= on_bus.len();
    let is_listed = |address: &str| visible.iter().any(|gpu| gpu.record.pci.as_deref() == Some(address));
    let lost = on_bus.iter().filter(|gpu| !is_listed(&gpu.address.to_string())).filter(|gpu| match gpu.driver() {
        Some(driver) if PASS_THROUGH_DRIVERS.contains(&driver.as_str()) => false,
        Some(driver) if driver == "nvidia" || driver == "amdgpu" => {
            gpu.has_fallen_off() || has_spare_node && !is_masked
        }
        _ => shows_drivers || !is_masked,
    });
    let addresses: Vec<_> = lost.map(|gpu| gpu.address.to_string()).collect();
    // In a sandbox, the runtime's addresses may not be those of the bus.
    let is_short = visible.iter().filter(|gpu| gpu.id.vendor == vendor).count() < on_bus.len();
    (is_short && !addresses.is_empty())
        .then(|| Finding::new(Severity::Unmeasured, Facts::MissingGpu { vendor, addresses }))
}

pub fn count(vendor: Vendor) -> usize {
    match topology::discrete_gpus(&sysfs_root(), pci_id(vendor)).len() {
        // Sandboxes such as gVisor show device nodes and no PCI bus.
        0 if vendor == Vendor::Cuda && sysfs_root() == Path::new("/sys") => nvidia_device_nodes(),
        0 if vendor == Vendor::Hip => topology::discrete_gpus_in_kfd(&sysfs_root()),
        count => count,
    }
}

fn nvidia_device_nodes() -> usize {
    let names = fs::read_dir("/dev").into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter(|name| name.to_string_lossy().strip_prefix("nvidia").is_some_and(|n| n.parse::<u32>().is_ok())).count()
}
