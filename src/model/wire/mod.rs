//! Format `p2pbench/1`: the flat JSON of saved results. The doc comments here are the text of its schema.
//!
//! Files that users have kept must always open. Fields may be added; none may be removed or change its meaning.

mod endpoint;
mod finding;
mod measurement;
mod settings;

pub use finding::Finding;
pub use measurement::{CaseFields, Measurement};
pub use settings::Settings;

use crate::model::{
    self, Cluster, Coverage, CurveSummary, Device, Endurance, Health, Host, Interval, Link, Source, Summary, Verdict,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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
    /// Only from `cluster`: what each result tried, and the nodes to keep jobs off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<Cluster>,
    pub host: Host,
    pub devices: Vec<Device>,
    pub links: Vec<Link>,
    /// Each GPU's error counters and sensors.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub health: Vec<Health>,
    pub results: Vec<Measurement>,
    /// One for each collective that was measured at several sizes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub curves: Vec<CurveSummary>,
    pub findings: Vec<Finding>,
}

fn convert<From, To: std::convert::From<From>>(all: Vec<From>) -> Vec<To> {
    all.into_iter().map(To::from).collect()
}

impl From<model::Document> for Document {
    fn from(document: model::Document) -> Self {
        Self {
            format: FORMAT.into(),
            interval: document.interval,
            source: document.source,
            profile: document.profile,
            complete: document.complete,
            verdict: document.verdict,
            summary: document.summary.to_string(),
            coverage: document.coverage.to_string(),
            endurance: document.endurance,
            cluster: document.cluster,
            host: document.host,
            devices: document.devices,
            links: document.links.to_vec(),
            health: document.health,
            results: convert(document.results),
            curves: document.curves,
            findings: convert(document.findings),
        }
    }
}

impl From<Document> for model::Document {
    fn from(saved: Document) -> Self {
        Self {
            interval: saved.interval,
            source: saved.source,
            profile: saved.profile,
            complete: saved.complete,
            verdict: saved.verdict,
            summary: Summary::Saved(saved.summary),
            coverage: Coverage::Saved(saved.coverage),
            endurance: saved.endurance,
            cluster: saved.cluster,
            host: saved.host,
            devices: saved.devices,
            links: saved.links.into_iter().collect(),
            health: saved.health,
            results: convert(saved.results),
            curves: saved.curves,
            findings: convert(saved.findings),
        }
    }
}

impl std::str::FromStr for model::WorstBecause {
    type Err = std::convert::Infallible;

    fn from_str(words: &str) -> Result<Self, Self::Err> {
        Ok(Self::Saved(words.into()))
    }
}
