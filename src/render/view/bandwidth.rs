//! Bandwidth: matrices for pairs, and tables for sums, host memory and copies within a device.

use super::facets::{self, Facets};
use super::failures::{self, figure_or_status};
use super::matrix::{self, Arrangement};
use super::{RowSet, distinct, grouped, parties, paths, rounds};
use crate::model::{Axis, Document, Row};
use crate::render::page::{Block, Cell, Section, TableBuilder};
use crate::render::text::{counted, joined, or_blank};
use crate::units::three_digits;
use itertools::Itertools;
use std::cmp::Reverse;

fn rate(row: &Row) -> String {
    or_blank(row.gb_per_s().map(three_digits))
}

fn marked(row: &Row) -> Cell {
    matrix::marked(row.details.lagging, rate(row))
}

pub fn section(document: &Document, rows: &RowSet) -> Section {
    let facets = Facets::of(document, rows);
    let layout = Arrangement::of(rows);
    let headlines = layout.headlines(Reverse);
    let mut blocks = Vec::new();
    for matrix in &headlines {
        blocks.extend(matrix.blocks(document, &facets, "GB/s", rate));
    }
    if headlines.len() < layout.matrices.len() {
        blocks.push(ranges(document, &facets, &layout.paired()));
    }
    blocks.extend(lists(document, &facets, &layout.listed));
    blocks.extend(failures::reasons(document, rows));
    blocks.extend(super::curve::charts(document, &[("", rows)]));
    let [path, settings] = facets.path_and_rest();
    let how = [settings, facets::batching(rows, "copies"), facets::verification(rows)];
    super::measured("Bandwidth", &["one way, unless summed".into(), path], &how, blocks)
}

/// For each size and kind of path, how the pairs range.
fn ranges(document: &Document, section: &Facets, rows: &RowSet) -> Block {
    let facets = Facets::of(document, rows).within(section);
    let measured = rows.iter().copied().filter(|row| row.gb_per_s().is_some());
    let mut lines = grouped(measured, |row| (row.key.settings(), row.key.size_bytes, paths::path(document, row)));
    for line in &mut lines {
        line.sort_by(|a, b| a.gb_per_s().unwrap_or(0.0).total_cmp(&b.gb_per_s().unwrap_or(0.0)));
    }
    let mut table = TableBuilder::new(&lines);
    table.key("", |line| counted(line.len(), "pair"));
    facets.add_columns(&mut table, |line| line[0]);
    table.figure(0, "median GB/s", |line| rate(line[(line.len() - 1) / 2]));
    table.figure(0, "of nominal", |line| matrix::share(line[(line.len() - 1) / 2]));
    table.figure(2, "fastest", |line| rate(line[line.len() - 1]));
    table.figure(0, "slowest", |line| rate(line[0]));
    table.word(1, "slowest pair", |line| parties::who(line[0]));
    table.captioned(facets.shared())
}

fn lists(document: &Document, section: &Facets, rows: &RowSet) -> Vec<Block> {
    let many = distinct(rows.iter().filter_map(|row| parties::subject(row))).len() > 2;
    let has_column = |row: &Row| many && parties::subject(row).is_some();
    let tables = grouped(rows.iter().copied(), |row| {
        (has_column(row).then_some(row.key.parties.len() > 2), row.key.spec.is_both_ways(), &row.key.method)
    });
    let table = |rows: &Vec<&Row>| {
        let rows = grouped(rows.iter().copied(), |row| row.key.spec.pattern()).concat();
        if has_column(rows[0]) { by_device(document, section, &rows) } else { list(document, section, &rows) }
    };
    tables.iter().map(table).collect()
}

fn transfer(who: String, row: &Row) -> String {
    joined([who.as_str(), if row.key.spec.is_sum() { "summed" } else { "" }], ", ")
}

/// A line for each case, and a column for each device that it was run on.
fn by_device(document: &Document, section: &Facets, rows: &RowSet) -> Block {
    let facets = Facets::of(document, rows).within(section).without(Axis::Summed);
    let shape = |row: &Row| transfer(or_blank(parties::each(row)), row);
    let numbered = rounds(rows);
    let lines = grouped(&numbered, |&(row, round)| {
        (shape(row), row.key.settings(), row.key.size_bytes, paths::path(document, row), round)
    });
    let layout = |has_shares: bool| {
        let mut table = TableBuilder::new(&lines);
        table.key("", |line| shape(line[0].0) + if line[0].1 > 0 { ", again" } else { "" });
        facets.add_columns(&mut table, |line| line[0].0);
        for device in distinct(rows.iter().filter_map(|row| parties::subject(row))) {
            table.figure(0, &device.to_string(), |line| {
                let row = line.iter().map(|(row, _)| row).find(|row| parties::subject(row) == Some(device));
                let aside = |row| if has_shares { matrix::share(row) } else { String::new() };
                row.map(|row| figure_or_status(row, Cell { aside: aside(row), ..marked(row) })).unwrap_or_default()
            });
        }
        let note = if has_shares { "% of the nominal rate".into() } else { matrix::shares(rows) };
        let note = (!note.is_empty()).then_some(Block::Note(note));
        [table.captioned(joined(["GB/s", &facets.shared()], " · "))].into_iter().chain(note).collect()
    };
    let shares_differ = !rows.iter().filter(|row| row.result.is_ok()).map(|row| matrix::share(row)).all_equal();
    Block::FirstThatFits(shares_differ.then(|| layout(true)).into_iter().chain([layout(false)]).collect())
}

fn list(document: &Document, section: &Facets, rows: &RowSet) -> Block {
    let facets = Facets::of(document, rows).within(section).without(Axis::Summed);
    // The time that 99% of the samples stay under is the rate that 99% of them reach.
    let tail = |row: &Row| {
        let timing = row.time_ns()?;
        Some(three_digits(row.gb_per_s()? * timing.p50? / timing.p99.filter(|&ns| ns > 0.0)?))
    };
    let mut table = TableBuilder::new(rows);
    table.key("", |row| transfer(parties::who_and_try(row), row));
    facets.add_columns(&mut table, |row| row);
    table.figure(0, "GB/s", |row| figure_or_status(row, marked(row)));
    table.figure(0, "of nominal", |row| matrix::share(row));
    table.figure(1, "at p99", |row| or_blank(tail(row)));
    table.captioned(facets.shared())
}
