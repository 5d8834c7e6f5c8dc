//! A round of a session: cases on disjoint ranks run at the same time, and then all the living meet.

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
struct Part {
    ending: Ending,
    rows: Vec<Row>,
}

/// Every process's part, or how it was lost.
pub struct RoundEnd(Vec<Outcome<Part>>);

/// How a case ended, and the rows that it had delivered by then.
#[derive(Serialize, Deserialize)]
pub struct CaseEnd {
    pub(super) ending: Ending,
    pub(super) rows: Vec<Row>,
}

/// Those that own the case's slots. One may own several in a row.
fn processes(case: &Case) -> Vec<usize> {
    case.slots.iter().map(|slot| slot.number).dedup().collect()
}

impl RoundEnd {
    pub fn losses(&self) -> Losses {
        self.0.iter().enumerate().filter_map(|(rank, part)| Some((rank, part.as_ref().err()?.clone()))).collect()
    }

    /// The loss of a rank comes before what the others made of it.
    pub fn of(&self, case: &Case) -> CaseEnd {
        let parts = || case.slots.iter().map(|slot| &self.0[slot.number]);
        let mut ending = Ending::of_all(parts().flatten().map(|part| part.ending.clone()).collect());
        ending.fault = parts().find_map(|part| part.as_ref().err().cloned()).or(ending.fault);
        let first = self.0[case.slots[0].number].as_ref();
        CaseEnd { ending, rows: first.map(|part| part.rows.clone()).unwrap_or_default() }
    }
}

impl CaseEnd {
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
    pub fn play_round<Decision: Serialize + DeserializeOwned>(
        &mut self,
        own: Option<&Case>,
        decide: impl FnOnce(RoundEnd) -> Decision,
    ) -> Result<Decision, Error> {
        let rank = self.own_session().group.rank();
        let mut rows = Vec::new();
        let ending = self.take_part(own, &mut |row| rows.push(row));
        // All of a case's ranks have the same rows.
        rows.retain(|_| own.is_some_and(|case| case.slots[0].number == rank));
        self.meet(Part { ending, rows }, decide)
    }

    fn take_part(&mut self, own: Option<&Case>, deliver: &mut dyn FnMut(Row)) -> Ending {
        self.cases_run += 1;
        let Some(case) = own else { return Ending::default() };
        match case.refusal.clone().map_or_else(|| self.own_session().subset(&self.label(), &processes(case)), Err) {
            Ok(subset) => self.attempt(case, Some(&subset), deliver),
            Err(fault) => Ending { fault: Some(fault), ..Ending::default() },
        }
    }

    fn meet<Decision: Serialize + DeserializeOwned>(
        &self,
        own: Part,
        decide: impl FnOnce(RoundEnd) -> Decision,
    ) -> Result<Decision, Error> {
        interrupt::check()?;
        let session = self.own_session();
        session.check()?;
        let decision = session.decide_among_living(&own, |parts| Ok(decide(RoundEnd(parts))))?;
        session.clear_subsets(&self.label());
        Ok(decision)
    }

    fn label(&self) -> String {
        format!("round-{}", self.cases_run)
    }

    /// The processes must agree on how each case ended, since that decides which later cases they skip. A case of all
    /// ranks gives its rows as they come, and they need not be sent.
    pub(super) fn run_in_session(&mut self, cases: &[&Case], deliver: &mut dyn FnMut(usize, Row)) -> Result<(), Error> {
        let group = &self.own_session().group;
        let own = cases.iter().position(|case| case.slots.iter().any(|slot| slot.number == group.rank()));
        let decide = |round: RoundEnd| (round.losses(), cases.iter().map(|case| round.of(case)).collect::<Vec<_>>());
        if let [case] = cases
            && processes(case).len() == group.size()
        {
            let mut rows = Vec::new();
            let ending = self.take_part(Some(case), &mut |row| {
                rows.push(row.clone());
                deliver(0, row);
            });
            let met = self.meet(Part { ending: ending.clone(), rows: Vec::new() }, decide);
            interrupt::check()?;
            let (ending, lost) = match met {
                Ok((losses, mut ends)) => {
                    self.losses = losses;
                    (ends.remove(0).ending, Ok(()))
                }
                Err(lost) => (ending, Err(lost)),
            };
            return lost.and(self.conclude(case, &rows, &ending, &mut |row| deliver(0, row)));
        }
        let (losses, ends) = self.play_round(own.map(|at| cases[at]), decide)?;
        self.losses = losses;
        let mut ended = Ok(());
        for (at, CaseEnd { ending, rows }) in ends.into_iter().enumerate() {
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
