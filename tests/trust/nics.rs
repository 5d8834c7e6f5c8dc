//! RDMA NICs in `topo` and in results.

use crate::common::TestEnv;
use crate::standin::Machine;
use crate::standin::tree::{Tree, two_on_a_switch};
use p2pbench::model::LinkClass::{self, CrossSocket, PcieHost, PcieSwitch};
use p2pbench::model::PortState;
use p2pbench::model::wire::Document;

fn topo(tree: &Tree) -> Document {
    TestEnv::default().measure(&format!("topo --sysfs '{}'", tree.root().display()), 0)
}

fn nearest(document: &Document) -> Vec<(&str, LinkClass)> {
    document.devices.iter().map(|gpu| gpu.nic.as_ref().map(|nic| (&*nic.name, nic.path)).unwrap()).collect()
}

#[test]
fn each_gpu_has_the_nearest_nic_and_gpus_on_one_switch_take_its_nics_in_turn() {
    let tree = two_on_a_switch();
    tree.nic("mlx5_10", &["00:01.0", "01:00.0", "02:10.0", "05:00.0"]);
    tree.nic("mlx5_2", &["00:01.0", "01:00.0", "02:18.0", "06:00.0"]);
    tree.nic("slower", &["00:01.0", "01:00.0", "02:19.0", "07:00.0"]).port(
        "slower",
        1,
        "4: ACTIVE",
        "100 Gb/sec (4X EDR)",
    );
    tree.nvidia(&["40:01.0", "41:00.0"]).set("41:00.0", "numa_node", 1);
    tree.nic("mlx5_0", &["40:02.0", "42:00.0"]).set("42:00.0", "numa_node", 1);
    tree.nvidia(&["80:01.0", "81:00.0"]).set("81:00.0", "numa_node", 2);
    tree.numa_node(0, 0).numa_node(1, 0).numa_node(2, 1);
    let expected = [("mlx5_10", PcieSwitch), ("mlx5_2", PcieSwitch), ("mlx5_0", PcieHost), ("mlx5_10", CrossSocket)];
    assert_eq!(nearest(&topo(&tree)), expected);
}

#[test]
fn a_port_that_is_down_is_listed_without_a_rate_and_yields_to_one_as_near() {
    let tree = two_on_a_switch();
    tree.nic("mlx4_0", &["00:01.0", "01:00.0", "02:10.0", "05:00.0"]);
    tree.port("mlx4_0", 1, "1: DOWN", "10 Gb/sec (4X SDR)").port("mlx4_0", 2, "4: ACTIVE", "2.5 Gb/sec (1X SDR)");
    tree.port("rxe0", 1, "2: INIT", "nonsense");
    let document = topo(&tree);
    let ports: Vec<_> = document.host.nics.iter().map(|nic| (nic.label(), nic.state, nic.gbit_per_s)).collect();
    let expected = [
        ("mlx4_0".into(), PortState::Down, None),
        ("mlx4_0:2".into(), PortState::Active, Some(2.5)),
        ("rxe0".into(), PortState::Init, None),
    ];
    assert_eq!(ports, expected);
    let shown = TestEnv::default().run(&format!("topo --sysfs '{}'", tree.root().display())).expect(0);
    shown.says("RDMA NICs").says("mlx4_0 down").says("2.5 Gb/s").says("cuda:0, cuda:1 (pcie-switch)");
}

#[test]
fn a_result_names_a_gpus_nic_whichever_gpus_are_visible() {
    let machine = Machine::nvidia(3).with_nics();
    let document = machine.env().with("CUDA_VISIBLE_DEVICES", "2").measure("sweep --sizes 1K --samples 1 --batch 1", 0);
    assert_eq!(document.host.nics.len(), 3);
    assert_eq!(document.devices[0].nic.as_ref().unwrap().name, "mlx5_2");
}
