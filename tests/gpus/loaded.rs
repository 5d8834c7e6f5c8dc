//! `latency --under-load` and `--access read`.

use crate::standin::{Effect, Fault, Gpu, MIB, Machine, Via};
use p2pbench::model::{Access, Status};
use std::time::Duration;

fn two_gpus() -> Machine {
    Machine::of([Gpu { memory_bytes: 16 * MIB, ..Gpu::nvidia() }; 2])
}

/// Each copy then lasts long enough to cover a wave on a busy machine.
fn slow_copies(machine: Machine) -> Machine {
    let slow = |from, to| Fault::link(from, to, Via::CopyEngine, Effect::Latency(Duration::from_millis(20)));
    machine.with(slow(0, 1)).with(slow(1, 0))
}

#[test]
fn under_load_is_measured_beside_idle() {
    let rows = slow_copies(two_gpus()).env().verified("latency --under-load --samples 4");
    assert_eq!(rows.iter().map(|row| row.settings.under_load).collect::<Vec<_>>(), [None, Some(true)].repeat(2));
}

#[test]
fn a_link_too_slow_for_a_whole_copy_within_the_timeout_gets_shorter_copies() {
    // A whole copy is 16 MiB here, and would take 4 s.
    let slow = Fault::link(0, 1, Via::CopyEngine, Effect::Rate(4 * MIB));
    let machine = Machine::of([Gpu { memory_bytes: 80 * MIB, ..Gpu::nvidia() }; 2]).with(slow);
    let rows = machine.env().run("latency --under-load --samples 2 --timeout 3s --format json").document().results;
    assert_eq!(rows.iter().map(|row| row.status).collect::<Vec<_>>(), [Status::Ok; 4]);
}

#[test]
fn the_load_is_verified_too() {
    let machine = slow_copies(two_gpus()).with(Fault::link(1, 0, Via::CopyEngine, Effect::WrongWord(3 * MIB)));
    let rows = machine.env().measure("latency --under-load --samples 4", 1).results;
    assert_eq!((rows[0].status, rows[1].status), (Status::Ok, Status::Corrupt));
}

#[test]
fn a_read_is_a_whole_round_trip_and_is_verified() {
    let slow = Fault::link(1, 0, Via::KernelRead, Effect::Rate(8 * 1000));
    let rows = two_gpus().with(slow).env().verified("latency --access read --samples 5");
    assert!(rows[0].settings.access == Some(Access::Read) && rows[0].time_ns.unwrap().mean > Some(0.9e6), "{rows:?}");

    let wrong = two_gpus().with(Fault::link(1, 0, Via::KernelRead, Effect::WrongData));
    assert_eq!(wrong.env().measure("latency --access read --samples 5", 1).results[0].status, Status::Corrupt);
}
