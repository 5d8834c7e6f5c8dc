//! One result in JSON.

use super::Settings;
use crate::model::{CaseKey, Cause, Details, Endpoint, Fault, Figures, Route, Row, Status, Test, Timing};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Measurement {
    pub test: Test,
    /// A pair in the direction of the data (for latency, the initiator first), or every rank in order.
    /// `host` stands for host memory, and `ranks` alone for an unknown number of ranks.
    pub devices: Vec<String>,
    /// Null where it is unknown, as for a library that picks its own.
    pub route: Option<Route>,
    pub size_bytes: Option<u64>,
    #[serde(default)]
    pub settings: Settings,
    pub status: Status,
    /// Why there are no figures, unless the status is `ok`.
    pub reason: Option<String>,
    /// The same as data, for the kinds of fault that a script may want to tell apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// Whether every byte was compared with what it should be, and was right.
    pub verified: bool,
    /// Nobody asked for this row by name, so being unable to measure it leaves the verdict alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_ns: Option<Timing>,
    /// Every sample, in picoseconds: HdrHistogram V2, deflated, base64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub histogram: Option<String>,
    /// For our collective kernels: single operations, each from its start to the start of the next.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub single_ns: Option<Timing>,
    /// Every sample of `single_ns`, encoded as `histogram` is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub single_histogram: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gb_per_s: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bus_gb_per_s: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signals_per_s: Option<f64>,
    #[serde(default)]
    pub details: Details,
}

/// The fields of a result that identify its case.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CaseFields {
    pub test: Test,
    pub devices: Vec<String>,
    pub route: Option<Route>,
    pub size_bytes: Option<u64>,
    #[serde(default)]
    pub settings: Settings,
}

impl From<&CaseKey> for CaseFields {
    fn from(key: &CaseKey) -> Self {
        Self {
            test: key.test(),
            devices: key.parties.iter().map(Endpoint::to_string).collect(),
            route: key.route,
            size_bytes: key.size_bytes,
            settings: key.settings().into_iter().collect(),
        }
    }
}

impl From<CaseFields> for CaseKey {
    fn from(fields: CaseFields) -> Self {
        let CaseFields { test, devices, route, size_bytes, settings } = fields;
        let endpoints = devices.iter().map(|id| id.as_str().into()).collect();
        let key = Self::new(settings.spec(test), endpoints, route, size_bytes);
        Self {
            flag_memory: settings.flag_memory,
            sharing: settings.sharing.unwrap_or_default(),
            is_subset: settings.subset == Some(true),
            method: settings.method,
            run: settings.run,
            ..key
        }
    }
}

impl Serialize for CaseKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        CaseFields::from(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for CaseKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        CaseFields::deserialize(deserializer).map(Self::from)
    }
}

impl From<Row> for Measurement {
    fn from(row: Row) -> Self {
        let CaseFields { test, devices, route, size_bytes, settings } = (&row.key).into();
        let status = row.status();
        let (figures, reason, cause) = match row.result {
            Ok(figures) => (figures, None, None),
            Err(fault) => (Figures::default(), Some(fault.reason).filter(|reason| !reason.is_empty()), fault.cause),
        };
        let Figures {
            verified,
            time_ns,
            histogram,
            single_ns,
            single_histogram,
            gb_per_s,
            bus_gb_per_s,
            signals_per_s,
        } = figures;
        let Row { optional, details, .. } = row;
        Self {
            test,
            devices,
            route,
            size_bytes,
            settings,
            status,
            reason,
            cause,
            verified,
            optional,
            time_ns,
            histogram,
            single_ns,
            single_histogram,
            gb_per_s,
            bus_gb_per_s,
            signals_per_s,
            details,
        }
    }
}

impl From<Measurement> for Row {
    /// A result that is not `ok` has no figures, whatever the file says.
    fn from(saved: Measurement) -> Self {
        let Measurement { test, devices, route, size_bytes, settings, optional, details, .. } = saved;
        let Measurement {
            verified,
            time_ns,
            histogram,
            single_ns,
            single_histogram,
            gb_per_s,
            bus_gb_per_s,
            signals_per_s,
            ..
        } = saved;
        let cause = saved.cause.or(details.corruption.map(Cause::Corrupt));
        let result = match saved.status {
            Status::Ok => Ok(Figures {
                verified,
                time_ns,
                histogram,
                single_ns,
                single_histogram,
                gb_per_s,
                bus_gb_per_s,
                signals_per_s,
            }),
            status => Err(Fault { status, cause, reason: saved.reason.unwrap_or_default() }),
        };
        Self { key: CaseFields { test, devices, route, size_bytes, settings }.into(), result, optional, details }
    }
}
