//! The wall time of `p2pbench` with no arguments, on stand-in machines: `cargo bench --bench quick [WORD] [-- --show]`.
//! Their GPUs are threads, so this shows the cost of the cases, time limits and timeouts, not of the links.

#[path = "../tests/common/mod.rs"]
mod common;
#[path = "../tests/standin/mod.rs"]
mod standin;

use standin::{ANY, Effect, Fault, Gpu, MIB, Machine, Via};
use std::process::ExitCode;
use std::time::{Duration, Instant};

struct Scenario {
    name: &'static str,
    machine: Machine,
    exit_code: i32,
    limit: Duration,
}

/// The CPU must fill and verify what the GPUs would, so there is little memory: a copy is 1 MiB, and the largest
/// allreduce is skipped.
fn small(gpu: Gpu, count: usize) -> Machine {
    Machine::of(vec![Gpu { memory_bytes: 24 * MIB, ..gpu }; count])
}

fn broken(effect: Effect) -> Machine {
    let faults = [Via::CopyEngine, Via::KernelRead, Via::KernelWrite].map(|via| Fault::link(ANY, ANY, via, effect));
    faults.into_iter().fold(small(Gpu::nvidia(), 8), Machine::with)
}

fn scenarios() -> Vec<Scenario> {
    let scenario =
        |name, machine, exit_code, seconds| Scenario { name, machine, exit_code, limit: Duration::from_secs(seconds) };
    vec![
        scenario("1 GPU", small(Gpu::nvidia(), 1), 0, 5),
        scenario("2 GPUs", small(Gpu::nvidia(), 2), 0, 30),
        scenario("8 NVIDIA GPUs", small(Gpu::nvidia(), 8), 0, 30),
        scenario("8 AMD GPUs", small(Gpu::amd(), 8), 0, 30),
        scenario("8 GPUs, no peer access", small(Gpu::nvidia(), 8).without_peer_access(), 0, 30),
        scenario("8 GPUs, every link corrupts", broken(Effect::WrongData), 1, 60),
        scenario("8 GPUs, every link loses data", broken(Effect::Lost), 1, 60),
        scenario("8 GPUs, every link hangs", broken(Effect::Hang), 1, 60),
    ]
}

fn run(scenario: &Scenario, show: bool) -> bool {
    let env = scenario.machine.env();
    let began = Instant::now();
    let output = env.command("").output().expect("the binary starts");
    let took = began.elapsed();
    let report = String::from_utf8_lossy(&output.stdout);
    let holds = took <= scenario.limit && output.status.code() == Some(scenario.exit_code);
    let Scenario { name, limit, .. } = scenario;
    let mark = if holds { "ok  " } else { "MISS" };
    let lines = report.lines().count();
    println!("{mark} {name}: {took:.1?} (at most {limit:?}), {}, {lines} lines", output.status);
    if show || !holds {
        println!("{report}");
    }
    holds
}

fn main() -> ExitCode {
    let (flags, words): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with("--"));
    let chosen = scenarios().into_iter().filter(|scenario| words.iter().all(|word| scenario.name.contains(word)));
    let misses = chosen.filter(|scenario| !run(scenario, flags.contains(&"--show".into()))).count();
    if misses == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
