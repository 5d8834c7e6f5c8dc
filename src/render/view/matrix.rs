//! A figure for every ordered pair, beside the class of its link.

use super::facets::{FacetName, Facets};
use super::failures::figure_or_status;
use super::{RowSet, distinct, grouped, paths, rounds};
use crate::model::{Document, Endpoint, Pattern, Row};
use crate::render::page::{Block, Cell, TableOf, Tone};
use crate::render::text::{joined, shown};
use crate::units::three_digits;
use std::collections::BTreeMap;

const LAG_MARK: &str = "*";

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
                paths::ends(row).is_some(),
                row.key.settings(),
                row.key.size_bytes,
                row.key.route.filter(|_| two_routes),
                round,
            )
        }) {
            let rows: Vec<&Row> = group.iter().map(|(row, _)| *row).collect();
            if rows.len() > 2 && paths::ends(rows[0]).is_some() {
                layout.matrices.push(Matrix { rows, repeated: group[0].1 > 0 });
            } else {
                listed.extend(rows.into_iter().map(std::ptr::from_ref));
            }
        }
        layout.listed = rows.iter().copied().filter(|&row| listed.contains(&std::ptr::from_ref(row))).collect();
        layout
    }

    /// The matrices worth their room: of a sweep over many sizes, only the one at the size that `rank` puts first.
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
    fn occasion(&self) -> &'static str {
        let spec = &self.rows[0].key.spec;
        // In these patterns each pair runs twice, once with either end as the hub.
        let two_hubs = spec.is_both_ways() && matches!(spec.pattern(), Some(Pattern::OneToAll | Pattern::AllToOne));
        match (two_hubs, self.repeated) {
            (true, false) => "the one is the earlier device of each pair",
            (true, true) => "the one is the later device of each pair",
            (false, true) => "measured again",
            (false, false) => "",
        }
    }

    pub fn blocks(
        &self,
        document: &Document,
        section: &Facets,
        (what, corner): (&str, &str),
        figure: impl Fn(&Row) -> String,
    ) -> Vec<Block> {
        let best = self.rows.iter().filter_map(|row| row.speed()).fold(0.0, f64::max);
        // A share takes the room of the link's code, where that is the same for all.
        let is_mixed = self.rows.iter().all(|row| share(row).is_empty())
            || distinct(self.rows.iter().map(|row| paths::path_code(document, row))).len() > 1;
        let cell = |row: &Row| {
            let heat = row.speed().map(|speed| speed / best);
            let aside =
                joined([share(row), if is_mixed { paths::path_code(document, row) } else { String::new() }], " ");
            figure_or_status(row, Cell { aside, heat, ..marked(row, figure(row)) })
        };
        let cells = self.rows.iter().filter_map(|row| Some((paths::ends(row)?, cell(row)))).collect();
        let facets = Facets::of(document, &self.rows).within(section).without(FacetName::Path).shared();
        let caption = joined([what, &facets, self.occasion()], " · ");
        let code = |row: &&Row| {
            let nominal = row.details.nominal_gb_per_s.map(|rate| format!("{} GB/s nominal", three_digits(rate)));
            let name = if is_mixed { paths::path_code(document, row) } else { "100%".into() };
            (name, joined([paths::path(document, row), shown(nominal)], ", "))
        };
        let codes = self.rows.iter().map(code);
        let lagging = self.rows.iter().any(|row| row.details.lagging);
        let mark = lagging.then(|| (LAG_MARK.into(), "a finding says that this link is slow".into()));
        [grid(document, caption, corner, &cells)].into_iter().chain(legend(codes.chain(mark))).collect()
    }
}

/// A bandwidth's share of its nominal rate, such as `82%`.
pub fn share(row: &Row) -> String {
    shown(row.share_of_nominal().map(|share| format!("{:.0}%", 100.0 * share)))
}

/// The figure, with a mark where a finding says that its link lags.
pub fn marked(row: &Row, figure: String) -> Cell {
    if row.details.lagging { Cell::toned(format!("{LAG_MARK}{figure}"), Tone::Bad) } else { figure.into() }
}

pub fn grid(
    document: &Document,
    caption: String,
    corner: &str,
    cells: &BTreeMap<(&Endpoint, &Endpoint), Cell>,
) -> Block {
    let ordered = |mut ids: Vec<_>| {
        let place = |id: &Endpoint| document.devices.iter().position(|device| device.id == *id).unwrap_or(usize::MAX);
        ids.sort_by_key(|&id| (place(id), id));
        ids
    };
    let sources = ordered(distinct(cells.keys().map(|ends| ends.0)));
    let mut table = TableOf::new(&sources);
    table.key(corner, |from| from.to_string());
    for to in ordered(distinct(cells.keys().map(|ends| ends.1))) {
        table.figure(0, &to.to_string(), |&from| {
            cells.get(&(from, to)).cloned().unwrap_or_else(|| Cell::toned("·", Tone::Faint))
        });
    }
    table.captioned(caption)
}

pub fn legend(meanings: impl Iterator<Item = (String, String)>) -> Option<Block> {
    let entries =
        distinct(meanings.filter(|(code, _)| !code.is_empty()).map(|(code, name)| format!("{code} = {name}")));
    (!entries.is_empty()).then(|| Block::Note(entries.join(" · ")))
}
