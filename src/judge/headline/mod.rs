//! Several results, each reduced to the same few figures. Vendors and counts of GPUs need not match; nothing is judged.

mod choice;
mod columns;
mod selection;
mod tried;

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
use tried::{Tried, caveats, gb_per_s, typical_ns};

/// `named` are the columns' names and results, and `merged` their rows as `repeats::merged` gives them.
pub(super) fn headline(named: &[(&str, &Document)], merged: &[&[Cow<Row>]]) -> Headline {
    let tried = named.iter().zip(merged).map(|((_, document), rows)| Tried::new(document, rows)).collect_vec();
    table(named, &tried, &Selection::of(&tried, Measure::LatencyP50Ns))
}

/// `named` are the columns' names and results.
pub fn side_by_side(named: &[(&str, &Document)]) -> SideBySide {
    let merged = named.iter().map(|(_, document)| repeats::merged(&document.results)).collect_vec();
    let tried = named.iter().zip(&merged).map(|((_, document), rows)| Tried::new(document, rows)).collect_vec();
    let latency = Selection::of(&tried, Measure::LatencyP50Ns);
    let subjects: BTreeSet<Subject> = tried.iter().flat_map(Tried::subjects).collect();
    let subjects = subjects.into_iter().filter(|&subject| subject != Subject::AllToAllPairs);
    SideBySide {
        format: SIDE_BY_SIDE_FORMAT,
        headline: table(named, &tried, &latency),
        latencies: latency.samples(),
        sweeps: subjects.flat_map(|subject| sweeps(&tried, subject)).collect(),
    }
}

fn table(named: &[(&str, &Document)], tried: &[Tried], latency: &Selection) -> Headline {
    let rows = |&measure: &Measure| match measure {
        Measure::LatencyP50Ns | Measure::LatencyP99Ns => latency.rows(measure),
        _ => Selection::of(tried, measure).rows(measure),
    };
    Headline {
        columns: named.iter().map(|(name, document)| columns::describe(name, document)).collect(),
        rows: Measure::VARIANTS.iter().flat_map(rows).collect(),
    }
}

/// Its rate against size, its time, or both.
fn sweeps(tried: &[Tried], subject: Subject) -> Vec<Sweep> {
    let choices = choose(&tried.iter().map(|tried| tried.rows(subject, ..)).collect_vec(), Sizes::All);
    let caveats = caveats(tried, &choices);
    let sweep = |&is_time: &bool| {
        let curve = |(tried, choice, caveats): (&Tried, &Option<Choice>, &Vec<Caveat>)| {
            let rows = &choice.as_ref()?.rows;
            let by_size = rows.iter().filter_map(|&row| Some((row.key.size_bytes?, row))).into_group_map();
            let point = |(size, rows): (u64, Vec<&Row>)| {
                Some((size, if is_time { typical_ns(&rows) } else { gb_per_s(&rows) }?))
            };
            let points = by_size.into_iter().filter_map(point).sorted_by_key(|&(size, _)| size).collect();
            Some(SweepCurve { points, crossing: tried.off_link(rows[0]), caveats: caveats.clone() })
        };
        Sweep { subject, is_time, curves: itertools::izip!(tried, &choices, &caveats).map(curve).collect() }
    };
    let kinds: &[bool] = match subject {
        Subject::Latency => &[true],
        Subject::Collective(_) => &[false, true],
        _ => &[false],
    };
    kinds.iter().map(sweep).filter(|sweep| sweep.curves.iter().any(Option::is_some)).collect()
}
