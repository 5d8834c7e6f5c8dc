//! `sweep --algo ccl`, against the stand-in for NCCL and RCCL.

use crate::standin::{Effect, Fault, Gpu, Machine};
use crate::{OPS, SWEEP, assert_all_spoiled, assert_route, assert_spoiled};
use p2pbench::model::wire::Measurement;
use p2pbench::model::{Algo, Route, Status};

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
        assert!(!rows.is_empty());
        assert!(rows.iter().all(|row| row.verified && row.details.algorithm.as_deref() == Some(title)), "{rows:#?}");
    }
}

#[test]
fn one_wrong_word_on_one_rank_is_caught_in_every_operation() {
    let calls = ["ncclAllReduce", "ncclAllGather", "ncclReduceScatter", "ncclBroadcast", "ncclAlltoAll", "ncclRecv"];
    let plant = |machine: Machine, call| machine.with(Fault::call(call, Effect::WrongWord(100)).on(1));
    let rows = sweep(calls.into_iter().fold(Machine::nvidia(2), plant), &format!("--op {OPS}"), 1);
    assert_eq!(rows.len(), calls.len());
    assert_all_spoiled(&rows, Status::Corrupt, &["cuda:1", "at offset 100"]);
}

#[test]
fn reduce_gather_and_scatter_are_right_at_any_root_in_old_and_new_libraries() {
    for (version, in_place) in [(23203, ""), (23203, "--in-place"), (21805, ""), (21805, "--in-place")] {
        let machine = Machine::nvidia(3).ccl_version(version);
        let args =
            format!("{SWEEP} --sizes 1004 --op reduce,gather,scatter,broadcast --root 0,2 --algo ccl {in_place}");
        let roots: Vec<_> = machine.env().verified(&args).iter().map(|row| row.settings.root).collect();
        assert_eq!(roots, [None, Some(2)].repeat(4));
        assert_eq!(machine.calls("ncclGather").is_empty(), version < 22800);
    }
    Machine::nvidia(2).env().run("sweep --op reduce --root 2").expect(2).says("--root 2 is not among the 2 ranks");
}

const TYPES: &str = "i8,u8,i32,u32,i64,u64,f16,f32,f64,bf16,f8e4m3,f8e5m2";

#[test]
fn one_wrong_word_is_caught_at_the_root_and_in_every_type() {
    let calls = ["ncclReduce", "ncclGather", "ncclScatter"];
    let plant = |machine: Machine, call| machine.with(Fault::call(call, Effect::WrongWord(100)).on(1));
    let machine = || calls.into_iter().fold(Machine::nvidia(2), plant);
    let args = format!("{SWEEP} --algo ccl --sizes 1K --root 1");
    for (axes, count) in [("--op reduce,gather,scatter".into(), 3), (format!("--op reduce -o avg -d {TYPES}"), 12)] {
        let rows = machine().env().measure(&format!("{args} {axes}"), 1).results;
        assert_eq!(rows.len(), count);
        assert_all_spoiled(&rows, Status::Corrupt, &["cuda:1", "at offset 10"]);
    }
}

#[test]
fn what_our_kernels_lack_goes_to_the_library_or_is_refused() {
    let machine = Machine::nvidia(2);
    let by = |args: &str, code| machine.env().measure(&format!("{SWEEP} --sizes 1K {args}"), code).results;
    let algos = |args| by(args, 0).iter().map(|row| row.settings.algo.unwrap()).collect::<Vec<_>>();
    assert_eq!(algos("--dtype f32,f64"), [Algo::Auto, Algo::Ccl]);
    assert_eq!(algos("--reduce prod --algo auto,ccl"), [Algo::Ccl]);
    assert_eq!(algos("--op broadcast,gather --root 1"), [Algo::Ccl, Algo::Ccl]);
    assert_spoiled(&by("--algo direct --dtype i8", 3)[0], Status::Unsupported, &["have no i8", "--algo ccl"]);
    assert_spoiled(&by("--algo ring --op scatter", 3)[0], Status::Unsupported, &["have no scatter"]);
}

#[test]
fn what_a_library_or_a_gpu_is_too_old_for_is_unsupported() {
    for (machine, args, why) in [
        (Machine::nvidia(2).ccl_version(22304), "--dtype f8e4m3", "NCCL 2.23.4 has no f8e4m3"),
        (Machine::nvidia(2).ccl_version(21003), "--reduce mulsum", "NCCL 2.10.3 has no mulsum"),
        (Machine::of([(); 2].map(|()| Gpu { architecture: "sm_80", ..Gpu::nvidia() })), "--dtype f8e5m2", "sm_90"),
        (Machine::amd(2), "--dtype f8e4m3 --reduce avg", "cannot be verified"),
    ] {
        assert_spoiled(&sweep(machine, args, 3)[0], Status::Unsupported, &[why]);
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
