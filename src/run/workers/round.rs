//! A round of a session: cases on disjoint ranks run at the same time, and then rank 0 gathers their results.

use super::attempt::Ending;
use super::{Supervisor, rest_of_rows};
use crate::error::{Error, Fault, Outcome};
use crate::group::session::{Losses, PeerSession};
use crate::interrupt;
use crate::model::Row;
use crate::suite::Case;
use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// What one process tells rank 0 after a round.
#[derive(Default, Serialize, Deserialize)]
struct RankReport {
    ending: Ending,
    rows: Vec<Row>,
}

/// Every process's report, or how it was lost.
pub struct RoundResult(Vec<Outcome<RankReport>>);

/// How a case ended, and the rows that it had delivered by then.
#[derive(Serialize, Deserialize)]
pub struct CaseResult {
    pub(super) ending: Ending,
    pub(super) rows: Vec<Row>,
}

/// The processes that own the case's slots. One may own several in a row.
fn processes(case: &Case) -> Vec<usize> {
    case.slots.iter().map(|slot| slot.number).dedup().collect()
}

impl RoundResult {
    pub fn losses(&self) -> Losses {
        self.0.iter().enumerate().filter_map(|(rank, report)| Some((rank, report.as_ref().err()?.clone()))).collect()
    }

    /// The result of one case of the round. The loss of one of its ranks takes precedence over what the others report.
    pub fn of(&self, case: &Case) -> CaseResult {
        let reports = || case.slots.iter().map(|slot| &self.0[slot.number]);
        let mut ending = Ending::of_all(reports().flatten().map(|report| report.ending.clone()).collect());
        ending.fault = reports().find_map(|report| report.as_ref().err().cloned()).or(ending.fault);
        let first = self.0[case.slots[0].number].as_ref();
        CaseResult { ending, rows: first.map(|report| report.rows.clone()).unwrap_or_default() }
    }
}

impl CaseResult {
    /// The row of a case that has only one. A failure after it, such as a crash while freeing memory, takes its place.
    pub fn only_row(mut self, case: &Case) -> Row {
        if self.ending.fault.as_ref().is_some_and(|fault| fault.status.is_failure()) {
            self.rows.retain(Row::is_failure);
        }
        let rest = rest_of_rows(case, &self.rows, self.ending.fault.as_ref());
        self.rows.into_iter().chain(rest).next().expect("the case has a key")
    }
}

impl<'a> Supervisor<'a> {
    fn own_session(&self) -> &'a PeerSession {
        self.session.expect("only a session has rounds")
    }

    /// Every process of the session calls this, with its `own` case of the round if it has one. Gives what `decide`
    /// makes of the round on rank 0.
    pub fn run_round<Decision: Serialize + DeserializeOwned>(
        &mut self,
        own: Option<&Case>,
        decide: impl FnOnce(RoundResult) -> Decision,
    ) -> Result<Decision, Error> {
        let rank = self.own_session().group.rank();
        let mut rows = Vec::new();
        let ending = self.run_own_case(own, &mut |row| rows.push(row));
        // All of a case's ranks have the same rows.
        rows.retain(|_| own.is_some_and(|case| case.slots[0].number == rank));
        self.gather(RankReport { ending, rows }, decide)
    }

    fn run_own_case(&mut self, own: Option<&Case>, deliver: &mut dyn FnMut(Row)) -> Ending {
        self.cases_run += 1;
        let Some(case) = own else { return Ending::default() };
        match case.refusal.clone().map_or_else(|| self.own_session().subset(&self.label(), &processes(case)), Err) {
            Ok(subset) => self.attempt(case, Some(&subset), deliver),
            Err(fault) => Ending { fault: Some(fault), ..Ending::default() },
        }
    }

    fn gather<Decision: Serialize + DeserializeOwned>(
        &self,
        own: RankReport,
        decide: impl FnOnce(RoundResult) -> Decision,
    ) -> Result<Decision, Error> {
        interrupt::check()?;
        let session = self.own_session();
        session.check()?;
        let decision = session.decide_among_living(&own, |reports| Ok(decide(RoundResult(reports))))?;
        session.clear_subsets(&self.label());
        Ok(decision)
    }

    fn label(&self) -> String {
        format!("round-{}", self.cases_run)
    }

    /// Runs a round, and tells every process how each case ended, since that decides which later cases they skip. A
    /// case of all ranks gives its rows as they come, and they need not be sent.
    pub(super) fn run_in_session(&mut self, cases: &[&Case], deliver: &mut dyn FnMut(usize, Row)) -> Result<(), Error> {
        let group = &self.own_session().group;
        let own = cases.iter().position(|case| case.slots.iter().any(|slot| slot.number == group.rank()));
        let decide = |round: RoundResult| (round.losses(), cases.iter().map(|case| round.of(case)).collect::<Vec<_>>());
        if let [case] = cases
            && processes(case).len() == group.size()
        {
            let mut rows = Vec::new();
            let ending = self.run_own_case(Some(case), &mut |row| {
                rows.push(row.clone());
                deliver(0, row);
            });
            let gathered = self.gather(RankReport { ending: ending.clone(), rows: Vec::new() }, decide);
            interrupt::check()?;
            let (ending, lost) = match gathered {
                Ok((losses, mut ends)) => {
                    self.losses = losses;
                    (ends.remove(0).ending, Ok(()))
                }
                Err(lost) => (ending, Err(lost)),
            };
            return lost.and(self.conclude(case, &rows, &ending, &mut |row| deliver(0, row)));
        }
        let (losses, ends) = self.run_round(own.map(|at| cases[at]), decide)?;
        self.losses = losses;
        let mut ended = Ok(());
        for (at, CaseResult { ending, rows }) in ends.into_iter().enumerate() {
            rows.iter().for_each(|row| deliver(at, row.clone()));
            ended = ended.and(self.conclude(cases[at], &rows, &ending, &mut |row| deliver(at, row)));
        }
        ended
    }

    /// Why a case cannot run without one of its ranks.
    pub(super) fn lacks_a_rank(&self, case: &Case) -> Option<Fault> {
        let loss = case.slots.iter().find_map(|slot| self.losses.get(&slot.number))?;
        Some(Fault::not_tried(format!("not tried, since {loss}")))
    }
}
