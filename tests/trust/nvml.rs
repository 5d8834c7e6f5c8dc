//! What only NVML can tell, through a stand-in for it.

use crate::common::TestEnv;
use crate::standin::{Gpu, Machine, built};
use crate::{finding, kinds, way};
use p2pbench::model::LinkClass::{CrossSocket, Nvlink, PcieHost};
use p2pbench::model::{Pcie, Severity, Status};

/// A BAR as large as the memory, the default compute mode, and no process.
const PLAIN: &str = "256 0 0";

/// `gpus` are the lines of tests/standin/nvml, less their addresses.
fn with_nvml(machine: &Machine, gpus: &[String]) -> TestEnv {
    let lines: Vec<_> = gpus.iter().enumerate().map(|(gpu, line)| format!("{} {line}", machine.pci(gpu))).collect();
    machine.env().with("LD_LIBRARY_PATH", built("")).with("STANDIN_NVML", lines.join("\n"))
}

fn links(end: &str, count: usize) -> String {
    format!("{PLAIN}{}", format!(" {end}").repeat(count))
}

#[test]
fn links_through_nvswitch_are_counted_and_one_that_is_down_is_named() {
    let machine = Machine::nvidia(3);
    let gpus = [links("switch", 18), links("switch", 18), links("switch", 17) + " down"];
    let document = with_nvml(&machine, &gpus).measure("topo", 1);
    assert_eq!(["cuda:1", "cuda:2"].map(|to| way(&document, "cuda:0", to)), [(Nvlink, Some(18)), (Nvlink, Some(17))]);
    let missing = finding(&document, "missing-nvlink");
    assert!(missing.message.starts_with("cuda:2: 17 of 18 NVLinks"), "{missing:?}");
    assert_eq!(document.host.drivers["nvidia"], "570.1.2");
}

#[test]
fn each_gpu_has_its_serial_number_vbios_and_links_to_the_switch() {
    let document =
        with_nvml(&Machine::nvidia(2), &[links("switch", 18), links("switch", 18) + " geforce=1"]).measure("topo", 0);
    let facts = document.devices.iter().map(|gpu| (gpu.serial.as_deref(), gpu.vbios.as_deref(), gpu.nvswitch_links));
    let vbios = Some("96.00.74.00.01");
    assert_eq!(Vec::from_iter(facts), [(Some("1652923000000"), vbios, Some(18)), (None, vbios, Some(18))]);
}

#[test]
fn bridged_cards_are_matched_by_address_and_may_leave_ports_unused() {
    let machine = Machine::nvidia(4);
    let gpus = [1, 0, 3, 2].map(|partner| links(&machine.pci(partner), 12) + &" down".repeat(6));
    let document = with_nvml(&machine, &gpus).with("CUDA_VISIBLE_DEVICES", "3,0,2").measure("topo", 0);
    assert_eq!(document.devices[0].pci, Some(machine.pci(3)));
    assert_eq!(["cuda:1", "cuda:2"].map(|to| way(&document, "cuda:0", to)), [(PcieHost, Some(16)), (Nvlink, Some(12))]);
    assert!(!kinds(&document).contains(&"missing-nvlink"), "{:#?}", document.findings);
}

#[test]
fn without_sysfs_nvml_still_gives_classes_widths_bars_and_processes() {
    let machine = Machine::nvidia(2);
    let env = with_nvml(&machine, &[PLAIN.into(), "32 0 2".into()]).with("P2PBENCH_SYSFS", "absent");
    let document = env.measure("topo", 0);
    assert_eq!(way(&document, "cuda:1", "cuda:0"), (CrossSocket, Some(8)));
    let pcie =
        Pcie { generation: Some(1), max_generation: Some(5), width: Some(8), max_width: Some(8), ..Pcie::default() };
    assert_eq!((document.devices[1].pcie, document.devices[1].other_processes), (Some(pcie), Some(2)));
    assert_eq!(kinds(&document), ["small-bar", "busy-gpu", "no-pci-sysfs"]);
    assert_eq!(finding(&document, "small-bar").devices, ["cuda:1"]);
}

#[test]
fn nvml_that_hangs_costs_only_its_own_answers() {
    let machine = Machine::nvidia(2);
    let document = with_nvml(&machine, &[]).with("STANDIN_NVML", "hang").measure("topo --timeout 300ms", 0);
    assert!(finding(&document, "no-nvml").message.contains("NVML did not start within"));
    assert_eq!(way(&document, "cuda:0", "cuda:1"), (PcieHost, Some(16)));
}

#[test]
fn peer_access_denied_across_nvlink_fails() {
    let machine = Machine::nvidia(2).without_peer_access();
    let document = with_nvml(&machine, &[links("switch", 18), links("switch", 18)]).measure("check", 1);
    assert_eq!(finding(&document, "peer-access-denied").severity, Severity::Fail);
    assert_eq!(document.summary, "the driver denies peer access from cuda:0 to cuda:1, although nvlink joins them");
}

#[test]
fn a_gpu_for_one_process_only_is_checked_against_the_host() {
    let machine = Machine::of([Gpu::nvidia()]);
    let document = with_nvml(&machine, &["256 3 0".into()]).measure("check", 0);
    for row in &document.results {
        assert_eq!(row.status, if row.devices[0] == row.devices[1] { Status::Unsupported } else { Status::Ok });
    }
    assert_eq!(document.summary, "host route verified");
}
