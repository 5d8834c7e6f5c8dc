//! `--duration`.

use super::common::invented::Edit;
use super::common::{TestEnv, await_gone, eventually};
use super::machines::measured;
use super::standin::{Effect, Fault, Machine, Via};
use super::{LATENCY, PAIRS, measure, run};
use itertools::Itertools;
use p2pbench::judge::endurance::{PassTotals, RunTotals};
use p2pbench::model::wire::Document;
use p2pbench::model::{self, Interval, Status, Verdict};
use rustix::process::Signal;
use std::fs;

fn lines(env: &TestEnv, name: &str) -> Vec<String> {
    let text = fs::read_to_string(env.path(name)).unwrap_or_default();
    text.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(String::from).collect()
}

fn intervals(env: &TestEnv, name: &str) -> Vec<Interval> {
    lines(env, name).iter().map(|line| serde_json::from_str::<Document>(line).unwrap().interval.unwrap()).collect()
}

/// Sends `signal` to an endless run once it has logged `count` intervals to long.jsonl.
fn stopped_after(env: &TestEnv, profile: &str, count: usize, signal: Signal) -> super::Ended {
    env.write("my.toml", profile);
    let running = env.start("run my.toml --duration 8h --interval 1ms --output long.json");
    eventually("intervals are logged", || (lines(env, "long.jsonl").len() >= count).then_some(()));
    let workers = running.workers();
    running.signal(signal);
    let ended = running.finish();
    await_gone(&workers);
    ended
}

#[test]
fn a_long_run_ends_with_its_totals_and_its_log_reads_back_as_the_same_result() {
    let env = TestEnv::default();
    let whole = measure(&env, LATENCY, "--duration 500ms --output long.json", 0);
    let logged = intervals(&env, "long.jsonl");
    let endurance = whole.endurance.clone().unwrap();
    assert!(logged.iter().map(|interval| interval.number).eq(1..=endurance.intervals));
    assert!(logged.iter().all(|interval| humantime::parse_rfc3339(&interval.period.ended).is_ok()));
    let bytes: u64 = logged.iter().map(|interval| interval.period.bytes_verified).sum();
    assert!(bytes > 0 && bytes == endurance.period.bytes_verified);
    assert_eq!(whole.results.len(), 2);
    assert_eq!(whole.results[0].time_ns.unwrap().samples, Some(3 * endurance.period.passes));
    assert!(whole.summary.contains(" verified, 0 errors; the worst is interval "), "{}", whole.summary);
    assert_eq!(env.measure("show long.jsonl", 0), whole);
    assert_eq!(env.saved("long.json"), Some(whole));
    env.run("compare long.json long.jsonl").says("2 cases on both sides");
}

#[test]
fn a_kill_keeps_every_finished_interval_and_what_is_left_does_not_pass() {
    let env = TestEnv::default();
    let ended = stopped_after(&env, LATENCY, 4, Signal::KILL);
    let logged = lines(&env, "long.jsonl");
    let shown = env.measure("show long.jsonl", 0);
    assert!(logged.len() >= ended.stderr.matches(": pass;").count());
    assert_eq!((shown.complete, shown.verdict), (false, Verdict::Unmeasured));
    assert_eq!(shown.endurance.unwrap().intervals, logged.len() as u64);
    assert!(!env.saved("long.json").unwrap().complete);

    env.write("torn.jsonl", logged[..2].concat() + &logged[2][..500]);
    env.run("show torn.jsonl").expect(0).says("the run did not finish; 2 intervals");
    env.write("damaged.jsonl", [&logged[0], &logged[1][..500], "\n", &logged[2]].concat());
    env.run("show damaged.jsonl").expect(2).says("line 2: it is not a whole record");
    env.write("edited.jsonl", logged[0].clone() + &logged[1].replace("}\n", ",}\n"));
    env.run("show edited.jsonl").expect(2).says("line 2: it is not a whole record");
    let padding = " ".repeat(40 << 20);
    env.write("huge.jsonl", logged[..2].iter().map(|line| format!("{}{padding}\n", line.trim_end())).join(""));
    env.run("show huge.jsonl").expect(0).says("2 intervals");
    env.write("twice.jsonl", logged[..2].concat().repeat(2));
    env.run("show twice.jsonl").expect(2).says("line 3: interval 1 cannot follow interval 2");
    env.write("gap.jsonl", logged[0].clone() + &logged[2].replace(r#""last":false"#, r#""last":true"#));
    assert_eq!(env.measure("show gap.jsonl", 0).verdict, Verdict::Unmeasured);
}

#[test]
fn one_corrupt_copy_fails_the_whole_run_which_goes_on_with_the_same_workers() {
    let machine = Machine::nvidia(2).with(Fault::link(0, 1, Via::CopyEngine, Effect::WrongData).once());
    let env = machine.env();
    let ended = stopped_after(&env, PAIRS, 3, Signal::TERM).expect(143);
    let logged = intervals(&env, "long.jsonl");
    assert!(logged[0].period.errors == 1 && logged[1].period.errors == 0 && logged[1].period.bytes_verified > 0);
    ended.says("FAIL: bandwidth of 64 KiB, cuda:0 to cuda:1: corrupt").says("1 error; the worst is interval 1,");
    assert_eq!(machine.calls("open").iter().map(|call| call.pid).unique().count(), 2);
}

/// Each document is an interval of one pass.
fn summed(passes: [model::Document; 3]) -> Document {
    let mut totals = RunTotals::default();
    for (number, pass) in (1..).zip(passes) {
        let mut interval = PassTotals::default();
        interval.add_pass(pass, format!("T{number}"), format!("T{}", number + 1));
        totals.add(interval.into_interval(number, number == 3, true)).unwrap();
    }
    totals.document().unwrap().into()
}

#[test]
fn without_errors_the_worst_interval_is_the_one_where_a_link_was_slowest() {
    let whole =
        summed([400.0, 200.0, 400.0].map(|rate| measured("node", 2, |from, _| if from == 1 { rate } else { 400.0 })));
    let worst = whole.endurance.unwrap().worst_interval.unwrap();
    assert_eq!((worst.number, &*worst.started, whole.verdict), (2, "T2", Verdict::Pass));
    assert_eq!(worst.why.to_string(), "bandwidth of 64 MiB, cuda:1 to cuda:0 took 99% longer than its median");
}

#[test]
fn a_case_that_was_skipped_in_one_pass_keeps_the_run_from_passing() {
    let mut passes = [0; 3].map(|_| measured("node", 2, |_, _| 400.0));
    passes[1].results[0] = passes[1].results[0].without_figures(Status::Skipped, "no memory");
    let whole = summed(passes);
    assert_eq!(whole.verdict, Verdict::Unmeasured);
    assert!(whole.summary.starts_with("in interval 2: bandwidth of 64 MiB, cuda:0 to cuda:1 was not measured"));
}

#[test]
fn every_pass_is_held_to_the_limits() {
    let profile = format!("{LATENCY}[[limit]]\ntest = 'latency'\nbetween = 'cores'\nmax-p50 = '1ns'");
    let whole = measure(&TestEnv::default(), &profile, "--duration 300ms", 1);
    let period = whole.endurance.unwrap().period;
    assert_eq!((period.limits_missed, period.errors), (period.passes, 0));
    assert_eq!(whole.findings.iter().filter(|finding| finding.kind == "limit-missed").count(), 1);
}

#[test]
fn the_log_has_a_place_before_anything_is_measured() {
    let env = TestEnv::default();
    run(&env, LATENCY, "--duration 1ms").expect(0).says("each interval is added to p2pbench-");
    run(&env, LATENCY, "--duration 1ms --output own.jsonl").expect(0);
    assert_eq!(intervals(&env, "own.jsonl").len(), 1);
    run(&env, LATENCY, "--duration 8h --output absent/x.jsonl").expect(2).says("does not exist");
    run(&env, LATENCY, "--output own.jsonl").expect(2).says("go with --duration");
    run(&env, "[[sweep]]\nalgo = 'ccl'", "--duration 8h").expect(3).says("no case could be measured");
}
