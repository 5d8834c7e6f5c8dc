//! `bandwidth` on the machines where other tools mislead.

use crate::standin::{Effect, Fault, Gpu, MIB, Machine, Via};
use p2pbench::model::{Engine, Pattern, Route, Status};

const SMALL: &str = "bandwidth --sizes 256K --samples 3";

#[test]
fn a_corrupt_path_gets_no_figure_and_the_other_pairs_and_the_host_route_do() {
    let machine = Machine::nvidia(3).with(Fault::link(0, 1, Via::CopyEngine, Effect::WrongWord(4096)));
    let document = machine.env().measure(&format!("{SMALL} --pattern pairs"), 1);
    let between = |pair: [&str; 2]| document.results.iter().find(|row| row.devices == pair).unwrap();
    let corrupt = between(["cuda:0", "cuda:1"]);
    assert_eq!((corrupt.status, corrupt.gb_per_s), (Status::Corrupt, None));
    assert_eq!(corrupt.details.corruption.map(|found| found.offset), Some(4096));
    assert!(between(["cuda:2", "cuda:1"]).gb_per_s.is_some());
    machine.env().verified(&format!("{SMALL} --pattern pairs --route host"));
}

#[test]
fn all_pairs_at_once_are_measured_by_either_route_and_say_who_moves_the_data() {
    let machine = Machine::nvidia(3);
    for route in [Route::Peer, Route::Host] {
        let rows = machine.env().verified(&format!("{SMALL} --pattern all-to-all --route {route}"));
        assert_eq!(rows.iter().filter(|row| row.settings.summed.is_none()).count(), 6);
        for row in rows {
            let labels = (row.route, row.settings.pattern, row.settings.engine);
            assert_eq!(labels, (Some(route), Some(Pattern::AllToAll), Some(Engine::Copy)));
        }
    }
}

#[test]
fn a_size_that_the_fuller_gpu_cannot_hold_is_skipped_with_the_reason() {
    let machine = Machine::of([Gpu::nvidia(), Gpu { memory_bytes: 16 * MIB, ..Gpu::nvidia() }]);
    for row in machine.env().measure("bandwidth --sizes 256K,32M --samples 3 --pattern pairs", 3).results {
        let fits = row.size_bytes < Some(MIB);
        assert_eq!((row.status, row.reason.is_none()), (if fits { Status::Ok } else { Status::Skipped }, fits));
    }
}

#[test]
fn a_small_copy_that_lags_is_marked_and_fails_nothing() {
    let machine = Machine::nvidia(3).with(Fault::link(0, 2, Via::CopyEngine, Effect::Rate(12_000_000_000)));
    machine
        .env()
        .run(&format!("{SMALL} --pattern pairs"))
        .expect(0)
        .says("suspicion: the link from cuda:0 to cuda:2 at");
}

#[test]
fn a_link_that_is_very_slow_but_moving_is_no_timeout() {
    let slow = |via| Fault::link(0, 1, via, Effect::Rate(4_000_000));
    let machine = Machine::nvidia(2).with(slow(Via::CopyEngine)).with(slow(Via::KernelWrite));
    for args in
        ["bandwidth --pattern all-to-all --sizes 2M", "sweep --op sendrecv --algo direct --sizes 2M --warm-up 0"]
    {
        machine.env().verified(&format!("{args} --samples 1"));
    }
}
