//! Figures that move between runs on an unchanged machine by more than the usual tolerance.

use crate::model::{HOST, Measurement, Test};

/// A lost PCIe generation, or half the lanes, costs more than this.
const MOST_HOST_DRIFT: f64 = 0.4;
const HOST_DRIFT_PER_RANGE: f64 = 3.0;
const SHORT_OPERATION_NS: f64 = 10_000.0;
const SHORT_OPERATION_DRIFT: f64 = 0.17;

pub struct Drift {
    /// How much of its speed the case may lose or gain.
    pub share: f64,
    pub cause: &'static str,
}

pub fn of(row: &Measurement) -> Option<Drift> {
    let time = row.time_ns?;
    if matches!(row.test, Test::Collective(_)) && time.p50? < SHORT_OPERATION_NS {
        return Some(Drift {
            share: SHORT_OPERATION_DRIFT,
            cause: "an operation this short varies as much between runs",
        });
    }
    // Other work on the host shows in the samples too. On a quiet one they agree within a percent or two.
    let share = (HOST_DRIFT_PER_RANGE * (time.max? / time.min? - 1.0)).min(MOST_HOST_DRIFT);
    let cause = "the samples show other traffic in host memory";
    row.devices.iter().any(|device| device == HOST).then_some(Drift { share, cause })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Op;

    fn share(test: Test, from: &str, times_ns: [f64; 2]) -> Option<f64> {
        let row = Measurement::new(test, vec![from.into(), "cuda:1".into()], None, Some(1024), Default::default());
        of(&row.with_samples(&times_ns.into_iter().collect(), 1)).map(|drift| (drift.share * 100.0).round())
    }

    #[test]
    fn host_bandwidth_drifts_only_as_far_as_its_samples_are_disturbed() {
        let shares = [1.01e6, 1.1e6, 9e6].map(|slowest| share(Test::Bandwidth, HOST, [1e6, slowest]));
        assert_eq!(shares, [3.0, 30.0, 40.0].map(Some));
        assert_eq!(share(Test::Bandwidth, "cuda:0", [1e6, 9e6]), None);
    }

    #[test]
    fn only_short_collectives_drift() {
        let shares = [5e3, 2e4].map(|ns| share(Test::Collective(Op::Allreduce), "cuda:0", [ns, ns]));
        assert_eq!(shares, [Some(17.0), None]);
    }
}
