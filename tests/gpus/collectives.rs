//! Our collectives on many GPUs, with real block barriers and late stores.

use crate::standin::{ANY, Effect, Fabric, Fault, Gpu, MIB, Machine, Via};
use crate::{LATENCY, OPS, SIGNAL, SWEEP, assert_all_spoiled, assert_route, assert_spoiled, wide};
use p2pbench::model::{Route, Status};
use std::time::Duration;

/// The algorithms that support every operation.
const GENERAL_ALGOS: &str = "--algo packet,pull,direct,staged";
/// All that support allreduce.
const EVERY_ALGO: &str = "--algo packet,sentinel,pull,direct,staged,ring";

#[test]
fn unequal_gpus_agree_on_every_operation_under_random_delays() {
    let gpu = |multiprocessors, block_width| Gpu { multiprocessors, block_width, ..Gpu::nvidia() };
    let machine = Machine::of([gpu(3, 4), gpu(5, 1), gpu(4, 7)]).jitter(Duration::from_micros(100));
    let rows = machine.env().verified(&format!("{SWEEP} --op {OPS} {GENERAL_ALGOS} --sizes 44,150004"));
    assert!(rows.iter().all(|row| row.details.blocks.is_some_and(|blocks| blocks <= 3)));
    assert!(machine.calls("pipeline_f32").iter().any(|call| call.detail == "3x7"));
    for algos in ["--algo sentinel,ring --op allreduce,reduce-scatter", "--algo ring --op allgather,broadcast,sendrecv"]
    {
        machine.env().verified(&format!("{SWEEP} {algos} --sizes 44,150004"));
    }
}

#[test]
fn the_kernels_for_each_rank_count_are_right_where_there_is_a_thread_for_each_packet() {
    for (ranks, kernel_ranks) in [(2, 2), (3, 4), (6, 8), (8, 8)] {
        let gpu = Gpu { block_width: 32, ..Gpu::nvidia() };
        let machine = Machine::of(vec![gpu; ranks]).jitter(Duration::from_micros(50));
        let env = machine.env();
        env.verified(&format!("{SWEEP} --algo packet,sentinel --dtype bf16 --in-place --sizes 6,502"));
        env.verified(&format!("{SWEEP} --algo packet --op {OPS} --sizes 384"));
        env.verified(&format!("{SWEEP} --algo pull --in-place --reduce max --sizes 16,1008"));
        for kernel in ["sentinel_reduce_bf16", "packet_scatter_reduce_f32", "packet_move", "pull_min_max_f32"] {
            assert!(!machine.calls(&format!("{kernel}_{kernel_ranks}")).is_empty(), "{kernel}, {ranks} ranks");
        }
    }
}

#[test]
fn eight_gpus_of_either_vendor_reduce_in_place() {
    for (gpu, launch) in [(Gpu::nvidia(), "graph"), (Gpu::amd(), "stream")] {
        let machine = Machine::of([wide(gpu); 8]);
        let args = format!(
            "{SWEEP} --algo packet,sentinel,direct,staged,ring --sizes 20002 --dtype bf16 --in-place --launch {launch}"
        );
        assert_route(&machine.env().verified(&args), Route::Peer);
    }
}

#[test]
fn a_ninth_peer_is_unsupported_except_through_an_nvswitch_or_the_host() {
    let machine = Machine::nvidia(10);
    let args = format!("{SWEEP} --sizes 1K");
    assert_spoiled(&machine.env().measure(&args, 3).results[0], Status::Unsupported, &["eight peers", "--route host"]);
    machine.env().verified(&format!("{args} --route host"));
    let machine = Machine::nvidia(10).fabric(Fabric::Nvswitch);
    assert_route(&machine.env().verified(&args), Route::Peer);
}

#[test]
fn ranks_that_share_a_gpu_leave_each_other_room() {
    for machine in [Machine::nvidia(1), Machine::nvidia(1).mps(), Machine::nvidia(2)] {
        let rows = machine.env().verified(&format!("{SWEEP} --ranks 4 {EVERY_ALGO} --sizes 8K"));
        assert_route(&rows, Route::Local);
        assert!(rows.iter().all(|row| row.details.blocks == Some(1)));
    }
}

#[test]
fn sizes_are_held_to_the_gpu_with_the_least_memory() {
    let machine = Machine::of([Gpu::nvidia(), Gpu { memory_bytes: 8 * MIB, ..Gpu::nvidia() }]);
    for options in ["--algo direct", "--memory managed"] {
        let rows = machine.env().measure(&format!("sweep --samples 1 --sizes 256K,4M {options}"), 3).results;
        assert!(rows[0].verified, "{rows:#?}");
        assert_spoiled(&rows[1], Status::Skipped, &["needs 8 MiB"]);
    }
}

#[test]
fn buffers_can_be_managed_or_on_the_host() {
    for (machine, memory, call) in
        [(Machine::nvidia(2), "managed", "cuMemAllocManaged"), (Machine::amd(2), "host", "hipHostMalloc")]
    {
        machine.env().verified(&format!("{SWEEP} --sizes 1K,1M --memory {memory}"));
        assert_eq!(machine.calls(call).len(), 2);
    }
}

#[test]
fn wrong_data_on_one_link_is_caught_in_every_operation_by_every_algorithm() {
    let spoiled = |via| Fault::link(0, 1, via, Effect::WrongData);
    let machine = Machine::nvidia(3).with(spoiled(Via::KernelWrite)).with(spoiled(Via::KernelRead));
    let rows = machine.env().measure(&format!("{SWEEP} --op {OPS} {GENERAL_ALGOS} --sizes 1K"), 1).results;
    let others = machine.env().measure(&format!("{SWEEP} --algo sentinel,ring --sizes 1K"), 1).results;
    let rows = [rows, others].concat();
    assert_eq!(rows.len(), 6 * 4 + 2);
    assert_all_spoiled(&rows, Status::Corrupt, &["got wrong data"]);
}

#[test]
fn the_host_route_pins_a_bounded_ring_whatever_the_size() {
    let machine = Machine::nvidia(3).without_peer_access();
    let rows = machine.env().measure(&format!("{SWEEP} --sizes 1K,64G"), 3).results;
    assert!(rows[0].verified);
    let pins = machine.calls("pin").into_iter().filter(|pin| pin.gpu == Some(0));
    let pinned: u64 = pins.map(|pin| pin.detail.parse::<u64>().unwrap()).sum();
    assert!((MIB..40 * MIB).contains(&pinned), "Docker gives /dev/shm 64 MiB, and {pinned} were pinned");
}

#[test]
fn over_pcie_no_kernel_reads_from_a_peer() {
    let machine = Machine::nvidia(3).with(Fault::link(ANY, ANY, Via::KernelRead, Effect::Crash));
    for args in [&format!("{SWEEP} --op {OPS} --sizes 1K,120K"), LATENCY, SIGNAL] {
        machine.env().verified(args);
    }
}

#[test]
fn a_rank_that_comes_late_is_waited_for_outside_the_timed_span() {
    let machine = Machine::nvidia(2).with(Fault::call("fill", Effect::Latency(Duration::from_millis(60))).on(1));
    let rows = machine.env().verified("sweep --sizes 64 --batch 1 --samples 3 --warm-up 0");
    assert!(rows[0].time_ns.as_ref().unwrap().min.unwrap() < 50e6);
}
