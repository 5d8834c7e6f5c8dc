//! Second tries, for the figures that would fail the run.

use super::Runner;
use crate::error::Error;
use crate::judge::limits;
use crate::judge::speed::{self, Retries};
use crate::model::Document;
use crate::suite::Case;
use crate::text::printable;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::ops::Range;

impl Runner<'_> {
    /// Runs the doubtful cases again. This comes last, when a disturbance has had time to pass and every link's equals
    /// are known.
    pub(super) fn second_tries(
        &mut self,
        document: &mut Document,
        rows_by_case: Vec<Range<usize>>,
    ) -> Result<(), Error> {
        let mut doubts = speed::retries(document);
        doubts.rows.extend(limits::missed(&self.criteria.limits, document));
        let doubts: Retries = self.broadcast(doubts)?;
        let job = self.job;
        let is_among = |rows: &BTreeSet<usize>, case: usize| rows.range(rows_by_case[case].clone()).next().is_some();
        for round in &job.rounds {
            let doubted = round.clone().filter(|&case| is_among(&doubts.rows, case)).collect_vec();
            let cases = doubted.iter().map(|&case| &job.cases[case]).collect_vec();
            let Some(first) = cases.first() else { continue };
            log::debug!("a second try for being slow: {}", cases.iter().map(|case| case.title()).join("; "));
            self.bar.set_message(printable(&format!("{}, again", first.title())));
            let mut unmatched = doubted.iter().flat_map(|&case| rows_by_case[case].clone()).collect_vec();
            self.run_round(&cases, &mut |_, mut row| {
                let first_try = unmatched.iter().position(|&index| document.results[index].key == row.key);
                row.details.second_try_of = first_try.map(|at| unmatched.remove(at));
                if row.is_failure() || row.details.second_try_of.is_some_and(|first| doubts.rows.contains(&first)) {
                    document.results.push(row);
                }
            })?;
            let by_other_engine =
                |case: &Case| Some(Case { task: case.task.by_other_engine()?, optional: true, ..case.clone() });
            let with_other_engine = doubted.iter().filter(|&&case| is_among(&doubts.with_other_engine, case));
            let others = with_other_engine.filter_map(|&case| by_other_engine(&job.cases[case])).collect_vec();
            let mut rows = Vec::new();
            self.run_round(&others.iter().collect_vec(), &mut |_, row| rows.push(row))?;
            rows.retain(|new| new.is_failure() || document.results.iter().all(|old| old.key != new.key));
            document.results.extend(rows);
        }
        Ok(())
    }
}
