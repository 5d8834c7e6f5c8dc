//! A machine's description, the variables that put a process on it, and its log.

use super::compile::built;
use super::fault::{Fault, HOST};
use super::gpu::{Gpu, MIB};
use super::sysfs;
use super::tree::Tree;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;
use tempfile::TempDir;

/// What joins the GPUs, besides PCIe 4 x16.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Fabric {
    Pcie,
    /// 18 NVLinks from each NVIDIA GPU to a switch, which also lifts the limit of eight peers
    Nvswitch,
    /// 4 NVLinks between GPUs 0 and 1, between 2 and 3, and so on
    Bridges,
    /// One xGMI link between every two AMD GPUs
    Xgmi,
}

pub struct Machine {
    gpus: Vec<Gpu>,
    /// Lines of the description: faults, pairs without peer access, IMEX, and HIP's version.
    lines: String,
    cuda_version: u32,
    ccl_version: Option<u32>,
    mps: bool,
    fabric: Fabric,
    nvml_words: BTreeMap<usize, String>,
    jitter: Duration,
    folder: PathBuf,
    /// Holds `folder`, unless that is kept.
    _scratch: TempDir,
}

/// A line of the log: a runtime's function, a kernel as it starts, or one of `start` (a process), `open` (a context),
/// `pin`, `uncached`, `fine-grained`, `coarse` and `violation`.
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
        let scratch = TempDir::new().unwrap();
        Self {
            gpus: gpus.into_iter().collect(),
            lines: String::new(),
            cuda_version: 12080,
            ccl_version: Some(23203),
            mps: false,
            fabric: Fabric::Pcie,
            nvml_words: BTreeMap::new(),
            jitter: Duration::ZERO,
            folder: scratch.path().into(),
            _scratch: scratch,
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

    pub fn with_nics(mut self) -> Self {
        self.gpus.iter_mut().for_each(|gpu| gpu.has_nic = true);
        self
    }

    /// Gives every process an IMEX channel, without which fabric handles are refused. core/vmm.h has the variables
    /// that set one process's channel and clique.
    pub fn imex(mut self) -> Self {
        self.lines += "imex\n";
        self
    }

    pub fn fabric(mut self, fabric: Fabric) -> Self {
        self.gpus.iter_mut().for_each(|gpu| gpu.xgmi |= fabric == Fabric::Xgmi && gpu.is_amd());
        self.fabric = fabric;
        self
    }

    /// What NVML says of a GPU, in place of a healthy one's line. See nvml/nvml.cpp; the address and BAR are left out.
    pub fn nvml(mut self, gpu: usize, words: &str) -> Self {
        self.nvml_words.insert(gpu, words.into());
        self
    }

    /// The sysfs tree, for a test that changes it. This writes the machine out, so finish describing it first.
    pub fn sysfs(&self) -> Tree {
        self.variables();
        Tree::at(&self.folder.join("sys"))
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

    /// As the runtime gives it: 60342134 is 6.3. The default is 7.2, and VMM needs 7.13.
    pub fn hip_version(mut self, version: u32) -> Self {
        self.lines += &format!("hip-version {version}\n");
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

    /// Uses a folder that outlives it. A machine that is already described there is left as it is.
    pub fn kept_in(mut self, folder: PathBuf) -> Self {
        self.folder = folder;
        self
    }

    /// The variables that put a process on this machine.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let sysfs = self.folder.join("sys");
        if !self.folder.join("machine").exists() {
            sysfs::lay_out(&self.gpus, &sysfs);
            fs::write(self.folder.join("machine"), self.description()).unwrap();
        }
        let library = |present, name| if present { built(name) } else { self.folder.join(name) }.into();
        let has_nvml = matches!(self.fabric, Fabric::Nvswitch | Fabric::Bridges) || !self.nvml_words.is_empty();
        let ccl = if self.ccl_version < Some(21900) { "libccl-old.so" } else { "libccl.so" };
        vec![
            ("STANDIN_MACHINE", self.folder.clone().into()),
            ("P2PBENCH_SYSFS", sysfs.into()),
            ("P2PBENCH_CUDA_LIBRARY", library(self.gpus.iter().any(|gpu| !gpu.is_amd()), "libcuda.so")),
            ("P2PBENCH_HIP_LIBRARY", library(self.gpus.iter().any(Gpu::is_amd), "libamdhip64.so")),
            ("P2PBENCH_CCL_LIBRARY", self.ccl_version.map_or(OsString::new(), |_| built(ccl).into())),
        ]
        .into_iter()
        .chain(self.nvml_variables().into_iter().filter(|_| has_nvml))
        .collect()
    }

    /// Puts the stand-in NVML on the library path, with the lines that nvml/nvml.cpp reads.
    pub fn nvml_variables(&self) -> [(&'static str, OsString); 2] {
        let line = |(number, gpu): (usize, &Gpu)| {
            let links = match self.fabric {
                Fabric::Nvswitch => " switch".repeat(18),
                Fabric::Bridges if self.gpus.get(number ^ 1).is_some_and(|partner| !partner.is_amd()) => {
                    format!(" {}", self.pci(number ^ 1)).repeat(4)
                }
                Fabric::Bridges => " down".repeat(4),
                Fabric::Pcie | Fabric::Xgmi => String::new(),
            };
            let words = self.nvml_words.get(&number).cloned().unwrap_or(format!("0 0{links}"));
            format!("{} {} {words}", self.pci(number), gpu.memory_bytes / MIB)
        };
        let lines = self.gpus.iter().enumerate().filter(|(_, gpu)| !gpu.is_amd()).map(line).join("\n");
        [("LD_LIBRARY_PATH", built("").into()), ("STANDIN_NVML", lines.into())]
    }

    /// What core/machine.cpp reads.
    fn description(&self) -> String {
        let Self { cuda_version, lines, .. } = self;
        let most_peers = if self.fabric == Fabric::Nvswitch { u32::MAX } else { 8 };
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
        let text = fs::read_to_string(self.folder.join("log")).unwrap_or_default();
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
        self.state_word(from * (HOST + 1) + to)
    }

    /// How many calls, copies or accesses a fault with `after` or `times` has matched. Faults are numbered from 0, in
    /// the order of `with`.
    pub fn occasions(&self, fault: usize) -> u64 {
        self.state_word((HOST + 1) * (HOST + 1) + fault)
    }

    /// A word of `SharedState`, which core/machine.h lays out.
    fn state_word(&self, index: usize) -> u64 {
        let mut word = [0; 8];
        let state = fs::File::open(self.folder.join("state")).unwrap();
        state.read_exact_at(&mut word, 8 * index as u64).unwrap();
        u64::from_ne_bytes(word)
    }

    /// The rules that were broken, for a test that expects some. Empties the log.
    pub fn take_violations(&self) -> Vec<String> {
        let violations = self.calls("violation").into_iter().map(|call| call.detail).collect();
        fs::write(self.folder.join("log"), "").ok();
        violations
    }
}
