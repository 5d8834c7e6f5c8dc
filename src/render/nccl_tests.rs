//! Collectives in the layout of nccl-tests, for scripts that read it. Everything else is a `#` comment.

use super::text::{joined, printable, shown};
use super::view::facets::{FacetName, Facets};
use super::view::{distinct, grouped, paths};
use crate::model::{CaseKey, CollectiveSpec, Document, Dtype, Endpoint, Op, Row, Spec, Status};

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
    lines.push(format!("#{:62}out-of-place{:23}in-place", "", ""));
    lines.extend([NAMES, UNITS].map(|heading| format!("#{}", &columns(heading.split(' ').map(String::from))[1..])));
    for same_size in grouped(rows.iter().copied(), |row| row.key.size_bytes) {
        let (within, apart): (Vec<&Row>, Vec<_>) = same_size.iter().partition(|row| spec(row).in_place == Some(true));
        for round in 0..within.len().max(apart.len()) {
            let halves = [&apart, &within].map(|rows| figures(rows.get(round).copied()));
            lines.push(columns(case(op, same_size[0]).into_iter().chain(halves.into_iter().flatten())));
        }
    }
    lines.extend(footer(rows));
    lines.extend(document.complete.then(|| format!("# Collective test concluded: {}", op.program())));
    lines
}

/// Process ids are not recorded; 0 keeps the line's shape.
fn rank_line(document: &Document, rank: usize, id: &Endpoint) -> String {
    let host = id.node().or(document.host.name.as_deref()).unwrap_or(ABSENT);
    let index = id.id().map_or(rank, |id| id.index as usize);
    let device = document.device(id);
    let pci = device.and_then(|device| device.pci.as_ref()?.split('.').next()).unwrap_or(ABSENT);
    let name = shown(device.map(|device| &device.name));
    format!("#  Rank {rank:2} Group  0 Pid      0 on {host:>10} device {index:>2} [{pci}] {name}")
}

fn columns(fields: impl Iterator<Item = String>) -> String {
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

fn figures(row: Option<&Row>) -> [String; 4] {
    let measured = row.filter(|row| row.result.is_ok());
    let microseconds = measured.and_then(|row| row.time_ns()?.typical()).map(|ns| ns / 1e3);
    let wrong = row.and_then(|row| match row.status() {
        Status::Ok => row.is_verified().then_some(0),
        Status::Corrupt => Some(row.fault()?.corruption().map_or(1, |corruption| corruption.count)),
        _ => None,
    });
    let rates = [measured.and_then(|row| row.gb_per_s()), measured.and_then(|row| row.bus_gb_per_s())];
    [number(microseconds, 7), number(rates[0], 6), number(rates[1], 6), or_absent(wrong)]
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
        |row: &&Row| format!("# {} at {} B: {}", row.status(), or_absent(row.key.size_bytes), shown(row.fault()));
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
