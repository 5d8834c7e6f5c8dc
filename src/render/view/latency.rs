//! Latency: percentiles and histograms for a few pairs; a matrix and the merged tail for many.

use super::facets::{self, Facets};
use super::matrix::Arrangement;
use super::spread::{self, SPARKLINE_TITLE, TimeUnit, TimingLine};
use super::{RowSet, failures, grouped, parties, paths};
use crate::model::{Document, Row};
use crate::render::page::{Block, Distributions, Drawing, Kind, Section, TableBuilder};
use crate::render::text::{counted, joined, or_blank};
use crate::units;

/// Up to this many rows each get a full histogram; more get a small one in the table.
const MOST_HISTOGRAMS: usize = 4;

pub fn sections(document: &Document, rows: &RowSet) -> Vec<Section> {
    let kinds = grouped(rows.iter().copied(), |row| (row.key.spec.is_read_latency(), &row.key.method));
    kinds.iter().map(|rows| section(document, rows)).collect()
}

fn section(document: &Document, rows: &RowSet) -> Section {
    let facets = Facets::of(document, rows);
    let layout = Arrangement::of(rows);
    let unit = TimeUnit::fitting(rows);
    let mut blocks = Vec::new();
    for matrix in layout.headlines(|size| size) {
        let what = format!("{} in {}", spread::typical_name(&matrix.rows), unit.name);
        let figure = |row: &Row| unit.show(spread::typical_ns(row));
        blocks.extend(matrix.blocks(document, &facets, &what, figure));
    }
    blocks.extend(tails(document, &facets, &layout, unit));
    blocks.extend(list(document, &facets, &layout, unit));
    blocks.extend(failures::reasons(document, rows));
    blocks.extend(super::curve::charts(document, &[("", rows)]));
    let [path, settings] = facets.path_and_rest();
    let how = [settings, facets::batching(rows, "round trips"), facets::verification(rows)];
    super::measured("Latency", &[meaning(rows[0]).into(), path], &how, blocks)
}

pub fn meaning(row: &Row) -> &'static str {
    match (row.key.spec.is_read_latency(), &row.key.method) {
        (true, _) => "a whole round trip",
        (_, Some(_)) => "as the other tool defines it",
        (_, None) => "one way (round trip halved)",
    }
}

/// All the pairs of each kind of path together, and the pair with the longest tail.
fn tails(document: &Document, section: &Facets, layout: &Arrangement, unit: TimeUnit) -> Vec<Block> {
    let measured: Vec<&Row> = layout.paired().into_iter().filter(|row| row.result.is_ok()).collect();
    let facets = Facets::of(document, &measured).within(section);
    let mut lines = Vec::new();
    for matrix in &layout.matrices {
        let measured = matrix.rows.iter().copied().filter(|row| row.result.is_ok());
        for rows in grouped(measured, |row| paths::path(document, row)) {
            let who = counted(rows.len(), "pair");
            lines.extend(TimingLine::merged(&rows, who.clone(), joined([who, facets.label(rows[0])], ", ")));
        }
    }
    let mut blocks = table(&facets, lines, unit, false);
    let p99 = |row: &Row| row.time_ns().and_then(|timing| timing.p99);
    let worst = measured.iter().filter_map(|row| Some((row, p99(row)?))).max_by(|a, b| a.1.total_cmp(&b.1));
    blocks.extend(worst.map(|(row, ns)| {
        let which = joined([parties::who(row), facets.label(row)], ", ");
        Block::Note(format!("longest tail: {which}, with a p99 of {}", units::time(ns)))
    }));
    blocks
}

fn list(document: &Document, section: &Facets, layout: &Arrangement, unit: TimeUnit) -> Vec<Block> {
    let facets = Facets::of(document, &layout.listed).within(section);
    let by_pair = grouped(layout.listed.iter().copied(), |row| &row.key.parties).concat();
    let line = |row| {
        TimingLine::of(row, parties::who_and_try(row), joined([parties::who_and_try(row), facets.label(row)], ", "))
    };
    let few = layout.matrices.is_empty() && by_pair.len() <= MOST_HISTOGRAMS;
    table(&facets, by_pair.into_iter().map(line).collect(), unit, few)
}

fn table(facets: &Facets, lines: Vec<TimingLine>, unit: TimeUnit, full_histograms: bool) -> Vec<Block> {
    if lines.is_empty() {
        return Vec::new();
    }
    let mut table = TableBuilder::new(&lines);
    table.key("", |line| line.who.clone());
    facets.add_columns(&mut table, |line| line.row);
    spread::add_percentiles(&mut table, &lines.iter().map(|line| line.row).collect::<Vec<_>>(), unit);
    table.figure(6, "samples", |line| or_blank(line.timing.samples));
    if !full_histograms {
        table.add(Kind::Bars, 5, SPARKLINE_TITLE, TimingLine::sparkline);
    }
    let table = table.captioned(facets.shared());
    let series = lines.into_iter().filter_map(|line| line.distribution).collect();
    let drawing = if full_histograms { Drawing::Always } else { Drawing::Apart };
    vec![table, Block::Distributions(Distributions { series, drawing })]
}
