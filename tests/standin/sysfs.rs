//! The sysfs of a stand-in machine: each GPU under a root port of its own, and AMD's also in the KFD topology.

use super::Gpu;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

fn write(folder: &Path, name: &str, text: &str) {
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join(name), format!("{text}\n")).unwrap();
}

pub fn lay_out(root: &Path, gpus: &[Gpu]) {
    fs::create_dir_all(root.join("bus/pci/devices")).unwrap();
    for (number, gpu) in gpus.iter().enumerate().filter(|(number, gpu)| gpu.part_of.unwrap_or(*number) == *number) {
        let port = format!("devices/pci0000:00/0000:00:{number:02x}.1");
        let (vendor, class) = if gpu.is_amd() { ("0x1002", "0x038000") } else { ("0x10de", "0x030200") };
        add_function(root, &port, "0x8086", "0x060400");
        add_function(root, &format!("{port}/{}", gpu.pci(number)), vendor, class);
    }
    add_kfd_nodes(&root.join("devices/virtual/kfd/kfd/topology/nodes"), gpus);
}

fn add_function(root: &Path, path: &str, vendor: &str, class: &str) {
    let folder = root.join(path);
    for (name, text) in [("vendor", vendor), ("class", class), ("device", "0x0001"), ("numa_node", "-1")] {
        write(&folder, name, text);
    }
    for when in ["current", "max"] {
        write(&folder, &format!("{when}_link_speed"), "16.0 GT/s PCIe");
        write(&folder, &format!("{when}_link_width"), "16");
    }
    symlink(format!("../../../{path}"), root.join("bus/pci/devices").join(folder.file_name().unwrap())).unwrap();
}

fn add_kfd_nodes(nodes: &Path, gpus: &[Gpu]) {
    let amd = || gpus.iter().enumerate().filter(|(_, gpu)| gpu.is_amd());
    for (number, gpu) in amd() {
        write(&nodes.join("0"), "properties", "cpu_cores_count 2\nsimd_count 0");
        let (node, digits) = (nodes.join((number + 1).to_string()), &gpu.architecture[3..]);
        let (major, rest) = digits.split_at(digits.len() - 2);
        let rest = u8::from_str_radix(rest, 16).unwrap();
        let properties = [
            format!("cpu_cores_count 0\nsimd_count 8\ngfx_target_version {major}{:02}{:02}", rest >> 4, rest & 15),
            format!("device_id 1\ndomain 0\nlocation_id {}", gpu.bus(number) << 8 | gpu.function(number)),
            format!("hive_id {}\nunique_id {}", u8::from(gpu.xgmi), gpu.serial(number) * u64::from(gpu.has_serial)),
        ];
        write(&node, "properties", &properties.join("\n"));
        write(&node.join("io_links/0"), "properties", "type 2\nnode_to 0\nweight 20");
        let peers = amd().filter(|(other, peer)| *other != number && gpu.xgmi && peer.xgmi);
        for (link, (other, _)) in peers.enumerate() {
            let text = format!("type 11\nnode_to {}\nweight 15\nmin_bandwidth 50000\nmax_bandwidth 50000", other + 1);
            write(&node.join(format!("io_links/{}", link + 1)), "properties", &text);
        }
    }
}
