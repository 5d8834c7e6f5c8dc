//! The devices and matrices that the sample prints.

use crate::import::matrix::{Matrix, counts_from_zero, has_two_decimals};
use crate::import::paste::{Line, quote};
use crate::import::{gpus, pattern};
use crate::model::{Device, Test, Vendor};
use std::collections::BTreeMap;

const CONNECTIVITY: &str = "P2P Connectivity Matrix";

/// What a matrix's title says.
#[derive(Clone, Copy, PartialEq)]
pub struct Title {
    pub test: Test,
    pub enabled: bool,
    pub both_ways: bool,
    pub reads: bool,
}

pub struct TitledMatrix<'a> {
    pub title: Title,
    pub figures: Matrix<'a>,
    /// The `CPU` matrix below a latency matrix: the time to queue a copy.
    pub queueing: Option<Matrix<'a>>,
}

pub type PeerAccess = BTreeMap<(usize, usize), bool>;

pub fn read_title(line: &Line) -> Option<Title> {
    let title = pattern!(
        r"^(?:(?:Uni|Bi)directional P2P=\w+ Bandwidth|P2P=\w+ Latency) (?:\(P2P \w+\) )?Matrix \((?:GB/s|us)\)"
    );
    let text = title.find(&line.text)?.as_str();
    Some(Title {
        test: if text.contains("Latency") { Test::Latency } else { Test::Bandwidth },
        enabled: text.contains("Enabled"),
        both_ways: text.starts_with("Bi"),
        reads: text.contains("Reads"),
    })
}

pub fn read_tables(lines: &[Line]) -> Result<Vec<TitledMatrix<'_>>, String> {
    let mut tables: Vec<TitledMatrix> = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let Some(title) = read_title(line) else { continue };
        let Some(figures) = read_matrix(&lines[at + 1..], has_two_decimals)? else { continue };
        let below = &lines[at + 2 + figures.height..];
        let is_next = figures.gap().is_none() && below.first().is_some_and(|next| next.words()[0] == "CPU");
        let queueing =
            if is_next && title.test == Test::Latency { read_matrix(below, has_two_decimals)? } else { None };
        queueing.iter().try_for_each(|queueing| queueing.check_same_gpus(&figures))?;
        tables.iter().try_for_each(|earlier| figures.check_same_gpus(&earlier.figures))?;
        tables.push(TitledMatrix { title, figures, queueing });
    }
    Ok(tables)
}

/// `None` where it has no whole row.
fn read_matrix(below: &[Line], is_whole: fn(&str) -> bool) -> Result<Option<Matrix<'_>>, String> {
    let [header, rows @ ..] = below else { return Ok(None) };
    if !pattern!(r"^(D\S*D|GPU|CPU) ").is_match(&header.text) || rows.is_empty() {
        return Ok(None);
    }
    let labels = header.words().split_off(1);
    if !counts_from_zero(&labels) {
        return Err(header.error(format!("expected the GPUs' numbers, found {}", quote(&header.text))));
    }
    Ok(Some(Matrix::read(header, labels, rows, is_whole)?.square()?).filter(|matrix| !matrix.rows.is_empty()))
}

pub fn read_device(line: &Line) -> Option<(usize, Device)> {
    let device = pattern!(r"^Device: ([0-9]+), (.*), pciBusID: ?(\w+), pciDeviceID: ?(\w+), pciDomainID: ?(\w+)");
    let (_, [index, name, bus, slot, domain]) = device.captures(&line.text)?.extract();
    let index = index.parse().ok()?;
    let pci = gpus::pci_address(&format!("{domain}:{bus}:{slot}"));
    Some((index, Device { name: name.into(), pci, ..gpus::numbered(Vendor::Cuda, index) }))
}

pub fn read_access(lines: &[Line]) -> Result<PeerAccess, String> {
    let mut access = PeerAccess::new();
    for (at, line) in lines.iter().enumerate().filter(|(_, line)| !line.may_be_cut) {
        if let Some(said) = pattern!(r"^Device=(\d+) (CAN|CANNOT) Access Peer Device=(\d+)$").captures(&line.text) {
            access.insert((line.integer(&said[1])?, line.integer(&said[3])?), &said[2] == "CAN");
        } else if line.text == CONNECTIVITY
            && let Some(matrix) = read_matrix(&lines[at + 1..], |_| true)?
        {
            for cell in matrix.off_diagonal() {
                if !matches!(cell.text, "0" | "1") {
                    return Err(matrix.unexpected(cell, "0 or 1"));
                }
                access.insert((cell.row, cell.column), cell.text == "1");
            }
        }
    }
    Ok(access)
}
