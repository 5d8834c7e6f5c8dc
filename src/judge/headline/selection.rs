//! The rows of every column that stand for one measure, and the figures that they give.

use super::choice::{Choice, Sizes, choose, crossing};
use super::tried::{Tried, caveats, gb_per_s, typical_ns};
use crate::model::{Caveat, Crossing, HeadlineFigure, HeadlineRow, LatencySamples, Measure, Op, Pool, Row, Subject};
use crate::units::{KIB, MIB};
use itertools::{Itertools, izip};
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

/// Up to this size, a collective's time is mostly latency.
const SMALL: u64 = 64 * KIB;
/// From this size on, a transfer's time is mostly bandwidth.
const LARGE: u64 = MIB;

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

#[derive(Default)]
struct RowSet<'a> {
    rows: Vec<&'a Row>,
    /// Filled on first use, since decoding the histograms is most of the work.
    pool: OnceCell<Option<Pool>>,
}

impl RowSet<'_> {
    fn pool(&self) -> Option<&Pool> {
        self.pool.get_or_init(|| Pool::of(&self.rows)).as_ref()
    }

    fn value(&self, measure: Measure) -> Option<f64> {
        let quantile = |quantile| self.pool().map(|all| all.samples.quantile_ns(quantile));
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
    sets: BTreeMap<Option<Crossing>, RowSet<'a>>,
    caveats: Vec<Caveat>,
}

impl<'a> Column<'a> {
    fn new(tried: &Tried, choice: Option<&Choice<'a>>, caveats: Vec<Caveat>) -> Self {
        let mut sets: BTreeMap<_, RowSet> = BTreeMap::new();
        for &row in choice.iter().flat_map(|choice| &choice.rows) {
            let crossing = crossing(tried.document, row);
            for set in [Some(Some(crossing)), crossing.is_link().then_some(None)].into_iter().flatten() {
                sets.entry(set).or_default().rows.push(row);
            }
        }
        Self { sets, caveats }
    }

    /// A class of link has a figure of its own only where there are several.
    fn shown(&self, measure: Measure, crossing: Option<Crossing>) -> Option<&RowSet<'a>> {
        let is_shown = match crossing {
            Some(crossing) if crossing.is_link() => self.sets.keys().flatten().count() > 1,
            _ => measure != Measure::AllToAllPairGbPerS,
        };
        self.sets.get(&crossing).filter(|_| is_shown)
    }

    /// What the other columns' figures are divided by.
    fn reference(&self, measure: Measure, crossing: Option<Crossing>) -> Option<f64> {
        let whole = self.sets.get(&None);
        let set = match crossing {
            Some(class) if class.is_link() => self.shown(measure, crossing).or(whole),
            _ => self.sets.get(&crossing),
        };
        set?.value(measure)
    }
}

pub struct Selection<'a> {
    columns: Vec<Column<'a>>,
    size_bytes: Option<u64>,
}

impl<'a> Selection<'a> {
    pub fn of(tried: &'a [Tried], measure: Measure) -> Self {
        let choices = chosen(tried, measure);
        let columns = izip!(tried, &choices, caveats(tried, &choices));
        Self {
            columns: columns.map(|(tried, choice, caveats)| Column::new(tried, choice.as_ref(), caveats)).collect(),
            size_bytes: choices.iter().flatten().find_map(|choice| choice.method.size_bytes),
        }
    }

    /// The row for all links, and one for each class of a machine that has several.
    pub fn rows(&self, measure: Measure) -> Vec<HeadlineRow> {
        let row = |crossing: Option<Crossing>| {
            let figures = (0..self.columns.len()).map(|column| self.figure(column, measure, crossing)).collect();
            HeadlineRow { measure, crossing, size_bytes: self.size_bytes, figures }
        };
        let crossings: BTreeSet<_> = self.columns.iter().flat_map(|column| column.sets.keys().copied()).collect();
        crossings.into_iter().map(row).filter(|row| row.figures.iter().any(Option::is_some)).collect()
    }

    fn figure(&self, at: usize, measure: Measure, crossing: Option<Crossing>) -> Option<HeadlineFigure> {
        let column = &self.columns[at];
        let set = column.shown(measure, crossing)?;
        let value = set.value(measure);
        let reference = self.columns[0].reference(measure, crossing).filter(|_| at > 0);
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
            let (&crossing, set) = column.sets.first_key_value()?;
            Some(LatencySamples { pool: set.pool()?.clone(), crossing, caveats: column.caveats.clone() })
        };
        self.columns.iter().map(of).collect()
    }
}
