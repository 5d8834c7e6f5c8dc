//! A finding in JSON: its words for people, and its facts for scripts.

use crate::model::{self, Endpoint, Facts, Severity, Wording};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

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
    /// The subjects and figures of the message. The fields depend on the kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Map<String, Value>>")]
    pub facts: Option<Value>,
    /// In a long run, the interval in which it first appeared, unless that was the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<u64>,
    /// It is only a note because `--allow` named its kind, or that of its cause.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allowed: bool,
}

impl From<model::Finding> for Finding {
    fn from(finding: model::Finding) -> Self {
        let Wording { message, advice } = finding.wording();
        let kind = finding.kind_name();
        let facts = match finding.facts {
            Facts::Unparsed { facts, .. } => facts,
            known => json!(known).get_mut("facts").map(Value::take),
        };
        let devices = finding.devices.iter().map(Endpoint::to_string).collect();
        let model::Finding { severity, interval, allowed, .. } = finding;
        Self { kind, severity, devices, message, advice, facts, interval, allowed }
    }
}

impl From<Finding> for model::Finding {
    fn from(saved: Finding) -> Self {
        let Finding { kind, severity, devices, message, advice, facts, interval, allowed } = saved;
        let known = serde_json::from_value(json!({"kind": kind, "facts": facts}));
        Self {
            facts: known.unwrap_or(Facts::Unparsed { kind, facts }),
            severity,
            devices: devices.iter().map(|id| id.as_str().into()).collect(),
            interval,
            allowed,
            saved: Some(Wording { message, advice }),
        }
    }
}
