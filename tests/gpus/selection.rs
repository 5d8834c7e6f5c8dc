//! How `auto` chooses, and what a row tells of single operations.

use crate::standin::{ANY, Effect, Fault, Gpu, Machine, Via};
use crate::{SWEEP, assert_spoiled};
use p2pbench::model::{Samples, Status};
use std::time::Duration;

const DELAY: Duration = Duration::from_millis(20);

#[test]
fn auto_takes_whichever_algorithm_this_machine_runs_fastest() {
    // Only one rank is slowed, and not the one that reports: all must come to the same choice.
    for (slow, fast) in [("packet", "sentinel"), ("sentinel", "packet")] {
        let machine =
            Machine::nvidia(2).with(Fault::call(&format!("{slow}_reduce_f32_2"), Effect::Latency(DELAY)).on(1));
        let row = machine.env().verified("sweep --sizes 8 --batch 2 --samples 3").remove(0);
        assert_eq!((row.details.algorithm.as_deref(), row.details.candidates), (Some(fast), Some(2)));
        assert_eq!(row.time_ns.unwrap().samples, Some(3));
    }
}

#[test]
fn a_candidate_that_gives_wrong_data_fails_the_row_even_if_another_is_right_and_faster() {
    // Only direct and pull read from their peers.
    let machine = Machine::amd(3)
        .with(Fault::link(ANY, ANY, Via::KernelRead, Effect::WrongData))
        .with(Fault::call("direct_sum_f32_4", Effect::Latency(DELAY)));
    machine.env().verified(&format!("{SWEEP} --sizes 8K --algo packet,sentinel"));
    let rows = machine.env().measure(&format!("{SWEEP} --sizes 8K"), 1).results;
    assert_spoiled(&rows[0], Status::Corrupt, &["got wrong data", "with --algo direct"]);

    let machine = Machine::nvidia(2).with(Fault::call("packet_reduce_f32_2", Effect::Lost));
    let rows = machine.env().measure(&format!("{SWEEP} --sizes 8"), 1).results;
    assert_spoiled(&rows[0], Status::Corrupt, &["with --algo packet"]);
}

#[test]
fn one_stalled_operation_shows_in_full_among_single_operations() {
    let stall = 10 * DELAY;
    // Three launches come before the first sample, and one that moves no data before each batch.
    let stalled = Fault::call("packet_reduce_f32_2", Effect::Latency(stall)).on(1).after(14).once();
    let machine = Machine::nvidia(2).with(stalled);
    let row = machine.env().verified("sweep --algo packet --sizes 8 --batch 20 --samples 3 --warm-up 0").remove(0);
    let batches = row.time_ns.unwrap();
    let singles = row.single_ns.unwrap();
    assert_eq!((batches.batch, batches.samples), (Some(20), Some(3)));
    assert_eq!((singles.batch, singles.samples), (Some(1), Some(3 * 17)));
    assert_eq!(Samples::decode(&row.single_histogram.unwrap()).unwrap().timing(1), singles);
    let stall_ns = stall.as_nanos() as f64;
    assert!(singles.p999.unwrap() > 0.99 * stall_ns && singles.p50.unwrap() < stall_ns / 2.0, "{singles:?}");
    assert!(batches.max.unwrap() < stall_ns / 2.0, "{batches:?}");
}

#[test]
fn only_hopper_and_later_with_a_new_driver_take_dependent_launches() {
    for (architecture, version, expected) in [("sm_90", 12030, true), ("sm_90", 12020, false), ("sm_80", 12080, false)]
    {
        let machine = Machine::of([Gpu { architecture, ..Gpu::nvidia() }; 2]).cuda_version(version);
        machine.env().verified(&format!("{SWEEP} --sizes 1K --algo sentinel,direct,staged"));
        assert_eq!(!machine.calls("cuLaunchKernelEx").is_empty(), expected, "{architecture} {version}");
    }
}
