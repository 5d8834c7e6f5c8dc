//! The parts of a machine that the HTML report draws.

use crate::documents::*;
use itertools::Itertools;
use p2pbench::model::*;

/// Such as `Socket(0)[(cuda:0 cuda:1) cuda:2]; NVSwitch 4; 0 bridges`, where brackets are PCIe switches.
fn outline(document: &Document) -> String {
    fn branches(all: &[Branch]) -> String {
        let one = |branch: &Branch| match branch {
            Branch::Gpu(gpu) => gpu.id.id().unwrap().index.to_string(),
            Branch::Switch { branches: below, .. } => format!("({})", branches(below)),
        };
        all.iter().map(one).join(" ")
    }
    let wiring = Wiring::of(document);
    let roots = wiring.roots.iter().map(|root| format!("{:?}[{}]", root.place, branches(&root.branches))).join(" ");
    format!(
        "{roots}; NVSwitch {:?}; {} bridges",
        wiring.nvswitches.iter().map(Vec::len).collect_vec(),
        wiring.bridges.len()
    )
}

/// As `nvidia-smi topo -m` would tell of it.
fn with_links(gpus: usize, link: fn(u32, u32) -> (LinkClass, Option<u32>)) -> Document {
    let mut document = machine(gpus);
    document.devices.iter_mut().for_each(|gpu| gpu.numa_node = None);
    for own in document.links.iter_mut() {
        (own.class, own.lanes) = link(own.from.id().unwrap().index, own.to.id().unwrap().index);
    }
    document
}

#[test]
fn a_result_that_states_its_parts_is_drawn_from_them() {
    assert_eq!(outline(&hgx()), "Socket(0)[(0 1) (2 3)] Socket(1)[(4 5) (6 7)]; NVSwitch [8]; 0 bridges");
    let mut nested = machine(2);
    nested.devices[0].pcie_switches = Some(vec!["top".into(), "below".into()]);
    nested.devices[1].pcie_switches = Some(vec!["top".into()]);
    assert_eq!(outline(&nested), "NumaNode(0)[((0) 1)]; NVSwitch []; 1 bridges");
    nested.devices.iter_mut().for_each(|gpu| gpu.nvswitch_links = Some(18));
    assert!(outline(&nested).ends_with("NVSwitch [2]; 0 bridges"));
}

#[test]
fn the_parts_of_another_follow_from_the_classes_of_its_links() {
    use LinkClass::*;
    let tower = with_links(8, |from, to| match (from / 2 == to / 2, from / 4 == to / 4) {
        (true, _) if from < 2 => (Nvlink, Some(4)),
        (true, _) => (PcieSwitch, None),
        (false, true) => (PcieHost, None),
        (false, false) => (CrossSocket, None),
    });
    assert_eq!(outline(&tower), "SomeSocket(0)[0 1 (2 3)] SomeSocket(1)[(4 5) (6 7)]; NVSwitch []; 1 bridges");
    // Seven times twelve links are more than any GPU has; three times six are not.
    assert!(outline(&with_links(8, |_, _| (Nvlink, Some(12)))).ends_with("NVSwitch [8]; 0 bridges"));
    assert!(outline(&with_links(4, |_, _| (Nvlink, Some(6)))).ends_with("NVSwitch []; 6 bridges"));
    assert!(outline(&with_links(8, |_, _| (Xgmi, Some(1)))).ends_with("NVSwitch []; 28 bridges"));
}
