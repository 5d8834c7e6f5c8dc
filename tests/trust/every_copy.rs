//! One corrupt copy, at any moment of any command, fails the run.
//!
//! `P2PBENCH_FAULT_MOMENTS=200` tries more moments than the default, and `P2PBENCH_FAULT_SEED` others.

use crate::standin::{Effect, Fault, Gpu, HOST, MIB, Machine, Via};
use p2pbench::model::Status;

const BANDWIDTH: &str = "bandwidth --sizes 96K --samples 2";
const SWEEP: &str = "sweep --samples 2 --batch 3 --sizes 2K";

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// GPU 0 sends to GPU 1 four times as fast as it receives, so its copies need cover traffic.
fn machine(fault: Fault) -> Machine {
    let gpus = [Gpu { memory_bytes: 8 * MIB, ..Gpu::nvidia() }; 2];
    Machine::of(gpus).with(fault).with(Fault::link(1, 0, Via::CopyEngine, Effect::Rate(6_000_000_000)))
}

/// Spoils one passage of `site`: the first, the last, and some in between. Runs differ in length, so the fault may
/// come too late for one, which must then pass.
fn sweep_moments(site: &Fault, args: &str) {
    let healthy = machine(site.clone().after(u64::MAX));
    healthy.env().measure(args, 0);
    let passages = healthy.occasions(0);
    assert!(passages > 0, "`{args}` never passes {site:?}");
    let mut random = fastrand::Rng::with_seed(setting("P2PBENCH_FAULT_SEED", 1));
    let between = (0..setting("P2PBENCH_FAULT_MOMENTS", 3)).map(|_| random.u64(0..passages));
    for moment in [0, passages - 1].into_iter().chain(between) {
        let machine = machine(site.clone().after(moment).once());
        let ended = machine.env().run(&format!("{args} --format json"));
        let has_struck = machine.occasions(0) > moment;
        let is_corrupt = ended.document().results.iter().any(|row| row.status == Status::Corrupt);
        let expected = (Some(i32::from(has_struck)), has_struck);
        assert_eq!((ended.code, is_corrupt), expected, "`{args}` with {site:?} at {moment} of {passages}");
        assert!(has_struck || moment > 0);
    }
}

fn on_link(from: usize, to: usize, via: Via) -> Fault {
    Fault::link(from, to, via, Effect::WrongData)
}

#[test]
fn in_cover_traffic() {
    sweep_moments(&on_link(0, 1, Via::CopyEngine), &format!("{BANDWIDTH} --pattern all-to-all"));
}

#[test]
fn in_a_kernels_copy() {
    sweep_moments(&on_link(0, 1, Via::KernelWrite), &format!("{BANDWIDTH} --pattern all-to-all --engine kernel"));
}

#[test]
fn to_and_from_the_host() {
    sweep_moments(&on_link(0, HOST, Via::CopyEngine), &format!("{BANDWIDTH} --pattern host --both-ways"));
    sweep_moments(&on_link(HOST, 1, Via::CopyEngine), &format!("{BANDWIDTH} --pattern all-to-all --route host"));
}

#[test]
fn in_the_load_on_a_link() {
    sweep_moments(&on_link(0, 1, Via::CopyEngine), "latency --under-load --samples 6");
    sweep_moments(&on_link(HOST, 0, Via::CopyEngine), "latency --under-load --samples 6 --route host");
}

#[test]
fn in_the_stamps_that_are_read_back() {
    sweep_moments(&on_link(0, HOST, Via::CopyEngine), "latency --samples 6");
    sweep_moments(&on_link(1, HOST, Via::CopyEngine), SWEEP);
}

#[test]
fn in_a_payload() {
    sweep_moments(&on_link(0, 1, Via::KernelWrite), "latency --sizes 64 --packet none --samples 3");
}

#[test]
fn in_a_check() {
    sweep_moments(&on_link(0, 1, Via::CopyEngine), "check");
}

#[test]
fn in_a_collective_or_the_trials_that_choose_it() {
    sweep_moments(&on_link(0, 1, Via::KernelWrite), &format!("{SWEEP} --algo direct,staged"));
}

#[test]
fn in_any_call_of_the_library() {
    sweep_moments(&Fault::call("ncclAllReduce", Effect::WrongData).on(1), &format!("{SWEEP} --algo ccl"));
}

#[test]
fn in_the_program_of_a_plan() {
    let plan = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/plans/allreduce_packets.json");
    sweep_moments(&on_link(HOST, 0, Via::CopyEngine), &format!("{SWEEP} --plan {plan}"));
}

#[test]
fn a_lost_copy_of_the_load_is_noticed_though_the_one_before_it_arrived() {
    let lost = Fault::link(0, 1, Via::CopyEngine, Effect::Lost).after(2).once();
    let rows = machine(lost).env().measure("latency --under-load --samples 200", 1).results;
    assert_eq!((rows[0].status, rows[1].status), (Status::Ok, Status::Corrupt));
}
