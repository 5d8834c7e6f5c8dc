//! A figure for every ordered pair, beside the class of its link.

use super::facets::{FacetName, Facets};
use super::failures::brief_cell;
use super::{RowSet, distinct, grouped, parties, paths, rounds};
use crate::model::{Device, Document, Endpoint, Pattern, Row, Status};
use crate::render::page::{Block, Cell, TableBuilder, Tone};
use crate::render::text::{joined, or_blank};
use crate::units::three_digits;
use itertools::Itertools;
use std::collections::BTreeMap;

pub const LAG_MARK: &str = "*";
/// The matrix of a whole rack would fill dozens of screens.
const MOST_CELLS_ON_SCREEN: usize = 32 * 32;

/// By sender and receiver.
type Cells<'a> = BTreeMap<(&'a Endpoint, &'a Endpoint), Cell>;

/// Rows divided into sets that each fill one matrix, and those that read better as a list.
pub struct Arrangement<'a> {
    pub matrices: Vec<Matrix<'a>>,
    pub listed: Vec<&'a Row>,
}

pub struct Matrix<'a> {
    pub rows: Vec<&'a Row>,
    /// Whether the same cases were measured before.
    pub repeated: bool,
}

impl<'a> Arrangement<'a> {
    pub fn of(rows: &RowSet<'a>) -> Self {
        let routes = grouped(rows.iter().copied(), |row| (row.key.settings(), row.key.size_bytes, &row.key.parties));
        let two_routes = routes.iter().any(|same| same.iter().any(|row| row.key.route != same[0].key.route));
        let numbered = rounds(rows);
        let mut layout = Self { matrices: Vec::new(), listed: Vec::new() };
        let mut listed = std::collections::BTreeSet::new();
        for group in grouped(&numbered, |&(row, round)| {
            (
                parties::ends(row).is_some(),
                row.key.settings(),
                row.key.size_bytes,
                row.key.route.filter(|_| two_routes),
                round,
            )
        }) {
            let rows: Vec<&Row> = group.iter().map(|(row, _)| *row).collect();
            if rows.len() > 2 && parties::ends(rows[0]).is_some() {
                layout.matrices.push(Matrix { rows, repeated: group[0].1 > 0 });
            } else {
                listed.extend(rows.into_iter().map(std::ptr::from_ref));
            }
        }
        layout.listed = rows.iter().copied().filter(|&row| listed.contains(&std::ptr::from_ref(row))).collect();
        layout
    }

    /// The matrices to show in full. Of a sweep over many sizes, that is only the size that `rank` sorts first.
    pub fn headlines<K: Ord>(&self, rank: impl Fn(Option<u64>) -> K) -> Vec<&Matrix<'a>> {
        let sweeps = grouped(&self.matrices, |matrix| (matrix.rows[0].key.settings(), matrix.repeated));
        let pick = |mut sweep: Vec<_>| {
            sweep.sort_by_key(|matrix: &&Matrix| rank(matrix.rows[0].key.size_bytes));
            let first_size = sweep[0].rows[0].key.size_bytes;
            let many = sweep.len() > 2;
            sweep.into_iter().filter(move |matrix| !many || matrix.rows[0].key.size_bytes == first_size)
        };
        sweeps.into_iter().flat_map(pick).collect()
    }

    pub fn paired(&self) -> Vec<&'a Row> {
        self.matrices.iter().flat_map(|matrix| matrix.rows.iter().copied()).collect()
    }
}

impl Matrix<'_> {
    fn repeat_note(&self) -> &'static str {
        let spec = &self.rows[0].key.spec;
        // In these patterns each pair runs twice, once with either end as the hub.
        let two_hubs = spec.is_both_ways() && matches!(spec.pattern(), Some(Pattern::OneToAll | Pattern::AllToOne));
        match (two_hubs, self.repeated) {
            (true, false) => "the hub is the first device of each pair",
            (true, true) => "the hub is the second device of each pair",
            (false, true) => "measured again",
            (false, false) => "",
        }
    }

    /// `what` says what the figures are. What all cells share is said once, below them.
    pub fn blocks(
        &self,
        document: &Document,
        section: &Facets,
        what: &str,
        figure: impl Fn(&Row) -> String,
    ) -> Vec<Block> {
        let facets = Facets::of(document, &self.rows).within(section).without(FacetName::Path).shared();
        let caption = joined([what, &facets, self.repeat_note()], " · ");
        if self.rows.iter().map(|row| row.status()).all_equal_value().is_ok_and(|status| status != Status::Ok) {
            // The section's list of reasons names these pairs.
            return Vec::new();
        }
        let layout = |is_brief| {
            let (cells, meanings) = self.cells(document, section, is_brief, &figure);
            [grid(&document.devices, caption.clone(), &cells)].into_iter().chain(legend(meanings.into_iter())).collect()
        };
        if self.rows.len() <= MOST_CELLS_ON_SCREEN {
            return vec![Block::FirstThatFits(vec![layout(false), layout(true)])];
        }
        vec![self.spread(caption.clone(), &figure), Block::NotOnScreen(layout(true))]
    }

    /// The slowest, the median and the fastest pair.
    fn spread(&self, caption: String, figure: impl Fn(&Row) -> String) -> Block {
        let measured = self.rows.iter().copied().filter_map(|row| Some((row.speed()?, row)));
        let sorted = measured.sorted_by(|one, other| one.0.total_cmp(&other.0)).collect_vec();
        let pick =
            |(halves, name): (usize, _)| Some((name, sorted.get(sorted.len().saturating_sub(1) * halves / 2)?.1));
        let lines = ["slowest", "median", "fastest"].into_iter().enumerate().filter_map(pick).collect_vec();
        let mut table = TableBuilder::new(&lines);
        table.key("", |(name, _)| name.to_string());
        table.word(0, "pair", |(_, row)| parties::who(row));
        table.figure(0, "figure", |(_, row)| marked(row.details.lagging, figure(row)));
        table.captioned(format!("{caption} · of {} pairs; HTML and Markdown have the matrix", self.rows.len()))
    }

    /// The cells, and the legend's codes with their meanings. A brief cell has only a letter for its link, and no share
    /// of the nominal rate.
    fn cells(
        &self,
        document: &Document,
        section: &Facets,
        is_brief: bool,
        figure: impl Fn(&Row) -> String,
    ) -> (Cells<'_>, Vec<(String, String)>) {
        let best = self.rows.iter().filter_map(|row| row.speed()).fold(0.0, f64::max);
        let (measured, failed): (Vec<&Row>, Vec<_>) = self.rows.iter().partition(|row| row.result.is_ok());
        let mut cells: Cells =
            failed.iter().filter_map(|row| Some((parties::ends(row)?, brief_cell(row.status())))).collect();
        let mut meanings = Vec::new();
        let kinds = grouped(measured, |row| (paths::path(document, row), nominal(row)));
        for (rows, letter) in kinds.iter().zip(('a'..='z').cycle()) {
            let code = match kinds.len() {
                1 => String::new(),
                _ if is_brief => letter.into(),
                _ => paths::path_code(document, rows[0]),
            };
            let has_shares = !is_brief && !rows.iter().map(|row| share(row)).all_equal();
            for row in rows {
                let aside = joined([if has_shares { share(row) } else { String::new() }, code.clone()], " ");
                let heat = row.speed().map(|speed| speed / best);
                let cell = Cell { aside, heat, ..marked(row.details.lagging, figure(row)) };
                cells.extend(parties::ends(row).map(|ends| (ends, cell)));
            }
            let path = (!section.shares(FacetName::Path)).then(|| paths::path(document, rows[0]));
            let meaning = joined([or_blank(path), shares(rows)], ", ");
            let is_of_all = kinds.len() == 1 && !meaning.is_empty();
            meanings.push((code, if is_of_all { format!("all: {meaning}") } else { meaning }));
        }
        let lagging = self.rows.iter().any(|row| row.details.lagging);
        meanings.extend(lagging.then(|| (LAG_MARK.into(), "slow: see the findings".into())));
        (cells, meanings)
    }
}

fn nominal(row: &Row) -> Option<String> {
    row.details.nominal_gb_per_s.map(three_digits)
}

/// Such as `79% of the nominal 450 GB/s`, or a range.
pub fn shares(rows: &RowSet) -> String {
    let all = rows.iter().filter_map(|row| row.share_of_nominal()).map(|share| (100.0 * share).round() as u64);
    let range = all.minmax().into_option().map(|(least, most)| [least, most].iter().dedup().join(" to "));
    let nominals = rows.iter().filter_map(|row| nominal(row)).unique().join(" or ");
    or_blank(range.map(|range| format!("{range}% of the nominal {nominals} GB/s")))
}

/// A bandwidth's share of its nominal rate, such as `82%`.
pub fn share(row: &Row) -> String {
    or_blank(row.share_of_nominal().map(|share| format!("{:.0}%", 100.0 * share)))
}

/// The figure, with a mark if its link lags.
pub fn marked(lags: bool, figure: String) -> Cell {
    if lags { Cell::toned(format!("{LAG_MARK}{figure}"), Tone::Bad) } else { figure.into() }
}

/// In the order of `devices`. The row sends, or begins the exchange.
pub fn grid(devices: &[Device], caption: String, cells: &Cells) -> Block {
    let ordered = |mut ids: Vec<_>| {
        let place = |id: &Endpoint| devices.iter().position(|device| device.id == *id).unwrap_or(usize::MAX);
        ids.sort_by_key(|&id| (place(id), id));
        ids
    };
    let sources = ordered(distinct(cells.keys().map(|ends| ends.0)));
    let mut table = TableBuilder::new(&sources);
    table.key("from ↓", |from| from.to_string());
    for to in ordered(distinct(cells.keys().map(|ends| ends.1))) {
        table.figure(0, &to.to_string(), |&from| {
            cells.get(&(from, to)).cloned().unwrap_or_else(|| Cell::toned("·", Tone::Faint))
        });
    }
    table.captioned(caption)
}

pub fn legend(meanings: impl Iterator<Item = (String, String)>) -> Vec<Block> {
    const LONGEST_LINE: usize = 78;
    let entries =
        distinct(meanings.filter(|(_, name)| !name.is_empty()).map(|(code, name)| joined([code, name], " = ")));
    let line = entries.join(" · ");
    let lines = if entries.is_empty() || line.chars().count() > LONGEST_LINE { entries } else { vec![line] };
    lines.into_iter().map(Block::Note).collect()
}
