//! The tables of `rocm-smi --showtopo`, keyed by index, and of `amd-smi topology`, keyed by PCI address.

use super::matrix::{Cell, Matrix, gpu_index, is_gpu};
use super::paste::{Line, quote};
use super::{document_from, gpus, mark_incomplete, pattern};
use crate::model::{Document, Endpoint, Facts, Finding, Gap, Link, LinkClass, Severity, Vendor};
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableKind {
    Access,
    Weight,
    Hops,
    LinkType,
}

/// The driver gives a direct xGMI link this weight, and adds it again for each GPU on the way.
const WEIGHT_OF_ONE_XGMI_HOP: u64 = 15;

const TITLES: [(TableKind, [&str; 2]); 4] = [
    (TableKind::Access, ["Link accessibility between two GPUs", "ACCESS TABLE:"]),
    (TableKind::Weight, ["Weight between two GPUs", "WEIGHT TABLE:"]),
    (TableKind::Hops, ["Hops between two GPUs", "HOPS TABLE:"]),
    (TableKind::LinkType, ["Link Type between two GPUs", "LINK TYPE TABLE:"]),
];

type Tables<'a> = BTreeMap<TableKind, Matrix<'a>>;

pub fn read(lines: &[Line]) -> Result<Option<Document>, String> {
    let (tables, table_gap) = read_tables(lines)?;
    let Some(last) = tables.values().max_by_key(|matrix| matrix.header.number) else {
        let cut = |(line, _)| Err(format!("line {line}: the table is cut short before its first row"));
        return table_gap.map_or(Ok(None), cut);
    };
    let mut document = document_from(if gpu_index(last.labels[0]).is_some() { "rocm-smi" } else { "amd-smi" });
    document.devices = last.gpus(Vendor::Hip);
    let classed = tables.get(&TableKind::LinkType).unwrap_or(last);
    for Cell { row, column, .. } in classed.off_diagonal() {
        let cell = |table| Some(tables.get(&table)?.cell(row, column)?.text);
        document.links.push(link(gpus::link(&document.devices[row], &document.devices[column]), cell));
    }
    add_numa_nodes(&mut document, lines);
    if let Some((line, gap)) = table_gap.or_else(|| gap_around(lines, &tables)) {
        mark_incomplete(&mut document, line, gap);
    }
    let unknown = document.links.iter().filter(|link| link.class == LinkClass::Unknown).count();
    if unknown > 0 && document.complete && tables.contains_key(&TableKind::LinkType) {
        let facts = Facts::UnknownLinks { tool: document.source.tool.clone(), links: unknown };
        document.findings.push(Finding::new(Severity::Suspicion, facts));
    }
    document.findings.extend(gpus::indirect_links(&document));
    Ok(Some(document))
}

type FirstGap = Option<(usize, Gap)>;

fn read_tables(lines: &[Line]) -> Result<(Tables<'_>, FirstGap), String> {
    let mut tables = Tables::new();
    let mut gap = None;
    for (at, line) in lines.iter().enumerate() {
        let Some(table) = titled(line) else { continue };
        let matrix = read_matrix(table, &lines[at + 1..])?.filter(|matrix| !matrix.rows.is_empty());
        gap = gap.or(matrix.as_ref().map_or(Some((line.number, Gap::End)), Matrix::gap));
        let Some(matrix) = matrix else { continue };
        check_cells(table, &matrix)?;
        tables.values().try_for_each(|earlier| matrix.check_same_gpus(earlier))?;
        if let Some(earlier) = tables.get(&table) {
            if matrix.cells().zip(earlier.cells()).any(|(cell, earlier)| cell.text != earlier.text) {
                return Err(line.error("this table contradicts an earlier one; give each machine a file of its own"));
            }
        } else {
            tables.insert(table, matrix);
        }
    }
    Ok((tables, gap))
}

/// Looks for signs that whole tables are missing before or after those that were read.
fn gap_around(lines: &[Line], tables: &Tables) -> FirstGap {
    let first = lines.iter().position(|line| titled(line).is_some())?;
    let last = lines.last()?;
    let has = |words: &str| lines.iter().any(|line| line.text.contains(words));
    let [has_banner, has_end] = ["System Management Interface", "End of ROCm SMI Log"].map(has);
    let is_row = |line: &Line| {
        let ends_in_a_cell = pattern!(r" (XGMI|PCIE|SELF|ENABLED|DISABLED|True|False|0)$").is_match(&line.text);
        ends_in_a_cell && (line.number == 1 || is_gpu(line.words()[0]))
    };
    let starts_title = TITLES.iter().any(|(_, titles)| last.is_cut_from(titles[1]));
    let lacks_types = !tables.contains_key(&TableKind::LinkType) && tables.keys().ne([&TableKind::Access]);
    let lacks_hops = !tables.contains_key(&TableKind::Hops) && has_end && !has_banner;
    if lacks_types || starts_title || has_banner && !has_end {
        Some((last.number, Gap::End))
    } else {
        let follows_a_row = lines[..first].last().is_some_and(is_row);
        (lacks_hops || follows_a_row).then_some((lines[first].number, Gap::Start))
    }
}

/// Fills in a link from its `cell` of each table.
pub fn link<Text: AsRef<str>>(link: Link, cell: impl Fn(TableKind) -> Option<Text>) -> Link {
    let number = |table| cell(table)?.as_ref().parse::<u64>().ok();
    let class = link_class(cell(TableKind::LinkType).as_ref().map(Text::as_ref), number(TableKind::Hops));
    let is_far = number(TableKind::Weight) > Some(WEIGHT_OF_ONE_XGMI_HOP) || number(TableKind::Hops) > Some(1);
    let peer_access = cell(TableKind::Access).and_then(|cell| peer_access(cell.as_ref()));
    Link { class, peer_access, indirect: class == LinkClass::Xgmi && is_far, ..link }
}

/// The driver counts two hops through one CPU and three through two. It does not tell of PCIe switches.
fn link_class(link_type: Option<&str>, hops: Option<u64>) -> LinkClass {
    match (link_type, hops) {
        (Some("XGMI"), _) => LinkClass::Xgmi,
        (Some("PCIE"), Some(3..)) => LinkClass::CrossSocket,
        (Some("PCIE"), Some(_)) => LinkClass::PcieHost,
        _ => LinkClass::Unknown,
    }
}

fn peer_access(cell: &str) -> Option<bool> {
    match cell {
        "ENABLED" | "True" => Some(true),
        "DISABLED" | "False" => Some(false),
        _ => None,
    }
}

fn titled(line: &Line) -> Option<TableKind> {
    let text = line.text.trim_matches(['=', ' ']);
    TITLES.iter().find(|(_, titles)| titles.contains(&text)).map(|(table, _)| *table)
}

/// Reads the table below a title. `None` if it has no rows; the header may then be cut short too, so it is not checked.
fn read_matrix(table: TableKind, below: &[Line]) -> Result<Option<Matrix<'_>>, String> {
    let is_complaint = |line: &&Line| pattern!(r"^(ERROR|WARNING)\b|Cannot read|Not supported").is_match(&line.text);
    let [header, rows @ ..] = &below[below.iter().take_while(is_complaint).count()..] else { return Ok(None) };
    if rows.is_empty() || header.is_ellipsis() {
        return Ok(None);
    }
    let labels = header.words();
    if let Some(word) = labels.iter().find(|word| !is_gpu(word)) {
        return Err(header.error(format!("expected a GPU at the head of each column, found {}", quote(word))));
    }
    Matrix::read(header, labels, rows, |cell| table.expected_instead_of(cell).is_none())?.square().map(Some)
}

impl TableKind {
    /// `None` if the cell is valid in this kind of table. Otherwise, what was expected, for an error message.
    pub fn expected_instead_of(self, cell: &str) -> Option<&'static str> {
        let (expected, allowed) = match self {
            Self::Access => ("ENABLED or DISABLED", pattern!("^(ENABLED|DISABLED|True|False|SELF|0|N/A)$")),
            Self::Weight => ("a weight", pattern!("^([0-9]+|N/A)$")),
            Self::Hops => ("a count of hops", pattern!("^([0-9]+|N/A)$")),
            Self::LinkType => ("XGMI or PCIE", pattern!("^(XGMI|PCIE|XXXX|UNKNOWN|SELF|0|N/A)$")),
        };
        (!allowed.is_match(cell)).then_some(expected)
    }
}

fn check_cells(table: TableKind, matrix: &Matrix) -> Result<(), String> {
    let objection = |cell: Cell| Some(matrix.unexpected(cell, table.expected_instead_of(cell.text)?));
    matrix.cells().find_map(objection).map_or(Ok(()), Err)
}

fn add_numa_nodes(document: &mut Document, lines: &[Line]) {
    let numa_node = pattern!(r"^GPU\[([0-9]+)\] ?: \(Topology\) Numa Node: ([0-9]+)$");
    for found in lines.iter().filter(|line| !line.may_be_cut).filter_map(|line| numa_node.captures(&line.text)) {
        let id = found[1].parse().ok().map(|index| Endpoint::new(Vendor::Hip, index));
        if let Some(device) = document.devices.iter_mut().find(|device| Some(&device.id) == id.as_ref()) {
            device.numa_node = found[2].parse().ok();
        }
    }
}
