//! Whether a long run's memory stays flat and its writing linear: `cargo bench --bench endurance`. It packs as many
//! intervals as it can into a minute on two CPU cores, and sets the last quarter against the second.

#[path = "../tests/common/mod.rs"]
mod common;

use p2pbench::units::{self, KIB};
use std::process::ExitCode;
use std::time::Duration;

const SECONDS: u64 = 60;
const MOST_GROWTH: f64 = 1.15;
const PROFILE: &str = "[[latency]]\nsamples = 20\n[[bandwidth]]\nsizes = '4K'\nsamples = 2\npattern = 'pairs'\n";

fn number_after(label: &str, pid: u32, file: &str) -> u64 {
    common::number_after(label, pid, file).expect("the process is running")
}

fn main() -> ExitCode {
    let env = common::TestEnv::default();
    env.write("short.toml", PROFILE);
    let running = env.start(&format!("run short.toml --duration {}s --interval 1ms --output run.json", SECONDS + 2));
    let pids = [vec![running.pid()], running.await_workers(2)].concat();
    let quarter = |_| {
        std::thread::sleep(Duration::from_secs(SECONDS / 4));
        let resident: u64 = pids.iter().map(|&pid| number_after("VmRSS:", pid, "status") * KIB).sum();
        let intervals = running.stderr().matches(" interval ").count() as u64;
        (intervals, resident, number_after("wchar:", running.pid(), "io"))
    };
    let [first, second, third, last] = [0; 4].map(quarter);
    running.finish().expect(0);
    let written = |from: (u64, u64, u64), to: (u64, u64, u64)| (to.2 - from.2) / (to.0 - from.0);
    let mut holds = true;
    for (what, early, late) in
        [("resident", second.1, last.1), ("written for each interval", written(first, second), written(third, last))]
    {
        println!("{what}: {} at interval {}, {} at {}", units::size(early), second.0, units::size(late), last.0);
        holds &= late as f64 <= early as f64 * MOST_GROWTH;
    }
    if holds { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
