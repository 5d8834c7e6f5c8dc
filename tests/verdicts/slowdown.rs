//! Long runs.

use crate::common::eventually;
use crate::on_pcie;
use crate::standin::{Effect, Fault, Machine, Via};
use p2pbench::model::Verdict;
use p2pbench::model::wire::Document;
use rustix::process::Signal;

/// The first seven intervals, each of one pass with three copies and their warm-ups in each direction.
fn intervals(machine: &Machine, profile: &str) -> Vec<Document> {
    let env = machine.env();
    env.write("my.toml", format!("{profile}\n[[bandwidth]]\npattern = 'pairs'\nsizes = '4M'\nsamples = 1"));
    let running = env.start("run my.toml --duration 8h --interval 1ms --output long.jsonl");
    let log = eventually("seven intervals", || {
        std::fs::read_to_string(env.path("long.jsonl")).ok().filter(|log| log.matches('\n').count() >= 7)
    });
    running.signal(Signal::TERM);
    running.finish();
    log.lines().take(7).map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn verdicts(intervals: &[Document]) -> String {
    intervals.iter().map(|interval| if interval.verdict == Verdict::Pass { '.' } else { 'F' }).collect()
}

/// Both directions, so that neither lags the other.
fn slow_after(copies: u64, times: u64) -> Machine {
    let slow =
        |from, to| Fault::link(from, to, Via::CopyEngine, Effect::Rate(18_000_000_000)).after(copies).times(times);
    on_pcie(2).with(slow(0, 1)).with(slow(1, 0))
}

#[test]
fn a_case_that_stays_a_quarter_slower_for_three_intervals_fails() {
    let slowed = intervals(&slow_after(12, u64::MAX), "");
    assert_eq!(verdicts(&slowed), "....FFF");
    let line =
        "bandwidth of 4 MiB, cuda:0 to cuda:1 began at 25.0 GB/s, and has been at 18.0 GB/s since interval 3, 20";
    assert!(slowed[4].summary.starts_with(line), "{}", slowed[4].summary);
    assert_eq!(verdicts(&intervals(&slow_after(12, u64::MAX), "allow = 'slowdown'")), ".......");
}

#[test]
fn two_slow_intervals_are_forgiven() {
    assert_eq!(verdicts(&intervals(&slow_after(12, 12), "")), ".......");
}

#[test]
fn each_interval_has_its_own_rise_of_the_counters() {
    let counted = intervals(&on_pcie(2).nvml(0, "0 0 replays=2"), "");
    let replays = |interval: &Document| interval.health[0].counts().last().map(|(_, count)| (count.rise, count.total));
    assert_eq!([replays(&counted[0]), replays(&counted[6])], [Some((2, 4)), Some((2, 16))]);
}
