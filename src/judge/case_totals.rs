//! The rows of a long run, merged into one for each case as they arrive.
//!
//! Unlike `repeats::merged`, it never has all the repeats at hand. So samples stay decoded, and of rows without samples
//! it keeps the one with the greatest figure, not the middle one.

use super::repeats::SampleTotal;
use crate::model::{CaseKey, Endpoint, Facts, Finding, Row, Severity};
use std::collections::HashMap;

#[derive(Default)]
pub struct CaseTotals {
    /// In order of first appearance.
    cases: Vec<CaseTotal>,
    indices: HashMap<CaseKey, usize>,
}

struct CaseTotal {
    /// The first failure, or else a repeat that has figures, or else the first repeat.
    row: Row,
    /// Those of `row` and of all later repeats, once there is a second with a histogram.
    samples: Option<SampleTotal>,
    bytes_verified: Option<u64>,
}

impl CaseTotals {
    /// Gives a finding if a case has figures but was skipped in some pass, which its merged row would not show.
    pub fn add(&mut self, rows: &[Row]) -> Option<Finding> {
        let earlier = self.cases.iter().map(|case| &case.row).enumerate();
        let mut faults: Vec<_> = earlier.filter_map(|(index, row)| Some((index, required_fault(row)?))).collect();
        for row in rows {
            let index = *self.indices.entry(canonical(row)).or_insert(self.cases.len());
            match self.cases.get_mut(index) {
                Some(case) => case.add(row),
                None => self.cases.push(CaseTotal::of(row)),
            }
            faults.extend(required_fault(row).map(|fault| (index, fault)));
        }
        let (_, facts) = faults.into_iter().find(|&(index, _)| self.cases[index].row.result.is_ok())?;
        Some(Finding::new(Severity::Unmeasured, facts))
    }

    /// Where the case of a row that was added stands among [`Self::rows`].
    pub fn index_of(&self, row: &Row) -> usize {
        self.indices[&canonical(row)]
    }

    pub fn rows(&self) -> Vec<Row> {
        self.cases.iter().map(CaseTotal::merged_row).collect()
    }
}

fn canonical(row: &Row) -> CaseKey {
    row.key.renamed(Endpoint::clone)
}

/// What to report of a row that was asked for and has no figures.
fn required_fault(row: &Row) -> Option<Facts> {
    let fault = row.fault().filter(|_| !row.optional)?;
    Some(Facts::PassUnmeasured { case: row.key.clone(), reason: fault.reason.clone() })
}

impl CaseTotal {
    fn of(row: &Row) -> Self {
        Self { row: row.clone(), samples: None, bytes_verified: row.details.bytes_verified }
    }

    fn add(&mut self, row: &Row) {
        if let Some(more) = row.details.bytes_verified {
            self.bytes_verified = Some(more.saturating_add(self.bytes_verified.unwrap_or(0)));
        }
        let replaces = match (&self.row.result, &row.result) {
            _ if self.row.is_failure() => false,
            (Ok(_), Ok(_)) => !self.add_samples(row) && row.figure() >= self.row.figure(),
            (_, result) => result.is_ok() || row.is_failure(),
        };
        if replaces {
            self.row = row.clone();
            self.samples = None;
        }
    }

    /// False if either side has no histogram.
    fn add_samples(&mut self, row: &Row) -> bool {
        let Some(more) = SampleTotal::of(row) else { return false };
        self.samples = self.samples.take().or_else(|| SampleTotal::of(&self.row));
        self.samples.as_mut().map(|samples| samples.add(more)).is_some()
    }

    fn merged_row(&self) -> Row {
        let mut row = self.row.clone();
        if let Some(figures) = self.samples.as_ref().and_then(|samples| samples.figures(row.figures()?)) {
            row.result = Ok(figures);
        }
        row.details.bytes_verified = self.bytes_verified;
        // These two describe one pass.
        row.details.second_try_of = None;
        row.details.missed_limit = None;
        row
    }
}
