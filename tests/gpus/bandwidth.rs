//! The axes of `bandwidth`.

use crate::standin::{Effect, Fault, HOST, Machine, Via};
use p2pbench::model::wire::Measurement;
use p2pbench::model::{Route, Status};

const BANDWIDTH: &str = "bandwidth --sizes 20004 --samples 1";

fn paths(rows: &[Measurement]) -> String {
    let path = |row: &Measurement| row.devices.join(if row.settings.summed.is_some() { "+" } else { ">" });
    rows.iter().map(path).collect::<Vec<_>>().join(" ").replace("cuda:", "")
}

#[test]
fn each_pattern_has_its_transfers_and_their_sum() {
    let machine = Machine::nvidia(3);
    for (args, expected) in [
        ("pairs --both-ways --devices 0,2", "0>2 2>0 0+2"),
        ("one-to-all --access read", "0>1 0>2 0+1+2 1>2 1>0 1+2+0 2>0 2>1 2+0+1"),
        ("all-to-one --engine kernel", "1>0 2>0 1+2+0 2>1 0>1 2+0+1 0>2 1>2 0+1+2"),
        ("all-to-all", "0>1 1>2 2>0 0>2 1>0 2>1 0+1+2"),
        ("host,within --devices 1", "host>1 1>host 1>1"),
        ("host-all --both-ways --engine kernel --devices 0,1", "host>0 host>1 0>host 1>host host+0+1"),
    ] {
        assert_eq!(paths(&machine.env().verified(&format!("{BANDWIDTH} --pattern {args}"))), expected);
    }
}

#[test]
fn one_gpu_gets_its_host_link_and_its_own_memory_and_no_pair() {
    let machine = Machine::nvidia(1);
    let rows = machine.env().verified(BANDWIDTH);
    assert_eq!((paths(&rows).as_str(), rows[2].route), ("host>0 0>host 0>0", Some(Route::Local)));
    machine.env().run(&format!("{BANDWIDTH} --pattern pairs")).expect(3).says("only one device");
}

#[test]
fn engine_and_access_choose_what_touches_the_link() {
    for (via, spoiling) in [
        (Via::KernelWrite, "--engine kernel --access write"),
        (Via::KernelRead, "--engine kernel --access read"),
        (Via::CopyEngine, "--engine copy"),
    ] {
        let machine = Machine::nvidia(2).with(Fault::link(0, 1, via, Effect::WrongData));
        let passing = if spoiling.ends_with("write") { "--engine kernel --access read" } else { "--engine kernel" };
        machine.env().verified(&format!("{BANDWIDTH} --pattern pairs {passing}"));
        assert_eq!(machine.env().measure(&format!("{BANDWIDTH} {spoiling}"), 1).results[0].status, Status::Corrupt);
    }
}

#[test]
fn both_directions_of_one_kernel_are_verified() {
    for (from, to, via) in [(HOST, 0, Via::KernelRead), (0, HOST, Via::KernelWrite)] {
        let machine = Machine::nvidia(1).with(Fault::link(from, to, via, Effect::WrongData));
        machine.env().run(&format!("{BANDWIDTH} --pattern host --both-ways --engine kernel")).expect(1).says("corrupt");
    }
}

#[test]
fn each_of_two_unequal_directions_gets_its_own_rate_and_the_slower_sets_the_sum() {
    let limited = |from, to, rate| Fault::link(from, to, Via::CopyEngine, Effect::Rate(rate));
    let machine = Machine::nvidia(2).with(limited(0, 1, 10_000_000)).with(limited(1, 0, 40_000_000));
    let rows = machine.env().verified("bandwidth --pattern pairs --both-ways --sizes 256K --samples 3");
    for (row, rate) in rows.iter().zip([0.01, 0.04, 0.02]) {
        assert!((row.gb_per_s.unwrap() / rate - 1.0).abs() < 0.02, "{row:?}");
    }
}

#[test]
fn data_larger_than_the_ring_crosses_the_host_route_in_chunks() {
    let machine = Machine::nvidia(3).without_peer_access();
    let rows = machine.env().verified("bandwidth --pattern all-to-all --sizes 100004 --samples 1 --engine copy,kernel");
    assert!(rows.iter().all(|row| row.route == Some(Route::Host) && row.settings.access.is_none()));
}

#[test]
fn among_transfers_that_run_together_only_the_wrong_one_is_blamed() {
    let machine = Machine::nvidia(3).with(Fault::link(2, 1, Via::CopyEngine, Effect::WrongData));
    let mut rows = machine.env().measure(&format!("{BANDWIDTH} --pattern all-to-all"), 1).results;
    assert!(rows.iter().all(|row| row.gb_per_s.is_none()));
    rows.retain(|row| row.status == Status::Corrupt);
    assert_eq!(paths(&rows), "2>1 0+1+2");
}
