//! Machines with GPUs that do not exist, on which the unmodified binary runs. docs/testing.md describes them.
//!
//! ```ignore
//! let machine = Machine::nvidia(8).with(Fault::link(0, 1, Via::KernelWrite, Effect::Lost));
//! let document = machine.env().measure("latency", 1);
//! ```
//!
//! Dropping a machine fails the test if any process broke a rule of the real runtimes.
#![allow(dead_code, reason = "each test program uses a part")]

mod compile;
mod fault;
mod gpu;
mod sysfs;
pub mod tree;

#[allow(unused_imports, reason = "each test program uses a part")]
pub use {
    compile::built,
    fault::{ANY, Effect, Fault, HOST, Via},
    gpu::{Gpu, MIB},
};

use crate::common::TestEnv;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;
use tempfile::TempDir;

pub struct Machine {
    gpus: Vec<Gpu>,
    /// Faults, and pairs without peer access.
    lines: String,
    cuda_version: u32,
    ccl_version: Option<u32>,
    mps: bool,
    most_peers: u32,
    jitter: Duration,
    folder: TempDir,
    /// Made when the description is written.
    sysfs: OnceLock<tree::Tree>,
}

/// A line of the log: a runtime's function, a kernel as it starts, or one of `start` (a process), `open` (a context),
/// `pin`, `uncached`, `fine-grained` and `violation`.
#[derive(Clone, Debug)]
pub struct Call {
    pub pid: u32,
    pub gpu: Option<usize>,
    pub name: String,
    /// A process's command line, the bytes of a `pin`, or a kernel's grid as `BLOCKSxTHREADS`.
    pub detail: String,
}

impl Machine {
    /// Every pair of one vendor has peer access, MPS is off, and the collective library is installed.
    pub fn of(gpus: impl IntoIterator<Item = Gpu>) -> Self {
        Self {
            gpus: gpus.into_iter().collect(),
            lines: String::new(),
            cuda_version: 12080,
            ccl_version: Some(23203),
            mps: false,
            most_peers: 8,
            jitter: Duration::ZERO,
            folder: TempDir::new().unwrap(),
            sysfs: OnceLock::new(),
        }
    }

    pub fn nvidia(count: usize) -> Self {
        Self::of(vec![Gpu::nvidia(); count])
    }

    pub fn amd(count: usize) -> Self {
        Self::of(vec![Gpu::amd(); count])
    }

    pub fn with(mut self, fault: Fault) -> Self {
        self.lines += &fault.line();
        self
    }

    /// The driver lets neither GPU map the other.
    pub fn denying(mut self, one: usize, other: usize) -> Self {
        self.lines += &format!("deny {one} {other}\ndeny {other} {one}\n");
        self
    }

    pub fn without_peer_access(self) -> Self {
        let pairs = (0..self.gpus.len()).flat_map(|one| (0..one).map(move |other| (one, other)));
        pairs.fold(self, |machine, (one, other)| machine.denying(one, other))
    }

    /// Without it, a flag between two processes on one NVIDIA GPU takes a time slice of 2 ms.
    pub fn mps(mut self) -> Self {
        self.mps = true;
        self
    }

    /// Lifts the limit of eight peers.
    pub fn nvswitch(mut self) -> Self {
        self.most_peers = u32::MAX;
        self
    }

    /// Blocks start, and flags leave, after random delays of up to this long.
    pub fn jitter(mut self, longest: Duration) -> Self {
        self.jitter = longest;
        self
    }

    /// As the driver gives it: 12080 is 12.8.
    pub fn cuda_version(mut self, version: u32) -> Self {
        self.cuda_version = version;
        self
    }

    /// 21805 is 2.18.5. Before 2.19 nothing can be registered, and before 2.30 ranks cannot share a GPU.
    pub fn ccl_version(mut self, version: u32) -> Self {
        self.ccl_version = Some(version);
        self
    }

    pub fn without_ccl(mut self) -> Self {
        self.ccl_version = None;
        self
    }

    /// Keep the machine for as long as this is in use.
    pub fn env(&self) -> TestEnv {
        self.variables().into_iter().fold(TestEnv::default(), |env, (name, value)| env.with(name, value))
    }

    /// The variables that put a process on this machine.
    pub fn variables(&self) -> Vec<(&'static str, PathBuf)> {
        let sysfs = self.sysfs.get_or_init(|| {
            fs::write(self.folder.path().join("machine"), self.description()).unwrap();
            sysfs::lay_out(&self.gpus)
        });
        let library = |present, name| if present { built(name) } else { self.folder.path().join(name) };
        let ccl = if self.ccl_version < Some(21900) { "libccl-old.so" } else { "libccl.so" };
        vec![
            ("STANDIN_MACHINE", self.folder.path().into()),
            ("P2PBENCH_SYSFS", sysfs.root().into()),
            ("P2PBENCH_CUDA_LIBRARY", library(self.gpus.iter().any(|gpu| !gpu.is_amd()), "libcuda.so")),
            ("P2PBENCH_HIP_LIBRARY", library(self.gpus.iter().any(Gpu::is_amd), "libamdhip64.so")),
            ("P2PBENCH_CCL_LIBRARY", library(self.ccl_version.is_some(), ccl)),
        ]
    }

    /// What core/machine.cpp reads.
    fn description(&self) -> String {
        let Self { cuda_version, most_peers, lines, .. } = self;
        let ccl_version = self.ccl_version.unwrap_or(0);
        let mps = u8::from(self.mps);
        let jitter_ns = self.jitter.as_nanos();
        let gpus: String = self.gpus.iter().enumerate().map(|(number, gpu)| gpu.line(number)).collect();
        format!("{cuda_version} {ccl_version} {mps} {most_peers} {jitter_ns}\n{gpus}{lines}")
    }

    pub fn pci(&self, gpu: usize) -> String {
        self.gpus[gpu].pci(gpu)
    }

    /// What every process has done so far, in order. Polls are left out.
    pub fn log(&self) -> Vec<Call> {
        let text = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        let parse = |line: &str| {
            let [pid, gpu, name, detail] = line.splitn(4, '\t').collect::<Vec<_>>().try_into().ok()?;
            Some(Call { pid: pid.parse().ok()?, gpu: gpu.parse().ok(), name: name.into(), detail: detail.into() })
        };
        text.lines().filter_map(parse).collect()
    }

    pub fn calls(&self, name: &str) -> Vec<Call> {
        self.log().into_iter().filter(|call| call.name == name).collect()
    }

    /// The bytes of data that kernels and copies have moved from one GPU, or `HOST`, to another. Packets count with
    /// their flags where they are written, and not where they are polled.
    pub fn bytes_moved(&self, from: usize, to: usize) -> u64 {
        let mut count = [0; 8];
        let ledger = fs::File::open(self.folder.path().join("ledger")).unwrap();
        ledger.read_exact_at(&mut count, 8 * (from * (HOST + 1) + to) as u64).unwrap();
        u64::from_ne_bytes(count)
    }

    /// The rules that were broken, for a test that expects some. Empties the log.
    pub fn take_violations(&self) -> Vec<String> {
        let violations = self.calls("violation").into_iter().map(|call| call.detail).collect();
        fs::write(self.folder.path().join("log"), "").ok();
        violations
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        let violations = self.take_violations();
        if !violations.is_empty() {
            eprintln!("rules of the GPU runtime were broken: {violations:#?}");
            assert!(std::thread::panicking(), "{}", violations[0]);
        }
    }
}
