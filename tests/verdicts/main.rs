//! What PASS means: the default run, on degraded machines and on healthy ones that only look odd.

#[path = "../common/mod.rs"]
mod common;
mod degraded;
mod healthy;
mod library;
mod slowdown;
#[path = "../standin/mod.rs"]
mod standin;
mod unmeasured;

use p2pbench::model::Severity;
use p2pbench::model::wire::Document;
use standin::{ANY, Effect, Fabric, Fault, Gpu, MIB, Machine, Via};

/// The least memory with which the default run's copies are large enough to be judged.
fn small(gpu: Gpu) -> Gpu {
    Gpu { memory_bytes: 12 * MIB, ..gpu }
}

fn on_pcie(gpus: usize) -> Machine {
    Machine::of(vec![small(Gpu::nvidia()); gpus])
}

fn on_nvswitch(gpus: usize) -> Machine {
    on_pcie(gpus).fabric(Fabric::Nvswitch)
}

/// NVML's words for a GPU in the default compute mode, with no process and these NVLinks.
fn with_links(links: &[(&str, usize)]) -> String {
    links.iter().fold("0 0".into(), |words, (end, count)| words + &format!(" {end}").repeat(*count))
}

/// For every mechanism.
fn slowed(machine: Machine, from: usize, to: usize, gb_per_s: f64) -> Machine {
    let faults = [Via::CopyEngine, Via::KernelWrite, Via::KernelRead];
    faults
        .map(|via| Fault::link(from, to, via, Effect::Rate((gb_per_s * 1e9) as u64)))
        .into_iter()
        .fold(machine, Machine::with)
}

/// Every link between one GPU and its peers.
fn slowed_gpu(machine: Machine, gpu: usize, gb_per_s: f64) -> Machine {
    slowed(slowed(machine, gpu, ANY, gb_per_s), ANY, gpu, gb_per_s)
}

/// With few samples, which changes no figure on the modelled clock.
#[track_caller]
fn default_run(machine: &Machine, flags: &str, code: i32) -> Document {
    machine.env().measure(&format!("--samples 2 {flags}"), code)
}

#[track_caller]
fn assert_ends(document: &Document, words: &str) {
    assert!(document.summary.contains(words), "no {words:?} in {:?}", document.summary);
}

/// The kinds of the findings that are more than notes.
fn raised(document: &Document) -> Vec<&str> {
    let raised = document.findings.iter().filter(|finding| finding.severity > Severity::Note);
    raised.map(|finding| finding.kind.as_str()).collect()
}
