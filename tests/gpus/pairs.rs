//! Latency and signals between GPUs, by each route.

use crate::standin::{Gpu, Machine};
use crate::{LATENCY, SIGNAL, SWEEP, assert_route, assert_spoiled, ping_pong, wide};
use itertools::Itertools;
use p2pbench::model::{Route, Status};
use std::time::Duration;

#[test]
fn every_kind_of_message_survives_random_delays_on_both_vendors() {
    for gpu in [Gpu::nvidia(), Gpu::amd()] {
        let machine = Machine::of([wide(gpu); 2]).jitter(Duration::from_micros(30));
        for args in [
            format!("{LATENCY} --order relaxed,acq-rel"),
            format!("{LATENCY} --sizes 208 --packet ll8,ll16,none"),
            format!("{SIGNAL} --order relaxed,acq-rel --channels 5"),
        ] {
            assert_route(&machine.env().verified(&args), Route::Peer);
        }
    }
}

#[test]
fn ten_gpus_are_measured_in_pairs_by_one_worker_each_without_a_ninth_peer() {
    let machine = Machine::nvidia(10);
    let rows = machine.env().verified("latency --samples 1");
    assert_route(&rows, Route::Peer);
    assert_eq!(rows.iter().map(|row| &row.devices).unique().count(), 90);
    let workers = machine.calls("start").into_iter().filter(|start| start.detail.contains(" worker"));
    let opened: Vec<_> = machine.calls("open").into_iter().map(|open| (open.pid, open.gpu)).unique().collect();
    assert_eq!(
        opened.iter().map(|open| open.0).sorted().collect_vec(),
        workers.map(|start| start.pid).sorted().collect_vec()
    );
    assert_eq!(opened.iter().filter_map(|open| open.1).sorted().collect_vec(), (0..10).collect_vec());
}

#[test]
fn each_gpus_clock_is_calibrated_whatever_its_rate() {
    let machine = Machine::of([Gpu::nvidia(), Gpu::amd(), Gpu { architecture: "gfx942", ..Gpu::amd() }]);
    // The clocks differ by factors of 4 and more.
    for row in machine.env().verified("latency --samples 4 --delay 10ms") {
        assert!((4e6..16e6).contains(&row.time_ns.as_ref().unwrap().min.unwrap()), "{row:#?}");
    }
}

#[test]
fn nvidia_and_amd_meet_over_the_host_route() {
    let machine = Machine::of([wide(Gpu::nvidia()), Gpu::amd_on_pcie("gfx1100")]);
    for args in [&format!("{LATENCY} --sizes 64 --packet ll16,none"), SIGNAL, &format!("{SWEEP} --sizes 1K,96K")] {
        assert_route(&machine.env().verified(args), Route::Host);
    }
    let ended = ping_pong((machine.env(), "--device cuda:0"), (machine.env(), "--device hip:0"));
    let rows = ended.expect(0).document().results;
    assert_route(&rows, Route::Host);
    assert_eq!(rows[0].devices, ["cuda:0", "hip:0"]);
}

#[test]
fn only_the_pair_without_peer_access_takes_the_host_route() {
    for machine in [Machine::nvidia(3).denying(0, 2), Machine::of([Gpu::amd_on_pcie("gfx1201"); 3]).denying(0, 2)] {
        for row in machine.env().verified(LATENCY) {
            let is_denied = row.devices.iter().all(|device| !device.ends_with('1'));
            assert_eq!(row.route, Some(if is_denied { Route::Host } else { Route::Peer }));
        }
        assert_route(&machine.env().verified(&format!("{SWEEP} --sizes 1K")), Route::Host);
    }
}

#[test]
fn a_forced_route_never_falls_back() {
    let machine = Machine::nvidia(2);
    assert_route(&machine.env().verified(&format!("{LATENCY} --route host")), Route::Host);
    assert!(machine.calls("cuIpcGetMemHandle").is_empty());

    let machine = Machine::nvidia(2).without_peer_access();
    let rows = machine.env().measure(&format!("{LATENCY} --route peer"), 3).results;
    assert_spoiled(&rows[0], Status::Unsupported, &["denies peer access"]);
}

#[test]
fn ranks_on_one_gpu_are_processes_only_where_processes_run_side_by_side() {
    for (machine, processes) in [(Machine::nvidia(1), 1), (Machine::nvidia(1).mps(), 2), (Machine::amd(1), 2)] {
        let routes: Vec<_> = machine.env().verified(LATENCY).iter().map(|row| row.route).collect();
        assert_eq!(routes, [Some(Route::Local), Some(Route::Host)]);
        assert_eq!(machine.calls("bounce_relaxed").iter().map(|launch| launch.pid).unique().count(), processes);
    }
}

#[test]
fn pong_takes_another_gpu_or_the_same_under_mps_or_a_core() {
    for (machine, route) in
        [(Machine::amd(2), Route::Peer), (Machine::nvidia(1).mps(), Route::Local), (Machine::nvidia(1), Route::Host)]
    {
        assert_route(&ping_pong((machine.env(), ""), (machine.env(), "")).expect(0).document().results, route);
    }
    let machine = Machine::nvidia(1);
    ping_pong((machine.env(), "--device 0"), (machine.env(), "--device 0")).expect(3).says("without MPS");
}

#[test]
fn ping_and_pong_that_each_see_one_gpu_know_them_apart() {
    let machine = Machine::nvidia(2);
    let seeing = |gpu| (machine.env().with("CUDA_VISIBLE_DEVICES", gpu), "--device cuda:0");
    let document = ping_pong(seeing("1"), seeing("0")).expect(0).document();
    assert_route(&document.results, Route::Peer);
    let document = p2pbench::model::Document::from(document);
    let addresses = document.results[0].key.parties.iter().map(|id| document.device(id).unwrap().pci.clone().unwrap());
    assert_eq!(addresses.collect_vec(), [machine.pci(1), machine.pci(0)]);
}

#[test]
fn mig_slices_of_one_gpu_are_two_devices_with_only_the_host_between_them() {
    let machine = Machine::of([Gpu { part_of: Some(0), ..Gpu::nvidia() }; 2]);
    let seeing = |slice| (machine.env().with("CUDA_VISIBLE_DEVICES", slice), "");
    let document = ping_pong(seeing("MIG-a0a0"), seeing("MIG-a1a1")).expect(0).document();
    assert_route(&document.results, Route::Host);
    assert_eq!(document.devices.iter().filter_map(|device| device.uuid.as_ref()).unique().count(), 2);
}
