//! Which GPUs a job takes, and what it says of those that it cannot use.

use crate::standin::{Effect, Fault, Gpu, Machine};
use crate::{LATENCY, assert_all_spoiled, assert_spoiled};
use p2pbench::model::Status;
use p2pbench::model::wire::Document;

fn addresses(document: &Document) -> Vec<String> {
    document.devices.iter().filter_map(|device| device.pci.clone()).collect()
}

#[test]
fn masks_renumber_the_gpus_and_the_coverage_counts_the_hidden() {
    for (machine, mask) in [(Machine::nvidia(4), "CUDA_VISIBLE_DEVICES"), (Machine::amd(4), "ROCR_VISIBLE_DEVICES")] {
        let document = machine.env().with(mask, "3,1").measure(LATENCY, 0);
        assert_eq!(addresses(&document), [machine.pci(3), machine.pci(1)]);
        assert!(document.coverage.starts_with("2 of 4 GPUs visible"), "{}", document.coverage);
    }
}

#[test]
fn cores_never_stand_in_for_gpus_that_are_all_hidden() {
    let machine = Machine::nvidia(2);
    let ended = machine.env().with("CUDA_VISIBLE_DEVICES", "").run(&format!("{LATENCY} --format json"));
    assert!(ended.expect(3).says("CUDA_VISIBLE_DEVICES").document().results.is_empty());
}

#[test]
fn display_gpus_and_further_partitions_are_left_out_by_default() {
    let partition = |first| Gpu { architecture: "gfx942", part_of: Some(first), ..Gpu::amd() };
    let display = Gpu { integrated: true, ..Gpu::amd_on_pcie("gfx1036") };
    let machine = Machine::of([partition(0), partition(0), partition(2), partition(2), display]);
    assert_eq!(addresses(&machine.env().measure(LATENCY, 0)), [machine.pci(0), machine.pci(2)]);
}

#[test]
fn a_broken_runtime_is_named_and_the_other_vendor_is_still_measured() {
    let both = || Machine::of([Gpu::nvidia(), Gpu::amd(), Gpu::amd()]);
    for (machine, cause) in [
        (both().cuda_version(11020), "too old: it has CUDA 11.2"),
        (both().with(Fault::call("cuInit", Effect::Error(803))), "cuInit"),
        (both().with(Fault::call("cuInit", Effect::Crash)), "crashed"),
    ] {
        let rows = machine.env().run(&format!("{LATENCY} --format json")).expect(3).says(cause).document().results;
        assert!(rows.len() == 2 && rows.iter().all(|row| row.verified), "{rows:#?}");
    }
}

#[test]
fn a_runtime_that_never_starts_is_given_up_on() {
    let machine = Machine::amd(2).with(Fault::call("hipInit", Effect::Hang));
    machine.env().run("latency --timeout 100ms").expect(3).says("did not start within");
}

#[test]
fn a_driver_that_cannot_tell_of_mps_still_works() {
    let machine = Machine::nvidia(1).cuda_version(11040);
    machine.env().verified(LATENCY);
}

#[test]
fn a_gpu_before_volta_is_unsupported() {
    let machine = Machine::of([Gpu { architecture: "sm_61", ..Gpu::nvidia() }; 2]);
    assert_spoiled(&machine.env().measure(LATENCY, 3).results[0], Status::Unsupported, &["sm_61 is too old"]);
}

#[test]
fn a_gpu_with_no_memory_left_is_skipped() {
    let machine = Machine::of([Gpu::nvidia(), Gpu { memory_bytes: 4096, ..Gpu::nvidia() }]);
    let rows = machine.env().measure(LATENCY, 3).results;
    assert_all_spoiled(&rows, Status::Skipped, &["cuda:1", "out of memory"]);
}

#[test]
fn every_stream_gets_a_hardware_queue_however_few_the_environment_allows() {
    for (machine, variable) in
        [(Machine::amd(6), "GPU_MAX_HW_QUEUES"), (Machine::nvidia(3), "CUDA_DEVICE_MAX_CONNECTIONS")]
    {
        machine.env().with(variable, "1").verified("bandwidth --pattern all-to-all --sizes 4K --samples 1");
        assert!(machine.take_violations().is_empty());
    }
}
