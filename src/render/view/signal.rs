//! Signals a second, by window, channels and order.

use super::facets::{self, FacetName, Facets};
use super::failures::{self, figure_or_status};
use super::matrix::Arrangement;
use super::spread::{self, SPARKLINE_TITLE, TimeUnit, TimingLine};
use super::{RowSet, parties};
use crate::model::{Document, Row};
use crate::render::page::{Block, Kind, Section, TableBuilder};
use crate::render::text::or_blank;
use crate::units::three_digits;

const RATE: &str = "M signals/s";

fn millions(row: &Row) -> String {
    or_blank(row.signals_per_s().map(|rate| three_digits(rate / 1e6)))
}

pub fn section(document: &Document, rows: &RowSet) -> Section {
    let facets = Facets::of(document, rows).without(FacetName::Size);
    let layout = Arrangement::of(rows);
    let mut blocks = Vec::new();
    for matrix in &layout.matrices {
        blocks.extend(matrix.blocks(document, &facets, RATE, millions));
    }
    if !layout.listed.is_empty() {
        blocks.push(list(document, &facets, &layout.listed));
    }
    blocks.extend(failures::reasons(document, rows));
    let [path, settings] = facets.path_and_rest();
    let how = [settings, "times are per signal".into(), facets::batching(rows, "signals"), facets::verification(rows)];
    super::measured("Signals", &["each consumed by one wait".into(), path], &how, blocks)
}

fn list(document: &Document, section: &Facets, rows: &RowSet) -> Block {
    let facets = Facets::of(document, rows).within(section).without(FacetName::Size);
    let lines: Vec<TimingLine> =
        rows.iter().map(|row| TimingLine::of(row, parties::who_and_try(row), String::new())).collect();
    let unit = TimeUnit::fitting(rows);
    let mut table = TableBuilder::new(&lines);
    table.key("", |line| line.who.clone());
    facets.add_columns(&mut table, |line| line.row);
    table.figure(0, RATE, |line| figure_or_status(line.row, millions(line.row)));
    let typical = format!("{} {}", spread::typical_name(rows), unit.name);
    table.figure(2, &typical, |line| unit.show(line.timing.typical()));
    table.figure(3, "p99", |line| unit.show(line.timing.p99));
    table.figure(4, "max", |line| unit.show(line.timing.max));
    table.add(Kind::Bars, 1, SPARKLINE_TITLE, TimingLine::sparkline);
    table.captioned(facets.shared())
}
