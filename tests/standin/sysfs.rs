//! The sysfs of a stand-in machine: each GPU under a root port of its own, and AMD's also in the KFD topology.

use super::gpu::Gpu;
use super::tree::{KFD, Tree};
use itertools::Itertools;
use std::fs;
use std::path::Path;

pub fn lay_out(gpus: &[Gpu], root: &Path) {
    let tree = Tree::at(root);
    for (number, gpu) in gpus.iter().enumerate().filter(|(number, gpu)| gpu.part_of.unwrap_or(*number) == *number) {
        let (vendor, class) = if gpu.is_amd() { ("0x1002", "0x038000") } else { ("0x10de", "0x030200") };
        let port = format!("00:{number:02x}.1");
        let card = format!("{:02x}:00.0", gpu.bus(number));
        tree.device(&[&port, &card], vendor, class).config_hidden(&port).set(&card, "numa_node", -1);
        if let Some(socket) = gpu.socket {
            tree.numa_node(socket, socket).set(&card, "numa_node", socket);
        }
        if gpu.has_nic {
            let nic = format!("{:02x}:01.0", gpu.bus(number));
            tree.nic(&format!("mlx5_{number}"), &[&port, &nic]).set(
                &nic,
                "numa_node",
                gpu.socket.map_or(-1, i64::from),
            );
        }
    }
    let amd = || (1..).zip(gpus.iter().enumerate()).filter(|(_, (_, gpu))| gpu.is_amd());
    for (node, (number, gpu)) in amd() {
        tree.kfd_gpu(node, (gpu.bus(number) << 8 | gpu.function(number)) as u32, gpu.xgmi.into());
        set_serial(&tree, node, gpu.serial(number) * u64::from(gpu.has_serial));
    }
    for [one, other] in amd().filter(|(_, (_, gpu))| gpu.xgmi).map(|(node, _)| node).array_combinations() {
        tree.xgmi(one, other, 1, 1);
    }
}

fn set_serial(tree: &Tree, node: u32, serial: u64) {
    let path = format!("{KFD}/topology/nodes/{node}/properties");
    let text = fs::read_to_string(tree.root().join(&path)).unwrap();
    let others = text.lines().filter(|line| !line.starts_with("unique_id")).join("\n");
    tree.write(path, format!("{others}\nunique_id {serial}\n"));
}
