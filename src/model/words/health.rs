//! Counters, sensors, and links that are slow.

use super::clause;
use crate::model::*;
use crate::units::{self, counted};
use itertools::Itertools;
use std::fmt::{Display, Formatter, Result};

impl Display for Counter {
    fn fmt(&self, out: &mut Formatter) -> Result {
        out.write_str(match self {
            Self::EccUncorrectable => "uncorrectable ECC error",
            Self::PcieFatal => "fatal PCIe error",
            Self::PcieCorrectable => "correctable PCIe error",
            Self::PcieReplay => "PCIe replay",
            Self::NvlinkRecovery => "NVLink recovery event",
            Self::NvlinkReplay => "NVLink replay",
            Self::NvlinkCrc => "NVLink CRC error",
            Self::XgmiUncorrectable => "uncorrectable xGMI error",
            Self::XgmiCorrectable => "correctable xGMI error",
        })
    }
}

impl Count {
    /// Such as "12 NVLink replays (9 on link 3, 3 on link 4)".
    pub fn rise_in_words(&self, counter: Counter) -> String {
        let links = match &self.by_link[..] {
            [] => String::new(),
            [only] => format!(" on link {}", only.link),
            all => format!(" ({})", all.iter().map(|one| format!("{} on link {}", one.rise, one.link)).join(", ")),
        };
        counted(self.rise, &counter.to_string()) + &links
    }
}

impl Display for Throttle {
    fn fmt(&self, out: &mut Formatter) -> Result {
        out.write_str(match self {
            Self::Thermal => "heat",
            Self::PowerBrake => "the power brake",
            Self::HardwareSlowdown => "a hardware slowdown",
            Self::PowerCap => "its power cap",
        })
    }
}

impl Display for FabricState {
    fn fmt(&self, out: &mut Formatter) -> Result {
        out.write_str(match self {
            Self::Unused => "unused",
            Self::Ready => "ready",
            Self::InProgress => "in progress",
            Self::NotStarted => "not started",
            Self::Failed => "failed",
        })
    }
}

impl Display for Explanation {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::BusyGpu => out.write_str("other processes are using the GPU, so the link cannot be judged"),
            Self::ConfidentialComputing => out.write_str("Confidential Computing is on, so the link cannot be judged"),
            Self::NarrowLink { width, max_width } => write!(out, "trained at x{width} of x{max_width}"),
            Self::SlowPcie { generation, max_generation } => {
                write!(out, "PCIe stays at Gen{generation} of Gen{max_generation} under load")
            }
            Self::MissingNvlink { up, most } => write!(out, "{up} of {most} NVLinks are up"),
            Self::ErrorCounter { counter, rise } => write!(out, "{} meanwhile", counted(rise, &counter.to_string())),
            Self::Throttled { reasons, temperature_c } => {
                let heat = clause(", at ", temperature_c.map(|degrees| format!("{degrees} °C")));
                write!(out, "throttled by {}{heat}", reasons.iter().join(" and "))
            }
            Self::AcsRedirect => out.write_str("ACS sends peer traffic through the CPU"),
        }
    }
}

/// `cuda:2 (0000:12:00.0)`.
pub fn with_address(devices: &str, address: Option<&String>) -> String {
    devices.to_owned() + &clause(" ", address.map(|address| format!("({address})")))
}

/// The settings that tell a bandwidth or a latency from others on the same link.
fn measured_by(case: &CaseKey) -> String {
    let engine = case.spec.bandwidth().and_then(|spec| spec.engine).map(|engine| match engine {
        Engine::Copy => "copy engine".to_string(),
        Engine::Kernel => "copy kernel".into(),
    });
    let route =
        (case.route == Some(Route::Host) && case.parties.iter().all(Endpoint::is_gpu)).then(|| "host route".into());
    let test = engine.unwrap_or_else(|| case.test().to_string());
    [test].into_iter().chain(case.size_bytes.map(units::size)).chain(route).join(", ")
}

impl SlowLinks {
    /// `usual` says what the second figure is.
    pub(super) fn message(&self, devices: &[Endpoint], usual: &str) -> String {
        let Self { span, links, case, metric, .. } = self;
        let gpu = with_address(&devices.iter().join(", "), self.address.as_ref());
        let worst = case.parties.iter().join(" to ");
        let count = match self.sound_links {
            0 => format!("all {links} links"),
            sound => format!("{links} of {} links", links + sound),
        };
        let which = match (span, links) {
            (LinkSpan::Gpu, _) => format!("{gpu}: {count}"),
            (LinkSpan::FromGpu, _) => format!("{gpu}: {count} from it"),
            (LinkSpan::IntoGpu, _) => format!("{gpu}: {count} into it"),
            (LinkSpan::Host, 1) => format!("{gpu}: its host link, {worst},"),
            (LinkSpan::Host, _) if devices.len() == 1 => format!("{gpu}: its host link"),
            (LinkSpan::Host, _) => format!("the host links of {} GPUs; the worst, {worst},", devices.len()),
            (LinkSpan::Links, 1) => format!("the link from {worst}"),
            (LinkSpan::Links, _) if devices.len() == 2 => {
                format!("the link between {} both ways", devices.iter().join(" and "))
            }
            (LinkSpan::Links, _) => format!("{links} links among {} GPUs are slow; the worst, {worst},", devices.len()),
        };
        let [figure, other] = [self.figure, self.usual].map(|figure| metric.text(figure));
        format!(
            "{which} at {figure} against {other}{usual} ({}){}",
            measured_by(case),
            clause("; ", self.cause.as_ref())
        )
    }
}

/// What to try about something slow.
pub fn advice(cause: Option<&Explanation>) -> &'static str {
    match cause {
        Some(Explanation::BusyGpu) => "measure again when the GPUs are idle",
        Some(Explanation::ConfidentialComputing) => "measure with Confidential Computing off",
        Some(Explanation::Throttled { .. }) => {
            "look at its cooling and power, with `nvidia-smi -q -d PERFORMANCE` or `amd-smi metric`"
        }
        Some(Explanation::AcsRedirect) => "turn ACS off in the firmware; virtual machines need it on",
        _ => "see `p2pbench topo` and `dmesg`, and reseat the card, its riser or its bridge",
    }
}
