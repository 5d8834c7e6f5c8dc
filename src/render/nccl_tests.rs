//! Collectives in the layout of nccl-tests, for scripts that read it. Everything else is a `#` comment.

use super::text::{joined, or_blank, printable};
use super::view::facets::{FacetName, Facets};
use super::view::paths;
use crate::alike::{distinct, grouped};
use crate::model::{CaseKey, CollectiveSpec, Device, Document, Dtype, Endpoint, Op, Row, Spec, Status};
use serde::{Deserialize, Serialize};
use std::fmt;

const ABSENT: &str = "N/A";
const WIDTHS: [usize; 13] = [12, 12, 8, 6, 6, 7, 6, 6, 6, 7, 6, 6, 6];
const NAMES: &str = "size count type redop root time algbw busbw #wrong time algbw busbw #wrong";
const UNITS: &str = "(B) (elements)    (us) (GB/s) (GB/s)  (us) (GB/s) (GB/s) ";

pub fn log(document: &Document) -> String {
    let collectives = document.results.iter().filter(|row| row.test().is_collective());
    let sweeps = grouped(collectives, |row| table_key(&row.key));
    let source = &document.source;
    let mut lines = vec![format!("# Measured by {source}; {ABSENT} was not measured")];
    lines.extend(sweeps.iter().flat_map(|rows| sweep(document, rows)));
    if sweeps.is_empty() {
        lines.push("# No collective was run, and this format holds nothing else".into());
    }
    lines.extend(document.findings.iter().map(|finding| format!("# {}: {finding}", finding.severity)));
    lines.push(format!(
        "# Verdict: {}",
        joined([document.verdict.to_string(), document.summary.to_string(), document.coverage.to_string()], "; ")
    ));
    lines.iter().map(|line| printable(line.trim_end()) + "\n").collect()
}

fn spec(row: &Row) -> &CollectiveSpec {
    row.key.spec.collective().expect("only collectives are listed")
}

/// One table holds every size, in place and out of place.
fn table_key(key: &CaseKey) -> CaseKey {
    let mut key = key.without_size();
    if let Spec::Collective(spec) = &mut key.spec {
        spec.in_place = None;
    }
    key
}

fn sweep(document: &Document, rows: &[&Row]) -> Vec<String> {
    let op = spec(rows[0]).op;
    let algorithms = distinct(rows.iter().filter_map(|row| row.details.algorithm.as_deref())).join(", ");
    let statistic =
        if rows.iter().any(|row| row.time_ns().is_some_and(|time| time.p50.is_some())) { "median" } else { "mean" };
    let how = Facets::of(document, rows).without(FacetName::Size).without(FacetName::Path).shared();
    let mut lines = vec![
        format!("# Collective test starting: {}", op.program()),
        format!("# {}", joined([paths::path(document, rows[0]), how, algorithms, format!("{statistic} times")], " · ")),
        "#".into(),
        "# Using devices".into(),
    ];
    let parties = &rows[0].key.parties;
    lines.extend(
        parties
            .iter()
            .take(parties.known_count().unwrap_or(0))
            .enumerate()
            .map(|(rank, id)| rank_line(document, rank, id)),
    );
    lines.push("#".into());
    lines.extend(heading());
    for same_size in grouped(rows.iter().copied(), |row| row.key.size_bytes) {
        let (within, apart): (Vec<&Row>, Vec<_>) = same_size.iter().partition(|row| spec(row).in_place == Some(true));
        for round in 0..within.len().max(apart.len()) {
            let halves =
                [&apart, &within].map(|rows| rows.get(round).map(|row| Half::of(row)).unwrap_or_default().cells());
            lines.push(columns(case(op, same_size[0]).into_iter().chain(halves.into_iter().flatten())));
        }
    }
    lines.extend(footer(rows));
    lines.extend(document.complete.then(|| format!("# Collective test concluded: {}", op.program())));
    lines
}

/// The three lines above the rows.
pub fn heading() -> [String; 3] {
    let comment = |words: &str| format!("#{}", &columns(words.split(' ').map(String::from))[1..]);
    [format!("#{:62}out-of-place{:23}in-place", "", ""), comment(NAMES), comment(UNITS)]
}

/// A line under "Using devices". Its fields have their names in nccl-tests' JSON.
#[derive(Serialize, Deserialize)]
pub struct ListedRank {
    pub rank: usize,
    pub group: u64,
    pub pid: u32,
    pub hostname: String,
    pub device: u32,
    pub device_hex: String,
    pub device_info: String,
}

impl ListedRank {
    pub fn new(rank: usize, host: &str, index: u32, device: Option<&Device>) -> Self {
        Self {
            rank,
            group: 0,
            pid: 0,
            hostname: host.into(),
            device: index,
            device_hex: device.and_then(|device| device.pci.as_ref()?.split('.').next()).unwrap_or(ABSENT).into(),
            device_info: or_blank(device.map(|device| &device.name)),
        }
    }
}

impl fmt::Display for ListedRank {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { rank, group, pid, hostname, device, device_hex, device_info } = self;
        write!(out, "#  Rank {rank:2} Group {group:2} Pid {pid:6} on {hostname:>10} device {device:2} ")?;
        write!(out, "[{device_hex}] {device_info}")
    }
}

/// Process ids are not recorded; 0 keeps the line's shape.
fn rank_line(document: &Document, rank: usize, id: &Endpoint) -> String {
    let host = id.node().or(document.host.name.as_deref()).unwrap_or(ABSENT);
    ListedRank::new(rank, host, id.id().map_or(rank as u32, |id| id.index), document.device(id)).to_string()
}

pub fn columns(fields: impl Iterator<Item = String>) -> String {
    fields.zip(WIDTHS).map(|(field, width)| format!("{field:>width$}")).collect::<Vec<_>>().join("  ")
}

fn or_absent(value: Option<impl ToString>) -> String {
    value.map_or(ABSENT.into(), |value| value.to_string())
}

fn case(op: Op, row: &Row) -> [String; 5] {
    // These count the elements of one rank's share.
    let shares = if op.has_pieces() { row.key.parties.len().max(1) as u64 } else { 1 };
    let count = row.key.size_bytes.zip(spec(row).dtype).map(|(size, dtype)| size / dtype.bytes() / shares);
    let dtype = spec(row).dtype.map(Dtype::name_in_nccl_tests);
    let reduce = if op.reduces() { or_absent(spec(row).reduce) } else { "none".into() };
    let root = if op.has_root() { spec(row).root.unwrap_or(0).to_string() } else { "-1".into() };
    [or_absent(row.key.size_bytes), or_absent(count), or_absent(dtype), reduce, root]
}

/// The four columns of one placement.
#[derive(Clone, Copy, Default)]
pub struct Half {
    pub microseconds: Option<f64>,
    pub rate: Option<f64>,
    pub bus_rate: Option<f64>,
    pub wrong: Option<u64>,
}

impl Half {
    pub fn of(row: &Row) -> Self {
        let wrong = match row.details.corruption {
            Some(corruption) => Some(corruption.count),
            None if row.status() == Status::Corrupt => Some(1),
            None => row.is_verified().then_some(0),
        };
        let microseconds = row.time_ns().and_then(|time| time.typical()).map(|ns| ns / 1e3);
        Self { microseconds, rate: row.gb_per_s(), bus_rate: row.bus_gb_per_s(), wrong }
    }

    pub fn cells(&self) -> [String; 4] {
        [number(self.microseconds, 7), number(self.rate, 6), number(self.bus_rate, 6), or_absent(self.wrong)]
    }
}

/// Two decimals, or as many as fit.
fn number(value: Option<f64>, width: usize) -> String {
    or_absent(value.map(|value| {
        let mut longest_first = [2, 1].into_iter().map(|decimals| format!("{value:.decimals$}"));
        longest_first.find(|text| text.len() <= width).unwrap_or_else(|| format!("{value:.0}"))
    }))
}

fn footer(rows: &[&Row]) -> Vec<String> {
    let (measured, missing): (Vec<&Row>, Vec<_>) = rows.iter().partition(|row| row.result.is_ok());
    let reason =
        |row: &&Row| format!("# {} at {} B: {}", row.status(), or_absent(row.key.size_bytes), or_blank(row.fault()));
    let outcome = match missing.iter().filter(|row| row.is_failure()).count() {
        0 if !measured.is_empty() && measured.iter().all(|row| row.is_verified()) => "0 OK".into(),
        0 => ABSENT.into(),
        failures => format!("{failures} FAILED"),
    };
    let rates: Vec<f64> = measured.iter().filter_map(|row| row.bus_gb_per_s()).collect();
    let average = (!rates.is_empty()).then(|| format!("{:.4}", rates.iter().sum::<f64>() / rates.len() as f64));
    let totals =
        [format!("# Out of bounds values : {outcome}"), format!("# Avg bus bandwidth    : {}", or_absent(average))];
    missing.iter().map(reason).chain(totals).chain(["#".into()]).collect()
}
