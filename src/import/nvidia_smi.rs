//! `nvidia-smi topo -m` and `nvidia-smi topo -p2p`, alone or together.

use super::matrix::{Matrix, MatrixRow, gpu_index, gpu_labels};
use super::paste::Line;
use super::{document_from, gpus, mark_incomplete, pattern};
use crate::model::{Device, Document, Facts, Finding, Gap, Link, LinkClass, Severity, Vendor};
use std::collections::BTreeMap;

type Links = BTreeMap<(usize, usize), Link>;

/// What a table shows. The tables look alike, so only the command above one reveals the last two kinds.
#[derive(Clone, Copy, PartialEq)]
enum Subject {
    LinksOrAccess,
    /// `-mp`: the PCIe path, whether or not NVLink bypasses it.
    PcieOnly,
    /// `-p2p n` or `-p2p a`: lacking NVLink or atomics is not lacking access.
    OtherCapability,
}

pub fn read(lines: &[Line]) -> Result<Option<Document>, String> {
    if !lines.iter().any(|line| line.text.starts_with("GPU")) {
        return Ok(None);
    }
    let names: Vec<_> = (0..=gpus::MAX_GPUS_IN_A_TABLE).map(|index| format!("GPU{index}")).collect();
    let mut document = document_from("nvidia-smi");
    let tables = read_tables(lines, &names, &mut document)?;
    let Some((_, widest)) = tables.iter().rev().max_by_key(|(_, matrix)| matrix.labels.len()) else { return Ok(None) };
    document.devices = widest.gpus(Vendor::Cuda);
    let shows_all_links =
        |(subject, matrix): &(Subject, Matrix)| *subject == Subject::LinksOrAccess && !shows_access(matrix);
    let has_all_links = tables.iter().any(shows_all_links);
    let mut links = Links::new();
    for (subject, matrix) in &tables {
        if document.complete || !widest.labels.starts_with(&matrix.labels) {
            matrix.check_same_gpus(widest)?;
        }
        for cell in matrix.off_diagonal() {
            let link = gpus::link(&document.devices[cell.row], &document.devices[cell.column]);
            links.entry((cell.row, cell.column)).or_insert(link);
        }
        if *subject == Subject::LinksOrAccess || *subject == Subject::PcieOnly && !has_all_links {
            add(&mut links, matrix)?;
            add_numa_nodes(&mut document.devices, matrix);
        }
    }
    if !has_all_links && tables.iter().any(|(subject, _)| *subject == Subject::PcieOnly) {
        document.findings.push(Finding::new(Severity::Suspicion, Facts::PcieOnly));
    }
    document.links = links.into_values().collect();
    Ok(Some(document))
}

/// `names` are the labels for a table that has lost its header. Any gap is marked in the `document`.
fn read_tables<'a>(
    lines: &'a [Line],
    names: &'a [String],
    document: &mut Document,
) -> Result<Vec<(Subject, Matrix<'a>)>, String> {
    let mut tables = Vec::new();
    let mut start = 0;
    while let Some((at, place)) = (start..lines.len()).find_map(|at| Some((at, own_row(&lines[at])?))) {
        let above = &lines[start..at];
        let header = above.iter().rfind(|line| !line.is_ellipsis());
        let first_label = lines[at].text.split(' ').next().unwrap_or_default();
        let header = header.filter(|header| gpu_labels(header).get(place) == Some(&first_label));
        let matrix = match header {
            Some(header) => Matrix::read(header, gpu_labels(header), &lines[at..], |cell| cell != "NV")?,
            None => {
                mark_incomplete(document, lines[at].number, Gap::Start);
                let last = lines[at..].iter().map_while(own_row).take(names.len()).max().unwrap_or(0);
                let labels = names.iter().take(last + 1).map(String::as_str).collect();
                Matrix::read(&lines[at], labels, &lines[at..], |cell| cell != "NV")?
            }
        };
        let is_narrower = |(first, last): (&MatrixRow, &MatrixRow)| last.cells.len() < first.cells.len();
        let is_cut =
            at + matrix.height == lines.len() && matrix.rows.first().zip(matrix.rows.last()).is_some_and(is_narrower);
        if let Some((line, gap)) = matrix.gap().or(is_cut.then_some((lines[lines.len() - 1].number, Gap::End))) {
            mark_incomplete(document, line, gap);
        }
        start = at + matrix.height.max(1);
        tables.push((subject(above), matrix));
    }
    let is_header =
        |line: &&Line| pattern!("^GPU0 (GPU1|.*CPU Affinity)").is_match(&line.text) || line.is_cut_from("GPU0 GPU1");
    if let Some(header) = lines[start..].iter().rev().take(2).find(is_header) {
        if tables.is_empty() && header.text.contains("CPU Affinity") {
            return Err(header.error("the table is cut short before its first row"));
        }
        mark_incomplete(document, header.number, Gap::End);
    }
    Ok(tables)
}

/// If the line is a GPU's row, the column of its `X` (the GPU against itself). rocm-smi's rows start alike, but have no
/// `X`.
fn own_row(line: &Line) -> Option<usize> {
    let (label, cells) = line.text.split_once(' ')?;
    gpu_index(label).and(cells.split(' ').position(|cell| cell == "X"))
}

fn subject(above: &[Line]) -> Subject {
    let command = above.iter().rfind(|line| pattern!(r"topo -|-p2p|-mp$").is_match(&line.text));
    match command.and_then(|line| line.text.rsplit("topo ").next()) {
        Some(options) if pattern!(r"-p2p\w* [an]\b").is_match(options) => Subject::OtherCapability,
        Some(options) if pattern!(r"-mp\b|--matrix_pci").is_match(options) => Subject::PcieOnly,
        _ => Subject::LinksOrAccess,
    }
}

fn shows_access(matrix: &Matrix) -> bool {
    matrix.off_diagonal().next().is_some_and(|cell| peer_access(cell.text).is_some())
}

fn add(links: &mut Links, matrix: &Matrix) -> Result<(), String> {
    if let Some(cell) = matrix.cells().find(|cell| cell.row == cell.column && cell.text != "X") {
        return Err(matrix.unexpected(cell, "X"));
    }
    let shows_access = shows_access(matrix);
    for cell in matrix.off_diagonal() {
        let link = links.get_mut(&(cell.row, cell.column)).expect("each cell has a link");
        let is_consistent = if shows_access {
            set_access(
                link,
                peer_access(cell.text).ok_or_else(|| matrix.unexpected(cell, "a status such as OK or NS"))?,
            )
        } else {
            set_kind(link, link_kind(cell.text).ok_or_else(|| matrix.unexpected(cell, "a link such as NV12 or SYS"))?)
        };
        if !is_consistent {
            let cause = "this table contradicts an earlier one, as for another machine or another -p2p capability";
            return Err(cell.line.error(format!("{cause}; give each a file of its own")));
        }
    }
    Ok(())
}

fn set_access(link: &mut Link, access: Option<bool>) -> bool {
    std::mem::replace(&mut link.peer_access, access).is_none_or(|earlier| Some(earlier) == access)
}

fn set_kind(link: &mut Link, kind: (LinkClass, Option<u32>)) -> bool {
    let earlier = (link.class, link.lanes);
    (link.class, link.lanes) = kind;
    earlier.0 == LinkClass::Unknown || earlier == kind
}

/// The inner `None` is the tool's own "unknown".
fn peer_access(cell: &str) -> Option<Option<bool>> {
    match cell {
        "OK" => Some(Some(true)),
        "NS" | "CNS" | "GNS" | "TNS" | "DR" => Some(Some(false)),
        "U" => Some(None),
        _ => None,
    }
}

fn link_kind(cell: &str) -> Option<(LinkClass, Option<u32>)> {
    match cell {
        "PIX" | "PXB" => Some((LinkClass::PcieSwitch, None)),
        "PHB" | "NODE" => Some((LinkClass::PcieHost, None)),
        "SYS" | "SOC" => Some((LinkClass::CrossSocket, None)),
        _ => Some((LinkClass::Nvlink, Some(cell.strip_prefix("NV")?.parse().ok()?))),
    }
}

fn add_numa_nodes(devices: &mut [Device], matrix: &Matrix) {
    let Some((columns, after)) = matrix.header.text.split_once(" CPU Affinity NUMA Affinity") else { return };
    let column = columns.split(' ').count() + 1;
    let width = column + 1 + usize::from(after.contains("GPU NUMA ID"));
    // With an affinity left blank, there is no telling which column a number is in.
    let rows = || matrix.rows.iter().filter(|row| row.cells.len() == width);
    let longest = rows().map(|row| row.cells[column].len()).max().unwrap_or(0);
    for row in rows().filter(|row| !row.line.may_be_cut || column + 1 < width || row.cells[column].len() == longest) {
        // On Grace, the processor's node is followed by those of the GPU's own memory.
        devices[row.index].numa_node = row.cells[column].split([',', '-']).next().and_then(|node| node.parse().ok());
    }
}
