//! Which discrete GPUs are in the machine, whatever their drivers say. A stub library is no GPU.

use super::sysfs_root;
use crate::backend::Vendor;
use std::fs;
use std::path::Path;

const NVIDIA: &str = "0x10de";
const AMD_GRAPHICS: &str = "0x1002";
const AMD_PROCESSORS: &str = "0x1022";
/// Display controllers and processing accelerators.
const GPU_CLASSES: [&str; 2] = ["0x03", "0x12"];

fn attribute(device: &Path, name: &str) -> String {
    fs::read_to_string(device.join(name)).unwrap_or_default().trim().to_owned()
}

/// An AMD processor's own graphics sit behind its internal bridge, which is always function 08.1.
fn is_integrated(device: &Path) -> bool {
    let bridge = device.join("..").canonicalize().unwrap_or_default();
    attribute(&bridge, "vendor") == AMD_PROCESSORS && bridge.to_string_lossy().ends_with(":08.1")
}

pub fn count(vendor: Vendor) -> usize {
    let id = if vendor == Vendor::Cuda { NVIDIA } else { AMD_GRAPHICS };
    let devices = fs::read_dir(sysfs_root().join("bus/pci/devices")).into_iter().flatten().flatten();
    let gpus = devices.map(|entry| entry.path()).filter(|device| {
        attribute(device, "vendor") == id
            && GPU_CLASSES.iter().any(|class| attribute(device, "class").starts_with(class))
            && !is_integrated(device)
            // A virtual function is a share of a GPU that is counted already.
            && !device.join("physfn").exists()
    });
    match gpus.count() {
        // Sandboxes such as gVisor show device nodes and no PCI bus.
        0 if vendor == Vendor::Cuda && sysfs_root() == Path::new("/sys") => nvidia_device_nodes(),
        count => count,
    }
}

fn nvidia_device_nodes() -> usize {
    let names = fs::read_dir("/dev").into_iter().flatten().flatten().map(|entry| entry.file_name());
    names.filter(|name| name.to_string_lossy().strip_prefix("nvidia").is_some_and(|n| n.parse::<u32>().is_ok())).count()
}
