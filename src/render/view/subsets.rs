//! Sets of GPUs that each ran a collective by themselves, ranked.

use super::facets::{self, FacetName, Facets};
use super::failures::{self, figure_or_status};
use super::spread::typical_ns;
use super::{RowSet, grouped, paths};
use crate::model::{Axis, Document};
use crate::render::page::{Block, Section, TableBuilder};
use crate::render::text::{joined, or_blank};
use crate::units::{self, three_digits};
use itertools::Itertools;

const BEST_SHOWN: usize = 4;

pub fn section(document: &Document, rows: &RowSet) -> Section {
    let facets = Facets::of(document, rows).without(FacetName::Path).without(Axis::Subset);
    let rankings =
        grouped(rows.iter().copied(), |row| (row.key.parties.len(), row.test(), row.key.size_bytes, facets.label(row)));
    let mut blocks: Vec<_> = rankings.iter().filter_map(|rows| ranking(document, &facets, rows)).collect();
    blocks.extend(failures::reasons(document, rows));
    let about = ["each set alone, with all of its GPUs busy".into(), facets.shared(), facets::verification(rows)];
    Section::new("Sets of GPUs", joined(about, " · "), blocks)
}

/// The best few and the worst.
fn ranking(document: &Document, facets: &Facets, rows: &RowSet) -> Option<Block> {
    let mut ranked: Vec<_> = rows.iter().filter_map(|&row| Some((typical_ns(row)?, row))).collect();
    ranked.sort_by(|one, other| one.0.total_cmp(&other.0));
    let first = ranked.first()?.1;
    let count = ranked.len();
    let lines: Vec<_> =
        ranked.into_iter().enumerate().filter(|&(place, _)| place < BEST_SHOWN || place + 1 == count).collect();
    let mut table = TableBuilder::new(&lines);
    table.figure(0, "place", |(place, _)| (place + 1).to_string());
    table.key("GPUs", |(_, (_, row))| row.key.parties.iter().join(" "));
    table.figure(0, "p50", |(_, (ns, row))| figure_or_status(row, units::time(*ns)));
    table.figure(0, "busbw GB/s", |(_, (_, row))| or_blank(row.bus_gb_per_s().map(three_digits)));
    table.word(1, "path", |(_, (_, row))| paths::path(document, row));
    Some(table.captioned(joined(
        [format!("{} on {} GPUs", first.test(), first.key.parties.len()), facets.label(first)],
        " · ",
    )))
}
