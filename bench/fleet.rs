//! Time and peak memory of `p2pbench compare` on 1,000 eight-GPU results: `cargo bench --bench fleet`.

#[path = "../tests/common/mod.rs"]
mod common;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/import/machines.rs"]
mod machines;

use common::TestEnv;
use common::invented::passed_check;
use machines::{COPY_BYTES, machine, pairs, row};
use p2pbench::model::{Document, Mechanism, Op, Samples, Test};
use p2pbench::units::{self, GIB, KIB};
use std::fs;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

const NODES: usize = 1000;
const GPUS: usize = 8;
const RUNS: usize = 5;
const TIME_LIMIT: Duration = Duration::from_secs(5);
const MEMORY_LIMIT: u64 = GIB;
const SUMMARY: &str = "999 of 1000 pass; node17: every link of 0000:5c:00.0 is 18% below the fleet";

fn samples(median_ns: f64, spread: f64, count: usize) -> Samples {
    (0..count).map(|_| median_ns * (1.0 + spread * (fastrand::f64() - fastrand::f64()))).collect()
}

/// Five checks, a latency and a bandwidth for each of 56 directions, and an allreduce at 21 sizes.
fn node(name: &str, lagging_gpu: Option<usize>) -> Document {
    use Mechanism::*;
    let mut document = machine(name, GPUS);
    for (from, to) in pairs(GPUS) {
        let rate = if lagging_gpu.is_some_and(|gpu| gpu == from || gpu == to) { 370.0 * 0.82 } else { 370.0 };
        let latency = row(Test::Latency, &[from, to], 8, &samples(700.0, 0.3, 2000));
        let mechanisms = [Ipc, CopyEngine, KernelRead, KernelWrite, Ordering];
        document.results.extend(mechanisms.map(|mechanism| passed_check(&latency.key.parties, mechanism)));
        document.results.push(latency);
        let copies = samples(COPY_BYTES as f64 / rate, 0.01, 50);
        document.results.push(row(Test::Bandwidth, &[from, to], COPY_BYTES, &copies));
    }
    for size in units::size_range(KIB, GIB, 2).expect("the range is valid") {
        let times = samples(5e3 + size as f64 / 200.0, 0.03, 200);
        document.results.push(row(Test::Collective(Op::Allreduce), &Vec::from_iter(0..GPUS), size, &times));
    }
    document
}

fn write_fleet(folder: &Path) -> u64 {
    let write = |number: usize| {
        let name = format!("node{number}");
        let text = serde_json::to_string_pretty(&node(&name, (number == 17).then_some(6))).expect("it is plain data");
        fs::write(folder.join(name + ".json"), &text).expect("the temporary folder has room");
        text.len() as u64
    };
    (1..=NODES).map(write).sum()
}

fn compare(env: &TestEnv) -> (Duration, u64) {
    let began = Instant::now();
    let (ended, peak) = env.start("compare .").finish_with_peak_bytes();
    let time = began.elapsed();
    ended.says(SUMMARY);
    (time, peak)
}

fn main() -> ExitCode {
    fastrand::seed(1);
    let env = TestEnv::default();
    let bytes = write_fleet(&env.path(""));
    let mut runs: Vec<_> = (0..RUNS).map(|_| compare(&env)).collect();
    runs.sort();
    let time = runs[RUNS / 2].0;
    let peak = runs.iter().map(|&(_, peak)| peak).max().unwrap_or(0);
    println!("{NODES} files, {} in all", units::size(bytes));
    println!(
        "time: {time:.2?} (median of {RUNS}; {:.2?} to {:.2?}), limit {TIME_LIMIT:?}",
        runs[0].0,
        runs[RUNS - 1].0
    );
    println!("peak memory: {}, limit {}", units::size(peak), units::size(MEMORY_LIMIT));
    if time <= TIME_LIMIT && peak <= MEMORY_LIMIT { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
