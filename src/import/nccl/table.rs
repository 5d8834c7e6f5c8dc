//! The table of figures. Its header names the columns, which differ between releases.

use super::pieces::{self, Columns, Pieces};
use crate::import::paste::Line;
use crate::import::pattern;
use std::collections::BTreeSet;

pub struct TableRow {
    pub line: usize,
    pub size: u64,
    /// `None` where it does not follow from the size, as in `alltoallv_perf`.
    pub count: Option<u64>,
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
    /// The largest rounding error in the printed time.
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
    /// The file ends inside that count.
    SomeWrong,
    /// The largest error of an element, which releases before 2.13 print instead.
    Deviation(f64),
}

impl TableRow {
    /// The error for each added rank that releases before 2.13 accept.
    pub fn allowed_deviation(&self) -> f64 {
        match &*self.element {
            "half" | "bfloat16" => 1e-2,
            "float" => 1e-5,
            _ => 1e-12,
        }
    }
}

pub fn is_header(line: &Line) -> bool {
    pattern!(r"^(# ?)?size count type (redop )?(root )?(cpu)?time algbw busbw ").is_match(&line.text)
}

#[derive(Default)]
pub struct Table {
    pub rows: Vec<TableRow>,
    /// The first line at which a row is damaged or left out.
    pub gap_line: Option<usize>,
}

/// Reads the lines from the header, or else from the first row, down to the footer.
pub fn read(lines: &[Line], hosts: &BTreeSet<&str>) -> Result<Table, String> {
    let mut table = Table::default();
    let header = lines.first().filter(|line| is_header(line)).map(|line| line.text.clone());
    let Some(header) = header.or_else(|| infer_header(lines)) else { return Ok(table) };
    let columns = Columns::new(&header);
    table.gap_line = lines.iter().find(|line| line.is_ellipsis()).map(|line| line.number);
    for pieces in pieces::gather(lines, &columns, hosts)? {
        let row = if pieces.is_aligned(&columns) { read_row(&pieces, &columns)? } else { None };
        if row.as_ref().is_none_or(|row| row.figures.len() < columns.groups.len()) {
            table.gap_line.get_or_insert(pieces.line.number);
        }
        table.rows.extend(row);
    }
    Ok(table)
}

/// The header of a table that was pasted without one, from its first row that has two whole groups of figures.
fn infer_header(lines: &[Line]) -> Option<String> {
    let row = pattern!(concat!(
        r"^\d+ \d+ \w+(?<operation> [a-z]+)?(?<root> -?\d+)? \S+ \d+\.\d* \d+\.\d* (?<check>N/A|\d+|\S+e[+-]\d\d\*?)",
        r"(?<per_iteration>(?: [\d.]+){4})?? \S+ \d+\.\d* \d+\.\d* (?:N/A|\d+|\S+e[+-]\d\d\*?)(?: |$)"
    ));
    let found = lines.iter().find_map(|line| row.captures(&line.text))?;
    let has = |name| found.name(name).is_some();
    let is_old = !has("root") || pattern!("^0e|e-").is_match(&found["check"]);
    let check = if is_old { "error" } else { "#wrong" };
    let per_iteration = if has("per_iteration") { " i_min i_max i_p99 i_cv%" } else { "" };
    let groups = format!(" time algbw busbw {check}{per_iteration}").repeat(2);
    let operation = if has("operation") || !is_old { " redop" } else { "" };
    let root = if has("root") { " root" } else { "" };
    Some(format!("size count type{operation}{root}{groups} others"))
}

/// Reads a row, keeping its complete groups of figures. `None` if it has none.
fn read_row(pieces: &Pieces, columns: &Columns) -> Result<Option<TableRow>, String> {
    let Pieces { line, cells, .. } = pieces;
    let Columns { names, groups, .. } = columns;
    let mut figures = Vec::new();
    for (group, &at) in groups.iter().enumerate() {
        let Some((names, own)) = names.get(at..at + 4).zip(cells.get(at..at + 4)) else { break };
        let is_last = at + 4 == cells.len();
        let Some(check) = read_check(line, names[3], &own[3], is_last && pieces.may_be_cut)? else { break };
        // With one group of figures, rccl-tests ran only in place.
        figures.push(read_figures(line, names[0], own, check, group + 1 == groups.len())?);
    }
    if figures.is_empty() {
        return Ok(None);
    }
    let whole_cells = &cells[..cells.len() - usize::from(pieces.may_be_cut)];
    let cell = |name| names.iter().position(|column| *column == name).and_then(|at| whole_cells.get(at));
    Ok(Some(TableRow {
        line: line.number,
        size: line.integer(&cells[0])?,
        count: Some(line.integer(&cells[1])?),
        element: cells[2].clone(),
        operation: cell("redop").cloned(),
        root: cell("root").map(|root| line.integer(root)).transpose()?,
        figures,
        algorithm: cell("algo").zip(cell("proto")).map(|(algorithm, protocol)| format!("{algorithm} {protocol}")),
    }))
}

/// Reads the `#wrong` or `error` cell. `None` if it is cut too short to tell what it said.
fn read_check(line: &Line, name: &str, cell: &str, may_be_cut: bool) -> Result<Option<ErrorColumn>, String> {
    Ok(match cell {
        "N/A" => Some(ErrorColumn::Unchecked),
        _ if name == "#wrong" && may_be_cut && cell != "0" => Some(ErrorColumn::SomeWrong),
        _ if name == "#wrong" => Some(ErrorColumn::Wrong(line.figure(cell)?)),
        _ if cell.ends_with('*') || cell.contains("nan") || cell == "inf" => {
            Some(ErrorColumn::Deviation(f64::INFINITY))
        }
        _ if pattern!(r"e[+-][0-9]{2}$").is_match(cell) => Some(ErrorColumn::Deviation(line.figure(cell)?)),
        _ => None,
    })
}

fn read_figures(
    line: &Line,
    time: &str,
    cells: &[String],
    check: ErrorColumn,
    in_place: bool,
) -> Result<Cells, String> {
    let microseconds = line.figure(&cells[0])?;
    let rounding = match cells[0].split_once('.') {
        _ if cells[0].contains('e') => microseconds * 0.05,
        Some((_, decimals)) => 0.5 / 10f64.powf(decimals.len() as f64),
        None => 0.5,
    };
    let algbw = line.figure(&cells[1])?;
    let busbw = line.figure(&cells[2])?;
    Ok(Cells { in_place, microseconds, is_cpu_time: time == "cputime", rounding, algbw, busbw, check })
}
