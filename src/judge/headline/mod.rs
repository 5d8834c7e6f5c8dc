//! Several results, each reduced to the same few figures. Vendors and counts of GPUs need not match; nothing is judged.

mod choice;
mod columns;

use super::repeats;
use crate::model::{
    Caveat, Crossing, Document, Headline, HeadlineFigure, HeadlineRow, LatencySamples, Measure, Op, Pool, Row,
    SIDE_BY_SIDE_FORMAT, SideBySide, Subject, Sweep, SweepCurve,
};
use crate::units::{KIB, MIB};
use choice::{Choice, Sizes, choose, crossing};
use itertools::Itertools;
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use strum::VariantArray;

/// Up to this size, a collective's time is mostly latency.
const SMALL: u64 = 64 * KIB;
/// From this size on, a transfer's time is mostly bandwidth.
const LARGE: u64 = MIB;

/// A result's rows that were tried, with repeats merged.
struct Tried<'a> {
    document: &'a Document,
    rows: BTreeMap<Subject, Vec<Cow<'a, Row>>>,
}

impl<'a> Tried<'a> {
    fn all(named: &[(&str, &'a Document)]) -> Vec<Self> {
        let of = |&(_, document): &(&str, &'a Document)| {
            let tried = repeats::merged(&document.results).into_iter().filter(|row| row.status().was_tried());
            let rows = tried.filter_map(|row| Some((choice::subject(&row)?, row)));
            let mut by_subject: BTreeMap<_, Vec<_>> = BTreeMap::new();
            rows.for_each(|(subject, row)| by_subject.entry(subject).or_default().push(row));
            Self { document, rows: by_subject }
        };
        named.iter().map(of).collect()
    }

    /// Those that crossed a link or, where none did, those of the nearest kind.
    fn rows(&self, subject: Subject, sizes: impl std::ops::RangeBounds<u64>) -> Vec<&Row> {
        let rows = self.rows.get(&subject).into_iter().flatten().map(|row| &**row);
        let rows = rows.filter(|row| row.key.size_bytes.is_none_or(|size| sizes.contains(&size)));
        rows.min_set_by_key(|row| self.off_link(row))
    }

    /// What a row crossed, if that is no link.
    fn off_link(&self, row: &Row) -> Option<Crossing> {
        Some(crossing(self.document, row)).filter(|crossing| !crossing.is_link())
    }
}

/// Each side is a column's name and its result.
pub fn headline(named: &[(&str, &Document)]) -> Headline {
    table(named, &Tried::all(named))
}

pub fn side_by_side(named: &[(&str, &Document)]) -> SideBySide {
    let tried = Tried::all(named);
    let subjects: BTreeSet<Subject> = tried.iter().flat_map(|tried| tried.rows.keys().copied()).collect();
    let subjects = subjects.into_iter().filter(|&subject| subject != Subject::AllToAllPairs);
    SideBySide {
        format: SIDE_BY_SIDE_FORMAT,
        headline: table(named, &tried),
        latencies: latencies(&tried),
        sweeps: subjects.flat_map(|subject| sweeps(&tried, subject)).collect(),
    }
}

fn table(named: &[(&str, &Document)], tried: &[Tried]) -> Headline {
    Headline {
        columns: named.iter().map(|(name, document)| columns::describe(name, document)).collect(),
        rows: Measure::VARIANTS.iter().flat_map(|&measure| rows(tried, measure)).collect(),
    }
}

fn chosen<'a>(tried: &'a [Tried], measure: Measure) -> Vec<Option<Choice<'a>>> {
    let rows = |tried: &'a Tried| {
        let copies = |subject| {
            Some(tried.rows(subject, LARGE..))
                .filter(|rows| !rows.is_empty())
                .unwrap_or_else(|| tried.rows(subject, ..))
        };
        match measure {
            Measure::LatencyP50Ns | Measure::LatencyP99Ns => tried.rows(Subject::Latency, ..),
            Measure::PairGbPerS => copies(Subject::Pairs),
            Measure::AllToAllGbPerS => copies(Subject::AllToAll),
            Measure::AllToAllPairGbPerS => copies(Subject::AllToAllPairs),
            Measure::FromHostGbPerS => copies(Subject::FromHost),
            Measure::ToHostGbPerS => copies(Subject::ToHost),
            Measure::SmallAllreduceNs => tried.rows(Subject::Collective(Op::Allreduce), ..=SMALL),
            Measure::LargeAllreduceBusGbPerS => tried.rows(Subject::Collective(Op::Allreduce), LARGE..),
        }
    };
    choose(&tried.iter().map(rows).collect_vec(), if measure.is_time() { Sizes::Smallest } else { Sizes::Largest })
}

fn median(figures: impl Iterator<Item = f64>) -> Option<f64> {
    let sorted = figures.sorted_by(f64::total_cmp).collect_vec();
    sorted.get(sorted.len().saturating_sub(1) / 2).copied()
}

fn typical_ns(rows: &[&Row]) -> Option<f64> {
    median(rows.iter().filter_map(|row| row.time_ns()?.typical()))
}

/// The median over the rows: busbw for a collective, and for a sum the part that falls to each sender.
fn gb_per_s(rows: &[&Row]) -> Option<f64> {
    median(rows.iter().filter_map(|row| match row.key.spec.is_sum() {
        _ if row.test().is_collective() => row.bus_gb_per_s(),
        true => Some(row.gb_per_s()? / row.key.parties.len() as f64),
        false => row.gb_per_s(),
    }))
}

fn value(measure: Measure, rows: &[&Row]) -> Option<f64> {
    match measure {
        Measure::LatencyP50Ns => Pool::of(rows).map(|all| all.samples.quantile_ns(0.5)).or_else(|| typical_ns(rows)),
        Measure::LatencyP99Ns => Pool::of(rows).map(|all| all.samples.quantile_ns(0.99)),
        Measure::SmallAllreduceNs => typical_ns(rows),
        _ => gb_per_s(rows),
    }
}

/// The caveats of each column's choice, but for its size and for its rows that failed.
fn caveats(tried: &[Tried], choices: &[Option<Choice>]) -> Vec<Vec<Caveat>> {
    let first = choices.iter().flatten().next();
    let of = |(tried, choice): (&Tried, &Option<Choice>)| {
        let (Choice { method, rows }, first) = choice.as_ref().zip(first)?;
        let is_via_host = rows.iter().all(|row| crossing(tried.document, row) == Crossing::ViaHost);
        let usual_ranks = match tried.off_link(rows[0]) {
            Some(_) => first.method.ranks,
            None => Some(tried.document.gpus().len()),
        };
        let runs = rows.iter().map(|row| row.key.run).unique().count();
        let more = [
            rows.iter().filter_map(|row| row.time_ns()).any(|time| time.p50.is_none()).then_some(Caveat::Mean),
            method.ranks.filter(|&ranks| Some(ranks) != usual_ranks).map(Caveat::Ranks),
            (runs > 1).then_some(Caveat::Runs(runs)),
            is_via_host.then_some(Caveat::ViaHost),
        ];
        Some(method.caveats(&first.method).into_iter().chain(more.into_iter().flatten()).collect())
    };
    tried.iter().zip(choices).map(|column| of(column).unwrap_or_default()).collect()
}

/// A column's rows for all of its links together, under `None`, and by what they crossed.
fn by_crossing<'a>(tried: &Tried, choice: &Choice<'a>) -> BTreeMap<Option<Crossing>, Vec<&'a Row>> {
    let mut sets: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for &row in &choice.rows {
        let crossing = crossing(tried.document, row);
        for set in [Some(Some(crossing)), crossing.is_link().then_some(None)].into_iter().flatten() {
            sets.entry(set).or_default().push(row);
        }
    }
    sets
}

/// The row for all links, and one for each class of a machine that has several.
fn rows(tried: &[Tried], measure: Measure) -> Vec<HeadlineRow> {
    let choices = chosen(tried, measure);
    let size_bytes = choices.iter().flatten().find_map(|choice| choice.method.size_bytes);
    let sets = tried.iter().zip(&choices).map(|(tried, choice)| Some(by_crossing(tried, choice.as_ref()?)));
    let sets = sets.map(Option::unwrap_or_default).collect_vec();
    let caveats = caveats(tried, &choices);
    let is_shown = |column: usize, crossing: Option<Crossing>| match crossing {
        None => measure != Measure::AllToAllPairGbPerS,
        Some(crossing) if crossing.is_link() => sets[column].keys().flatten().count() > 1,
        Some(_) => measure != Measure::AllToAllPairGbPerS,
    };
    let row = |crossing: Option<Crossing>| {
        let whole = || sets[0].get(&None).filter(|_| crossing.is_none_or(Crossing::is_link));
        let reference = sets[0].get(&crossing).or_else(whole).and_then(|rows| value(measure, rows));
        let figure = |column: usize| {
            let rows = sets[column].get(&crossing).filter(|_| is_shown(column, crossing))?;
            let value = value(measure, rows);
            let count = rows.iter().filter(|row| row.is_failure()).count();
            let size = rows[0].key.size_bytes.zip(size_bytes).filter(|(own, usual)| own != usual);
            let size = size.map(|(own, usual)| Caveat::Size { own, usual });
            let failed = (count > 0).then_some(Caveat::Failed { count, of: rows.len() });
            let ratio = value.zip(reference).map(|(own, first)| own / first);
            (value.is_some() || count == rows.len()).then(|| HeadlineFigure {
                value,
                ratio: ratio.filter(|ratio| column > 0 && ratio.is_finite()),
                caveats: caveats[column].iter().cloned().chain(size).chain(failed).collect(),
            })
        };
        HeadlineRow { measure, crossing, size_bytes, figures: (0..tried.len()).map(figure).collect() }
    };
    let crossings: BTreeSet<_> = sets.iter().flat_map(|sets| sets.keys().copied()).collect();
    crossings.into_iter().map(row).filter(|row| row.figures.iter().any(Option::is_some)).collect()
}

fn latencies(tried: &[Tried]) -> Vec<Option<LatencySamples>> {
    let choices = chosen(tried, Measure::LatencyP50Ns);
    let of = |(tried, choice, caveats): (&Tried, &Option<Choice>, _)| {
        let rows = &choice.as_ref()?.rows;
        Some(LatencySamples { pool: Pool::of(rows)?, crossing: tried.off_link(rows[0]), caveats })
    };
    itertools::izip!(tried, &choices, caveats(tried, &choices)).map(of).collect()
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
