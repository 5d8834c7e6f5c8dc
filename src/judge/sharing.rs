//! Failures that are due to one way of sharing memory (IPC, VMM or fabric handles), and not to the link.

use crate::model::{BrokenSharing, Document, Endpoint, Mechanism, Parties, Row, Sharing, Status};
use itertools::Itertools;
use std::collections::HashMap;
use strum::VariantArray;

/// Wrong data is never blamed on the way of sharing, because a bad link may corrupt data only now and then.
fn may_be_due_to_sharing(row: &Row) -> bool {
    row.is_failure()
        && row.status() != Status::Corrupt
        && row.fault().is_some_and(|fault| fault.hardware_fault().is_none())
}

/// A check that could not open a peer's memory, for a pair whose data arrives intact when it is shared in another way.
struct FailedOpen<'a> {
    /// Its index among the results.
    index: usize,
    row: &'a Row,
    works: Sharing,
}

impl FailedOpen<'_> {
    fn has_sharing_and_route_of(&self, row: &Row) -> bool {
        self.row.key.spec.mechanism() == Some(Mechanism::opening(row.key.sharing))
            && self.row.key.route == row.key.route
    }
}

/// A document's failed opens, by the first device of each.
pub struct SharingFailures<'a>(HashMap<&'a Endpoint, Vec<FailedOpen<'a>>>);

impl<'a> SharingFailures<'a> {
    pub fn of(document: &'a Document) -> Self {
        let is_open =
            |row: &Row| Sharing::VARIANTS.iter().any(|&it| row.key.spec.mechanism() == Some(Mechanism::opening(it)));
        let failed = document.results.iter().enumerate().filter(|(_, row)| may_be_due_to_sharing(row) && is_open(row));
        let failed = failed.collect_vec();
        if failed.is_empty() {
            return Self(HashMap::new());
        }
        let checks = document.results.iter().filter(|row| row.key.spec.mechanism().is_some());
        let checks = checks.into_group_map_by(|&row| (&row.key.parties, row.key.route));
        let with_alternative = |(index, row): (usize, &'a Row)| {
            let works = working_alternative(row.key.sharing, &checks[&(&row.key.parties, row.key.route)])?;
            Some((row.key.parties.first()?, FailedOpen { index, row, works }))
        };
        Self(failed.into_iter().filter_map(with_alternative).into_group_map())
    }

    /// The first failed open between any of the devices of `row`.
    fn cause_of(&self, row: &Row) -> Option<&FailedOpen<'a>> {
        if !may_be_due_to_sharing(row) {
            return None;
        }
        let devices = &row.key.parties;
        let opens = devices.iter().filter_map(|device| self.0.get(device)).flatten();
        let is_among = |open: &&FailedOpen| open.row.key.parties.iter().all(|device| devices.contains(device));
        opens.filter(|open| open.has_sharing_and_route_of(row)).filter(is_among).min_by_key(|open| open.index)
    }

    /// Whether `row` failed between GPUs that cannot share memory in its way, and whose data arrives intact in another.
    pub fn explain(&self, row: &Row) -> bool {
        self.cause_of(row).is_some()
    }

    /// `None` unless they explain the failure of `row`.
    pub fn summary(&self, row: &Row) -> Option<BrokenSharing> {
        let open = self.cause_of(row)?;
        let Parties::Pair(pair) = &open.row.key.parties else { return None };
        Some(BrokenSharing {
            fails: row.key.sharing,
            works: open.works,
            pair: pair.clone(),
            status: open.row.status(),
            failing_pairs: self.0.values().flatten().filter(|open| open.has_sharing_and_route_of(row)).count(),
        })
    }
}

/// A way of sharing that verified the pair of these `checks`, provided that no way but `failed` had a failure.
fn working_alternative(failed: Sharing, checks: &[&Row]) -> Option<Sharing> {
    let mut others = checks.iter().filter(|row| row.key.sharing != failed);
    if others.clone().any(|row| row.is_failure()) {
        return None;
    }
    others.find(|row| row.is_verified()).map(|row| row.key.sharing)
}
