//! `nvidia-smi topo -m` and `nvidia-smi topo -p2p`, alone or together.

use super::matrix::{Matrix, gpu_labels};
use super::paste::Line;
use super::{document_from, pattern};
use crate::model::{Document, Link, LinkClass, Vendor};

pub fn read(lines: &[Line]) -> Result<Option<Document>, String> {
    let mut first = None;
    let mut document = document_from("nvidia-smi");
    for at in (0..lines.len()).filter(|&at| is_header(lines, at)) {
        let matrix = Matrix::read(&lines[at], gpu_labels(&lines[at]), &lines[at + 1..])?;
        match &first {
            Some(first) => matrix.check_same_gpus(first)?,
            None => matrix.add_gpus(&mut document, Vendor::Cuda),
        }
        // The table does not say which capability it is of, and lacking NVLink or atomics is not lacking access.
        let is_about_access =
            !lines[..at].last().is_some_and(|above| pattern!(r"-p2p\w* [an]\b").is_match(&above.text));
        if is_about_access {
            add(&mut document, &matrix)?;
        }
        first.get_or_insert(matrix);
    }
    Ok(first.map(|_| document))
}

/// rocm-smi heads its tables alike, but has no `X` for a GPU against itself.
fn is_header(lines: &[Line], at: usize) -> bool {
    let labels = gpu_labels(&lines[at]);
    match lines.get(at + 1) {
        Some(next) => !labels.is_empty() && next.words().starts_with(&[labels[0], "X"]),
        None => !labels.is_empty() && lines[at].text.contains("CPU Affinity"),
    }
}

fn add(document: &mut Document, matrix: &Matrix) -> Result<(), String> {
    if let Some((row, column, _)) = matrix.cells().find(|&(row, column, cell)| row == column && cell != "X") {
        return Err(matrix.unexpected(row, column, "X"));
    }
    let shows_access = matrix.off_diagonal().next().is_some_and(|(_, _, cell)| peer_access(cell).is_some());
    for (link, (row, column, cell)) in document.links.iter_mut().zip(matrix.off_diagonal()) {
        let is_consistent = if shows_access {
            let access =
                peer_access(cell).ok_or_else(|| matrix.unexpected(row, column, "a status such as OK or NS"))?;
            set_access(link, access)
        } else {
            let kind = link_kind(cell).ok_or_else(|| matrix.unexpected(row, column, "a link such as NV12 or SYS"))?;
            set_kind(link, kind)
        };
        if !is_consistent {
            let cause = "this table contradicts an earlier one, as for another machine or another -p2p capability";
            return Err(matrix.rows[row].line.error(format!("{cause}; give each a file of its own")));
        }
    }
    add_numa_nodes(document, matrix);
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

fn add_numa_nodes(document: &mut Document, matrix: &Matrix) {
    let Some((devices, after)) = matrix.header.text.split_once(" CPU Affinity NUMA Affinity") else { return };
    let column = devices.split(' ').count() + 1;
    let width = column + 1 + usize::from(after.contains("GPU NUMA ID"));
    // With an affinity left blank, there is no telling which column a number is in.
    for (device, row) in document.devices.iter_mut().zip(&matrix.rows).filter(|(_, row)| row.cells.len() == width) {
        device.numa_node = row.cells[column].parse().ok();
    }
}
