//! Second tries, for the figures that would fail the run.

use super::Runner;
use crate::error::Error;
use crate::judge::{limits, speed};
use crate::model::{Document, Row};
use crate::suite::Case;
use crate::text::printable;
use std::ops::Range;

impl Runner<'_> {
    /// These come last, when whatever disturbed the first try has had time to pass, and every link's equals are known.
    pub(super) fn second_tries(
        &mut self,
        document: &mut Document,
        rows_by_case: Vec<Range<usize>>,
    ) -> Result<(), Error> {
        let mut doubts = speed::doubts(document);
        doubts.rows.extend(limits::missed(&self.criteria.limits, document));
        for (case, rows) in self.job.cases.iter().zip(rows_by_case) {
            if doubts.rows.range(rows.clone()).next().is_none() {
                continue;
            }
            log::debug!("{} is slow, and gets a second try", case.title());
            self.bar.set_message(printable(&format!("{}, again", case.title())));
            let mut unmatched: Vec<_> = rows.clone().collect();
            self.run_case(case, &mut |mut row| {
                let first_try = unmatched.iter().position(|&index| document.results[index].key == row.key);
                row.details.second_try_of = first_try.map(|at| unmatched.remove(at));
                if row.is_failure() || row.details.second_try_of.is_some_and(|first| doubts.rows.contains(&first)) {
                    document.results.push(row);
                }
            })?;
            if let Some(task) = doubts.of_one_engine.range(rows).next().and_then(|_| case.task.by_other_engine()) {
                let mut rows = self.rows_of(&Case { task, optional: true, ..case.clone() })?;
                rows.retain(|new: &Row| new.is_failure() || document.results.iter().all(|old| old.key != new.key));
                document.results.extend(rows);
            }
        }
        Ok(())
    }
}
