//! Links and drivers that misbehave. Each fault must be named, get no figure, and leave the other pairs measured.

use crate::standin::{ANY, Effect, Fault, HOST, Machine, Via};
use crate::{LATENCY, SIGNAL, SWEEP, assert_spoiled};
use p2pbench::model::Status;
use p2pbench::model::wire::Measurement;
use std::time::Duration;

fn writes(effect: Effect) -> Fault {
    Fault::link(0, 1, Via::KernelWrite, effect)
}

/// The first row of three GPUs, which is that of GPUs 0 and 1. All pairs with GPU 2 must be right.
#[track_caller]
fn first_pair(machine: Machine, args: &str) -> Measurement {
    let mut rows = machine.env().measure(args, 1).results;
    let others: Vec<_> = rows.iter().filter(|row| row.devices.iter().any(|device| device.ends_with('2'))).collect();
    assert!(others.len() == 4 && others.iter().all(|row| row.verified), "{rows:#?}");
    rows.remove(0)
}

#[test]
fn lost_writes_time_out_and_the_host_route_still_works() {
    let machine = Machine::nvidia(3).with(writes(Effect::Lost));
    machine.env().verified(&format!("{LATENCY} --devices 0,1 --route host"));
    assert_spoiled(&first_pair(machine, LATENCY), Status::Timeout, &["cuda:0", "cuda:1"]);
    assert_spoiled(&first_pair(Machine::amd(3).with(writes(Effect::Lost)), SIGNAL), Status::Timeout, &["hip:1"]);
}

#[test]
fn a_link_that_dies_costs_one_timeout_however_many_launches_are_queued() {
    // What is still queued when the wait expires takes a third of a second to drain.
    let slow_launches = Fault::call("packet_reduce_f32_2", Effect::Latency(Duration::from_millis(20))).on(1);
    // Both ways, so that each GPU has a wait of its own to report.
    let dying = Fault::link(ANY, ANY, Via::KernelWrite, Effect::Lost).after(20);
    let machine = Machine::nvidia(2).with(dying).with(slow_launches);
    let rows = machine.env().measure("sweep --algo packet --sizes 8 --batch 25 --samples 1 --timeout 2s", 1).results;
    assert_spoiled(&rows[0], Status::Timeout, &["cuda:1", "waited for cuda:0"]);
    assert!(machine.calls("packet_reduce_f32_2").len() > 50);
}

#[test]
fn wrong_payloads_and_wrong_flags_are_corrupt() {
    for (effect, args) in [
        (Effect::WrongData, format!("{LATENCY} --sizes 64 --packet ll8")),
        (Effect::WrongData, format!("{LATENCY} --sizes 64 --packet none")),
        (Effect::Overtaken, format!("{LATENCY} --sizes 64 --packet none")),
        (Effect::WrongFlags, LATENCY.into()),
        (Effect::WrongFlags, SIGNAL.into()),
    ] {
        let row = first_pair(Machine::nvidia(3).with(writes(effect)), &args);
        assert_spoiled(&row, Status::Corrupt, &["cuda:1", "got wrong data", "expected"]);
    }
}

#[test]
fn one_wrong_word_in_a_long_payload_is_found_at_its_offset() {
    // The first message goes to the second buffer, and packets take twice their payload. Plain data follows a flag's line.
    const SIZE: u64 = 40_016;
    for offset in [0, 32_768, SIZE - 8] {
        for (packet, in_memory) in [("ll8", 2 * (SIZE + offset)), ("ll16", 2 * (SIZE + offset)), ("none", 128 + offset)]
        {
            // The slot of rank 1 is the second of its region.
            let slot_bytes = if packet == "none" { 128 + SIZE } else { 4 * SIZE }.next_multiple_of(128);
            let machine = Machine::nvidia(2).with(writes(Effect::WrongWord(slot_bytes + in_memory)));
            let rows = machine.env().measure(&format!("{LATENCY} --sizes {SIZE} --packet {packet}"), 1).results;
            assert_spoiled(&rows[0], Status::Corrupt, &["cuda:1", &format!("at offset {offset} expected")]);
        }
    }
}

#[test]
fn a_packet_of_a_long_payload_that_is_read_wrong_only_once_is_corrupt() {
    let once = Fault::link(HOST, 1, Via::KernelRead, Effect::WrongData).after(20).once();
    let machine = Machine::nvidia(2).with(once);
    let rows = machine.env().measure(&format!("{LATENCY} --route host --sizes 4K --packet ll8"), 1).results;
    assert_spoiled(&rows[0], Status::Corrupt, &["cuda:1", "1 wrong word;"]);
}

#[test]
fn a_single_wrong_word_late_in_a_run_spoils_its_figure() {
    let machine = Machine::nvidia(2).with(writes(Effect::WrongData).after(700).once());
    let rows = machine.env().measure("sweep --sizes 256 --algo packet --batch 4 --samples 5", 1).results;
    assert_spoiled(&rows[0], Status::Corrupt, &["1 wrong word;"]);
}

#[test]
fn a_flag_that_overtakes_its_data_spoils_a_collective() {
    let machine = Machine::nvidia(2).with(writes(Effect::Overtaken));
    let rows = machine.env().measure(&format!("{SWEEP} --sizes 1K --algo staged"), 1).results;
    assert_spoiled(&rows[0], Status::Corrupt, &["cuda:1"]);
}

#[test]
fn a_slow_link_gets_its_own_slow_figure() {
    let machine = Machine::nvidia(2).with(writes(Effect::Latency(Duration::from_millis(2))));
    for row in machine.env().verified("latency --samples 2") {
        assert!(row.time_ns.unwrap().min.unwrap() > 0.8e6);
    }
}

#[test]
fn a_failed_export_or_import_names_its_step_and_call() {
    let export = Fault::call("hipIpcGetMemHandle", Effect::Error(1)).on(0).once();
    let words = ["hip:0", "export its memory", "hipIpcGetMemHandle: invalid argument"];
    assert_spoiled(&first_pair(Machine::amd(3).with(export), LATENCY), Status::Failed, &words);

    let import = Fault::link(0, 1, Via::Import, Effect::Error(17));
    let words = ["hip:1", "open the memory of hip:0", "hipIpcOpenMemHandle: invalid device pointer"];
    assert_spoiled(&first_pair(Machine::amd(3).with(import), LATENCY), Status::Failed, &words);
}

#[test]
fn a_gpu_that_is_taken_or_cannot_compile_is_unmeasured_and_not_a_failed_link() {
    for (call, code, status, advice) in [
        ("cuDevicePrimaryCtxRetain", 46, Status::Skipped, "compute mode"),
        ("cuModuleLoadData", 221, Status::Unsupported, "libnvidia-ptxjitcompiler"),
    ] {
        let machine = Machine::nvidia(2).with(Fault::call(call, Effect::Error(code)));
        assert_spoiled(&machine.env().measure(LATENCY, 3).results[0], status, &[call, advice]);
    }
}

#[test]
fn a_worker_that_crashes_or_loses_its_context_is_replaced() {
    for (effect, cause) in [(Effect::Crash, "was lost"), (Effect::Error(700), "illegal memory access")] {
        let row = first_pair(Machine::nvidia(3).with(writes(effect).after(5).once()), LATENCY);
        assert_spoiled(&row, Status::Failed, &["cuda:0", cause]);
    }
}

#[test]
fn a_call_that_never_returns_is_named() {
    let machine = Machine::nvidia(3).with(Fault::link(0, 1, Via::Import, Effect::Hang));
    let row = first_pair(machine, &format!("{LATENCY} --timeout 700ms"));
    assert_spoiled(&row, Status::Timeout, &["cuda:1", "open the memory of cuda:0"]);
}

#[test]
fn a_kernel_that_never_ends_is_named() {
    let machine = Machine::nvidia(3).with(Fault::call("bounce_relaxed", Effect::Hang).on(1).once());
    assert_spoiled(&first_pair(machine, &format!("{LATENCY} --timeout 700ms")), Status::Timeout, &["cuda:1"]);
}

#[test]
fn bad_copies_to_the_host_neither_hide_wrong_data_nor_invent_any() {
    for (fault, status, words) in [
        (Fault::link(1, HOST, Via::CopyEngine, Effect::Lost).after(1), Status::Failed, "without arriving"),
        (Fault::link(1, HOST, Via::CopyEngine, Effect::WrongData), Status::Corrupt, "to the host arrived changed"),
    ] {
        let machine = Machine::nvidia(2).with(writes(Effect::WrongData)).with(fault);
        let rows = machine.env().measure(&format!("{SWEEP} --sizes 1K"), 1).results;
        assert_spoiled(&rows[0], status, &["cuda:1", words]);
    }
}

#[test]
fn a_longer_timeout_also_gives_the_first_probe_longer() {
    let late = || {
        Machine::nvidia(2)
            .with(Fault::call("packet_reduce_f32_2", Effect::Latency(Duration::from_secs(1))).on(1).once())
    };
    let sweep = format!("{SWEEP} --algo packet --sizes 8");
    assert_spoiled(&late().env().measure(&sweep, 1).results[0], Status::Timeout, &["no answer within 250ms"]);
    late().env().verified(&format!("{sweep} --timeout 10m"));
}

#[test]
fn a_gpu_whose_writes_never_reach_the_host_is_named_without_waiting_for_the_deadline() {
    let machine = Machine::nvidia(2).with(Fault::link(1, HOST, Via::KernelWrite, Effect::Lost));
    let rows = machine.env().measure("latency --timeout 1h", 1).results;
    assert_spoiled(&rows[0], Status::Timeout, &["cuda:1", "host memory never arrived"]);
}
