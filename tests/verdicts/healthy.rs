//! Machines that are as they were built, and must raise nothing.

use crate::standin::{ANY, Effect, Fabric, Fault, Gpu, HOST, Machine, Via};
use crate::{assert_ends, default_run, on_nvswitch, on_pcie, raised, slowed, slowed_gpu, small, with_links};
use itertools::iproduct;
use p2pbench::model::wire::Document;
use p2pbench::model::{LinkClass, Pattern};
use std::time::Duration;

#[track_caller]
fn passes(machine: &Machine) -> Document {
    let document = default_run(machine, "", 0);
    assert!(raised(&document).is_empty(), "{:#?}", document.findings);
    document
}

#[test]
fn a_sound_node_shows_each_share_its_counters_and_that_the_library_was_tested() {
    let machine = on_nvswitch(3).nvml(0, &(with_links(&[("switch", 18)]) + " replays=1 fabric=3"));
    let env = machine.env();
    let table = env.run("--samples 2 --output r.json").expect(0);
    let table = table
        .says("cuda:0 · 357 357")
        .says("nvlink x18, 79% of the nominal 450 GB/s")
        .says("79% of the nominal 31.5 GB/s");
    let table =
        table.says("cuda:0 40 1 PCIe replay").says("could not be read: fatal PCIe errors, correctable PCIe errors");
    table.says("Coverage: 3 of 3 GPUs visible; NCCL 2.32.3 was tested");
    let document = env.saved("r.json").unwrap();
    let sum = document.results.iter().find(|row| row.settings.summed == Some(true)).unwrap();
    assert_eq!((sum.details.nominal_gb_per_s, raised(&document)), (Some(1350.0), vec![]));
}

#[test]
fn a_slot_of_four_lanes_passes_with_its_cost_and_fails_acceptance() {
    let machine = slowed(slowed(slowed_gpu(on_pcie(3), 2, 6.2), HOST, 2, 6.2), 2, HOST, 6.2);
    machine.sysfs().set("12:00.0", "current_link_width", 4).set("00:02.1", "max_link_width", 4);
    let cost = "cuda:2 (0000:12:00.0) is in a slot of x4 and could use x16: it gets 25% of the PCIe rate";
    assert_ends(&passes(&machine), cost);
    assert_ends(&machine.env().measure("run acceptance --samples 1 --sizes 1M", 1), cost);
}

#[test]
fn links_that_save_power_while_idle_are_sound() {
    let machine = on_nvswitch(2).nvml(1, &with_links(&[("switch", 16), ("asleep", 2)]));
    machine.sysfs().set("0a:00.0", "current_link_speed", "2.5 GT/s PCIe");
    assert_eq!(passes(&machine).links[0].lanes, Some(18));
}

#[test]
fn three_cards_may_have_one_bridge_whether_or_not_nvml_shows_it() {
    passes(&on_pcie(3).fabric(Fabric::Bridges));
    let machine = on_pcie(3).fabric(Fabric::Bridges);
    let unseen = machine.env().with("LD_LIBRARY_PATH", "").measure("bandwidth --samples 2", 0);
    assert!(raised(&unseen).is_empty() && unseen.links.iter().all(|link| link.class == LinkClass::PcieHost));
}

#[test]
fn a_virtual_machine_may_split_evenly_but_one_slow_link_in_it_is_still_found() {
    let split = || {
        let across = iproduct!(0..4, 0..4).filter(|(from, to)| from / 2 != to / 2);
        let machine = across.fold(on_pcie(4), |machine, (from, to)| {
            let later = Fault::link(from, to, Via::KernelWrite, Effect::Latency(Duration::from_nanos(1300)));
            slowed(machine, from, to, 18.0).with(later)
        });
        [2, 3].into_iter().fold(machine, |machine, far| slowed(slowed(machine, HOST, far, 18.0), far, HOST, 18.0))
    };
    passes(&split());
    let document = slowed(split(), 3, 0, 13.0).env().measure("bandwidth --samples 2", 1);
    assert_ends(&document, "the link from cuda:3 to cuda:0 at 13.0 GB/s");
    assert_eq!(raised(&document), ["lagging-link"]);
}

#[test]
fn a_switch_that_the_hypervisor_hides_is_a_switch() {
    let hidden = with_links(&[("hidden", 12)]);
    let link = passes(&on_pcie(2).nvml(0, &hidden).nvml(1, &hidden)).links.remove(0);
    assert_eq!((link.class, link.lanes, link.nominal_gb_per_s), (LinkClass::Nvlink, Some(12), Some(300.0)));
}

#[test]
fn small_bars_and_a_translating_iommu_are_harmless_where_the_checks_pass() {
    for machine in [on_pcie(2), on_pcie(2).without_peer_access()] {
        for card in ["0a:00.0", "0e:00.0"] {
            machine.sysfs().iommu(card, "DMA-FQ").set(card, "resource", "0x100000 0x1fffff 0x0");
        }
        let kinds: Vec<_> = machine.env().measure("topo", 0).findings.into_iter().map(|finding| finding.kind).collect();
        assert!(["small-bar", "translating-iommu"].iter().all(|kind| kinds.contains(&kind.to_string())), "{kinds:?}");
        passes(&machine);
    }
}

#[test]
fn peers_that_are_slow_through_a_root_complex_show_their_share() {
    let document = passes(&slowed(on_pcie(2), ANY, ANY, 6.0));
    let pair = document.results.iter().find(|row| row.settings.pattern == Some(Pattern::Pairs)).unwrap();
    assert_eq!((100.0 * pair.gb_per_s.unwrap() / pair.details.nominal_gb_per_s.unwrap()).round(), 19.0);
}

#[test]
fn a_copy_engine_that_cannot_fill_a_link_is_judged_by_the_kernel() {
    passes(&Machine::of([small(Gpu::amd()); 2]).with(Fault::link(
        ANY,
        ANY,
        Via::CopyEngine,
        Effect::Rate(12_000_000_000),
    )));
}

#[test]
fn a_grace_host_link_is_held_to_c2c() {
    let machine = on_pcie(1).nvml(0, "0 0 c2c=10");
    assert_eq!(machine.env().measure("topo", 0).devices[0].nominal_host_gb_per_s, Some(447.12));
    assert_ends(&default_run(&machine, "", 1), "against 447 GB/s nominal");
}

#[test]
fn an_integrated_gpu_is_measured_where_it_is_the_only_one() {
    let document = passes(&Machine::of([Gpu { integrated: true, ..small(Gpu::nvidia()) }]));
    assert!(document.results.iter().all(|row| row.devices.contains(&"cuda:0".into())), "{:#?}", document.results);
}

#[test]
fn a_gpu_that_is_hidden_on_purpose_keeps_the_exit_code() {
    let machine = on_pcie(1);
    machine.sysfs().nvidia(&["00:07.1", "40:00.0"]).driver("40:00.0", "vfio-pci");
    machine.sysfs().nvidia(&["00:08.1", "50:00.0"]).driver("50:00.0", "nvidia");
    assert_eq!(passes(&machine).coverage, "1 of 3 GPUs visible; no GPU-to-GPU link tested");
}
