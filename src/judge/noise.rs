//! Figures that move between runs on an unchanged machine by more than the usual tolerance.

use crate::model::{CaseKey, Endpoint, Noise, Route, Row, Samples};

/// A median that has changed by this factor is never put down to noise.
pub const MOST: f64 = 2.0;
/// Other tenants of a host move its bandwidth between 40 and 55 GB/s.
const MOST_HOST_DRIFT: f64 = 0.33;
const HOST_DRIFT_PER_RANGE: f64 = 3.0;
const SHORT_OPERATION_NS: f64 = 10_000.0;
const SHORT_OPERATION_DRIFT: f64 = 0.17;

/// Why a figure differs from run to run on a healthy machine, by up to `MOST`.
pub fn unsteady(key: &CaseKey) -> Option<Noise> {
    if key.involves_a_core() {
        Some(Noise::CpuCore)
    } else {
        (key.spec.is_contended() && !key.spec.is_sum()).then_some(Noise::ContendedShare)
    }
}

/// For a row that went through host memory, scales `speed` to its fastest sample. Other work on the host slows most
/// samples, but only a degraded link slows all.
pub fn undisturbed_speed(row: &Row, speed: f64) -> f64 {
    let time = row.time_ns().filter(|_| row.key.route == Some(Route::Host));
    time.and_then(|time| Some(speed * time.p50? / time.min.filter(|&ns| ns > 0.0)?)).unwrap_or(speed)
}

/// The quantile of the second slowest sample. One slow sample alone is no sign of noise.
pub fn second_slowest(samples: &Samples) -> f64 {
    1.0 - 1.5 / samples.count().max(3) as f64
}

pub struct Drift {
    /// How much of its speed the case may lose or gain.
    pub share: f64,
    pub cause: Noise,
}

pub fn drift(row: &Row) -> Option<Drift> {
    let time = row.time_ns()?;
    if row.test().is_collective() && time.p50? < SHORT_OPERATION_NS {
        return Some(Drift { share: SHORT_OPERATION_DRIFT, cause: Noise::ShortOperation });
    }
    // Other work on the host shows in the samples too.
    let samples = row.key.parties.contains(&Endpoint::HostMemory).then(|| row.samples())??;
    let second_slowest = samples.quantile_ns(second_slowest(&samples));
    let share = (HOST_DRIFT_PER_RANGE * (second_slowest / time.min? - 1.0)).min(MOST_HOST_DRIFT);
    Some(Drift { share, cause: Noise::HostMemoryTraffic })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{CollectiveSpec, Op, Spec};

    fn share(spec: Spec, from: &str, times_ns: [f64; 3]) -> Option<f64> {
        let key = CaseKey::new(spec, vec![from.into(), "cuda:1".into()], None, Some(1024));
        drift(&Row::timed(key, &times_ns.into_iter().collect(), 1)).map(|drift| (drift.share * 100.0).round())
    }

    #[test]
    fn host_bandwidth_drifts_only_as_far_as_its_samples_are_disturbed() {
        let copy = || Spec::Bandwidth(Default::default());
        let shares = [1.01e6, 1.1e6, 9e6].map(|slowest| share(copy(), "host", [1e6, slowest, 9e6]));
        assert_eq!(shares, [3.0, 30.0, 33.0].map(Some));
        assert_eq!(share(copy(), "cuda:0", [1e6, 9e6, 9e6]), None);
    }

    #[test]
    fn only_short_collectives_drift() {
        let shares = [5e3, 2e4].map(|ns| share(Spec::Collective(CollectiveSpec::of(Op::Allreduce)), "cuda:0", [ns; 3]));
        assert_eq!(shares, [Some(17.0), None]);
    }
}
