//! Several results, each reduced to the same few figures. Vendors and counts of GPUs need not match; nothing is judged.

mod choice;
mod columns;
mod selection;
mod subjects;

use super::repeats;
use crate::model::{
    Caveat, Document, Headline, Measure, Row, SIDE_BY_SIDE_FORMAT, SideBySide, Subject, Sweep, SweepCurve,
};
use choice::{Choice, Sizes, choose};
use itertools::Itertools;
use selection::Selection;
use std::borrow::Cow;
use std::collections::BTreeSet;
use strum::VariantArray;
use subjects::{RowsBySubject, caveats, gb_per_s, typical_ns};

/// `named` are the columns' names and results, and `merged` their rows as `repeats::merged` gives them.
pub(super) fn headline(named: &[(&str, &Document)], merged: &[&[Cow<Row>]]) -> Headline {
    let by_subject =
        named.iter().zip(merged).map(|((_, document), rows)| RowsBySubject::new(document, rows)).collect_vec();
    table(named, &by_subject, &Selection::of(&by_subject, Measure::LatencyP50Ns))
}

/// `named` are the columns' names and results.
pub fn side_by_side(named: &[(&str, &Document)]) -> SideBySide {
    let merged = named.iter().map(|(_, document)| repeats::merged(&document.results)).collect_vec();
    let by_subject =
        named.iter().zip(&merged).map(|((_, document), rows)| RowsBySubject::new(document, rows)).collect_vec();
    let latency = Selection::of(&by_subject, Measure::LatencyP50Ns);
    let subjects: BTreeSet<Subject> = by_subject.iter().flat_map(RowsBySubject::subjects).collect();
    let subjects = subjects.into_iter().filter(|&subject| subject != Subject::AllToAllPairs);
    SideBySide {
        format: SIDE_BY_SIDE_FORMAT,
        headline: table(named, &by_subject, &latency),
        latencies: latency.samples(),
        sweeps: subjects.flat_map(|subject| sweeps(&by_subject, subject)).collect(),
    }
}

fn table(named: &[(&str, &Document)], by_subject: &[RowsBySubject], latency: &Selection) -> Headline {
    let rows = |&measure: &Measure| match measure {
        Measure::LatencyP50Ns | Measure::LatencyP99Ns => latency.rows(measure),
        _ => Selection::of(by_subject, measure).rows(measure),
    };
    Headline {
        columns: named.iter().map(|(name, document)| columns::describe(name, document)).collect(),
        rows: Measure::VARIANTS.iter().flat_map(rows).collect(),
    }
}

/// Its rate against size, its time, or both.
fn sweeps(by_subject: &[RowsBySubject], subject: Subject) -> Vec<Sweep> {
    let choices = choose(&by_subject.iter().map(|by_subject| by_subject.rows(subject, ..)).collect_vec(), Sizes::All);
    let caveats = caveats(by_subject, &choices);
    let sweep = |&is_time: &bool| {
        let curve = |(by_subject, choice, caveats): (&RowsBySubject, &Option<Choice>, &Vec<Caveat>)| {
            let rows = &choice.as_ref()?.rows;
            let by_size = rows.iter().filter_map(|&row| Some((row.key.size_bytes?, row))).into_group_map();
            let point = |(size, rows): (u64, Vec<&Row>)| {
                Some((size, if is_time { typical_ns(&rows) } else { gb_per_s(&rows) }?))
            };
            let points = by_size.into_iter().filter_map(point).sorted_by_key(|&(size, _)| size).collect();
            Some(SweepCurve { points, data_path: by_subject.non_link_path(rows[0]), caveats: caveats.clone() })
        };
        Sweep { subject, is_time, curves: itertools::izip!(by_subject, &choices, &caveats).map(curve).collect() }
    };
    let kinds: &[bool] = match subject {
        Subject::Latency => &[true],
        Subject::Collective(_) => &[false, true],
        _ => &[false],
    };
    kinds.iter().map(sweep).filter(|sweep| sweep.curves.iter().any(Option::is_some)).collect()
}
