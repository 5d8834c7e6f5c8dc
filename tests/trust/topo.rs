//! `topo`, on trees built here and on a real one.

use crate::common::{TestEnv, corpus};
use crate::standin::Machine;
use crate::standin::tree::{GIB, KFD, Tree, two_on_a_switch};
use crate::{finding, kinds, way};
use p2pbench::model::LinkClass::{CrossSocket, Nvlink, PcieHost, PcieSwitch, Unknown, Xgmi};
use p2pbench::model::wire::Document;
use p2pbench::model::{Pcie, Severity};
use std::path::Path;

fn topo(root: &Path) -> Document {
    topo_ending(root, 0)
}

fn topo_ending(root: &Path, code: i32) -> Document {
    TestEnv::default().measure(&format!("topo --sysfs '{}'", root.display()), code)
}

/// Nothing but the note that a captured tree cannot show NVLinks.
const CLEAN: [&str; 1] = ["no-nvml"];

#[test]
fn pairs_are_classed_by_switch_and_socket_and_not_by_numa_node() {
    let tree = two_on_a_switch();
    tree.nvidia(&["40:01.0", "41:00.0"]).set("41:00.0", "numa_node", 1);
    tree.nvidia(&["80:01.0", "81:00.0"]).set("81:00.0", "numa_node", 2);
    tree.numa_node(0, 0).numa_node(1, 0).numa_node(2, 1);
    let document = topo(tree.root());
    let from_first = ["cuda:1", "cuda:2", "cuda:3"].map(|to| way(&document, "cuda:0", to));
    assert_eq!(from_first, [(PcieSwitch, Some(16)), (PcieHost, Some(16)), (CrossSocket, Some(16))]);
    assert_eq!(document.links.len(), 12);
    let last = &document.devices[3];
    assert_eq!((last.pci.as_deref(), last.numa_node, last.bar_bytes), (Some("0000:81:00.0"), Some(2), Some(128 * GIB)));
    assert_eq!([document.devices[2].socket, last.socket], [Some(0), Some(1)]);
    assert_eq!([&document.devices[0].pcie_switches, &last.pcie_switches], [&Some(vec!["0000:01:00.0".into()]), &None]);
    assert_eq!(kinds(&document), CLEAN);
}

#[test]
fn an_idle_gpus_lowered_speed_is_shown_and_is_no_finding() {
    let tree = two_on_a_switch();
    tree.set("03:00.0", "current_link_speed", "2.5 GT/s PCIe");
    let document = topo(tree.root());
    let expected = Pcie {
        generation: Some(1),
        max_generation: Some(4),
        width: Some(16),
        max_width: Some(16),
        port_generation: Some(4),
        port_width: Some(16),
    };
    assert_eq!(document.devices[0].pcie, Some(expected));
    assert_eq!(kinds(&document), CLEAN);
}

#[test]
fn a_narrowed_link_fails_and_a_narrow_slot_is_a_note() {
    let tree = two_on_a_switch();
    tree.set("04:00.0", "current_link_width", 4);
    let document = topo_ending(tree.root(), 1);
    let narrow = finding(&document, "narrow-link");
    assert_eq!(narrow.message, "the PCIe link of cuda:1 (0000:04:00.0) to port 0000:02:08.0 runs at x4 of x16");
    assert_eq!(way(&document, "cuda:0", "cuda:1"), (PcieSwitch, Some(4)));

    tree.set("02:08.0", "max_link_width", 4);
    assert_eq!(finding(&topo(tree.root()), "narrow-link").severity, Severity::Note);

    tree.set("02:08.0", "max_link_width", 32).set("02:08.0", "vendor", "0x1b36");
    assert_eq!(finding(&topo(tree.root()), "narrow-link").severity, Severity::Suspicion, "QEMU's port proves nothing");
}

#[test]
fn a_narrowed_uplink_slows_only_the_pairs_that_cross_it() {
    let tree = two_on_a_switch();
    tree.nvidia(&["40:01.0", "41:00.0"]).set("01:00.0", "current_link_width", 8);
    let document = topo_ending(tree.root(), 1);
    assert_eq!(["cuda:1", "cuda:2"].map(|to| way(&document, "cuda:0", to).1), [Some(16), Some(8)]);
    assert_eq!(finding(&document, "narrow-link").devices, ["cuda:0", "cuda:1"]);
}

#[test]
fn an_amd_card_is_judged_by_its_slot_and_may_drop_lanes_while_idle() {
    let tree = Tree::new();
    tree.amd(&["00:01.0", "01:00.0", "02:00.0", "03:00.0"]).set("01:00.0", "current_link_width", 1);
    let document = topo_ending(tree.root(), 1);
    assert_eq!(document.devices[0].pcie.unwrap().width, Some(1));
    assert_eq!(kinds(&document), ["narrow-link"]);

    tree.set("03:00.0", "pp_dpm_pcie", "0: 2.5GT/s, x1 310Mhz *\n1: 16.0GT/s, x16 619Mhz ");
    assert_eq!(topo(tree.root()).findings, []);
}

#[test]
fn a_translating_iommu_is_found_and_passthrough_is_not() {
    let tree = two_on_a_switch();
    tree.iommu("03:00.0", "identity").iommu("04:00.0", "DMA-FQ");
    let document = topo(tree.root());
    let iommu = finding(&document, "translating-iommu");
    assert_eq!((iommu.severity, &iommu.devices), (Severity::Note, &vec!["cuda:1".to_owned()]));
    assert!(iommu.message.contains("DMA-FQ") && iommu.advice.as_ref().unwrap().contains("iommu=pt"), "{iommu:?}");
}

#[test]
fn acs_is_reported_for_the_bridges_on_the_path_that_redirect() {
    let tree = two_on_a_switch();
    // The root port is above the turn, and source validation alone redirects nothing.
    tree.acs("00:01.0", 0x1d).acs("02:00.0", 0x01).acs("02:08.0", 0x1d);
    let document = topo(tree.root());
    let acs = finding(&document, "acs-redirect");
    assert!(acs.message.ends_with("bridges: 0000:02:08.0") && acs.severity == Severity::Suspicion, "{acs:?}");
}

#[test]
fn without_root_the_bridges_are_listed_and_acs_is_said_to_be_unknown() {
    let tree = two_on_a_switch();
    tree.config_hidden("02:00.0").config_hidden("02:08.0");
    let expected = "it takes root to tell whether ACS redirects peer traffic at 0000:02:00.0, 0000:02:08.0";
    assert_eq!(finding(&topo(tree.root()), "acs-unknown").message, expected);
}

fn four_amd_cards() -> Tree {
    let tree = Tree::new();
    for card in 1..=4 {
        let path = [format!("00:0{card}.0"), format!("{card}1:00.0"), format!("{card}2:00.0"), format!("{card}3:00.0")];
        tree.amd(&path.each_ref().map(String::as_str)).kfd_gpu(card, card << 12 | 0x300, 0);
    }
    tree
}

#[test]
fn an_amd_card_has_its_serial_number_and_vbios_and_its_own_switch_is_none_of_the_machines() {
    let tree = four_amd_cards();
    tree.set("13:00.0", "serial_number", "692251001124").set("13:00.0", "vbios_version", "113-M3000100-102");
    let [first, second, ..] = &topo(tree.root()).devices[..] else { panic!("there are four") };
    assert_eq!([&first.serial, &first.vbios].map(Option::as_deref), [Some("692251001124"), Some("113-M3000100-102")]);
    assert_eq!((&second.serial, &first.pcie_switches), (&None, &None));
}

#[test]
fn the_one_card_of_four_with_a_small_bar_is_named_with_its_memory() {
    let tree = four_amd_cards();
    tree.bar("33:00.0", 256 << 20);
    let document = topo(tree.root());
    let bar = finding(&document, "small-bar");
    assert!(bar.message.starts_with("the BAR of hip:2 is only 256 MiB for 64 GiB of memory"), "{bar:?}");
    assert_eq!((bar.severity, kinds(&document).len()), (Severity::Suspicion, 1));

    let strict = format!("topo --sysfs '{}' --fail-on small-bar,translating-iommu", tree.root().display());
    assert_eq!(finding(&TestEnv::default().measure(&strict, 1), "small-bar").severity, Severity::Fail);
    TestEnv::default().measure(&format!("{strict} --allow small-bar"), 0);
}

#[test]
fn xgmi_has_its_count_of_links_where_it_is_direct_and_a_card_outside_the_hive_is_named() {
    let tree = four_amd_cards();
    tree.kfd_gpu(1, 0x1300, 7).kfd_gpu(2, 0x2300, 7).kfd_gpu(3, 0x3300, 7);
    tree.xgmi(1, 2, 1, 4).xgmi(2, 3, 1, 1).xgmi(1, 3, 2, 1);
    let document = topo(tree.root());
    let from_first = ["hip:1", "hip:2", "hip:3"].map(|to| way(&document, "hip:0", to));
    assert_eq!(from_first, [(Xgmi, Some(4)), (Xgmi, None), (PcieHost, Some(16))]);
    assert_eq!(finding(&document, "missing-xgmi").devices, ["hip:3"]);
}

#[test]
fn partitions_and_other_processes_are_shown() {
    let tree = four_amd_cards();
    tree.kfd_gpu(5, 0x4301, 0).set("43:00.0", "current_compute_partition", "DPX");
    tree.set("13:00.0", "current_compute_partition", "SPX");
    tree.write(format!("{KFD}/proc/1/queues/0/gpuid"), "1002");
    let document = topo(tree.root());
    let modes: Vec<_> = document.devices.iter().map(|device| device.partition.as_deref()).collect();
    assert_eq!(modes, [None, None, None, Some("DPX"), Some("DPX")]);
    assert_eq!(way(&document, "hip:3", "hip:4"), (Unknown, None));
    assert_eq!(finding(&document, "busy-gpu").devices, ["hip:1"]);
}

#[test]
fn gpus_beside_an_nvswitch_are_not_passed_off_as_pcie_peers() {
    let tree = two_on_a_switch();
    tree.device(&["00:02.0", "05:00.0"], "0x10de", "0x068000");
    assert_eq!(way(&topo(tree.root()), "cuda:0", "cuda:1"), (Nvlink, None));
}

#[test]
fn a_kfd_topology_alone_is_read_and_what_it_cannot_show_is_said() {
    let tree = Tree::new();
    tree.kfd_gpu(2, 0xc100, 7).kfd_gpu(10, 0x0500, 7).xgmi(2, 10, 1, 1);
    for folder in ["", "topology", "topology/nodes"] {
        let document = topo(&tree.root().join(KFD).join(folder));
        let addresses: Vec<_> = document.devices.iter().map(|device| device.pci.as_deref().unwrap()).collect();
        assert_eq!(addresses, ["0000:c1:00.0", "0000:05:00.0"]);
        assert_eq!(way(&document, "hip:1", "hip:0"), (Xgmi, Some(1)));
        assert_eq!(kinds(&document), ["no-pci-sysfs"]);
    }
}

#[test]
fn a_captured_tree_is_mixed_with_nothing_of_this_machine() {
    let machine = Machine::amd(2);
    let tree = two_on_a_switch();
    let env = machine.env().with("NCCL_P2P_DISABLE", "1");
    let document = env.measure(&format!("topo --sysfs '{}'", tree.root().display()), 0);
    assert_eq!((document.devices.len(), kinds(&document), &document.host), (2, CLEAN.into(), &Default::default()));
    assert_eq!(machine.log().len(), 0);
}

#[test]
fn a_folder_that_is_no_sysfs_is_refused() {
    let env = TestEnv::default();
    env.write("notes/file", "text");
    env.run("topo --sysfs notes").expect(2).says("notes is neither a copy of /sys");
    env.run("topo --sysfs absent").expect(2).says("cannot read absent");
}

#[test]
fn renumbered_gpus_keep_their_addresses_and_no_context_is_opened() {
    let machine = Machine::amd(3);
    let env = machine.env().with("HIP_VISIBLE_DEVICES", "2,0").with("HSA_ENABLE_SDMA", "0");
    env.run("topo").expect(0).says(&machine.pci(2)).says("2 of 3 GPUs visible");
    let document = env.measure("topo", 0);
    assert_eq!(document.devices[0].pci, Some(machine.pci(2)));
    assert_eq!((way(&document, "hip:0", "hip:1"), document.links[0].peer_access), ((Xgmi, Some(1)), Some(true)));
    assert!(finding(&document, "environment").message.starts_with("HSA_ENABLE_SDMA=0"));
    assert_eq!(machine.calls("open").len(), 0);
}

#[test]
fn gpus_without_a_runtime_are_still_described() {
    let tree = two_on_a_switch();
    let document = TestEnv::default().with("P2PBENCH_SYSFS", tree.root()).measure("topo", 3);
    assert_eq!(way(&document, "cuda:0", "cuda:1"), (PcieSwitch, Some(16)));
    assert!(document.summary.starts_with("this machine's 2 NVIDIA GPUs cannot be used"), "{}", document.summary);
}

#[test]
#[ignore = "needs the corpus"]
fn eight_mi210_of_the_corpus_are_two_hives_on_two_sockets() {
    let kfd = corpus().join("kfd");
    for root in [kfd.join("mi210-xgmi-pcie"), kfd] {
        let document = topo(&root);
        let first = &document.devices[0];
        let facts = [&first.pci, &first.uuid, &first.architecture].map(|fact| fact.as_deref().unwrap());
        assert_eq!(facts, ["0000:63:00.0", &format!("GPU-{:016x}", 1801979520617338022_u64), "gfx90a"]);
        assert_eq!(document.links.len(), 56);
        for link in &document.links {
            let same_hive = (link.from < "hip:4".into()) == (link.to < "hip:4".into());
            assert_eq!((link.class, link.lanes), if same_hive { (Xgmi, Some(1)) } else { (CrossSocket, None) });
        }
    }
}

#[test]
fn gpus_that_only_kfd_shows_are_not_taken_for_none() {
    let tree = Tree::new();
    tree.kfd_gpu(1, 0x1300, 0).kfd_gpu(2, 0x2300, 0);
    let document = TestEnv::default().with("P2PBENCH_SYSFS", tree.root()).measure("topo", 3);
    assert!(document.devices.len() == 2 && document.summary.contains("2 AMD GPUs cannot be used"), "{document:#?}");
}
