//! The expected number of GPUs.

use crate::judge::coverage::gpus_tested;
use crate::model::{Document, ExpectedGpus, Facts, Finding, MissedLimit, Severity, UnmeasuredLimit};

/// Checks the GPU count. A GPU that is missing from the machine fails the run; one that is only hidden or left out
/// makes it unmeasured.
pub fn judge_gpu_count(expected: usize, installed: usize, document: &Document) -> Option<Finding> {
    let tested = gpus_tested(document);
    let gpus = ExpectedGpus { expected, tested, installed: installed.max(tested) };
    if tested == expected {
        None
    } else if tested > expected || (1..expected).contains(&gpus.installed) {
        Some(Finding::new(Severity::Fail, Facts::LimitMissed(MissedLimit::Gpus(gpus))))
    } else {
        Some(Finding::new(Severity::Unmeasured, Facts::LimitUnmeasured(UnmeasuredLimit::Gpus(gpus))))
    }
}
