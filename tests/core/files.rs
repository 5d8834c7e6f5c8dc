//! No run loses a user's file, and no file outlives its truth.

use crate::common::{Running, TestEnv, eventually};
use p2pbench::model::Verdict;
use rustix::process::Signal;
use std::fs::{self, File};
use std::os::unix::fs::symlink;

const PROFILE: &str = "[[latency]]\nsamples = 3\n";
const SWEEP: &str = "sweep --sizes 1K --samples 1";

fn text(env: &TestEnv, name: &str) -> String {
    fs::read_to_string(env.path(name)).unwrap()
}

#[test]
fn no_output_replaces_an_input_by_any_name() {
    let env = TestEnv::default();
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    env.write("prof.txt", PROFILE);
    env.write("plan.json", "not read before the refusal");
    env.write("steps.toml", "[[sweep]]\nplan = 'plan.json'");
    env.run(&format!("run prof.txt --output a.json --output {host}.json --output 'x/{{host}}.json'")).expect(0);
    fs::copy(env.path("a.json"), env.path("x/b.json")).unwrap();
    symlink("a.json", env.path("soft.json")).unwrap();
    fs::hard_link(env.path("a.json"), env.path("hard.json")).unwrap();
    let inputs = ["prof.txt", "plan.json", "a.json", "x/b.json", &format!("{host}.json")].map(String::from);
    let before = inputs.each_ref().map(|name| text(&env, name));
    for command in [
        "sweep --plan plan.json --output ./plan.json",
        "run steps.toml --output plan.json",
        "run prof.txt --output x/../prof.txt",
        &format!("compare a.json {host}.json --output '{{host}}.json'"),
        "show a.json --output soft.json",
        "show soft.json --output hard.json",
        "compare x --output x/b.json",
    ] {
        env.run(command).expect(2).says("which is an input");
    }
    let piped = Running::start(env.command("show - --output a.json").stdin(File::open(env.path("a.json")).unwrap()));
    piped.finish().expect(2).says("which is an input");
    assert_eq!(inputs.each_ref().map(|name| text(&env, name)), before);
}

#[test]
fn two_outputs_may_not_be_one_file() {
    let env = TestEnv::default();
    symlink("a.json", env.path("link.csv")).unwrap();
    env.run(&format!("{SWEEP} --output a.json --output link.csv")).expect(2).says("would both write to link.csv");
    fs::create_dir(env.path("pr")).unwrap();
    env.run(&format!("{SWEEP} --per-rank pr --output pr/rank0.csv"))
        .expect(2)
        .says("--per-rank and --output would both");
}

#[test]
fn a_long_run_moves_an_earlier_log_aside_and_nothing_else_may_replace_one() {
    let env = TestEnv::default();
    env.write("p.toml", PROFILE);
    let logs = ["json", "html", "json"].map(|kind| {
        env.run(&format!("run p.toml --duration 1ms --output night.{kind}")).expect(0);
        text(&env, "night.jsonl")
    });
    assert_eq!(["night.1.jsonl", "night.2.jsonl", "night.jsonl"].map(|name| text(&env, name)), logs);
    symlink("night.jsonl", env.path("link.json")).unwrap();
    env.run("run p.toml --output link.json").expect(2).says("the log of an earlier run");
}

#[test]
fn a_dry_run_writes_nothing() {
    let env = TestEnv::default();
    env.write("p.toml", "[[sweep]]\nper-rank = 'pr'");
    env.run("run p.toml --dry-run --duration 1s --output 'out/{host}.json'").expect(0);
    assert_eq!(fs::read_dir(env.path("")).unwrap().count(), 1);
}

#[test]
fn per_rank_files_of_a_larger_run_go_and_other_files_stay() {
    let env = TestEnv::default();
    env.run(&format!("{SWEEP} --per-rank pr --ranks 4")).expect(0);
    env.write("pr/rank4.csv", "mine");
    env.run(&format!("{SWEEP} --per-rank pr --ranks 2")).expect(0);
    assert_eq!([1, 2, 3, 4].map(|rank| env.path(&format!("pr/rank{rank}.csv")).exists()), [true, false, false, true]);
}

#[test]
fn a_users_folder_in_shared_memory_survives_whatever_its_name() {
    let prefix = format!("p2pbench-{}-results", rustix::process::geteuid().as_raw());
    let folder = tempfile::Builder::new().prefix(&prefix).tempdir_in("/dev/shm").unwrap();
    TestEnv::default().run(SWEEP).expect(0);
    assert!(folder.path().exists());
}

#[test]
fn a_run_that_cannot_measure_says_so_in_its_files() {
    let env = TestEnv::default();
    for command in ["latency --devices cuda:2", "topo --devices cuda:2", "ping --wait 10ms --session none-such"] {
        env.run("latency --samples 3 --output r.json --output r.prom").expect(0);
        assert_ne!(env.run(&format!("{command} --output r.json --output r.prom")).code, Some(0));
        let saved = env.saved("r.json").unwrap();
        assert!(saved.verdict != Verdict::Pass && saved.summary.starts_with("the run was cut short: "), "{saved:#?}");
        assert!(text(&env, "r.prom").contains("verdict=\"pass\"} 0"), "{command}");
    }
}

#[test]
fn a_long_runs_gauges_pass_while_it_is_healthy_and_are_of_its_latest_interval() {
    let env = TestEnv::default();
    env.write("p.toml", PROFILE);
    let running = env.start("run p.toml --duration 8h --interval 1ms --output x.prom");
    let passing = || fs::read_to_string(env.path("x.prom")).ok().filter(|text| text.contains("verdict=\"pass\"} 1"));
    assert!(eventually("the gauges pass", passing).contains("p2pbench_complete 0"));
    running.signal(Signal::TERM);
    running.finish();

    env.run("run p.toml --duration 300ms --interval 1ms --output y.prom").expect(0);
    env.write("last.json", text(&env, "y.jsonl").lines().last().unwrap());
    let times = |text: &str| {
        text.lines().filter(|line| line.starts_with("p2pbench_time")).map(String::from).collect::<Vec<_>>()
    };
    let of_last = times(&env.run("show last.json --format prom").expect(0).stdout);
    assert!(!of_last.is_empty() && of_last == times(&text(&env, "y.prom")));
}
