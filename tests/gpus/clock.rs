//! The stand-ins' simulated clock, and so the arithmetic from a device's times to a figure.

use crate::standin::{ANY, Effect, Fabric, Fault, Gpu, MIB, Machine, Via};
use std::time::Duration;

const PAIRS: &str = "bandwidth --pattern pairs --engine copy,kernel --sizes 4M --samples 2";

/// With more memory a sample would hold more copies, and take longer.
fn small(gpu: Gpu) -> Gpu {
    Gpu { memory_bytes: 32 * MIB, ..gpu }
}

fn nvidia(count: usize) -> Machine {
    Machine::of(vec![small(Gpu::nvidia()); count])
}

#[track_caller]
fn assert_near(figures: impl IntoIterator<Item = Option<f64>>, expected: &[f64]) {
    assert_within(0.02, figures, expected);
}

#[track_caller]
fn assert_within(tolerance: f64, figures: impl IntoIterator<Item = Option<f64>>, expected: &[f64]) {
    let figures: Vec<_> = figures.into_iter().map(Option::unwrap).collect();
    let is_near = |(figure, expected): (&f64, &f64)| (figure / expected - 1.0).abs() < tolerance;
    assert!(figures.len() == expected.len() && figures.iter().zip(expected).all(is_near), "{figures:?}");
}

fn rates(machine: &Machine, args: &str) -> Vec<Option<f64>> {
    machine.env().verified(args).iter().map(|row| row.gb_per_s).collect()
}

fn latencies(machine: &Machine, args: &str) -> Vec<Option<f64>> {
    machine.env().verified(&format!("latency --samples 20 {args}")).iter().map(|row| row.time_ns?.p50).collect()
}

#[test]
fn a_healthy_link_has_the_rate_and_latency_of_its_class() {
    for (machine, gb_per_s, ns) in [
        (nvidia(2).fabric(Fabric::Nvswitch), 370.0, 810.0),
        (nvidia(2).fabric(Fabric::Bridges), 82.0, 660.0),
        (nvidia(2), 25.0, 1210.0),
        (Machine::of([small(Gpu::amd()); 2]), 37.0, 910.0),
    ] {
        assert_near(rates(&machine, "bandwidth --pattern pairs --sizes 4M --samples 2"), &[gb_per_s; 2]);
        assert_near(latencies(&machine, ""), &[ns; 2]);
    }
}

#[test]
fn a_slow_link_is_slow_only_in_its_direction_and_by_its_mechanism() {
    let machine = nvidia(2).with(Fault::link(1, 0, Via::KernelWrite, Effect::Rate(5_000_000_000)));
    let rows = machine.env().verified(&format!("{PAIRS} --allow lagging-link"));
    let (slow, others): (Vec<_>, Vec<_>) = rows.iter().partition(|row| row.gb_per_s < Some(20.0));
    assert_near(slow.iter().map(|row| row.gb_per_s), &[5.0; 2]);
    assert_near(others.iter().map(|row| row.gb_per_s), &[25.0; 3]);
    assert_eq!(slow[0].devices, ["cuda:1", "cuda:0"]);
}

#[test]
fn a_delay_one_way_adds_its_half_to_a_ping_pong_and_all_of_it_to_a_read() {
    let delayed = |via| nvidia(2).with(Fault::link(0, ANY, via, Effect::Latency(Duration::from_micros(6))));
    assert_near(latencies(&delayed(Via::KernelWrite), ""), &[4210.0; 2]);
    assert_near(latencies(&delayed(Via::KernelRead), "--access read"), &[2400.0, 8400.0]);
}

#[test]
fn copies_that_run_together_share_a_port_but_not_its_two_directions() {
    let machine = nvidia(3);
    let run = |pattern| rates(&machine, &format!("bandwidth --sizes 1M --samples 3 --pattern {pattern}"));
    assert_near(run("all-to-all"), &[12.5, 12.5, 12.5, 12.5, 12.5, 12.5, 75.0]);
    assert_near(run("all-to-one").into_iter().take(3), &[12.5, 12.5, 25.0]);
    assert_near(run("pairs --both-ways").into_iter().take(3), &[25.0, 25.0, 50.0]);
}

#[test]
fn a_large_allreduce_reaches_the_links_rate_as_its_bus_bandwidth() {
    let rows = nvidia(3).env().verified("sweep --algo direct,ccl --sizes 9M --samples 1 --warm-up 0 --timeout 2m");
    assert_near(rows.iter().map(|row| row.bus_gb_per_s), &[24.8; 2]);
}

#[test]
fn a_ring_through_the_host_and_a_window_of_signals_are_as_fast_on_every_pair() {
    let machine = nvidia(3).without_peer_access();
    let through_host = rates(&machine, "bandwidth --pattern pairs --sizes 4K --samples 2");
    // The sender and the receiver start a few microseconds apart, which is up to 3% of this batch.
    assert_within(0.05, through_host.clone(), &[through_host[0].unwrap(); 6]);
    let signals = nvidia(3).env().verified("signal --samples 10");
    assert_near(signals.iter().map(|row| row.signals_per_s), &[signals[0].signals_per_s.unwrap(); 6]);
}
