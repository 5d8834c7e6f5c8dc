//! Whether ten times the samples, bytes, sizes, cases or files costs at most ten times the time and memory:
//! `cargo bench --bench scaling [WORD]`. It runs on CPU cores, so it shows the program's own growth and no link's speed.

#[path = "../tests/common/mod.rs"]
mod common;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/import/machines.rs"]
mod machines;

use common::TestEnv;
use common::invented::{Edit, gpu, passed_check};
use itertools::Itertools;
use p2pbench::model::{Interval, Mechanism, Period, Sharing, Status, Verdict};
use p2pbench::units;
use std::process::ExitCode;
use std::time::{Duration, Instant};

const FACTOR: u64 = 10;
/// For noise, and for caches that the larger job outgrows.
const SLACK: f64 = 1.3;
const RUNS: usize = 3;
const EVERY_FORMAT: &str =
    "--output r.json --output r.csv --output r.md --output r.html --output r.hlog --output r.prom";

struct Axis {
    name: &'static str,
    usual: u64,
    /// Prepares what the command reads, and gives its arguments.
    command: fn(&TestEnv, u64) -> String,
}

fn list(count: u64, item: impl Fn(u64) -> String) -> String {
    (1..=count).map(item).join(",")
}

fn sweep_of(sizes: u64) -> String {
    format!("sweep --samples 2 --batch 1 --warm-up 0 --sizes {}", list(sizes, |number| (8 * number).to_string()))
}

fn saved(env: &TestEnv, rows: u64) -> &'static str {
    env.run(&format!("{} --algo packet,staged --output in.json", sweep_of(rows / 2))).expect(0);
    "in.json"
}

fn fleet(env: &TestEnv, files: u64) -> String {
    let mut document = env.measure(&sweep_of(20), 0);
    for name in (0..files).map(|number| format!("node{number}")) {
        document.host.name = Some(name.clone());
        env.write(&format!("fleet/{name}.json"), serde_json::to_vec(&document).expect("it is plain data"));
    }
    "compare fleet".into()
}

/// The log of a long run on eight GPUs.
fn log(env: &TestEnv, intervals: u64) -> String {
    let mut record = machines::measured("node", 8, |_, _| 370.0);
    let line = |number| {
        record.interval = Some(Interval { number, last: number == intervals, period: Period::default() });
        serde_json::to_string(&record).expect("it is plain data") + "\n"
    };
    env.write("in.jsonl", (1..=intervals).map(line).collect::<String>());
    "show in.jsonl".into()
}

/// About this many pairs of GPUs, which can all share memory by IPC and not by VMM.
fn failed_pairs(env: &TestEnv, pairs: u64) -> String {
    let gpus = pairs.isqrt() as usize + 1;
    let mut document = machines::machine("rack", gpus);
    for (from, to) in machines::pairs(gpus) {
        let check = |mechanism| passed_check(&[gpu(from), gpu(to)], mechanism);
        let mut failed = check(Mechanism::Vmm).without_figures(Status::Failed, "it cannot be opened");
        failed.key.sharing = Sharing::Vmm;
        document.results.extend([check(Mechanism::Ipc), failed]);
    }
    // The file claims to pass, so that `show` has to work out the summary.
    document.verdict = Verdict::Pass;
    env.write("in.json", serde_json::to_vec(&document).expect("it is plain data"));
    "show in.json".into()
}

fn axes() -> [Axis; 12] {
    let axis = |name, usual, command| Axis { name, usual, command };
    [
        axis("latency samples", 100_000, |_, count| format!("latency --samples {count}")),
        axis("signal samples", 2000, |_, count| format!("signal --samples {count}")),
        axis("sweep samples", 500, |_, count| format!("sweep --sizes 1K --batch 4 --samples {count}")),
        axis("sweep MiB", 32, |_, size| format!("sweep --sizes {size}M --samples 2")),
        axis("bandwidth MiB", 32, |_, size| format!("bandwidth --sizes {size}M --samples 2")),
        axis("sweep sizes", 100, |_, count| format!("{} {EVERY_FORMAT}", sweep_of(count))),
        axis("latency cases", 40, |_, count| {
            format!("latency --samples 20 --sizes {} {EVERY_FORMAT}", list(count / 2, |size| (16 * size).to_string()))
        }),
        axis("show rows", 200, |env, rows| format!("show {} {EVERY_FORMAT}", saved(env, rows))),
        axis("show intervals", 100, log),
        axis("show failed pairs", 500, failed_pairs),
        axis("compare rows", 200, |env, rows| format!("compare {0} {0} --output r.html", saved(env, rows))),
        axis("compare files", 100, fleet),
    ]
}

/// The least time of a few runs, and the most memory of all their processes together.
fn cost(axis: &Axis, amount: u64) -> (Duration, u64) {
    let env = TestEnv::default();
    let args = (axis.command)(&env, amount);
    let run = |_| {
        let began = Instant::now();
        let (ended, peak) = env.start(&args).finish_with_peak_bytes();
        ended.expect(0);
        (began.elapsed(), peak)
    };
    (0..RUNS).map(run).fold((Duration::MAX, 0), |(least, most), (time, peak)| (least.min(time), most.max(peak)))
}

fn holds(axis: &Axis) -> bool {
    let Axis { name, usual, .. } = axis;
    let more = axis.usual * FACTOR;
    let (time, memory) = cost(axis, *usual);
    let (more_time, more_memory) = cost(axis, more);
    let slower = more_time.div_duration_f64(time);
    let larger = more_memory as f64 / memory as f64;
    let holds = slower.max(larger) <= FACTOR as f64 * SLACK;
    let mark = if holds { "ok  " } else { "MISS" };
    let memory = units::size(memory);
    let more_memory = units::size(more_memory);
    print!("{mark} {name}, {usual} to {more}: {time:.2?} to {more_time:.2?} ({slower:.1}x), ");
    println!("{memory} to {more_memory} ({larger:.1}x)");
    holds
}

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let chosen = axes().into_iter().filter(|axis| words.iter().all(|word| axis.name.contains(word)));
    if chosen.filter(|axis| !holds(axis)).count() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
