//! A job: the cases to run, and what is known about the machine beforehand.

use crate::backend;
use crate::error::Error;
use crate::judge::allowances::Allowances;
use crate::judge::{coverage, speed, suspects, verdict};
use crate::model::{Document, Finding, FindingKind, FlagMemory, GpuCounts, Route, Severity, Source, Vendor};
use crate::select::Selection;
use crate::suite::{Case, Request};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// What a command or a profile asks for.
#[derive(Default)]
pub struct Workload {
    pub cases: Vec<Case>,
    pub findings: Vec<Finding>,
}

impl Workload {
    pub fn of(requests: &[&dyn Request], selection: &Selection) -> Result<Self, Error> {
        let cases = requests.iter().map(|request| request.cases(selection)).collect::<Result<Vec<_>, _>>()?;
        Ok(Self { cases: cases.concat(), findings: Vec::new() })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// The machine and what is known to be wrong with it, without results.
    pub document: Document,
    pub cases: Vec<Case>,
    /// The cases that run at the same time, round by round. Only processes of a session run several.
    pub rounds: Vec<Range<usize>>,
    pub flag_memory: Option<FlagMemory>,
    pub gpus: GpuCounts,
    /// Notes on the machine that are reported only if they may explain a failure.
    pub notes: Vec<Finding>,
    pub allowances: Allowances,
}

impl Job {
    pub fn new(selection: &Selection, Workload { cases, findings }: Workload, allowances: &Allowances) -> Self {
        let machine = selection.machine;
        let mut document = Document::new(Source::this_program());
        document.host = machine.host.clone();
        let slots = selection.ranks.iter().chain(cases.iter().flat_map(|case| &case.slots));
        document.devices = slots.map(|slot| &slot.device.record).unique_by(|device| &device.id).cloned().collect();
        Self::note_variables(&mut document);
        document.links = machine.links_within(&document);
        let mut on_machine = machine.findings_about(&document);
        // Broken peer access does not fail a run that was told not to use it.
        if selection.route == Some(Route::Host) {
            let of_peers = [FindingKind::PeerAccessDenied, FindingKind::MissingNvlink];
            on_machine.retain(|finding| !of_peers.contains(&finding.kind()));
        }
        let is_always_reported = |finding: &Finding| {
            let is_wanted = finding.kind() == FindingKind::NarrowLink || allowances.fail_on.contains(&finding.kind());
            finding.severity > Severity::Note || finding.devices.is_empty() || is_wanted
        };
        let (reported, notes) = on_machine.into_iter().partition(is_always_reported);
        document.findings = [selection.findings.clone(), findings, reported].concat();
        log::debug!("planned {} cases on {} devices", cases.len(), document.devices.len());
        Self {
            document,
            rounds: (0..cases.len()).map(|at| at..at + 1).collect(),
            cases,
            flag_memory: selection.flag_memory,
            gpus: machine.gpu_counts(),
            notes,
            allowances: allowances.clone(),
        }
    }

    /// Brings all that is derived from the results up to date.
    pub fn judge(&self, document: &mut Document) {
        document.coverage = coverage::measured(document, self.gpus);
        speed::update_findings(document);
        suspects::add_to(document, &self.notes);
        self.allowances.apply(document);
        verdict::conclude(document);
    }

    /// Adds what workers are given to the environment that the document records.
    pub(super) fn note_variables(document: &mut Document) {
        if document.devices.iter().any(|device| device.id.vendor() == Some(Vendor::Hip)) {
            let (name, value) = backend::NO_SCRATCH_RECLAIM;
            document.host.environment.entry(name.into()).or_insert(value.into());
        }
    }
}
