//! The result document: one format for measured and imported results.

mod comparison;
mod describe;
mod endurance;
mod fault;
mod machine;
mod measurement;
mod plan_summary;
mod settings;
mod timing;

pub use comparison::*;
pub use endurance::{Endurance, Interval, Stretch, WorstInterval};
pub use fault::{Cause, Corruption, Fault, Status};
pub use machine::{Device, Host, Link, LinkClass, Pcie};
pub use measurement::{Details, HOST, Measurement, Op, Rooted, Route, Test};
pub use plan_summary::{PlanSummary, RankSummary};
pub use settings::*;
pub use timing::{Samples, Timing};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

pub const FORMAT: &str = "p2pbench/1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Document {
    #[schemars(extend("const" = FORMAT))]
    pub format: String,
    /// Only on a line of a long run's log. It comes early, so that a log is known by its first bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<Interval>,
    pub source: Source,
    /// The name or the file of the profile that ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// False while the run is going, and after one that was cut short.
    pub complete: bool,
    pub verdict: Verdict,
    /// The verdict in one line that a person can act on.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub summary: String,
    /// What the verdict covers, such as "1 of 8 GPUs visible; no GPU-to-GPU link tested".
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub coverage: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endurance: Option<Endurance>,
    pub host: Host,
    pub devices: Vec<Device>,
    pub links: Vec<Link>,
    pub results: Vec<Measurement>,
    pub findings: Vec<Finding>,
}

impl Document {
    pub fn new(source: Source) -> Self {
        Self {
            format: FORMAT.into(),
            interval: None,
            source,
            profile: None,
            complete: false,
            verdict: Verdict::Unmeasured,
            summary: String::new(),
            coverage: String::new(),
            endurance: None,
            host: Host::default(),
            devices: Vec::new(),
            links: Vec::new(),
            results: Vec::new(),
            findings: Vec::new(),
        }
    }

    pub fn started(&self) -> Option<std::time::SystemTime> {
        humantime::parse_rfc3339_weak(self.host.started.as_ref()?).ok()
    }

    pub fn device(&self, id: &str) -> Option<&Device> {
        self.devices.iter().find(|device| device.id == id)
    }

    pub fn link(&self, from: &str, to: &str) -> Option<&Link> {
        self.links.iter().find(|link| link.from == from && link.to == to)
    }
}

/// The program that measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    pub tool: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

impl std::fmt::Display for Source {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}", self.tool)?;
        self.version.iter().try_for_each(|version| write!(out, " {version}"))
    }
}

impl Source {
    pub fn this_program() -> Self {
        Self { tool: env!("CARGO_PKG_NAME").into(), version: Some(env!("CARGO_PKG_VERSION").into()) }
    }
}

/// Ordered so that the worse verdict is the greater.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Pass,
    Unmeasured,
    Fail,
}

impl Verdict {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Fail => 1,
            Self::Unmeasured => 3,
        }
    }
}

/// Something about the machine or the run that is not a measurement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// A stable name for scripts, such as `small-bar`.
    pub kind: String,
    pub severity: Severity,
    /// The devices that it bears on; none means the whole machine.
    #[serde(default)]
    pub devices: Vec<String>,
    pub message: String,
    /// The next thing to try.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

impl Finding {
    /// The kind that `judge` gives a slow link, and by which `render` marks it.
    pub const LAGGING_LINK: &str = "lagging-link";

    pub fn new(kind: &str, severity: Severity, message: impl Into<String>) -> Self {
        Self { kind: kind.into(), severity, devices: Vec::new(), message: message.into(), advice: None }
    }

    pub fn about(self, devices: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { devices: devices.into_iter().map(|device| device.to_string()).collect(), ..self }
    }

    pub fn advising(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }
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
