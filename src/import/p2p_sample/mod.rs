//! `p2pBandwidthLatencyTest`, of NVIDIA's CUDA samples.

mod tables;

use super::matrix::{Cell, Matrix, two_decimals};
use super::paste::{self, Line};
use super::runs::Runs;
use super::{document_from, gpus, mark_incomplete, pattern, tool_error};
use crate::model::{
    Access, BandwidthSpec, CaseKey, Details, Document, Figures, Gap, LatencySpec, Link, Pattern, Route, Row, Spec,
    Test, Timing, Vendor,
};
use std::collections::BTreeMap;
use tables::{PeerAccess, Title, TitledMatrix, read_access, read_device, read_tables, read_title};

const TOOL: &str = "p2pBandwidthLatencyTest";
const BANNER: &str = "[P2P (Peer-to-Peer) GPU Bandwidth Latency Test]";

/// Options that the output does not show. They are read from the command line above it.
struct Flags {
    sm_copy: bool,
    size_bytes: Option<u64>,
}

pub fn read(lines: &[Line]) -> Result<Option<Document>, String> {
    if !lines.iter().any(|line| line.text == BANNER || read_title(line).is_some() || read_device(line).is_some()) {
        return Ok(None);
    }
    Runs::read(lines, length_of_run, is_tool_output, read_run)?.into_document().map(Some)
}

fn is_opening(line: &Line) -> bool {
    line.text == BANNER || line.is_cut_from(BANNER) || line.text.starts_with("Device: 0, ")
}

fn is_row(line: &Line) -> bool {
    pattern!(r"^[0-9]+( [0-9]+\.[0-9]{2})+$").is_match(&line.text)
}

fn is_tool_output(line: &Line) -> bool {
    is_opening(line)
        || is_row(line)
        || read_title(line).is_some()
        || pattern!(r"^Device(: |=)[0-9]").is_match(&line.text)
}

/// How many lines belong to the first run. The next starts at a banner, at device 0 or at a repeated title, or at the
/// command line above that.
fn length_of_run(lines: &[Line]) -> usize {
    let mut titles = Vec::new();
    let mut last_own: Option<usize> = None;
    for (at, line) in lines.iter().enumerate().filter(|(_, line)| is_tool_output(line)) {
        let title = read_title(line);
        let is_next = |last: usize| match title {
            Some(title) => titles.contains(&title),
            None => is_opening(line) && (lines[last].text != BANNER || line.text == BANNER),
        };
        if let Some(last) = last_own.replace(at).filter(|&last| is_next(last)) {
            return (last + 1..at)
                .find(|&at| lines[at].text.contains(TOOL) && failure(&lines[at]).is_none())
                .unwrap_or(at);
        }
        titles.extend(title);
    }
    lines.len()
}

fn failure(line: &Line) -> Option<&str> {
    Some(pattern!(r"Cuda failure .{0,200}").find(&line.text)?.as_str())
}

fn read_run(lines: &[Line], first: &Line) -> Result<Document, String> {
    let mut document = document_from(TOOL);
    document.host.name = paste::origin(lines);
    document.findings.extend(lines.iter().find_map(failure).map(|error| tool_error(&document, error)));
    let tables = read_tables(lines)?;
    let listed: BTreeMap<_, _> = lines.iter().filter(|line| !line.may_be_cut).filter_map(read_device).collect();
    let last_listed = listed.keys().last().map_or(0, |last| last.saturating_add(1));
    let count = tables.first().map_or(last_listed, |table| table.figures.labels.len());
    if let Some(table) = tables.first().filter(|_| last_listed > count) {
        return Err(table.figures.header.error(format!("{count} columns for {last_listed} devices")));
    }
    gpus::check_count(count.max(1))?;
    let device = |index| listed.get(&index).cloned().unwrap_or_else(|| gpus::numbered(Vendor::Cuda, index));
    document.devices = (0..count).map(device).collect();
    gpus::forget_repeated_addresses(&mut document.devices);
    let access = read_access(lines)?;
    for (&(from, to), &granted) in access.iter().filter(|((from, to), _)| from.max(to) < &count) {
        let link = gpus::link(&document.devices[from], &document.devices[to]);
        document.links.push(Link { peer_access: Some(granted), ..link });
    }
    let flags = read_flags(lines);
    for table in &tables {
        for cell in table.figures.cells() {
            document.results.push(result(table, cell, &access, &flags)?);
        }
    }
    if let Some((line, gap)) = gap(lines, first.number, &tables, listed.contains_key(&0)) {
        mark_incomplete(&mut document, line, gap);
    }
    Ok(document)
}

/// A whole run has six matrices, or eight with `--p2p_read`. Old releases print no `CPU` matrices.
fn gap(lines: &[Line], first: usize, tables: &[TitledMatrix], has_start: bool) -> Option<(usize, Gap)> {
    let last = lines.iter().rfind(|line| is_tool_output(line)).map_or(first, |line| line.number);
    let reads = tables.iter().any(|table| table.title.reads);
    let has_queueing = tables.iter().any(|table| table.queueing.is_some());
    let is_final = |table: &TitledMatrix| {
        let is_due = table.title == Title { test: Test::Latency, enabled: true, both_ways: false, reads };
        is_due && table.queueing.is_some() == has_queueing
    };
    let mut matrices = tables.iter().flat_map(|table| table.queueing.iter().chain([&table.figures]));
    if !has_start && !lines.iter().any(is_opening) {
        Some((first, Gap::Start))
    } else if !tables.iter().any(is_final) {
        Some((last, Gap::End))
    } else {
        let is_short = !has_start || tables.len() < if reads { 8 } else { 6 };
        matrices.find_map(Matrix::gap).or(is_short.then_some((first, Gap::Middle)))
    }
}

fn read_flags(lines: &[Line]) -> Flags {
    let above = lines.iter().take_while(|line| !is_tool_output(line)).map(|line| &*line.text);
    let command = above.filter(|text| text.contains(TOOL) || text.contains("-sm_copy")).last().unwrap_or_default();
    let elements = pattern!(r"-numElems=([0-9]+)").captures(command).and_then(|found| found[1].parse::<u32>().ok());
    Flags { sm_copy: command.contains("-sm_copy"), size_bytes: elements.map(|count| 4 * u64::from(count)) }
}

fn result(table: &TitledMatrix, cell: Cell, access: &PeerAccess, flags: &Flags) -> Result<Row, String> {
    let title = table.title;
    let Cell { row, column, .. } = cell;
    let figure = |cell: Cell| two_decimals(cell.line, cell.text);
    // Without peer access the "enabled" matrices are filled all the same, by copies through the host.
    let route = match access.get(&(row, column)) {
        _ if row == column => Some(Route::Local),
        Some(true) if title.enabled => Some(Route::Peer),
        None if title.enabled => None,
        _ => Some(Route::Host),
    };
    let pair = if title.reads && title.test == Test::Bandwidth { [column, row] } else { [row, column] };
    let devices = pair.map(|index| gpus::numbered(Vendor::Cuda, index).id).into();
    let (spec, method) = spec(title, row == column, flags);
    let size_bytes = flags.size_bytes.filter(|_| title.test == Test::Bandwidth);
    let key = CaseKey { method: Some(method), ..CaseKey::new(spec, devices, route, size_bytes) };
    let printed = figure(cell)?;
    let mut figures = Figures::default();
    let mut details = Details::default();
    if title.test == Test::Latency {
        figures.time_ns = Some(Timing::only_mean(nanoseconds(printed)));
        let queueing = table.queueing.as_ref().and_then(|matrix| matrix.cell(row, column));
        details.enqueue_ns = queueing.map(figure).transpose()?.map(nanoseconds);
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

/// The spec of a matrix's cells, and the name of the tool's method.
fn spec(title: Title, is_local: bool, flags: &Flags) -> (Spec, String) {
    let tool = match (title.enabled, flags.sm_copy) {
        (false, _) => format!("{TOOL}, P2P=Disabled"),
        (true, true) => format!("{TOOL} --sm_copy"),
        (true, false) => TOOL.into(),
    };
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
