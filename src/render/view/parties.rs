//! Names for the devices that took part in a measurement, or in many.

use super::RowSet;
use crate::alike::{distinct, in_all};
use crate::model::{Endpoint, Parties, Pattern, Route, Row};
use crate::render::text::{counted, some_of};
use itertools::Itertools;

/// `cuda:0 → cuda:1`, or the like for more devices.
pub fn who(row: &Row) -> String {
    who_with(row, Endpoint::to_string)
}

fn who_with(row: &Row, name: impl Fn(&Endpoint) -> String) -> String {
    let spec = &row.key.spec;
    let arrow = if spec.is_sum() && spec.is_both_ways() { "↔" } else { "→" };
    let some = |all: &[Endpoint]| match all {
        [only] => name(only),
        _ => counted(all.len(), if all.iter().any(Endpoint::is_core) { "device" } else { "GPU" }),
    };
    match &row.key.parties {
        Parties::Ranks(all) if spec.is_sum() && spec.pattern() == Some(Pattern::AllToAll) => {
            format!("among {}", some(all))
        }
        Parties::Ranks(all) => device_list(all),
        Parties::Pair([from, to]) => format!("{} {arrow} {}", name(from), name(to)),
        Parties::FanOut(all) => format!("{} {arrow} {}", name(&all[0]), some(&all[1..])),
        Parties::FanIn(all) => format!("{} {arrow} {}", some(&all[..all.len() - 1]), name(&all[all.len() - 1])),
    }
}

/// The one device that a row is about, where the other end is host memory, itself or all the others.
pub fn subject(row: &Row) -> Option<&Endpoint> {
    let subject = match (&row.key.parties[..], &row.key.parties) {
        ([from, to], _) if from.is_host_memory() || from == to => to,
        ([from, Endpoint::HostMemory], _) => from,
        ([hub, ..], Parties::FanOut(_)) | ([.., hub], Parties::FanIn(_)) => hub,
        _ => return None,
    };
    Some(subject).filter(|subject| !subject.is_host_memory())
}

/// `host → each`: who took part, whichever device the subject is.
pub fn each(row: &Row) -> Option<String> {
    let subject = subject(row)?;
    if row.key.parties[0] == row.key.parties[1] {
        return Some("within each".into());
    }
    Some(who_with(row, |endpoint| if endpoint == subject { "each".into() } else { endpoint.to_string() }))
}

/// For a list in which a row may stand beside its second try.
pub fn who_and_try(row: &Row) -> String {
    who(row) + if row.details.second_try_of.is_some() { ", again" } else { "" }
}

/// `cuda:0, cuda:2`, or `cuda:0-4, cuda:7`.
pub fn device_list<'a>(devices: impl IntoIterator<Item = &'a Endpoint>) -> String {
    let devices = distinct(devices);
    let follows = |one: &Endpoint, next: &Endpoint| match (one, next) {
        (Endpoint::Device { id, location: None }, Endpoint::Device { id: next, location: None }) => {
            id.vendor == next.vendor && id.index.checked_add(1) == Some(next.index)
        }
        _ => false,
    };
    let run = |run: &[&Endpoint]| match run {
        [first, _, .., Endpoint::Device { id: last, .. }] => vec![format!("{first}-{}", last.index)],
        few => few.iter().map(|device| device.to_string()).collect(),
    };
    let runs = devices.chunk_by(|one, next| follows(one, next)).flat_map(run).collect_vec();
    if runs.len() <= 8 { runs.join(", ") } else { some_of(&devices, 7) }
}

/// Names a set of pairs: each where they are few, else by what they have in common.
pub fn pair_list(rows: &RowSet) -> String {
    let names = distinct(rows.iter().map(|row| who(row)));
    in_common(rows).filter(|_| names.len() > 4).unwrap_or_else(|| some_of(&names, 4))
}

/// A short name for many rows that differ only in their devices.
pub fn name_of_many(rows: &RowSet) -> String {
    let subjects = rows.iter().map(|row| subject(row)).collect::<Option<Vec<_>>>();
    let by_subject = subjects.map(|all| {
        let name = |end: &Endpoint| if end == all[0] { device_list(all.iter().copied()) } else { end.to_string() };
        let is_within = rows[0].key.parties.iter().all_equal();
        format!("{}, each", if is_within { format!("within {}", name(all[0])) } else { who_with(rows[0], name) })
    });
    in_common(rows).or(by_subject).unwrap_or_else(|| counted(rows.len(), "pair"))
}

/// Such as `all 56 pairs` or `7 pairs from cuda:3`. A sum among all may be one of the rows.
fn in_common(rows: &RowSet) -> Option<String> {
    let paired = rows.iter().filter(|row| !row.key.spec.is_sum() || ends(row).is_some());
    let pairs = distinct(paired.map(|row| ends(row).map(<[_; 2]>::from)).collect::<Option<Vec<_>>>()?);
    let devices = distinct(pairs.iter().flatten().copied());
    let count = pairs.len();
    if count <= 2 {
        return None;
    }
    if count == devices.len() * (devices.len() - 1) {
        return Some(format!("all {count} pairs of {}", device_list(devices.into_iter().sorted())));
    }
    let common = **in_all(pairs.iter().map(|pair| &pair[..])).first()?;
    let relation = match pairs.iter().filter(|[from, _]| *from == common).count() {
        0 => "into",
        sent if sent == count => "from",
        _ => "with",
    };
    Some(format!("{count} pairs {relation} {common}"))
}

/// The two ends of a row that belongs in a matrix.
pub fn ends(row: &Row) -> Option<(&Endpoint, &Endpoint)> {
    match &row.key.parties[..] {
        [from, to]
            if from != to && !from.is_host_memory() && !to.is_host_memory() && row.key.route != Some(Route::Local) =>
        {
            Some((from, to))
        }
        _ => None,
    }
}
