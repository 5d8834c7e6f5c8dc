//! Each finding's message, and the next thing to try.

use super::advice::{best_gpus, peer_access};
use super::health::{advice, with_address};
use super::{clause, cluster};
use crate::model::*;
use crate::text::some_of;
use crate::units::{self, counted};
use itertools::Itertools;
use std::fmt::{Display, Formatter, Result};

pub(super) fn say(message: impl ToString) -> Wording {
    Wording { message: message.to_string(), advice: None }
}

impl Wording {
    pub(super) fn advising(self, advice: impl ToString) -> Self {
        Self { advice: Some(advice.to_string()), ..self }
    }

    fn in_interval(self, number: Option<u64>) -> Self {
        let when = number.map(|number| format!("in interval {number}: ")).unwrap_or_default();
        Self { message: when + &self.message, ..self }
    }
}

impl Finding {
    pub fn wording(&self) -> Wording {
        self.saved.clone().unwrap_or_else(|| wording(&self.facts, &self.devices).in_interval(self.interval))
    }

    /// Notes the interval of a long run in which it first appeared.
    pub fn first_seen_in(self, interval: Option<u64>) -> Self {
        Self { interval, saved: self.saved.map(|saved| saved.in_interval(interval)), ..self }
    }

    /// Whether its message leaves the devices out, so that a report must list them beside it.
    pub fn message_omits_devices(&self) -> bool {
        use FindingKind::*;
        match &self.facts {
            Facts::LimitMissed(MissedLimit::Bound(results)) => results.message_omits_devices(),
            Facts::LimitMetAtSecondTry(results) => results.message_omits_devices(),
            _ => matches!(self.kind(), AcsRedirect | AcsUnknown | NoNvml | NoKfd | NoPciSysfs | Unparsed),
        }
    }
}

impl LimitResults {
    fn message_omits_devices(&self) -> bool {
        self.worst_case.parties.len() > 2 && self.common_gpu.is_none()
    }
}

impl Display for Finding {
    fn fmt(&self, out: &mut Formatter) -> Result {
        out.write_str(&self.wording().message)
    }
}

fn wording(facts: &Facts, endpoints: &[Endpoint]) -> Wording {
    let devices = endpoints.iter().join(", ");
    match facts {
        Facts::TranslatingIommu { mode } => say(format!(
            "the IOMMU translates addresses (mode {mode}) for {devices}, \
             which can drop or corrupt peer writes over PCIe"
        ))
        .advising("boot with iommu=pt on the kernel's command line, or turn the IOMMU off in the firmware"),
        Facts::AcsRedirect { bridges } => {
            say(format!("ACS redirects peer traffic through the CPU at these bridges: {}", bridges.join(", ")))
                .advising(
                    "turn ACS off in the firmware, or until the next boot with `setpci -s BRIDGE ECAP_ACS+6.w=0`; \
                 virtual machines need it on",
                )
        }
        Facts::AcsUnknown { bridges } => {
            say(format!("it takes root to tell whether ACS redirects peer traffic at {}", bridges.join(", ")))
                .advising("run `p2pbench topo` as root on the host")
        }
        Facts::SmallBar { bar_bytes, memory_bytes } => {
            let bar = units::size(*bar_bytes);
            let memory = clause(" for ", memory_bytes.map(|bytes| units::size(bytes) + " of memory"));
            say(format!(
                "the BAR of {devices} is only {bar}{memory}, so peers over PCIe may be refused or reach just a part"
            ))
            .advising("turn on Above 4G Decoding and Resizable BAR in the firmware; some cards need a newer VBIOS")
        }
        Facts::NarrowLink { switch, address, port, width, max_width, limited_by_slot } => {
            let end = match switch {
                Some(switch) => format!("switch {switch}, above {devices},"),
                None => with_address(&devices, Some(address)),
            };
            if *limited_by_slot {
                let share = 100 * width / max_width.max(&1);
                say(format!(
                    "{end} is in a slot of x{width} and could use x{max_width}: it gets {share}% of the PCIe rate"
                ))
                .advising("use a wider slot, or look at how the firmware shares lanes among the slots")
            } else {
                say(format!(
                    "the PCIe link of {end}{} runs at x{width} of x{max_width}",
                    clause(" to port ", port.as_ref())
                ))
                .advising("reseat the card and its riser; if the slot is wired so, use --allow narrow-link")
            }
        }
        Facts::SlowPcie { address, port, generation, max_generation } => {
            let link = with_address(&devices, address.as_ref()) + &clause(" to port ", port.as_ref());
            say(format!("the PCIe link of {link} stays at Gen{generation} of Gen{max_generation} under load")).advising(
                "look at the slot's speed in the firmware and at the riser; if that is intended, use --allow slow-pcie",
            )
        }
        Facts::MissingNvlink { up, most, on_switch: true, all_gpus: true } => {
            say(format!("every GPU has {up} of {most} NVLinks up: an NVSwitch is down or left out"))
                .advising("see the fabric manager's log, and the SXid lines of `dmesg`")
        }
        Facts::MissingNvlink { up, most, on_switch: true, .. } => {
            say(format!("{devices}: {up} of {most} NVLinks to the NVSwitch are up"))
                .advising("see `nvidia-smi nvlink --status` and the Xid lines of `dmesg`; drain the GPU")
        }
        Facts::FabricDown { state } => {
            let seen =
                state.map_or("CUDA gave error 802".into(), |state| format!("its state on {devices} is \"{state}\""));
            say(format!("the fabric manager is down: {seen}"))
                .advising("start nvidia-fabricmanager; its version must be the driver's")
        }
        Facts::ErrorCounter { address, counter, count, seconds, past_limit } => {
            let seen = match count.rise {
                0 => format!("{} since the driver was loaded", counted(count.total, &counter.to_string())),
                _ => format!("{} in {seconds:.0} s", count.rise_in_words(*counter)),
            };
            let verdict = if *past_limit { "; hardware fault: drain it" } else { "" };
            say(format!("{}: {seen}{verdict}", with_address(&devices, address.as_ref())))
                .advising("see the GPU driver's and AER's lines in `dmesg`")
        }
        Facts::HardwareFault { fault } => {
            let what = if *fault == HardwareFault::Ecc { "ECC" } else { "NVLink" };
            let which = if endpoints.len() > 1 { "the one that `dmesg` names" } else { "this GPU" };
            say(format!("hardware fault: an uncorrectable {what} error on {devices}; drain {which}"))
                .advising("see the Xid lines of `dmesg`; no setting cures this")
        }
        Facts::ConfidentialComputing => say(format!(
            "Confidential Computing is on for {devices}, which forbids the shared host memory that we need"
        ))
        .advising("measure with it off"),
        Facts::MissingNvlink { up: 0, .. } => {
            say(format!("no NVLink is up on {devices}, so their peer traffic takes PCIe"))
                .advising("fit or reseat the NVLink bridges; with NVSwitch, see that nvidia-fabricmanager runs")
        }
        Facts::MissingNvlink { up, most, .. } => {
            say(format!("{up} NVLinks are up on {devices}, against {most} on another GPU of the same model"))
                .advising("see `nvidia-smi nvlink --status` and the Xid lines of `dmesg`; reseat a bridge")
        }
        Facts::MissingXgmi => {
            say(format!("no xGMI hive holds {devices}, while other GPUs of the same model are in one"))
                .advising("reseat the Infinity Fabric bridge, and look for xGMI errors in `dmesg`")
        }
        Facts::MigSlice => {
            say(format!("MIG is on for {devices}: a slice has no NVLink and no peer access to other GPUs"))
                .advising("to test the links, use whole GPUs (`nvidia-smi -mig 0`)")
        }
        Facts::ExclusiveGpu => {
            say(format!("only one process at a time may use {devices} (compute mode EXCLUSIVE_PROCESS)"))
                .advising("for two processes on one GPU, start MPS or run `nvidia-smi -c DEFAULT`")
        }
        Facts::BusyGpu => {
            say(format!("other processes are computing on {devices}, which can lower rates and lengthen tails"))
                .advising("measure again when the GPUs are idle")
        }
        Facts::PeerAccessDenied { from, to, class, pairs } => {
            let more = if *pairs > 2 { format!(" ({pairs} ordered pairs in all)") } else { String::new() };
            say(format!("the driver denies peer access from {from} to {to}, although {class} joins them{more}"))
                .advising(
                    "look for the GPU driver's errors in `dmesg`; with NVSwitch, see that nvidia-fabricmanager runs",
                )
        }
        Facts::Environment(Variable { name, value, effect })
        | Facts::EnvironmentIpc(Variable { name, value, effect }) => {
            say(format!("{name}={value} {effect}")).advising(format!("unset {name}, unless your jobs run with it too"))
        }

        Facts::NoNvml { reason } => say(format!("NVLinks cannot be counted and may be missed: {reason}")).advising(
            "run `p2pbench topo` on the machine; in a container, add `utility` to NVIDIA_DRIVER_CAPABILITIES",
        ),
        Facts::NoKfd => say("xGMI links cannot be seen: sysfs has no KFD topology for these GPUs")
            .advising("run `p2pbench topo` on the host, with the amdgpu driver loaded"),
        Facts::NoPciSysfs => {
            say("PCIe bridges, ACS and the IOMMU cannot be seen: sysfs lacks the PCI tree of these GPUs")
                .advising("run `p2pbench topo` on the host")
        }
        Facts::Runtime { vendor, reason } => say(format!("{}: {reason}", vendor.maker())),
        Facts::GpusUnusable { vendor, count, reason, masks } => {
            let maker = vendor.maker();
            let gpus = if *count == 1 { format!("{maker} GPU") } else { format!("{count} {maker} GPUs") };
            let unusable = say(format!("this machine's {gpus} cannot be used: {reason}"));
            if masks.is_empty() {
                return unusable.advising("install or repair the driver, or give this container the GPUs");
            }
            let masks = masks.iter().map(|(name, value)| format!("{name}={value:?}")).join(" ");
            unusable.advising(format!("see whether {masks} hides them"))
        }
        Facts::MissingGpu { vendor, addresses } => {
            say(format!("the PCI bus has {} GPUs that the driver lacks: {}", vendor.maker(), addresses.join(", ")))
                .advising(
                    "see the driver's errors in `dmesg`; if that is intended, use --devices or --allow missing-gpu",
                )
        }
        Facts::GpusUntested { tested, gpus } => untested_gpus(*tested, *gpus),

        Facts::CpuPartner { gpu, core } => {
            say(format!("there is one GPU and no MPS, so {gpu} is paired with a CPU core, {core}"))
        }
        Facts::SidesDiffer { gpus, variables } => {
            let gpus = gpus.map(|GpusSeen { ping, pong, both }| {
                format!("of the GPUs, ping sees {ping}, pong {pong}, and both {both}")
            });
            say(gpus.into_iter().chain(variables.iter().map(VariableBySide::to_string)).join("; ")).advising(
                "if they cannot open each other's memory, make both GPUs visible to both, or use --route host",
            )
        }
        Facts::StepLeftOut { step, reason } => say(format!("{step} was left out: {reason}")),
        Facts::IpcMode { value: Some(value), was } => {
            let was = was.as_deref().unwrap_or("unset");
            say(format!("HIP shares memory only with {}={value}, which this run used; it was {was}", Hint::IPC_MODE))
                .advising(format!("export {}={value}", Hint::IPC_MODE))
        }
        Facts::IpcMode { value: None, .. } => {
            say(format!("HIP could share memory with neither value of {}", Hint::IPC_MODE))
                .advising("see that the processes share an IPC namespace and see the same GPUs")
        }
        Facts::SeparateDomains { gpus } => say(format!(
            "the GPUs are in {} groups with no NVLink between them, and pairs were measured only within each; \
             the smallest is {}",
            gpus.len(),
            some_of(endpoints, 4)
        ))
        .advising(
            "`p2pbench cluster` tests the network between them; if they should be one NVLink domain, \
             compare the Fabric sections of `nvidia-smi -q`; if not, use --allow separate-domains",
        ),
        Facts::LibraryCarries { ranks, most } => {
            say(format!("our collectives take up to {most} ranks, so only the library ran those of all {ranks}"))
        }
        Facts::AbsentRanks { ranks } => {
            say(format!("{} never came: {}", counted(ranks.len(), "rank"), some_of(ranks, 4)))
                .advising("look at the launcher's output, or raise --wait")
        }
        Facts::BadNode { node, problem } => cluster::of_node(node, problem),
        Facts::BadPairs(pairs) => cluster::of_pairs(pairs),
        Facts::SlowRail(slow) => cluster::of_rail(slow),
        Facts::MulticastFailed { reason, .. } => say(format!("multicast through the NVSwitch failed: {reason}"))
            .advising("see the fabric manager's log, and whether NCCL needs NCCL_NVLS_ENABLE=0"),
        Facts::NothingMeasured => say("nothing in the profile can be measured on these devices"),
        Facts::CutShort { reason } => say(format!("the run was cut short: {reason}")),
        Facts::PassUnmeasured { case, reason } => say(format!("{case} was not measured in every pass: {reason}")),

        Facts::LaggingLink(slow) => say(slow.message(endpoints, "")).advising(advice(slow.cause.as_ref())),
        Facts::SlowLink(slow) => say(slow.message(endpoints, " nominal")).advising(advice(slow.cause.as_ref())),
        Facts::Slowdown { case, metric, first, figure, since_interval, since, cause } => {
            let [first, figure] = [first, figure].map(|figure| metric.text(*figure));
            let why = clause("; ", cause.as_ref());
            say(format!(
                "{case} began at {first}, and has been at {figure} since interval {since_interval}, {since}{why}"
            ))
            .advising(advice(cause.as_ref()))
        }
        Facts::LimitMet(results) => say(results.sentence("met by")),
        Facts::LimitMetAtSecondTry(results) => say(results.sentence("missed only at first by")),
        Facts::LimitMissed(missed) => say(missed),
        Facts::LimitUnmeasured(limit) => Wording { advice: limit.advice(), ..say(limit) },
        Facts::Remedy(remedy) => remedy.wording(),
        Facts::LibrarySpeed(speed) => speed.wording(),
        Facts::PeerAccessAdvice(effect) => peer_access(effect),
        Facts::BestGpus { size, best: None } => say(format!("no set of {size} GPUs ran without a fault")),
        Facts::BestGpus { size, best: Some(best) } => best_gpus(*size, best, &devices),

        Facts::ToolError { tool, error } => say(format!("{tool} reported: {error}")),
        Facts::Waived { tool, tests } => {
            say(format!("{tool} waived {tests} of its tests, as it does without two GPUs that have peer access"))
        }
        Facts::LeftOut { test, why: LeftOutBecause::UnknownTest } => {
            say(format!("{test} is left out: p2pbench does not know what its figures mean"))
        }
        Facts::LeftOut { test, why: LeftOutBecause::MeasuredHostMemory } => {
            say(format!("{test} is left out: before version 0.8 it measured host memory, not the other GPU"))
        }
        Facts::LeftOut { test, why: LeftOutBecause::SizeZero } => {
            say(format!("{test} is left out: all of its rows are of size 0"))
        }
        Facts::UnknownLinks { tool, links } => say(format!("{tool} could not tell the class of {links} links")),
        Facts::TopologyJoined { tool, measurement_has_addresses: true } => {
            say(format!("{tool} prints no PCI addresses; its GPUs were taken to be in PCI order"))
        }
        Facts::TopologyJoined { tool, measurement_has_addresses: false } => {
            say(format!("the measurement has no PCI addresses; its GPUs were taken to be in {tool}'s order"))
        }
        Facts::TopologyLeftOut { reason } => say(format!("the topology in this file is left out: {reason}")),
        Facts::PcieOnly => say("`nvidia-smi topo -mp` leaves NVLink out, so it does not tell which link data takes")
            .advising("use `nvidia-smi topo -m`"),
        Facts::IndirectLinks { pairs } => {
            let pairs = some_of(pairs.iter().map(|[one, other]| format!("{one} and {other}")), 8);
            say(format!("xGMI is indirect, through another GPU, between {pairs}"))
        }
        Facts::Incomplete { tool, line, gap } => incomplete(tool, *line, *gap),
        Facts::RanksUnlisted { ranks, unlisted } => {
            say(format!("the Rank lines of {unlisted} of {ranks} ranks are missing; the figures agree with that count"))
        }
        Facts::UnnamedCollective { test, others } => {
            say(format!("the table is shown as {test}, but could as well be of {}", others.iter().join(" or ")))
                .advising(format!("add a line with the program's name above it, such as {}", test.program()))
        }
        Facts::UnknownVersion { test } => {
            say(format!("the version is missing, and before 0.8 {test} measured host memory, not the other GPU"))
        }
        Facts::SeveralRuns { lines } => say(format!(
            "the file holds {} runs, from lines {}; those of the same cases are numbered",
            lines.len(),
            some_of(lines, 8)
        )),
        Facts::AlteredFile(Alteration::Histograms { count, first_index, first_case }) => say(format!(
            "{count} results do not agree with their histograms, the first being result {} ({first_case})",
            first_index + 1
        )),
        Facts::AlteredFile(Alteration::Verdict { stated_verdict }) => {
            say(format!("the file gives its verdict as {stated_verdict}, which its contents contradict"))
        }
        Facts::Unparsed { kind, .. } => say(kind),
    }
}

fn incomplete(tool: &str, line: usize, gap: Gap) -> Wording {
    let part = format!("only a part of {tool}'s output");
    match gap {
        Gap::Start => say(format!("{part}: the start is missing, above line {line}")),
        Gap::Middle => say(format!("{part}: some is missing near line {line}")),
        Gap::End => say(format!("{part}: it stops at line {line}")),
        Gap::Rows { test, ranks } => {
            let test = test.map_or(tool.into(), |test| test.to_string());
            let ranks = clause(" on ", ranks.map(|ranks| counted(ranks, "rank")));
            say(format!("{test} started{ranks} and printed no row (line {line})"))
        }
        Gap::Footer { test, last_bytes, largest_bytes } => {
            let last = units::size(last_bytes);
            let largest = clause(" of ", largest_bytes.map(units::size));
            say(format!("{test} stopped after {last}{largest}, with no footer (line {line})"))
        }
        Gap::RankCount { least, most } => {
            let most = most.map_or("or more".into(), |most| format!("to {most}"));
            say(format!("the count of ranks is unknown: the figures fit {least} {most} (line {line})"))
                .advising("paste the \"Rank\" lines with the table, or at least the last")
        }
    }
}

fn untested_gpus(tested: usize, GpuCounts { visible, installed }: GpuCounts) -> Wording {
    if tested == 0 {
        say("no GPU was tested, since this machine has none").advising("name CPU cores with --devices to test those")
    } else if visible < installed {
        say(format!("only {visible} of this machine's {installed} GPUs can be seen, so the rest were not tested"))
            .advising("make them all visible, or name the ones that you mean with --devices")
    } else {
        say(format!("only {tested} of this machine's {visible} GPUs were tested"))
            .advising("leave out --ranks and --gpus, or name the ones that you mean with --devices")
    }
}

impl Display for VariableBySide {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let [ping, pong] =
            [&self.ping, &self.pong].map(|value| value.as_ref().map_or("unset".into(), |value| format!("{value:?}")));
        write!(out, "{} is {ping} for ping and {pong} for pong", self.name)
    }
}

impl Display for VariableEffect {
    fn fmt(&self, out: &mut Formatter) -> Result {
        out.write_str(match self {
            Self::BlockingLaunches => "makes every launch wait, so nothing is queued or overlapped",
            Self::BlockingCopies => "makes every copy wait, so nothing is queued or overlapped",
            Self::NoCopyEngine => "has kernels do the copy engine's work",
            Self::NoPeerCopyEngine => "has kernels do the copy engine's work between GPUs",
            Self::NoCclPeerAccess => "keeps NCCL and RCCL off the peer links, though not p2pbench's own tests",
            Self::NoCclSharedMemory => "keeps NCCL and RCCL off shared host memory",
            Self::DmaBufIpc => "shares memory by DMA-BUF, which older drivers cannot",
            Self::LegacyIpc => "shares memory the old way, which some drivers have dropped",
        })
    }
}
