//! The tables of `rocm-smi --showtopo`, keyed by index, and of `amd-smi topology`, keyed by PCI address.

use super::matrix::{Matrix, gpu_index, is_gpu};
use super::paste::{Line, quote};
use super::{document_from, pattern};
use crate::model::{Document, Endpoint, Facts, Finding, LinkClass, Severity, Vendor};
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableKind {
    Access,
    Weight,
    Hops,
    LinkType,
}

pub fn read(lines: &[Line]) -> Result<Option<Document>, String> {
    let mut tables = BTreeMap::new();
    for (at, line) in lines.iter().enumerate() {
        let Some(table) = titled(line) else { continue };
        let matrix = read_matrix(line, &lines[at + 1..])?;
        check_cells(table, &matrix)?;
        tables.values().try_for_each(|earlier| matrix.check_same_gpus(earlier))?;
        if tables.insert(table, matrix).is_some() {
            return Err(line.error("this table appears twice; give each machine a file of its own"));
        }
    }
    let Some(last) = tables.values().max_by_key(|matrix| matrix.header.number) else { return Ok(None) };
    if !tables.contains_key(&TableKind::LinkType) && tables.keys().ne([&TableKind::Access]) {
        return Err(last
            .header
            .error("no table of link types follows; the output is cut short, or was not asked for it"));
    }
    let mut document = document_from(if gpu_index(last.labels[0]).is_some() { "rocm-smi" } else { "amd-smi" });
    last.add_gpus(&mut document, Vendor::Hip);
    for (link, (from, to, _)) in document.links.iter_mut().zip(last.off_diagonal()) {
        let cell = |table| tables.get(&table).map(|matrix| matrix.rows[from].cells[to]);
        link.class = link_class(cell(TableKind::LinkType), cell(TableKind::Hops).and_then(|hops| hops.parse().ok()));
        link.peer_access = cell(TableKind::Access).and_then(peer_access);
    }
    add_numa_nodes(&mut document, lines);
    let unknown = document.links.iter().filter(|link| link.class == LinkClass::Unknown).count();
    if unknown > 0 && tables.contains_key(&TableKind::LinkType) {
        let facts = Facts::UnknownLinks { tool: document.source.tool.clone(), links: unknown };
        document.findings.push(Finding::new(Severity::Suspicion, facts));
    }
    Ok(Some(document))
}

/// The driver counts two hops through one CPU and three through two. It does not tell of PCIe switches.
pub fn link_class(link_type: Option<&str>, hops: Option<u64>) -> LinkClass {
    match (link_type, hops) {
        (Some("XGMI"), _) => LinkClass::Xgmi,
        (Some("PCIE"), Some(3..)) => LinkClass::CrossSocket,
        (Some("PCIE"), Some(_)) => LinkClass::PcieHost,
        _ => LinkClass::Unknown,
    }
}

pub fn peer_access(cell: &str) -> Option<bool> {
    match cell {
        "ENABLED" | "True" => Some(true),
        "DISABLED" | "False" => Some(false),
        _ => None,
    }
}

fn titled(line: &Line) -> Option<TableKind> {
    match line.text.trim_matches(['=', ' ']) {
        "Link accessibility between two GPUs" | "ACCESS TABLE:" => Some(TableKind::Access),
        "Weight between two GPUs" | "WEIGHT TABLE:" => Some(TableKind::Weight),
        "Hops between two GPUs" | "HOPS TABLE:" => Some(TableKind::Hops),
        "Link Type between two GPUs" | "LINK TYPE TABLE:" => Some(TableKind::LinkType),
        _ => None,
    }
}

fn read_matrix<'a>(title: &Line, below: &'a [Line]) -> Result<Matrix<'a>, String> {
    let is_complaint = |line: &&Line| pattern!(r"^(ERROR|WARNING)\b|Cannot read|Not supported").is_match(&line.text);
    let [header, rows @ ..] = &below[below.iter().take_while(is_complaint).count()..] else {
        return Err(title.error("the output is cut short before this table"));
    };
    let labels = header.words();
    if let Some(word) = labels.iter().find(|word| !is_gpu(word)) {
        return Err(header.error(format!("expected a GPU at the head of each column, found {}", quote(word))));
    }
    Matrix::read(header, labels, rows)?.square()
}

impl TableKind {
    /// What was expected instead, where the cell is not one that such a table can hold.
    pub fn objects_to(self, cell: &str) -> Option<&'static str> {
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
    let objection = |(row, column, cell)| Some(matrix.unexpected(row, column, table.objects_to(cell)?));
    matrix.cells().find_map(objection).map_or(Ok(()), Err)
}

fn add_numa_nodes(document: &mut Document, lines: &[Line]) {
    let numa_node = pattern!(r"^GPU\[([0-9]+)\] ?: \(Topology\) Numa Node: ([0-9]+)$");
    for found in lines.iter().filter_map(|line| numa_node.captures(&line.text)) {
        let id = found[1].parse().ok().map(|index| Endpoint::new(Vendor::Hip, index));
        if let Some(device) = document.devices.iter_mut().find(|device| Some(&device.id) == id.as_ref()) {
            device.numa_node = found[2].parse().ok();
        }
    }
}
