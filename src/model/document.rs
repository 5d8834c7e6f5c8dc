//! The result document, for measured and imported results alike.

use super::{
    Cluster, Coverage, CurveSummary, Device, Endpoint, Endurance, Finding, Health, Host, Interval, Link, LinkTable,
    Row, Summary, wire,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "wire::Document", into = "wire::Document")]
pub struct Document {
    /// Only on one interval of a long run.
    pub interval: Option<Interval>,
    pub source: Source,
    /// The name or the file of the profile that ran.
    pub profile: Option<String>,
    /// False while the run is going, and after one that was cut short.
    pub complete: bool,
    pub verdict: Verdict,
    pub summary: Summary,
    pub coverage: Coverage,
    /// Only on the whole of a long run.
    pub endurance: Option<Endurance>,
    /// Only from `cluster`.
    pub cluster: Option<Cluster>,
    pub host: Host,
    pub devices: Vec<Device>,
    pub links: LinkTable,
    pub health: Vec<Health>,
    pub results: Vec<Row>,
    pub curves: Vec<CurveSummary>,
    pub findings: Vec<Finding>,
}

impl Document {
    pub fn new(source: Source) -> Self {
        Self {
            interval: None,
            source,
            profile: None,
            complete: false,
            verdict: Verdict::Unmeasured,
            summary: Summary::Unfinished,
            coverage: Coverage::Unstated,
            endurance: None,
            cluster: None,
            host: Host::default(),
            devices: Vec::new(),
            links: LinkTable::default(),
            health: Vec::new(),
            results: Vec::new(),
            curves: Vec::new(),
            findings: Vec::new(),
        }
    }

    pub fn started(&self) -> Option<std::time::SystemTime> {
        humantime::parse_rfc3339_weak(self.host.started.as_ref()?).ok()
    }

    pub fn device(&self, id: &Endpoint) -> Option<&Device> {
        self.devices.iter().find(|device| device.id == *id)
    }

    pub fn gpus(&self) -> Vec<&Device> {
        self.devices.iter().filter(|device| device.id.is_gpu()).collect()
    }

    pub fn health_of(&self, id: &Endpoint) -> Option<&Health> {
        self.health.iter().find(|health| health.device == *id)
    }

    pub fn link(&self, from: &Endpoint, to: &Endpoint) -> Option<&Link> {
        self.links.between(from, to)
    }
}

/// The program that measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    pub tool: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

impl Source {
    pub fn this_program() -> Self {
        Self { tool: env!("CARGO_PKG_NAME").into(), version: Some(env!("CARGO_PKG_VERSION").into()) }
    }

    pub fn is_another_tool(&self) -> bool {
        self.tool != env!("CARGO_PKG_NAME")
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
