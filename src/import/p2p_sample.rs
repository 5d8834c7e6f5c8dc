//! `p2pBandwidthLatencyTest`, of NVIDIA's CUDA samples.

use super::matrix::{Matrix, counts_from_zero, two_decimals};
use super::paste::{Line, quote};
use super::{document_from, gpus, pattern};
use crate::model::{
    Access, BandwidthSpec, CaseKey, Details, Device, Document, Figures, LatencySpec, Link, Pattern, Route, Row, Spec,
    Test, Timing, Vendor,
};
use std::collections::HashMap;

const TOOL: &str = "p2pBandwidthLatencyTest";
const CONNECTIVITY: &str = "P2P Connectivity Matrix";

/// What a matrix's title says.
#[derive(Clone, Copy, PartialEq)]
struct Title {
    test: Test,
    enabled: bool,
    both_ways: bool,
    reads: bool,
}

struct TitledMatrix<'a> {
    title: Title,
    figures: Matrix<'a>,
    /// The `CPU` matrix below a latency matrix: the time to queue a copy.
    queueing: Option<Matrix<'a>>,
}

type PeerAccess = HashMap<(usize, usize), bool>;

pub fn read(lines: &[Line]) -> Result<Option<Document>, String> {
    let tables = read_tables(lines)?;
    let listed = read_devices(lines)?;
    let is_from_the_start = !listed.is_empty();
    let reaches_the_end = tables.iter().any(|table| table.title.test == Test::Latency && table.title.enabled);
    if let Some(last) = lines.last().filter(|_| is_from_the_start && !reaches_the_end) {
        return Err(last.error(format!("{TOOL}'s output is cut short: its last latency matrix is missing")));
    }
    let Some(first) = tables.first().map(|table| &table.figures) else { return Ok(None) };
    let count = first.labels.len();
    if is_from_the_start && listed.len() != count {
        return Err(first.header.error(format!("{count} columns for {} devices", listed.len())));
    }
    let mut document = document_from(TOOL);
    document.complete = is_from_the_start && tables.len() >= 6;
    document.devices =
        if is_from_the_start { listed } else { (0..count).map(|i| gpus::numbered(Vendor::Cuda, i)).collect() };
    let access = read_access(lines, first)?;
    for (from, to, _) in first.off_diagonal().filter(|_| !access.is_empty()) {
        let link = gpus::link(&document.devices[from], &document.devices[to]);
        document.links.push(Link { peer_access: access.get(&(from, to)).copied(), ..link });
    }
    for table in &tables {
        for (row, column, _) in table.figures.cells() {
            document.results.push(result(table, row, column, &access)?);
        }
    }
    Ok(Some(document))
}

fn read_title(line: &Line) -> Option<Title> {
    let title = pattern!(
        r"^(?:(Uni|Bi)directional )?P2P=(En|Dis)abled (Bandwidth|Latency) (\(P2P \w+\) )?Matrix \((?:GB/s|us)\)"
    );
    let parts = title.captures(&line.text)?;
    Some(Title {
        test: if &parts[3] == "Latency" { Test::Latency } else { Test::Bandwidth },
        enabled: &parts[2] == "En",
        both_ways: line.text.starts_with("Bi"),
        reads: parts[0].contains("Reads"),
    })
}

fn read_tables(lines: &[Line]) -> Result<Vec<TitledMatrix<'_>>, String> {
    let mut tables: Vec<TitledMatrix> = Vec::new();
    for (at, line) in lines.iter().enumerate() {
        let Some(title) = read_title(line) else { continue };
        if tables.iter().any(|table| table.title == title) {
            return Err(line.error("this matrix appears twice; give each run a file of its own"));
        }
        let figures = read_matrix(line, &lines[at + 1..])?;
        let below = &lines[at + 2 + figures.rows.len()..];
        let has_queueing = title.test == Test::Latency && below.first().is_some_and(|next| next.words()[0] == "CPU");
        let queueing = has_queueing.then(|| read_matrix(line, below)).transpose()?;
        queueing.iter().try_for_each(|queueing| queueing.check_same_gpus(&figures))?;
        tables.iter().try_for_each(|earlier| figures.check_same_gpus(&earlier.figures))?;
        tables.push(TitledMatrix { title, figures, queueing });
    }
    Ok(tables)
}

fn read_matrix<'a>(title: &Line, below: &'a [Line]) -> Result<Matrix<'a>, String> {
    let [header, rows @ ..] = below else { return Err(title.error("the output is cut short before this matrix")) };
    let labels = header.words().split_off(1);
    if !counts_from_zero(&labels) {
        return Err(header.error(format!("expected the GPUs' numbers, found {}", quote(&header.text))));
    }
    Matrix::read(header, labels, rows)?.square()
}

fn read_devices(lines: &[Line]) -> Result<Vec<Device>, String> {
    let device = pattern!(r"^Device: (\d+), (.*), pciBusID: ?(\w+), pciDeviceID: ?(\w+), pciDomainID: ?(\w+)");
    let mut devices = Vec::new();
    for line in lines {
        let Some((_, [index, name, bus, slot, domain])) = device.captures(&line.text).map(|found| found.extract())
        else {
            continue;
        };
        if line.integer::<usize>(index)? != devices.len() {
            return Err(line.error(format!("expected device {}; give each run a file of its own", devices.len())));
        }
        let pci = gpus::pci_address(&format!("{domain}:{bus}:{slot}"));
        devices.push(Device { name: name.into(), pci, ..gpus::numbered(Vendor::Cuda, devices.len()) });
    }
    gpus::forget_repeated_addresses(&mut devices);
    Ok(devices)
}

fn read_access(lines: &[Line], figures: &Matrix) -> Result<PeerAccess, String> {
    let mut access = PeerAccess::new();
    for (at, line) in lines.iter().enumerate() {
        if let Some(said) = pattern!(r"^Device=(\d+) (CAN|CANNOT) Access Peer Device=(\d+)$").captures(&line.text) {
            access.insert((line.integer(&said[1])?, line.integer(&said[3])?), &said[2] == "CAN");
        } else if line.text == CONNECTIVITY {
            let matrix = read_matrix(line, &lines[at + 1..])?;
            figures.check_same_gpus(&matrix)?;
            for (from, to, cell) in matrix.off_diagonal() {
                if !matches!(cell, "0" | "1") {
                    return Err(matrix.unexpected(from, to, "0 or 1"));
                }
                access.insert((from, to), cell == "1");
            }
        }
    }
    Ok(access)
}

fn result(table: &TitledMatrix, row: usize, column: usize, access: &PeerAccess) -> Result<Row, String> {
    let title = table.title;
    let figure = |matrix: &Matrix| two_decimals(matrix.rows[row].line, matrix.rows[row].cells[column]);
    // Without peer access the "enabled" matrices are filled all the same, by copies through the host.
    let route = match access.get(&(row, column)) {
        _ if row == column => Some(Route::Local),
        Some(true) if title.enabled => Some(Route::Peer),
        None if title.enabled => None,
        _ => Some(Route::Host),
    };
    let pair = if title.reads && title.test == Test::Bandwidth { [column, row] } else { [row, column] };
    let devices = pair.map(|index| gpus::numbered(Vendor::Cuda, index).id).into();
    let (spec, method) = spec(title, row == column);
    let key = CaseKey { method: Some(method), ..CaseKey::new(spec, devices, route, None) };
    let printed = figure(&table.figures)?;
    let mut figures = Figures::default();
    let mut details = Details::default();
    if title.test == Test::Latency {
        figures.time_ns = Some(Timing::only_mean(nanoseconds(printed)));
        details.enqueue_ns = table.queueing.as_ref().map(figure).transpose()?.map(nanoseconds);
    } else if row == column {
        figures.gb_per_s = Some(printed / 2.0);
        details.note = Some("half the printed figure, which counts each byte as read and as written".into());
    } else {
        figures.gb_per_s = Some(printed);
    }
    Ok(Row { details, ..Row::new(key, Ok(figures)) })
}

fn nanoseconds(microseconds: f64) -> f64 {
    (microseconds * 1e3).round()
}

/// With the tool's method.
fn spec(title: Title, is_local: bool) -> (Spec, String) {
    let tool = if title.enabled { TOOL.into() } else { format!("{TOOL}, P2P=Disabled") };
    if title.test == Test::Latency {
        let command = if title.reads { "read" } else { "copy" };
        return (Spec::Latency(LatencySpec::default()), format!("{tool}, cost per queued {command}"));
    }
    let spec = BandwidthSpec {
        engine: None,
        pattern: Some(if is_local { Pattern::Within } else { Pattern::Pairs }),
        access: Some(if title.reads { Access::Read } else { Access::Write }),
        both_ways: title.both_ways.then_some(true),
        summed: title.both_ways,
    };
    (Spec::Bandwidth(spec), tool)
}
