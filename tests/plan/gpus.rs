//! On stand-in GPUs, where blocks have several threads and real barriers, and a missing fence loses data.

use crate::harness::{on_gpus, roomy, sweep};
use crate::notation::{pair, plan};
use crate::samples;
use crate::standin::{Effect, Fault, Gpu, Machine, Via};
use p2pbench::model::{Algo, Route, Status};
use std::time::Duration;

#[test]
fn every_operation_is_right_with_several_threads_to_a_block_and_random_delays() {
    let machine = Machine::of([roomy(Gpu::nvidia()); 3]).jitter(Duration::from_micros(200));
    for (name, plan) in samples::all() {
        let rows = on_gpus(&machine, &plan).verified(&sweep("--sizes 2400 --trace t.json"));
        assert_eq!(rows[0].route, Some(Route::Peer), "{name}");
    }
}

#[test]
fn a_plan_takes_the_first_gpus_or_shares_them_and_nccl_runs_beside_it() {
    let machine = Machine::of([roomy(Gpu::nvidia()); 4]);
    let rows = on_gpus(&machine, &samples::forwarded_allreduce()).verified(&sweep("--sizes 1K --algo ccl"));
    assert_eq!(rows.iter().flat_map(|row| row.settings.algo).collect::<Vec<_>>(), [Algo::Plan, Algo::Ccl]);
    assert!(rows.iter().all(|row| row.devices == ["cuda:0", "cuda:1"]));

    let rows = on_gpus(&machine, &samples::direct_allreduce()).verified(&sweep("--sizes 960 --devices 3"));
    assert_eq!((rows[0].devices.join(" "), rows[0].route), ("cuda:3 cuda:3 cuda:3".into(), Some(Route::Local)));
}

#[test]
fn blocks_that_cannot_all_be_resident_are_refused_before_any_launch() {
    let machine = Machine::of([roomy(Gpu::nvidia())]);
    on_gpus(&machine, &samples::grouped_allreduce())
        .run(&sweep("--sizes 1K"))
        .expect(2)
        .says("rank 1, block 1: the plan puts 6 blocks on cuda:0, and only 4 can be resident");
    assert!(machine.calls("plan_f32").is_empty());
}

#[test]
fn only_packets_run_where_a_flag_can_overtake_data() {
    let machine = Machine::of([roomy(Gpu::amd_on_pcie("gfx1100")); 2]);
    on_gpus(&machine, &samples::forwarded_allreduce()).verified(&sweep("--sizes 1K"));
    let rows = on_gpus(&machine, &samples::pipelined_alltoall()).measure(&sweep("--sizes 1K"), 3).results;
    assert_eq!(rows[0].status, Status::Unsupported);
}

#[test]
fn on_the_host_route_a_plan_may_reach_only_its_peers_scratch() {
    let machine = Machine::of([roomy(Gpu::nvidia()), roomy(Gpu::amd())]);
    let rows = on_gpus(&machine, &samples::pipelined_alltoall()).verified(&sweep("--sizes 8K --trace t.json"));
    assert_eq!(rows[0].route, Some(Route::Host));
    on_gpus(&machine, &samples::grouped_allreduce()).run(&sweep("--sizes 1K")).expect(3).says("cannot map");
}

#[test]
fn a_link_that_loses_writes_ends_every_kind_of_wait_in_a_timeout() {
    let machine = Machine::of([roomy(Gpu::nvidia()); 2]).with(Fault::link(0, 1, Via::KernelWrite, Effect::Lost));
    for plan in [samples::grouped_allreduce(), samples::forwarded_allreduce(), samples::pipelined_alltoall()] {
        let rows = on_gpus(&machine, &plan).measure(&sweep("--sizes 8K --timeout 1s"), 1).results;
        assert_eq!(rows[0].status, Status::Timeout, "{rows:?}");
    }
}

#[test]
fn a_rank_with_nothing_to_do_still_takes_part() {
    let machine = Machine::of([roomy(Gpu::nvidia()); 2]);
    let idle = plan("allreduce", [1, 1, 0], &[vec!["copy i0 > o0"], vec![]]);
    let rows = on_gpus(&machine, &idle).measure(&sweep("--sizes 1K"), 1).results;
    assert_eq!(rows[0].status, Status::Corrupt);
    on_gpus(&machine, &pair("allreduce", [1, 1, 0], &[])).run(&sweep("--sizes 1K")).expect(1).says("wrong data");
}
