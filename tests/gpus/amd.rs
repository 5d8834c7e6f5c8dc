//! What differs between AMD's architectures.

use crate::standin::{Gpu, Machine};
use crate::{LATENCY, SWEEP, assert_all_spoiled, assert_route, assert_spoiled, wide};
use p2pbench::model::{FlagMemory, Route, Status};

#[test]
fn every_architecture_gets_its_own_code_object() {
    let architectures =
        "gfx906 gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1031 gfx1100 gfx1101 gfx1102 gfx1150 gfx1151 gfx1200 gfx1201";
    let machine = Machine::of(architectures.split(' ').map(Gpu::amd_on_pcie));
    let document = machine.env().measure(&format!("{SWEEP} --sizes 1K"), 0);
    let reported: Vec<_> = document.devices.iter().filter_map(|device| device.architecture.as_deref()).collect();
    assert_eq!(reported.join(" "), architectures);
}

#[test]
fn another_architecture_is_told_how_to_add_it_and_the_rest_are_measured() {
    let machine = Machine::of([Gpu::amd(), Gpu::amd(), Gpu::amd_on_pcie("gfx1010")]);
    let rows = machine.env().measure(LATENCY, 3).results;
    assert_eq!(rows.len(), 6);
    for row in rows {
        if row.devices.contains(&"hip:2".into()) {
            assert_spoiled(&row, Status::Unsupported, &["no kernels for gfx1010", "kernels/build"]);
        } else {
            assert!(row.verified);
        }
    }
}

#[test]
fn the_memory_that_peers_touch_is_what_the_result_says() {
    let kinds = [FlagMemory::Uncached, FlagMemory::FineGrained];
    for (architecture, flag, kind) in [
        ("gfx942", "", FlagMemory::Uncached),
        ("gfx90a", "", FlagMemory::FineGrained),
        ("gfx942", "--flag-memory fine-grained", FlagMemory::FineGrained),
        ("gfx90a", "--flag-memory uncached", FlagMemory::Uncached),
    ] {
        let machine = Machine::of([Gpu { architecture, ..Gpu::amd() }; 2]);
        let rows = machine.env().verified(&format!("{LATENCY} {flag}"));
        assert!(rows.iter().all(|row| row.settings.flag_memory == Some(kind)));
        assert_eq!(kinds.map(|other| !machine.calls(&other.to_string()).is_empty()), kinds.map(|other| other == kind));
    }
}

#[test]
fn two_architectures_each_keep_their_kind_of_memory_and_the_result_claims_neither() {
    let machine = Machine::of(["gfx942", "gfx90a"].map(Gpu::amd_on_pcie));
    assert_eq!(machine.env().verified(&format!("{SWEEP} --sizes 1K"))[0].settings.flag_memory, None);
    assert_eq!(["uncached", "fine-grained"].map(|kind| machine.calls(kind)[0].gpu), [Some(0), Some(1)]);
}

#[test]
fn pcie_cards_get_fine_grained_memory_whatever_the_environment_says() {
    let machine = Machine::of([Gpu::amd_on_pcie("gfx1100"); 2]);
    assert_route(&machine.env().with("HSA_FORCE_FINE_GRAIN_PCIE", "0").verified(LATENCY), Route::Peer);
}

#[test]
fn where_a_flag_can_overtake_its_data_only_packets_are_sent_and_no_link_is_blamed() {
    let machine = Machine::of([wide(Gpu::amd_on_pcie("gfx1100")); 3]);
    let env = machine.env();
    let rows = env.verified(&format!("{SWEEP} --sizes 1K,96K"));
    assert!(rows.iter().all(|row| matches!(row.details.algorithm.as_deref(), Some("packet" | "sentinel"))));
    for args in [format!("{SWEEP} --sizes 1K --algo direct,staged"), format!("{LATENCY} --sizes 64 --packet none")] {
        assert_all_spoiled(&env.measure(&args, 3).results, Status::Unsupported, &["packet"]);
    }
    env.verified(&format!("{SWEEP} --sizes 1K --algo staged --route host"));
}

#[test]
fn cards_without_serial_numbers_are_told_apart() {
    let machine = Machine::of([Gpu { has_serial: false, ..Gpu::amd_on_pcie("gfx1030") }; 2]);
    let document = machine.env().measure(LATENCY, 0);
    assert_route(&document.results, Route::Peer);
    assert!(document.devices.iter().all(|device| device.uuid.is_none()));
}

#[test]
fn uncached_memory_is_refused_only_where_hip_would_silently_give_another_kind() {
    let machine = || Machine::of([Gpu::amd_on_pcie("gfx1201"); 2]);
    let args = format!("{LATENCY} --flag-memory uncached");
    machine().env().verified(&args);
    let rows = machine().hip_version(70_152_802).env().measure(&args, 3).results;
    assert_spoiled(&rows[0], Status::Unsupported, &["uncached memory on gfx1201 needs HIP 7.2", "this is 7.1"]);
}

#[test]
fn gfx950_gets_uncached_host_memory_or_is_not_measured() {
    let machine = || Machine::of([Gpu { architecture: "gfx950", ..Gpu::amd() }; 2]);
    machine().env().verified(&format!("{LATENCY} --route host"));
    machine().env().verified("bandwidth --pattern host --sizes 4K --samples 1");
    let rows = machine().hip_version(60_342_134).env().measure(LATENCY, 3).results;
    assert_spoiled(&rows[0], Status::Unsupported, &["uncached host memory for gfx950 needs HIP 7.0"]);
}

#[test]
fn a_near_relative_of_a_built_target_is_told_how_to_pass_for_it() {
    let rows = Machine::of([Gpu::amd_on_pcie("gfx1032"); 2]).env().measure(LATENCY, 3).results;
    assert_spoiled(&rows[0], Status::Unsupported, &["no kernels for gfx1032", "HSA_OVERRIDE_GFX_VERSION=10.3.0"]);
}

#[test]
fn over_xgmi_older_gpus_too_read_and_write_each_others_buffers() {
    let machine = Machine::of([Gpu { architecture: "gfx908", ..wide(Gpu::amd()) }; 3]);
    machine.env().verified(&format!("{SWEEP} --sizes 64K"));
    assert!(!machine.calls("direct_sum_f32_4").is_empty());
    machine.env().verified(&format!("{LATENCY} --devices 0,1 --sizes 64 --packet none"));
}
