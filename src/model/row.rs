//! One result: a case, and its figures or why it has none.

use super::{CaseKey, Corruption, Fault, Metric, Route, Samples, Status, Test, Timing, wire};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "wire::Measurement", into = "wire::Measurement")]
pub struct Row {
    pub key: CaseKey,
    pub result: Result<Figures, Fault>,
    /// The row was not requested by name, so being unable to measure it does not change the verdict.
    pub optional: bool,
    pub details: Details,
}

/// A check has none of these figures, and an imported result only those that its tool printed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    /// Whether every byte was compared with what it should be.
    pub verified: bool,
    pub time_ns: Option<Timing>,
    /// As `Samples::encode` gives it. Decoded, the histograms of a fleet would not fit in memory.
    pub histogram: Option<String>,
    /// The same two for single operations, where a sample of `time_ns` is the mean of a batch.
    pub single_ns: Option<Timing>,
    pub single_histogram: Option<String>,
    pub gb_per_s: Option<f64>,
    pub bus_gb_per_s: Option<f64>,
    pub signals_per_s: Option<f64>,
}

impl Figures {
    /// Adds the times of single operations, if there are any.
    pub fn with_singles(self, singles: &Samples) -> Self {
        if singles.count() == 0 {
            return self;
        }
        Self { single_ns: Some(singles.timing(1)), single_histogram: Some(singles.encode()), ..self }
    }
}

impl Row {
    pub fn new(key: CaseKey, result: Result<Figures, Fault>) -> Self {
        let corruption = result.as_ref().err().and_then(Fault::corruption);
        Self { key, result, optional: false, details: Details { corruption, ..Details::default() } }
    }

    pub fn failed(key: CaseKey, fault: Fault) -> Self {
        Self::new(key, Err(fault))
    }

    /// The result of a verified run. Each sample is the mean of `batch` operations.
    pub fn timed(key: CaseKey, samples: &Samples, batch: u64) -> Self {
        let timing = samples.timing(batch);
        let median = timing.p50.filter(|&ns| ns > 0.0);
        let rate = median.zip(key.size_bytes).map(|(ns, bytes)| bytes as f64 / ns);
        let op = key.spec.collective().map(|spec| spec.op);
        let metric = key.test().metric();
        let figures = Figures {
            verified: true,
            time_ns: Some(timing),
            histogram: Some(samples.encode()),
            gb_per_s: rate.filter(|_| op.is_some() || metric == Some(Metric::GbPerS)),
            bus_gb_per_s: rate.zip(op).map(|(rate, op)| rate * op.bus_factor(key.parties.len())),
            signals_per_s: median.filter(|_| metric == Some(Metric::SignalsPerS)).map(|ns| 1e9 / ns),
            ..Figures::default()
        };
        Self::new(key, Ok(figures))
    }

    pub fn test(&self) -> Test {
        self.key.test()
    }

    pub fn status(&self) -> Status {
        self.fault().map_or(Status::Ok, |fault| fault.status)
    }

    pub fn figures(&self) -> Option<&Figures> {
        self.result.as_ref().ok()
    }

    pub fn fault(&self) -> Option<&Fault> {
        self.result.as_ref().err()
    }

    pub fn is_failure(&self) -> bool {
        self.status().is_failure()
    }

    pub fn is_verified(&self) -> bool {
        self.figures().is_some_and(|figures| figures.verified)
    }

    pub fn time_ns(&self) -> Option<Timing> {
        self.figures()?.time_ns
    }

    pub fn single_ns(&self) -> Option<Timing> {
        self.figures()?.single_ns
    }

    pub fn median_ns(&self) -> Option<f64> {
        self.time_ns()?.p50
    }

    pub fn gb_per_s(&self) -> Option<f64> {
        self.figures()?.gb_per_s
    }

    /// Its bandwidth as a fraction of the nominal one.
    pub fn share_of_nominal(&self) -> Option<f64> {
        Some(self.gb_per_s()? / self.details.nominal_gb_per_s.filter(|&nominal| nominal > 0.0)?)
    }

    pub fn bus_gb_per_s(&self) -> Option<f64> {
        self.figures()?.bus_gb_per_s
    }

    pub fn signals_per_s(&self) -> Option<f64> {
        self.figures()?.signals_per_s
    }

    pub fn samples(&self) -> Option<Samples> {
        Samples::decode(self.figures()?.histogram.as_ref()?).ok()
    }

    pub fn single_samples(&self) -> Option<Samples> {
        Samples::decode(self.figures()?.single_histogram.as_ref()?).ok()
    }

    /// The one figure that its test is judged by. An emulated row has none.
    pub fn figure(&self) -> Option<f64> {
        self.test().metric()?.of(self).filter(|_| !self.key.spec.is_emulated())
    }

    /// That figure as a speed, where more is better.
    pub fn speed(&self) -> Option<f64> {
        Some(self.test().metric()?.speed(self.figure()?)).filter(|speed| speed.is_finite() && *speed > 0.0)
    }
}

/// From one rank of a ring to the next.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hop {
    pub from: usize,
    pub to: usize,
    pub route: Route,
}

/// What was seen or chosen while measuring, which may differ between comparable results.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Details {
    /// The algorithm that ran, or the library and its version.
    pub algorithm: Option<String>,
    /// Whether it first scattered parts and then gathered them, where it could also have sent the whole at once.
    pub two_shot: Option<bool>,
    pub blocks: Option<u32>,
    /// In each block.
    pub threads: Option<u32>,
    /// How many algorithms and grids were timed, to choose the one that ran.
    pub candidates: Option<u32>,
    /// The hops of the ring that ran, in order.
    pub hops: Option<Vec<Hop>>,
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
    /// The wrong data of a `corrupt` result.
    pub corruption: Option<Corruption>,
    /// What was seen, in words, where a row passed.
    pub note: Option<String>,
    /// The bound of a profile's limit that this figure is past.
    pub missed_limit: Option<String>,
    /// The index among the results of the row that missed a limit, and that this one measures again.
    pub second_try_of: Option<usize>,
    /// What the hardware that a bandwidth crossed should carry, by its width and speed.
    pub nominal_gb_per_s: Option<f64>,
    /// This figure is among those that a `lagging-link` or `slow-link` finding is about.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lagging: bool,
}
