//! One row of a result.

use super::settings::axis;
use super::{Corruption, Device, Samples, Settings, Status, Timing};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::fmt;

/// Stands for host memory among a result's devices.
pub const HOST: &str = "host";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Measurement {
    pub test: Test,
    /// A pair in the direction of the data (for latency, the initiator first), or every rank in order.
    /// `host` stands for host memory.
    pub devices: Vec<String>,
    /// Null where it is unknown, as for a library that picks its own.
    pub route: Option<Route>,
    pub size_bytes: Option<u64>,
    #[serde(default)]
    pub settings: Settings,
    pub status: Status,
    /// Why there are no figures, unless the status is `ok`.
    pub reason: Option<String>,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gb_per_s: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bus_gb_per_s: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signals_per_s: Option<f64>,
    #[serde(default)]
    pub details: Details,
}

impl Measurement {
    /// A row that says what is to be measured and holds no figure yet.
    pub fn new(test: Test, devices: Vec<String>, route: Option<Route>, size: Option<u64>, settings: Settings) -> Self {
        Self {
            test,
            devices,
            route,
            size_bytes: size,
            settings,
            status: Status::Ok,
            reason: None,
            verified: false,
            optional: false,
            time_ns: None,
            histogram: None,
            gb_per_s: None,
            bus_gb_per_s: None,
            signals_per_s: None,
            details: Details::default(),
        }
    }

    /// Fills in the figures of a verified run. Each sample is the mean of `batch` operations.
    pub fn with_samples(mut self, samples: &Samples, batch: u64) -> Self {
        let timing = samples.timing(batch);
        let median = timing.p50.filter(|&ns| ns > 0.0);
        let rate = median.zip(self.size_bytes).map(|(ns, bytes)| bytes as f64 / ns);
        match self.test {
            Test::Signal => self.signals_per_s = median.map(|ns| 1e9 / ns),
            Test::Bandwidth => self.gb_per_s = rate,
            Test::Collective(op) => {
                self.gb_per_s = rate;
                self.bus_gb_per_s = rate.map(|rate| rate * op.bus_factor(self.devices.len()));
            }
            Test::Latency | Test::Check | Test::Rooted(_) => {}
        }
        Self { verified: true, time_ns: Some(timing), histogram: Some(samples.encode()), ..self }
    }

    pub fn involves_a_core(&self) -> bool {
        self.devices.iter().any(|id| Device::is_core(id))
    }

    pub fn without_figures(self, status: Status, reason: impl Into<String>) -> Self {
        let blank = Self::new(self.test, self.devices, self.route, self.size_bytes, self.settings);
        Self { status, reason: Some(reason.into()), optional: self.optional, ..blank }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", expecting = "expected a test such as latency, bandwidth or allreduce")]
pub enum Test {
    Check,
    Latency,
    Signal,
    Bandwidth,
    #[serde(untagged)]
    Collective(Op),
    #[serde(untagged)]
    Rooted(Rooted),
}

impl Test {
    pub fn is_collective(self) -> bool {
        matches!(self, Self::Collective(_) | Self::Rooted(_))
    }
}

impl fmt::Display for Test {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Check => out.pad("check"),
            Self::Latency => out.pad("latency"),
            Self::Signal => out.pad("signal"),
            Self::Bandwidth => out.pad("bandwidth"),
            Self::Collective(op) => op.fmt(out),
            Self::Rooted(op) => op.fmt(out),
        }
    }
}

axis! {
    /// A collective operation.
    Op { Allreduce, Allgather, ReduceScatter, Alltoall, Broadcast, Sendrecv }
}

axis! {
    /// A collective that only other tools measure.
    Rooted { Reduce, Gather, Scatter }
}

impl Op {
    /// What turns algbw into busbw.
    pub fn bus_factor(self, ranks: usize) -> f64 {
        let remote_share = (ranks as f64 - 1.0) / ranks as f64;
        match self {
            Self::Allreduce => 2.0 * remote_share,
            Self::Allgather | Self::ReduceScatter | Self::Alltoall => remote_share,
            Self::Broadcast | Self::Sendrecv => 1.0,
        }
    }

    /// Whether its size is divided into one piece for each rank.
    pub fn has_pieces(self) -> bool {
        matches!(self, Self::Allgather | Self::ReduceScatter | Self::Alltoall)
    }

    pub fn reduces(self) -> bool {
        matches!(self, Self::Allreduce | Self::ReduceScatter)
    }
}

axis! {
    Route {
        /// Another GPU's memory, opened through an IPC handle
        Peer,
        /// Host memory
        Host,
        /// Ranks on the same GPU: not a link
        Local,
    }
}

/// What was seen or chosen while measuring, which may differ between comparable results.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Details {
    /// The algorithm that ran, or the library and its version.
    pub algorithm: Option<String>,
    pub blocks: Option<u32>,
    /// The memory that one rank cycles through in one sample.
    pub footprint_bytes: Option<u64>,
    pub bytes_verified: Option<u64>,
    /// How many combinations of multiprocessor and flag address the samples are spread over.
    pub placements: Option<u64>,
    /// One tick of the calibrated clock that took the samples.
    pub clock_resolution_ns: Option<f64>,
    /// The host's median time to queue one operation.
    pub enqueue_ns: Option<f64>,
    pub slowest_rank: Option<usize>,
    /// How far the slowest rank's median is behind the fastest's.
    pub slowest_lag_ns: Option<f64>,
    pub corruption: Option<Corruption>,
    /// What was seen, in words, where a row passed.
    pub note: Option<String>,
    /// The bound of a profile's limit that this figure is past.
    pub missed_limit: Option<String>,
    /// The index among the results of the row that missed a limit, and that this one measures again.
    pub second_try_of: Option<usize>,
}
