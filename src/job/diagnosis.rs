//! The findings that go with a job's results.

use super::{Job, Request, Selection};
use crate::error::Error;
use crate::judge::lagging;
use crate::model::{Document, Finding, Route, Severity};
use crate::supervise::Case;
use crate::topology;

/// Asks for no test, but for a verdict that speaks for every GPU of the machine.
pub struct WholeMachine;

impl Request for WholeMachine {
    fn cases(&self, _: &Selection) -> Result<Vec<Case>, Error> {
        Ok(Vec::new())
    }

    fn findings(&self, selection: &Selection) -> Vec<Finding> {
        selection.untested_gpus().into_iter().collect()
    }
}

impl Selection<'_> {
    /// Nothing is missing where the user chose the devices.
    fn untested_gpus(&self) -> Option<Finding> {
        let (visible, installed) = self.machine.gpu_counts();
        let explained = self.findings.iter().any(|finding| finding.severity == Severity::Unmeasured);
        let tested = self.devices().iter().filter(|slot| slot.device.is_gpu()).count();
        let (message, advice) = match tested {
            _ if self.named || explained => return None,
            0 => {
                ("no GPU was tested, since this machine has none".into(), "name CPU cores with --devices to test those")
            }
            _ if visible < installed => (
                format!("only {visible} of this machine's {installed} GPUs can be seen, so the rest were not tested"),
                "make them all visible, or name the ones that you mean with --devices",
            ),
            _ if tested < visible => (
                format!("only {tested} of this machine's {visible} GPUs were tested"),
                "leave out --ranks and --gpus, or name the ones that you mean with --devices",
            ),
            _ => return None,
        };
        Some(Finding::new("gpus-untested", Severity::Unmeasured, message).advising(advice))
    }

    /// What is known of the devices in `document`: that to report in any case, and that to keep for a failure.
    pub(super) fn machine_findings(&self, document: &Document) -> (Vec<Finding>, Vec<Finding>) {
        let mut findings = self.machine.findings_about(document);
        if self.route == Some(Route::Host) {
            findings.retain(|finding| finding.severity != Severity::Fail);
        }
        findings.into_iter().partition(|finding| finding.severity > Severity::Note || finding.devices.is_empty())
    }
}

impl Job {
    /// Brings the findings up to date with the results so far.
    pub fn diagnose(&self, document: &mut Document) {
        document.findings.retain(|finding| finding.kind != Finding::LAGGING_LINK);
        let mut found = lagging::findings(document);
        for row in document.results.iter().filter(|row| row.status.is_failure()) {
            let suspects = topology::suspects(&self.background, row, &document.links).into_iter();
            found.extend(suspects.map(|(finding, _)| Finding { severity: Severity::Suspicion, ..finding.clone() }));
        }
        for finding in found {
            if !document.findings.contains(&finding) {
                document.findings.push(finding);
            }
        }
    }
}
