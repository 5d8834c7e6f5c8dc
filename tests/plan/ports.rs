//! Port channels on stand-in GPUs: whose copies they are, and what happens when those go wrong.

use crate::harness::{on_cores, on_gpus, roomy, sweep};
use crate::notation::pair;
use crate::samples;
use crate::standin::{Effect, Fault, Gpu, Machine, Via};
use p2pbench::model::{Route, Status};
use serde_json::Value;
use std::time::Duration;

fn two_gpus() -> Machine {
    Machine::of([roomy(Gpu::nvidia()); 2])
}

/// Neither rank waits for its own copy.
fn exchange() -> Value {
    pair("sendrecv", [1, 1, 0], &["port signal P.1; port wait P.1; port pws i0 > Po0; port wait P"])
}

#[test]
fn data_goes_by_the_copy_engine_and_no_kernel_writes_to_a_peer() {
    let machine = two_gpus().with(Fault::link(0, 1, Via::KernelWrite, Effect::Lost));
    on_gpus(&machine, &exchange()).verified(&sweep("--sizes 1K"));
    for effect in [Effect::Lost, Effect::WrongData] {
        let machine = two_gpus().with(Fault::link(0, 1, Via::CopyEngine, effect));
        assert_eq!(on_gpus(&machine, &exchange()).measure(&sweep("--sizes 1K"), 1).results[0].status, Status::Corrupt);
    }
}

#[test]
fn ports_work_on_amd_on_one_gpu_and_through_the_host() {
    let wide = Gpu { multiprocessors: 7, ..roomy(Gpu::nvidia()) };
    for (machine, route) in [
        (Machine::of([roomy(Gpu::amd()); 3]), Route::Peer),
        (Machine::of([wide]), Route::Local),
        (Machine::of([wide]).mps(), Route::Local),
        (Machine::of([wide; 3]).without_peer_access(), Route::Host),
    ] {
        let rows = on_gpus(&machine, &samples::port_packet_allgather()).verified(&sweep("--sizes 960"));
        assert_eq!(rows[0].route, Some(route));
    }
}

#[test]
fn an_input_is_not_refilled_while_a_slow_copy_still_reads_it() {
    let slow = Fault::link(0, 1, Via::CopyEngine, Effect::Latency(Duration::from_millis(20)));
    let block = "port signal P.1; port wait P.1; port put i0 > Po0; port pws i1 > Po1; port wait P";
    on_gpus(&two_gpus().with(slow), &pair("sendrecv", [2, 2, 0], &[block])).verified(&sweep("--sizes 1K"));
}

#[test]
fn more_requests_than_the_queue_holds_all_arrive_and_batches_stay_short() {
    let share = |index| format!("pipeline 16 1: port put i0 > Po0 @{index}/2; barrier 0 2");
    let first = format!("signal P; wait P; barrier 0 2; {}; port signal P; port wait P", share(0));
    let plan = pair("sendrecv", [1, 1, 0], &[&first, &format!("barrier 0 2; {}", share(1))]);
    on_gpus(&two_gpus(), &plan).verified(&sweep("--sizes 9600"));

    let rows = on_cores(&exchange()).verified("sweep --plan plan.json --sizes 16 --samples 1 -n 999");
    assert_eq!(rows[0].time_ns.unwrap().batch, Some(100));
}

#[test]
fn blocks_that_post_neighbouring_copies_and_signals_together_get_all_their_data() {
    let block =
        |n| format!("port signal P.{n}; port wait P.{n}; port put i{n} > Po{n}; port signal P.{n}; port wait P.{n}");
    let plan = pair("sendrecv", [2, 2, 0], &[&block(0), &block(1)]);
    let slow_calls = Fault::call("cuMemcpyAsync", Effect::Latency(Duration::from_millis(1)));
    on_gpus(&two_gpus().with(slow_calls), &plan).verified(&sweep("--sizes 1K,1M"));
}

#[test]
fn a_proxy_that_fails_or_is_stuck_is_named() {
    // The first copies are the proxy's own warm-up, and those of the rank.
    let failing = Fault::call("cuMemcpyAsync", Effect::Error(1)).on(1).after(40);
    let stuck = Fault::link(1, 0, Via::CopyEngine, Effect::Latency(Duration::from_secs(60)));
    let plan = samples::port_alltoall();
    for (fault, status, expected) in [
        (failing, Status::Failed, "its proxy thread failed: cuMemcpyAsync"),
        (stuck, Status::Timeout, "the copies of its proxy thread did not finish"),
    ] {
        let machine = two_gpus().with(fault);
        let rows = on_gpus(&machine, &plan).measure(&sweep("--sizes 64K --timeout 1s"), 1).results;
        let reason = rows[0].reason.as_ref().unwrap();
        assert!(rows[0].status == status && reason.contains("cuda:1") && reason.contains(expected), "{reason}");
    }
}

#[test]
fn a_multiprocessor_is_kept_for_the_proxys_copies() {
    let machine = Machine::of([roomy(Gpu::nvidia())]);
    let ended = on_gpus(&machine, &samples::port_alltoall()).run(&sweep("--sizes 1K"));
    ended.expect(2).says("4 blocks on cuda:0, and only 3 can be resident at once beside the proxy's copies");
}
