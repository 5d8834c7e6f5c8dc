//! The table of headline figures: a column for each result, and footnotes for what sets a figure apart.

use super::distinct;
use super::spread::TimeUnit;
use crate::model::{Caveat, Headline, HeadlineColumn, HeadlineFigure, HeadlineRow, Measure};
use crate::render::page::{Block, Cell, Kind, TableBuilder, Tone};
use crate::render::text::{joined, or_blank, times};
use crate::units::{self, three_digits};
use itertools::Itertools;

pub const MEANING: &str = "medians over the links · all-to-all is per GPU";
/// A latency of this size is that of a flag alone.
const FLAG_BYTES: u64 = 8;

struct Line {
    label: String,
    unit: &'static str,
    cells: Vec<Cell>,
}

pub fn gpus(column: &HeadlineColumn) -> String {
    if column.gpus.is_empty() { "no GPU".into() } else { column.gpus.iter().join(" + ") }
}

pub fn links(column: &HeadlineColumn) -> String {
    match column.gpus.iter().map(|model| model.count).sum::<usize>() {
        _ if !column.links.is_empty() => column.links.iter().join(" + "),
        0 | 1 => "no link".into(),
        _ => "unknown links".into(),
    }
}

fn label(row: &HeadlineRow) -> String {
    let name = match row.measure {
        Measure::LatencyP50Ns => "one-way latency p50",
        Measure::LatencyP99Ns => "one-way latency p99",
        Measure::PairGbPerS => "pair bandwidth",
        Measure::AllToAllGbPerS | Measure::AllToAllPairGbPerS => "all-to-all",
        Measure::FromHostGbPerS => "host to GPU",
        Measure::ToHostGbPerS => "GPU to host",
        Measure::SmallAllreduceNs => "allreduce",
        Measure::LargeAllreduceBusGbPerS => "allreduce busbw",
    };
    let is_latency = matches!(row.measure, Measure::LatencyP50Ns | Measure::LatencyP99Ns);
    let size = row.size_bytes.filter(|&size| size > FLAG_BYTES || !is_latency);
    joined([name, &or_blank(size.map(units::size))], " ")
}

fn superscript(number: usize) -> String {
    const DIGITS: [char; 10] = ['⁰', '¹', '²', '³', '⁴', '⁵', '⁶', '⁷', '⁸', '⁹'];
    number.to_string().bytes().map(|digit| DIGITS[usize::from(digit - b'0')]).collect()
}

fn cell(figure: &HeadlineFigure, divisor: f64, footnotes: &[&Vec<Caveat>]) -> Cell {
    let mark = footnotes.iter().position(|caveats| **caveats == figure.caveats).map(|at| superscript(at + 1));
    let aside = or_blank(figure.ratio.map(times)) + &or_blank(mark);
    let text = figure.value.map(|value| three_digits(value / divisor));
    Cell { aside, ..text.map_or(Cell::toned("failed", Tone::Bad), Cell::from) }
}

/// The rows of one measure: that of all links, and under it those by class.
fn lines(rows: &[HeadlineRow], footnotes: &[&Vec<Caveat>]) -> Vec<Line> {
    let values = rows.iter().flat_map(|row| row.figures.iter().flatten()).filter_map(|figure| figure.value);
    let time = match rows[0].measure {
        Measure::SmallAllreduceNs => Some(TimeUnit::MICROSECONDS),
        measure => measure.is_time().then(|| TimeUnit::for_times(values)),
    };
    let (unit, divisor) = time.map_or(("GB/s", 1.0), |unit| (unit.name, unit.ns));
    let is_of_a_pair = rows[0].measure == Measure::AllToAllPairGbPerS;
    let line = |row: &HeadlineRow| {
        let absent = Cell::toned(if row.data_path.is_none() { "–" } else { "" }, Tone::Faint);
        let cell = |figure: &Option<_>| figure.as_ref().map_or(absent.clone(), |it| cell(it, divisor, footnotes));
        let class = row.data_path.map(|class| format!("↳ {class}{}", if is_of_a_pair { ", a pair" } else { "" }));
        Line { label: class.unwrap_or_else(|| label(row)), unit, cells: row.figures.iter().map(cell).collect() }
    };
    let lacks_a_heading = rows[0].data_path.is_some() && !is_of_a_pair;
    let heading = lacks_a_heading.then(|| Line { label: label(&rows[0]), unit: "", cells: Vec::new() });
    heading.into_iter().chain(rows.iter().map(line)).collect()
}

fn table(headline: &Headline, lines: &[Line]) -> Block {
    let mut table = TableBuilder::new(lines);
    table.key("", |line| line.label.clone());
    table.key("", |line| Cell::toned(line.unit, Tone::Faint));
    for (at, column) in headline.columns.iter().enumerate() {
        table.figure(0, &column.name, |line| line.cells.get(at).cloned().unwrap_or_default());
    }
    table.captioned("")
}

/// A line for each machine, for a screen on which their GPUs and links do not fit above the figures.
fn machines(headline: &Headline) -> Block {
    let mut table = TableBuilder::new(&headline.columns);
    table.key("", |column| column.name.clone());
    table.add(Kind::Prose, 0, "", gpus);
    table.add(Kind::Prose, 0, "", links);
    table.captioned("")
}

pub fn blocks(headline: &Headline) -> Vec<Block> {
    let figures = headline.rows.iter().flat_map(|row| row.figures.iter().flatten());
    let footnotes = distinct(figures.map(|figure| &figure.caveats).filter(|caveats| !caveats.is_empty()));
    let described = |label: &str, words: fn(&HeadlineColumn) -> String| Line {
        label: label.into(),
        unit: "",
        cells: headline.columns.iter().map(|column| Cell { may_wrap: true, ..words(column).into() }).collect(),
    };
    let mut all = vec![described("GPUs", gpus), described("links", links)];
    all.extend(headline.rows.chunk_by(|a, b| a.measure == b.measure).flat_map(|rows| lines(rows, &footnotes)));
    let apart = [Some(machines(headline)), (all.len() > 2).then(|| table(headline, &all[2..]))];
    let layouts = Block::FirstThatFits(vec![vec![table(headline, &all)], apart.into_iter().flatten().collect()]);
    let note = |(caveats, number): (&&Vec<Caveat>, _)| {
        Block::Note(format!("{} {}", superscript(number), caveats.iter().join("; ")))
    };
    [layouts].into_iter().chain(footnotes.iter().zip(1..).map(note)).collect()
}
