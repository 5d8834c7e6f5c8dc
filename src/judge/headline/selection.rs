//! The rows of every column that stand for one measure, and the figures that they give.

use super::choice::{Choice, Sizes, choose, data_path};
use super::subjects::{RowsBySubject, caveats, gb_per_s, typical_ns};
use crate::judge::curves::SMALL;
use crate::model::{
    Caveat, DataPath, HeadlineFigure, HeadlineRow, LatencySamples, Measure, MergedSamples, Op, Row, Subject,
};
use crate::units::MIB;
use itertools::{Itertools, izip};
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

/// From this size on, a transfer's time is mostly bandwidth.
const LARGE: u64 = MIB;

fn chosen<'a>(by_subject: &'a [RowsBySubject], measure: Measure) -> Vec<Option<Choice<'a>>> {
    let rows = |by_subject: &'a RowsBySubject| {
        let copies = |subject| {
            Some(by_subject.rows(subject, LARGE..))
                .filter(|rows| !rows.is_empty())
                .unwrap_or_else(|| by_subject.rows(subject, ..))
        };
        match measure {
            Measure::LatencyP50Ns | Measure::LatencyP99Ns => by_subject.rows(Subject::Latency, ..),
            Measure::PairGbPerS => copies(Subject::Pairs),
            Measure::AllToAllGbPerS => copies(Subject::AllToAll),
            Measure::AllToAllPairGbPerS => copies(Subject::AllToAllPairs),
            Measure::FromHostGbPerS => copies(Subject::FromHost),
            Measure::ToHostGbPerS => copies(Subject::ToHost),
            Measure::SmallAllreduceNs => by_subject.rows(Subject::Collective(Op::Allreduce), ..=SMALL),
            Measure::LargeAllreduceBusGbPerS => by_subject.rows(Subject::Collective(Op::Allreduce), LARGE..),
        }
    };
    choose(&by_subject.iter().map(rows).collect_vec(), if measure.is_time() { Sizes::Smallest } else { Sizes::Largest })
}

#[derive(Default)]
struct RowSet<'a> {
    rows: Vec<&'a Row>,
    /// Filled on first use, since decoding the histograms is most of the work.
    merged: OnceCell<Option<MergedSamples>>,
}

impl RowSet<'_> {
    fn merged(&self) -> Option<&MergedSamples> {
        self.merged.get_or_init(|| MergedSamples::of(&self.rows)).as_ref()
    }

    fn value(&self, measure: Measure) -> Option<f64> {
        let quantile = |quantile| self.merged().map(|all| all.samples.quantile_ns(quantile));
        match measure {
            Measure::LatencyP50Ns => quantile(0.5).or_else(|| typical_ns(&self.rows)),
            Measure::LatencyP99Ns => quantile(0.99),
            Measure::SmallAllreduceNs => typical_ns(&self.rows),
            _ => gb_per_s(&self.rows),
        }
    }
}

struct Column<'a> {
    /// By what the rows crossed, and under `None` those of all links together.
    sets: BTreeMap<Option<DataPath>, RowSet<'a>>,
    caveats: Vec<Caveat>,
}

impl<'a> Column<'a> {
    fn new(by_subject: &RowsBySubject, choice: Option<&Choice<'a>>, caveats: Vec<Caveat>) -> Self {
        let mut sets: BTreeMap<_, RowSet> = BTreeMap::new();
        for &row in choice.iter().flat_map(|choice| &choice.rows) {
            let data_path = data_path(by_subject.document, row);
            for set in [Some(Some(data_path)), data_path.is_link().then_some(None)].into_iter().flatten() {
                sets.entry(set).or_default().rows.push(row);
            }
        }
        Self { sets, caveats }
    }

    /// A class of link has a figure of its own only where there are several.
    fn shown(&self, measure: Measure, data_path: Option<DataPath>) -> Option<&RowSet<'a>> {
        let is_shown = match data_path {
            Some(data_path) if data_path.is_link() => self.sets.keys().flatten().count() > 1,
            _ => measure != Measure::AllToAllPairGbPerS,
        };
        self.sets.get(&data_path).filter(|_| is_shown)
    }

    /// What the other columns' figures are divided by.
    fn reference(&self, measure: Measure, data_path: Option<DataPath>) -> Option<f64> {
        let whole = self.sets.get(&None);
        let set = match data_path {
            Some(class) if class.is_link() => self.shown(measure, data_path).or(whole),
            _ => self.sets.get(&data_path),
        };
        set?.value(measure)
    }
}

pub struct Selection<'a> {
    columns: Vec<Column<'a>>,
    size_bytes: Option<u64>,
}

impl<'a> Selection<'a> {
    pub fn of(by_subject: &'a [RowsBySubject], measure: Measure) -> Self {
        let choices = chosen(by_subject, measure);
        let columns = izip!(by_subject, &choices, caveats(by_subject, &choices));
        Self {
            columns: columns
                .map(|(by_subject, choice, caveats)| Column::new(by_subject, choice.as_ref(), caveats))
                .collect(),
            size_bytes: choices.iter().flatten().find_map(|choice| choice.method.size_bytes),
        }
    }

    /// The row for all links, and one for each class of a machine that has several.
    pub fn rows(&self, measure: Measure) -> Vec<HeadlineRow> {
        let row = |data_path: Option<DataPath>| {
            let figures = (0..self.columns.len()).map(|column| self.figure(column, measure, data_path)).collect();
            HeadlineRow { measure, data_path, size_bytes: self.size_bytes, figures }
        };
        let data_paths: BTreeSet<_> = self.columns.iter().flat_map(|column| column.sets.keys().copied()).collect();
        data_paths.into_iter().map(row).filter(|row| row.figures.iter().any(Option::is_some)).collect()
    }

    fn figure(&self, at: usize, measure: Measure, data_path: Option<DataPath>) -> Option<HeadlineFigure> {
        let column = &self.columns[at];
        let set = column.shown(measure, data_path)?;
        let value = set.value(measure);
        let reference = self.columns[0].reference(measure, data_path).filter(|_| at > 0);
        let size = set.rows[0].key.size_bytes.zip(self.size_bytes).filter(|(own, usual)| own != usual);
        let size = size.map(|(own, usual)| Caveat::Size { own, usual });
        let count = set.rows.iter().filter(|row| row.is_failure()).count();
        let failed = (count > 0).then_some(Caveat::Failed { count, of: set.rows.len() });
        (value.is_some() || count == set.rows.len()).then(|| HeadlineFigure {
            value,
            ratio: value.zip(reference).map(|(own, first)| own / first).filter(|ratio| ratio.is_finite()),
            caveats: column.caveats.iter().cloned().chain(size).chain(failed).collect(),
        })
    }

    /// Each column's latency samples over all of its links, or over its other paths if it has no link.
    pub fn samples(&self) -> Vec<Option<LatencySamples>> {
        let of = |column: &Column| {
            let (&data_path, set) = column.sets.first_key_value()?;
            Some(LatencySamples { merged: set.merged()?.clone(), data_path, caveats: column.caveats.clone() })
        };
        self.columns.iter().map(of).collect()
    }
}
