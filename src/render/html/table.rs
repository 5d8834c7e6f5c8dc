//! A table, in as many pieces as it takes to fit the page.

use super::tone;
use crate::render::page::{Cell, Column, Kind, Table};
use crate::render::text::{joined, printable};
use console::measure_text_width;
use maud::{Markup, html};

/// In pixels, as style.css has them. Characters are those of a wide font.
const PAGE_WIDTH: usize = 1120;
const DIGIT: usize = 9;
const LETTER: usize = 8;
const ASIDE: usize = 46;
const PADDING: usize = 20;
/// A longer text may wrap, whatever its column.
const LONGEST_UNBROKEN: usize = 44;

pub fn draw(table: &Table) -> Markup {
    let heat_map = table.columns.iter().flat_map(|column| &column.cells).any(|cell| cell.heat.is_some());
    let caption = joined([table.caption.as_str(), if heat_map { "darker is faster" } else { "" }], " · ");
    html! {
        @if !caption.is_empty() { h3 { (printable(&caption)) } }
        @for columns in pieces(table) { (piece(&columns, table.row_count(), heat_map)) }
    }
}

/// The length of the column's longest text, leaving out cells that may wrap.
fn characters(column: &Column) -> usize {
    let texts = column.cells.iter().filter(|cell| !cell.may_wrap).map(|cell| &cell.text).chain([&column.title]);
    texts.map(|text| measure_text_width(&printable(text))).max().unwrap_or(0)
}

fn wraps(column: &Column) -> bool {
    column.kind == Kind::Prose || characters(column) > LONGEST_UNBROKEN
}

fn width(column: &Column) -> usize {
    let character = if column.kind == Kind::Key { LETTER } else { DIGIT };
    let cell = |cell: &Cell| {
        let aside = measure_text_width(&cell.aside);
        character * measure_text_width(&cell.text) + if aside > 0 { ASIDE.max(LETTER * aside) } else { 0 }
    };
    let widest = column.cells.iter().filter(|cell| !cell.may_wrap).map(cell).max().unwrap_or(0);
    let widest = widest.max(LETTER * measure_text_width(&column.title));
    PADDING + if wraps(column) { widest.min(LETTER * LONGEST_UNBROKEN / 3) } else { widest }
}

/// Cuts the table into pieces that fit the page. Each repeats the key columns, and columns under one heading stay
/// together.
fn pieces(table: &Table) -> Vec<Vec<&Column>> {
    let mut pieces = Vec::new();
    let mut piece: Vec<&Column> = Vec::new();
    for together in table.columns.chunk_by(|a, b| !a.group.is_empty() && a.group == b.group) {
        let has_figures = piece.iter().any(|column| column.kind != Kind::Key);
        if has_figures && piece.iter().copied().chain(together).map(width).sum::<usize>() > PAGE_WIDTH {
            pieces.push(piece.clone());
            piece.retain(|column| column.kind == Kind::Key);
        }
        piece.extend(together);
    }
    pieces.push(piece);
    pieces
}

fn piece(columns: &[&Column], row_count: usize, heat_map: bool) -> Markup {
    let groups = columns.chunk_by(|a, b| a.group == b.group);
    let classed: Vec<_> = columns.iter().map(|column| (column, class(column))).collect();
    html! {
        table.heat[heat_map] {
            thead {
                @if columns.iter().any(|column| !column.group.is_empty()) {
                    tr { @for group in groups { th.group colspan=(group.len()) { (printable(&group[0].group)) } } }
                }
                tr { @for (column, class) in &classed { th class=(class) { (printable(&column.title)) } } }
            }
            tbody { @for row in 0..row_count {
                tr { @for (column, class) in &classed { (cell(&column.cells[row], class)) } }
            } }
        }
    }
}

fn class(column: &Column) -> String {
    let kind = match column.kind {
        Kind::Key | Kind::Word | Kind::Prose => "word",
        Kind::Figure => "figure",
        Kind::Bars => "bars",
    };
    let has_asides = column.cells.iter().any(|cell| !cell.aside.is_empty());
    joined([kind, if wraps(column) { "prose" } else { "" }, if has_asides { "annotated" } else { "" }], " ")
}

/// The shade follows the share of the best, not the rank, so that equal links look equal.
fn cell(cell: &Cell, class: &str) -> Markup {
    let classes = joined([class, tone(cell.tone), if cell.may_wrap { "words" } else { "" }], " ");
    html! {
        td class=(classes) style=[cell.heat.map(|heat| format!("--heat:{heat:.2}"))] {
            (printable(&cell.text))
            @if !cell.aside.is_empty() { " " small { (printable(&cell.aside)) } }
        }
    }
}
