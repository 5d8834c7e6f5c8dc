//! The table of figures. Its header names the columns, which differ between releases.

use crate::import::paste::{Line, quote};
use crate::import::pattern;
use std::collections::BTreeSet;

pub struct TableRow<'a> {
    pub line: &'a Line,
    pub size: u64,
    pub count: u64,
    pub element: String,
    /// Empty where the column is there and the cell is blank.
    pub operation: Option<String>,
    pub root: Option<i64>,
    pub figures: Vec<Cells>,
    pub algorithm: Option<String>,
}

pub struct Cells {
    pub in_place: bool,
    pub microseconds: f64,
    /// Under `-C 1` the time is the host's, spent in queueing.
    pub is_cpu_time: bool,
    /// The most that printing can have changed the time by.
    pub rounding: f64,
    pub algbw: f64,
    pub busbw: f64,
    pub check: ErrorColumn,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ErrorColumn {
    Unchecked,
    /// The count of wrong elements.
    Wrong(f64),
    /// The largest error of an element, which releases before 2.13 print instead.
    Deviation(f64),
}

impl TableRow<'_> {
    /// What those releases allow for each rank that is added in.
    pub fn allowed_deviation(&self) -> f64 {
        match &*self.element {
            "half" | "bfloat16" => 1e-2,
            "float" => 1e-5,
            _ => 1e-12,
        }
    }
}

pub fn is_header(line: &Line) -> bool {
    pattern!(r"^(# )?size count type (redop )?(root )?(cpu)?time algbw busbw ").is_match(&line.text)
}

/// Reads from the header on. A run that `has_failed` may stop in the middle of a row.
pub fn read<'a>(lines: &'a [Line], hosts: &BTreeSet<&str>, has_failed: bool) -> Result<Vec<TableRow<'a>>, String> {
    let [header, body @ ..] = lines else { return Ok(Vec::new()) };
    let columns: Vec<_> = header.text.trim_start_matches("# ").split(' ').collect();
    let is_figure = |column: &&str| matches!(*column, "#wrong" | "error") || column.starts_with("i_");
    let needed = columns.iter().rposition(is_figure).ok_or_else(|| header.error("the header is cut short"))? + 1;
    let mut rows = Vec::new();
    let mut unfinished: Option<(&Line, Vec<&str>)> = None;
    for line in body.iter().take_while(|line| !super::is_footer(line)) {
        let text = without_log_message(&line.text, hosts);
        let words = text.split_whitespace();
        if pattern!(r"^[0-9]+ [0-9]+ [a-z]").is_match(text) {
            if let Some((line, cells)) = unfinished.replace((line, words.collect())) {
                return Err(cut_short(line, &cells, needed));
            }
        } else if pattern!(r"^[0-9][0-9.,e+]*( [0-9]|$)").is_match(text) {
            let Some((_, cells)) = &mut unfinished else {
                return Err(line.error(format!("{} is not a whole row", quote(text))));
            };
            cells.extend(words);
        }
        if let Some((_, cells)) = &mut unfinished {
            restore_blank_operation(&columns, cells);
        }
        if let Some((line, cells)) = unfinished.take_if(|(_, cells)| cells.len() >= needed) {
            if cells.len() > needed && columns.len() == needed {
                return Err(line.error(format!("{} cells under {needed} columns", cells.len())));
            }
            rows.push(read_row(line, &columns, &cells)?);
        }
    }
    match unfinished {
        Some((line, cells)) if !has_failed => Err(cut_short(line, &cells, needed)),
        _ => Ok(rows),
    }
}

fn cut_short(line: &Line, cells: &[&str], needed: usize) -> String {
    line.error(format!("the row is cut short: {} cells of {needed}", cells.len()))
}

/// A row is printed in three pieces, and the library's log can land between them with no space before it.
fn without_log_message<'a>(text: &'a str, hosts: &BTreeSet<&str>) -> &'a str {
    let Some(message) = pattern!(r":[0-9]+:[0-9]+ \[[0-9]+\] |[NR]CCL version ").find(text) else { return text };
    let before = &text[..message.start()];
    if !message.as_str().starts_with(':') {
        return before;
    }
    let last_word = before.rfind(' ').map_or(0, |space| space + 1);
    if last_word == 0 || !pattern!(r"^[0-9][0-9.]* ").is_match(before) {
        return "";
    }
    let host = hosts.iter().filter_map(|host| before.strip_suffix(host)).min_by_key(|rest| rest.len());
    let cell = pattern!(r"^(N/A|-?[0-9.]+(e[+-][0-9]+)?)").find(&before[last_word..]).map_or(0, |cell| cell.end());
    host.unwrap_or(&before[..last_word + cell])
}

fn restore_blank_operation(columns: &[&str], cells: &mut Vec<&str>) {
    if columns[3] == "redop" && cells.get(3).is_some_and(|cell| cell.parse::<f64>().is_ok()) {
        cells.insert(3, "");
    }
}

fn read_row<'a>(line: &'a Line, columns: &[&str], cells: &[&str]) -> Result<TableRow<'a>, String> {
    let cell = |name| columns.iter().position(|column| *column == name).and_then(|at| cells.get(at).copied());
    let starts: Vec<_> = (0..columns.len()).filter(|&at| matches!(columns[at], "time" | "cputime")).collect();
    let figures = starts.iter().enumerate().map(|(group, &at)| {
        let (Some(names), Some(cells)) = (columns.get(at..at + 4), cells.get(at..at + 4)) else {
            return Err(line.error("the header above this row is cut short"));
        };
        // With one group of figures, rccl-tests ran only in place.
        read_figures(line, names, cells, group + 1 == starts.len())
    });
    Ok(TableRow {
        line,
        size: line.integer(cells[0])?,
        count: line.integer(cells[1])?,
        element: cells[2].into(),
        operation: cell("redop").map(String::from),
        root: cell("root").map(|root| line.integer(root)).transpose()?,
        figures: figures.collect::<Result<_, _>>()?,
        algorithm: cell("algo").zip(cell("proto")).map(|(algorithm, protocol)| format!("{algorithm} {protocol}")),
    })
}

fn read_figures(line: &Line, names: &[&str], cells: &[&str], in_place: bool) -> Result<Cells, String> {
    let microseconds = line.figure(cells[0])?;
    let rounding = match cells[0].split_once('.') {
        _ if cells[0].contains('e') => microseconds * 0.05,
        Some((_, decimals)) => 0.5 / 10f64.powf(decimals.len() as f64),
        None => 0.5,
    };
    let check = match cells[3] {
        "N/A" => ErrorColumn::Unchecked,
        cell if names[3] == "#wrong" => ErrorColumn::Wrong(line.figure(cell)?),
        cell if cell.ends_with('*') || cell.contains("nan") || cell == "inf" => ErrorColumn::Deviation(f64::INFINITY),
        cell => ErrorColumn::Deviation(line.figure(cell)?),
    };
    let algbw = line.figure(cells[1])?;
    let busbw = line.figure(cells[2])?;
    Ok(Cells { in_place, microseconds, is_cpu_time: names[0] == "cputime", rounding, algbw, busbw, check })
}
