//! Collectives through the NVSwitch, by name, as a candidate of `auto`, and in `check`.

use crate::standin::{ANY, Effect, Fabric, Fault, Gpu, Machine, Via};
use crate::{SWEEP, assert_spoiled, wide};
use itertools::Itertools;
use p2pbench::model::wire::{Document, Measurement};
use p2pbench::model::{Mechanism, Severity, Sharing, Status};
use std::time::Duration;

const OPS: &str = "--op allreduce,allgather,reduce-scatter";

fn switched(gpus: usize) -> Machine {
    Machine::nvidia(gpus).fabric(Fabric::Nvswitch)
}

fn algorithms(rows: &[Measurement]) -> Vec<&str> {
    rows.iter().map(|row| row.details.algorithm.as_deref().unwrap()).collect()
}

#[test]
fn every_operation_is_right_at_odd_sizes_in_and_out_of_place_under_random_delays() {
    let machine = Machine::of([wide(Gpu::nvidia()); 3]).fabric(Fabric::Nvswitch).jitter(Duration::from_micros(30));
    for place in ["", "--in-place --launch stream"] {
        let rows = machine.env().verified(&format!("{SWEEP} --algo multicast {OPS} --sizes 4,36,5004 {place}"));
        assert_eq!(algorithms(&rows), ["multicast"; 9]);
        assert!(rows.iter().all(|row| row.settings.sharing == Some(Sharing::Vmm)));
    }
    let calls = |name| machine.calls(name).len();
    assert_eq!([calls("cuMulticastCreate"), calls("cuMulticastBindMem"), calls("cuMulticastUnbind")], [6, 18, 18]);
    assert_eq!(calls("cuMemRelease"), calls("cuMemCreate") + calls("cuMemImportFromShareableHandle") + 6);
}

#[test]
fn every_type_and_reduction_that_multimem_has_is_right_also_by_fabric_handles() {
    let machine = switched(3).imex();
    let args = "--algo multicast --sharing fabric --sizes 1028 --dtype f16,bf16,i32 --reduce sum,min,max";
    let rows = machine.env().verified(&format!("{SWEEP} {args}"));
    assert!(rows.len() == 9 && rows.iter().all(|row| row.settings.sharing == Some(Sharing::Fabric)));
}

#[test]
fn what_multicast_cannot_do_is_refused_with_the_cause() {
    for (machine, args, words) in [
        (Machine::nvidia(2), "", "cuda:0 has no multicast"),
        (Machine::amd(2), "", "hip:0 has no multicast"),
        (switched(2).cuda_version(12020), "", "CUDA 12.3 or later"),
        (switched(2), "--ranks 3", "every rank on a GPU of its own"),
        (switched(2), "--sharing ipc", "cannot use IPC"),
        (switched(2), "--op alltoall", "only allreduce, allgather and reduce-scatter"),
        (switched(2), "--reduce max", "can only sum f32"),
        (switched(2), "--memory host", "only device memory"),
        (switched(2), "--dtype f16", "no less than 4 bytes"),
    ] {
        let size = if args.contains("f16") { 6 } else { 1024 };
        let document = machine.env().measure(&format!("{SWEEP} --algo multicast --sizes {size} {args}"), 3);
        assert_spoiled(&document.results[0], Status::Unsupported, &[words]);
        assert!(machine.calls("cuMulticastCreate").is_empty());
    }
}

#[test]
fn auto_takes_it_only_where_it_is_faster() {
    let sweep = format!("{SWEEP} --op allgather --sizes 1K,72K");
    // Only multicast sends its data once for both peers.
    let slow_link = |via| Fault::link(ANY, ANY, via, Effect::Rate(1_000_000_000));
    let rows = [Via::KernelWrite, Via::KernelRead]
        .map(slow_link)
        .into_iter()
        .fold(switched(3), Machine::with)
        .env()
        .verified(&sweep);
    assert!(algorithms(&rows)[0] != "multicast" && algorithms(&rows)[1] == "multicast", "{rows:#?}");
    assert!(rows.iter().all(|row| row.settings.sharing.is_none()), "the choice must not change the case's settings");
    let slow_switch = switched(3).with(Fault::call("multimem", Effect::Rate(1_000_000_000)));
    assert!(!algorithms(&slow_switch.env().verified(&sweep)).contains(&"multicast"));
    assert!(!slow_switch.calls("multicast_gather").is_empty());
    for (machine, args) in [(switched(2), ""), (switched(3), "--sharing ipc")] {
        machine.env().verified(&format!("{SWEEP} --sizes 64K {args}"));
        assert!(machine.calls("cuMulticastCreate").is_empty());
    }
}

fn faults() -> [(Fault, &'static str); 5] {
    [
        (Fault::call("multimem", Effect::WrongData).on(1), "got wrong data"),
        (Fault::call("cuMulticastBindMem", Effect::Error(802)), "could not bind its memory to the multicast object"),
        (Fault::call("cuMulticastAddDevice", Effect::Hang).on(2), "trying to join the multicast object"),
        (Fault::call("multicast_reduce_f32", Effect::Error(715)), "(715)"),
        (Fault::call("cuMulticastUnbind", Effect::Crash).on(0), "release its memory"),
    ]
}

#[track_caller]
fn assert_only_a_finding(document: &Document, words: &str) {
    let finding = document.findings.iter().exactly_one().unwrap();
    assert_eq!((finding.kind.as_str(), finding.severity), ("multicast-failed", Severity::Unmeasured));
    assert!(
        document.summary.contains(words) && finding.advice.as_ref().unwrap().contains("NCCL_NVLS_ENABLE=0"),
        "{finding:#?}"
    );
}

#[test]
fn its_failure_under_auto_is_a_finding_and_the_other_algorithms_give_every_figure() {
    for (fault, words) in faults() {
        let document = switched(3).with(fault).env().measure(&format!("{SWEEP} --sizes 64K --timeout 1s"), 3);
        assert_only_a_finding(&document, words);
        assert!(document.complete && document.results.len() == 1 && document.results[0].verified);
        assert_ne!(algorithms(&document.results), ["multicast"]);
    }
}

#[test]
fn its_failure_fails_the_run_that_names_it() {
    let [(fault, words), ..] = faults();
    let document = switched(3).with(fault).env().measure(&format!("{SWEEP} --sizes 1K --algo multicast"), 1);
    assert_spoiled(&document.results[0], Status::Corrupt, &[words]);
}

fn multicast_row(document: &Document) -> &Measurement {
    document.results.iter().filter(|row| row.settings.mechanism == Some(Mechanism::Multicast)).exactly_one().unwrap()
}

#[test]
fn check_has_one_row_for_all_gpus_whose_failure_alone_is_no_verdict_on_the_machine() {
    let document = switched(3).env().measure("check", 0);
    assert!(multicast_row(&document).verified && multicast_row(&document).devices.len() == 3);
    assert_eq!(document.summary, "peer access and host route verified for all 6 ordered pairs; multicast verified");

    let [(fault, words), ..] = faults();
    let machine = switched(2).with(fault);
    let document = machine.env().measure("check", 3);
    assert_only_a_finding(&document, words);
    assert_spoiled(multicast_row(&document), Status::Skipped, &["multicast failed", words]);
    machine.env().run("check --allow multicast-failed").expect(0).says("allowed: multicast");
}

#[test]
fn a_broken_link_still_fails_the_run_that_multicast_meets_it_in() {
    let machine = switched(3).with(Fault::link(0, 1, Via::KernelWrite, Effect::WrongData));
    let document = machine.env().measure(&format!("{SWEEP} --sizes 64K"), 1);
    assert_eq!(document.results[0].status, Status::Corrupt);
    assert!(!machine.calls("multicast_reduce_f32").is_empty());
    assert!(document.findings.iter().all(|finding| finding.kind != "multicast-failed"));
}
