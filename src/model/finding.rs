//! What was noticed about the machine or the run, other than a measurement.

use super::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::borrow::Borrow;
use std::collections::BTreeMap;
use strum::{Display, EnumDiscriminants, EnumString};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "wire::Finding", into = "wire::Finding")]
pub struct Finding {
    pub facts: Facts,
    pub severity: Severity,
    /// The devices that it is about; none means the whole machine.
    pub devices: Vec<Endpoint>,
    /// In a long run, the interval in which it first appeared, unless that was the first.
    pub interval: Option<u64>,
    /// It is only a note because the user allowed its kind.
    pub allowed: bool,
    /// A finding from a file keeps the words that it was saved with.
    pub saved: Option<Wording>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Wording {
    pub message: String,
    /// The next thing to try.
    pub advice: Option<String>,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Severity {
    /// Worth knowing.
    Note,
    /// May break or slow a link; leaves the verdict alone.
    Suspicion,
    /// Something that was asked for could not be measured.
    Unmeasured,
    /// Fails the run.
    Fail,
}

/// A finding's kind, with its subjects and figures. The names of variants and fields are those of the JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, EnumDiscriminants)]
#[serde(tag = "kind", content = "facts", rename_all = "kebab-case")]
#[strum_discriminants(
    name(FindingKind),
    derive(Display, EnumString, Hash, Serialize, Deserialize),
    strum(serialize_all = "kebab-case")
)]
pub enum Facts {
    // The machine's settings and links
    TranslatingIommu {
        mode: String,
    },
    AcsRedirect {
        bridges: Vec<String>,
    },
    AcsUnknown {
        bridges: Vec<String>,
    },
    SmallBar {
        bar_bytes: u64,
        memory_bytes: Option<u64>,
    },
    /// `address` and `port` are the link's two ends. `switch` repeats the first where that is not the card.
    NarrowLink {
        switch: Option<String>,
        address: String,
        port: Option<String>,
        width: u32,
        max_width: u32,
        limited_by_slot: bool,
    },
    SlowPcie {
        address: Option<String>,
        port: Option<String>,
        generation: u32,
        max_generation: u32,
    },
    /// `most` is the count of ports on NVSwitch, and elsewhere the count of links on the best GPU of the same model.
    MissingNvlink {
        up: usize,
        most: usize,
        on_switch: bool,
        all_gpus: bool,
    },
    /// Without a state, the runtime gave the error that says so.
    FabricDown {
        state: Option<FabricState>,
    },
    ErrorCounter {
        address: Option<String>,
        counter: Counter,
        #[serde(flatten)]
        count: Count,
        seconds: f64,
        past_limit: bool,
    },
    /// The runtime gave the error for an uncorrectable fault.
    HardwareFault {
        fault: HardwareFault,
    },
    ConfidentialComputing,
    MissingXgmi,
    MigSlice,
    ExclusiveGpu,
    BusyGpu,
    PeerAccessDenied {
        from: Endpoint,
        to: Endpoint,
        class: LinkClass,
        pairs: usize,
    },
    Environment(Variable),
    EnvironmentIpc(Variable),

    // What could not be seen or used
    NoNvml {
        reason: String,
    },
    NoKfd,
    NoPciSysfs,
    /// The runtime of a vendor that has no GPU here failed.
    Runtime {
        vendor: Vendor,
        reason: String,
    },
    GpusUnusable {
        vendor: Vendor,
        count: usize,
        reason: String,
        masks: BTreeMap<String, String>,
    },
    MissingGpu {
        vendor: Vendor,
        addresses: Vec<String>,
    },
    GpusUntested {
        tested: usize,
        #[serde(flatten)]
        gpus: GpuCounts,
    },

    // The run
    CpuPartner {
        gpu: Endpoint,
        core: Endpoint,
    },
    SidesDiffer {
        gpus: Option<GpusSeen>,
        variables: Vec<VariableBySide>,
    },
    StepLeftOut {
        step: String,
        reason: String,
    },
    /// HIP shared memory only with this value of `HSA_ENABLE_IPC_MODE_LEGACY`, or with none.
    IpcMode {
        value: Option<String>,
        was: Option<String>,
    },
    /// Multicast was tried by default, not on request, and ended with this status.
    MulticastFailed {
        status: Status,
        reason: String,
    },
    NothingMeasured,
    /// How many GPUs each NVLink domain or lone node of a job has. The finding's devices are those of the smallest.
    SeparateDomains {
        gpus: Vec<usize>,
    },
    /// One NVLink domain has more ranks than the `most` that our collectives take.
    LibraryCarries {
        ranks: usize,
        most: usize,
    },
    CutShort {
        reason: String,
    },
    PassUnmeasured {
        case: CaseKey,
        reason: String,
    },

    // The results
    /// Slower than comparable links of the same machine.
    LaggingLink(SlowLinks),
    /// Below half of their nominal rate.
    SlowLink(SlowLinks),
    /// In a long run, a case that has stayed slower than it was at first. `since` is in RFC 3339.
    Slowdown {
        case: CaseKey,
        metric: Metric,
        first: f64,
        figure: f64,
        since_interval: u64,
        since: String,
        cause: Option<Explanation>,
    },
    LimitMet(LimitResults),
    LimitMetAtSecondTry(LimitResults),
    LimitMissed(MissedLimit),
    LimitUnmeasured(UnmeasuredLimit),
    Remedy(Remedy),
    LibrarySpeed(LibrarySpeed),
    PeerAccessAdvice(PeerAccessEffect),
    BestGpus {
        size: usize,
        best: Option<BestSet>,
    },

    // A cluster
    AbsentRanks {
        ranks: Vec<usize>,
    },
    BadNode {
        node: String,
        #[serde(flatten)]
        problem: NodeProblem,
    },
    BadPairs(BadPairs),
    SlowRail(SlowRail),

    // Files that were read
    ToolError {
        tool: String,
        error: String,
    },
    Waived {
        tool: String,
        tests: usize,
    },
    LeftOut {
        test: String,
        why: LeftOutBecause,
    },
    UnknownLinks {
        tool: String,
        links: usize,
    },
    /// GPUs were matched by order, because the topology or else the measurement has no PCI addresses.
    TopologyJoined {
        tool: String,
        measurement_has_addresses: bool,
    },
    /// A topology in the same file as a measurement does not fit it.
    TopologyLeftOut {
        reason: String,
    },
    /// The table is of `nvidia-smi topo -mp`.
    PcieOnly,
    /// Pairs whose xGMI traffic passes through another GPU.
    IndirectLinks {
        pairs: Vec<[Endpoint; 2]>,
    },
    /// `line` is where the run starts, or where the gap is.
    Incomplete {
        tool: String,
        line: usize,
        #[serde(flatten)]
        gap: Gap,
    },
    RanksUnlisted {
        ranks: usize,
        unlisted: usize,
    },
    /// The table does not name its collective, and fits the `others` as well as the `test` that it is shown as.
    UnnamedCollective {
        test: Op,
        others: Vec<Op>,
    },
    /// What the test measures depends on the tool's version, which the file lacks.
    UnknownVersion {
        test: String,
    },
    /// The line on which each run of the file starts.
    SeveralRuns {
        lines: Vec<usize>,
    },
    AlteredFile(Alteration),

    /// From a file that gives no facts for this kind, or a kind that this release does not know.
    #[serde(skip)]
    Unparsed {
        kind: String,
        facts: Option<serde_json::Value>,
    },
}

/// An environment variable that changes what is measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub effect: VariableEffect,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum VariableEffect {
    BlockingLaunches,
    BlockingCopies,
    NoCopyEngine,
    NoPeerCopyEngine,
    NoCclPeerAccess,
    NoCclSharedMemory,
    DmaBufIpc,
    LegacyIpc,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpusSeen {
    pub ping: usize,
    pub pong: usize,
    pub both: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VariableBySide {
    pub name: String,
    pub ping: Option<String>,
    pub pong: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LeftOutBecause {
    UnknownTest,
    MeasuredHostMemory,
    SizeZero,
}

/// What another tool's output lacks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "lacks", rename_all = "kebab-case")]
pub enum Gap {
    Start,
    Middle,
    End,
    /// A collective's run printed no row.
    Rows {
        test: Option<Op>,
        ranks: Option<usize>,
    },
    /// A collective's run stopped before its footer.
    Footer {
        test: Op,
        last_bytes: u64,
        largest_bytes: Option<u64>,
    },
    /// The figures fit any count of ranks from `least` to `most`.
    RankCount {
        least: usize,
        most: Option<usize>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Alteration {
    /// `count` results disagree with their histograms. `first_index` counts from 0.
    Histograms {
        count: usize,
        first_index: usize,
        first_case: CaseKey,
    },
    Verdict {
        stated_verdict: Verdict,
    },
}

impl Finding {
    pub fn new(severity: Severity, facts: Facts) -> Self {
        Self { facts, severity, devices: Vec::new(), interval: None, allowed: false, saved: None }
    }

    pub fn about(self, devices: impl IntoIterator<Item = impl Borrow<Endpoint>>) -> Self {
        Self { devices: devices.into_iter().map(|device| device.borrow().clone()).collect(), ..self }
    }

    /// Known even for a finding that was saved without its facts.
    pub fn kind(&self) -> FindingKind {
        match &self.facts {
            Facts::Unparsed { kind, .. } => kind.parse().unwrap_or(FindingKind::Unparsed),
            known => known.into(),
        }
    }

    /// Why the links or the case that it is about are slow.
    pub fn explanation(&self) -> Option<&Explanation> {
        match &self.facts {
            Facts::LaggingLink(slow) | Facts::SlowLink(slow) => slow.cause.as_ref(),
            Facts::Slowdown { cause, .. } => cause.as_ref(),
            _ => None,
        }
    }

    /// The kind as scripts see it, such as `small-bar`.
    pub fn kind_name(&self) -> String {
        match &self.facts {
            Facts::Unparsed { kind, .. } => kind.clone(),
            _ => self.kind().to_string(),
        }
    }

    /// Whether it is about the whole machine, or about a device for which `is_among` holds.
    pub fn bears_on(&self, is_among: impl FnMut(&Endpoint) -> bool) -> bool {
        self.devices.is_empty() || self.devices.iter().any(is_among)
    }
}
