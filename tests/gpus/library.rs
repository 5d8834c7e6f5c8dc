//! `sweep --algo ccl`, against the stand-in for NCCL and RCCL.

use crate::standin::{Effect, Fault, Gpu, Machine};
use crate::{OPS, SWEEP, assert_route, assert_spoiled};
use p2pbench::model::wire::Measurement;
use p2pbench::model::{Route, Status};

fn sweep(machine: Machine, args: &str, code: i32) -> Vec<Measurement> {
    machine.env().measure(&format!("{SWEEP} --algo ccl --sizes 1004 {args}"), code).results
}

#[test]
fn every_operation_type_and_reduction_is_right_by_either_vendors_library() {
    for (machine, args, title) in [
        (Machine::nvidia(3), format!("--op {OPS}"), "NCCL 2.32.3"),
        (Machine::amd(3), "--op allgather,reduce-scatter --in-place --launch stream".into(), "RCCL 2.32.3"),
        (Machine::amd(2).ccl_version(21805), "--dtype f16,bf16,i32 --reduce sum,min,max".into(), "RCCL 2.18.5"),
    ] {
        let rows = sweep(machine, &args, 0);
        assert!(rows.iter().all(|row| row.verified && row.details.algorithm.as_deref() == Some(title)), "{rows:#?}");
    }
}

#[test]
fn one_wrong_word_on_one_rank_is_caught_in_every_operation() {
    let calls = ["ncclAllReduce", "ncclAllGather", "ncclReduceScatter", "ncclBroadcast", "ncclRecv"];
    let plant = |machine: Machine, call| machine.with(Fault::call(call, Effect::WrongWord(100)).on(1));
    for row in sweep(calls.into_iter().fold(Machine::nvidia(2), plant), &format!("--op {OPS}"), 1) {
        assert_spoiled(&row, Status::Corrupt, &["cuda:1", "at offset 100"]);
    }
}

#[test]
fn buffers_are_registered_where_the_library_can() {
    for (how, call) in [("local", "ncclCommRegister"), ("symmetric", "ncclCommWindowRegister")] {
        let args = format!("--register {how}");
        assert!(sweep(Machine::nvidia(2), &args, 0)[0].verified);
        let declining = Machine::nvidia(2).with(Fault::call(call, Effect::Lost));
        assert_spoiled(&sweep(declining, &args, 3)[0], Status::Unsupported, &["declined"]);
        assert_spoiled(&sweep(Machine::nvidia(2).ccl_version(21805), &args, 3)[0], Status::Unsupported, &["too old"]);
    }
}

#[test]
fn what_no_library_can_do_is_unsupported_and_no_failure() {
    for (machine, why) in [
        (Machine::nvidia(2).without_ccl(), "install libnccl2"),
        (Machine::of([Gpu::nvidia(), Gpu::amd()]), "no library spans"),
        (Machine::nvidia(1), "without MPS"),
        (Machine::nvidia(1).mps().ccl_version(22803), "a GPU of its own"),
        (Machine::amd(1).ccl_version(22203), "a GPU of its own"),
    ] {
        assert_spoiled(&sweep(machine, "", 3)[0], Status::Unsupported, &[why]);
    }
    assert_route(&sweep(Machine::nvidia(1).mps(), "", 0), Route::Local);
}

#[test]
fn a_set_up_that_hangs_or_fails_is_named() {
    let machine = |effect| Machine::nvidia(2).with(Fault::call("ncclCommInitRank", effect).on(1));
    assert_spoiled(&sweep(machine(Effect::Hang), "--timeout 300ms", 1)[0], Status::Timeout, &["set up NCCL"]);
    assert_spoiled(&sweep(machine(Effect::Error(2)), "", 1)[0], Status::Failed, &["cuda:1", "ncclCommInitRank"]);
}

#[test]
fn an_asynchronous_error_ends_the_wait_for_a_stuck_collective() {
    let machine = Machine::nvidia(2)
        .with(Fault::call("gate", Effect::Hang).on(1))
        .with(Fault::call("ncclCommGetAsyncError", Effect::Error(6)).on(1));
    assert_spoiled(&sweep(machine, "--timeout 1h", 1)[0], Status::Failed, &["cuda:1", "ncclCommGetAsyncError", "(6)"]);
}

#[test]
fn a_call_that_blocks_until_its_work_is_done_does_not_deadlock_with_the_gate() {
    let machine = Machine::nvidia(2).with(Fault::call("ncclAllReduce", Effect::Blocks));
    assert!(sweep(machine, "--launch stream", 0)[0].verified);
}
