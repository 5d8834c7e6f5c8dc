//! Rank 0's part of `cluster`: it asks the search for each round, and keeps the results. It runs nothing itself.

use super::{Settings, TrialInputs, nodes};
use crate::error::{Error, Fault};
use crate::group::Placement;
use crate::group::session::Losses;
use crate::judge::allowances::Allowances;
use crate::judge::cluster::{self, Search};
use crate::judge::{coverage, verdict};
use crate::model::{Document, Facts, Finding, GpuCounts, Row, Scope, Severity, Source, Trial, Verdict};
use crate::run::Job;
use crate::run::joined::Member;
use crate::suite::Case;
use crate::units::counted;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// What rank 0 tells every rank.
#[derive(Clone, Serialize, Deserialize)]
pub enum Next {
    Round(Vec<Trial>),
    End(Verdict),
}

pub struct Coordinator {
    search: Search,
    pub(super) inputs: TrialInputs,
    document: Document,
    /// The findings that do not come from the search.
    job_findings: Vec<Finding>,
    allowances: Allowances,
}

/// The first member that started. A bad argument on any rank is an error, since it is not the fault of that node.
fn first_started(members: &[Result<Member, Error>]) -> Result<&Member, Error> {
    let is_bad_argument = |member: &&Result<_, _>| matches!(member, Err(Error::Usage(_)));
    let decisive = members.iter().find(is_bad_argument).or_else(|| members.iter().find(|member| member.is_ok()));
    decisive.unwrap_or(&members[0]).as_ref().map_err(Clone::clone)
}

impl Coordinator {
    /// `absent` are the ranks that never came, of which not even the node is known.
    pub fn new(
        members: &[Result<Member, Error>],
        placement: &Placement,
        absent: Vec<usize>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let Settings { size, samples, tolerance, all_pairs, .. } = *settings;
        let host = first_started(members)?.machine.host.clone();
        let (nodes, slots): (Vec<_>, Vec<_>) = nodes::survey(members, placement, &absent, size).into_iter().unzip();
        let devices = slots.iter().flatten().map(|slot| &slot.device.record).unique_by(|device| &device.id);
        let mut document =
            Document { host, devices: devices.cloned().collect(), ..Document::new(Source::this_program()) };
        Job::note_variables(&mut document);
        let absence = (!absent.is_empty()).then(|| Finding::new(Severity::Fail, Facts::AbsentRanks { ranks: absent }));
        Ok(Self {
            search: Search::new(nodes, tolerance, all_pairs),
            inputs: TrialInputs { slots, size, samples },
            document,
            job_findings: Vec::from_iter(absence),
            allowances: settings.allowances.clone(),
        })
    }

    pub fn next_round(&mut self) -> Next {
        let Some(trials) = self.search.next_round() else {
            self.document.complete = true;
            return Next::End(self.judge().verdict);
        };
        let Trial { scope, round, second_try, .. } = trials[0];
        let noun = if second_try { "second trial" } else { "trial" };
        let shared_rail = trials.iter().map(|trial| trial.scope.rail).all_equal_value().ok().flatten();
        let scope = Scope { rail: shared_rail, ..scope };
        log::info!("round {round}: {} {scope}", counted(trials.len(), noun));
        Next::Round(trials)
    }

    /// Takes in a round. `row_of` gives the result of each trial's case.
    pub fn record(&mut self, trials: &[Trial], losses: &Losses, row_of: impl Fn(&Case) -> Row) {
        for (node, slots) in self.inputs.slots.iter().enumerate() {
            if let Some(loss) = slots.iter().find_map(|slot| losses.get(&slot.number)) {
                self.search.lose(node, loss.reason.clone());
            }
        }
        for trial in trials {
            let row = row_of(&self.inputs.case_of(trial));
            let no_rate = || row.fault().cloned().unwrap_or(Fault::skipped("it gave no bandwidth"));
            self.search.record(trial.clone(), row.bus_gb_per_s().ok_or_else(no_rate));
            self.document.results.push(row);
        }
    }

    pub(super) fn cut_short(&mut self, reason: &str) {
        self.job_findings.push(Finding::new(Severity::Fail, Facts::CutShort { reason: reason.into() }));
    }

    /// The results so far, with their findings and verdict.
    pub fn judge(&mut self) -> &Document {
        let document = &mut self.document;
        document.findings = self.job_findings.clone();
        cluster::add_to(document, &self.search);
        let gpus = document.gpus().len();
        document.coverage = coverage::measured(document, GpuCounts { visible: gpus, installed: gpus });
        self.allowances.apply(document);
        verdict::conclude(document);
        document
    }
}
