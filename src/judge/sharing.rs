//! Failures that lie in one way of sharing memory, and not in the link.

use crate::model::{BrokenSharing, Document, Mechanism, Parties, Row, Sharing, Status};

/// Wrong data is never put down to the sharing: a link may corrupt only now and then.
fn may_lie_in_sharing(row: &Row) -> bool {
    row.is_failure()
        && row.status() != Status::Corrupt
        && row.fault().is_some_and(|fault| fault.hardware_fault().is_none())
}

/// The other way of sharing memory by which `check` found the data of the same pair intact.
fn alternative_to(document: &Document, opening: &Row) -> Option<Sharing> {
    let is_alternative = |other: &&Row| {
        other.key.sharing != opening.key.sharing
            && other.key.spec.mechanism().is_some()
            && (&other.key.parties, other.key.route) == (&opening.key.parties, opening.key.route)
    };
    let mut others = document.results.iter().filter(is_alternative);
    let is_sound = !others.clone().any(Row::is_failure);
    others.find(|other| is_sound && other.is_verified()).map(|other| other.key.sharing)
}

/// The rows in which `check` could not open memory in the way that `row` shares it, each with a way that works.
fn failed_openings<'a>(
    document: &'a Document,
    row: &'a Row,
    is_wanted: impl Fn(&&Row) -> bool,
) -> impl Iterator<Item = (&'a Row, Sharing)> {
    let mechanism = Some(Mechanism::opening(row.key.sharing));
    let openings = document.results.iter().filter(move |other| other.key.spec.mechanism() == mechanism);
    let failed = openings.filter(|opening| opening.key.route == row.key.route && may_lie_in_sharing(opening));
    failed.filter(is_wanted).filter_map(|opening| Some((opening, alternative_to(document, opening)?)))
}

fn cause_of<'a>(document: &'a Document, row: &'a Row) -> Option<(&'a Row, Sharing)> {
    let is_among = |opening: &&Row| opening.key.parties.iter().all(|id| row.key.parties.contains(id));
    may_lie_in_sharing(row).then(|| failed_openings(document, row, is_among).next())?
}

/// Whether `row` failed between GPUs that cannot share memory in its way, and whose data arrives intact in another.
pub fn explains(document: &Document, row: &Row) -> bool {
    cause_of(document, row).is_some()
}

/// `None` unless the sharing explains the failure of `row`.
pub fn broken(document: &Document, row: &Row) -> Option<BrokenSharing> {
    let (opening, works) = cause_of(document, row)?;
    let Parties::Pair(pair) = &opening.key.parties else { return None };
    Some(BrokenSharing {
        fails: row.key.sharing,
        works,
        pair: pair.clone(),
        status: opening.status(),
        failing_pairs: failed_openings(document, row, |_| true).count(),
    })
}
