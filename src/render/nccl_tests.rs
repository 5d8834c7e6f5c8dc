//! Collectives in the layout of nccl-tests, for scripts that read it. Everything else is a `#` comment.

use super::text::{joined, printable, shown};
use super::view::{distinct, facets, grouped, paths};
use crate::model::{Document, Dtype, Measurement, Op, Settings, Status, Test};

const ABSENT: &str = "N/A";
const WIDTHS: [usize; 13] = [12, 12, 8, 6, 6, 7, 6, 6, 6, 7, 6, 6, 6];
const NAMES: &str = "size count type redop root time algbw busbw #wrong time algbw busbw #wrong";
const UNITS: &str = "(B) (elements)    (us) (GB/s) (GB/s)  (us) (GB/s) (GB/s) ";

pub fn log(document: &Document) -> String {
    let collectives = document.results.iter().filter(|row| row.test.is_collective());
    let sweeps =
        grouped(collectives, |row| (row.test, &row.devices, Settings { in_place: None, ..row.settings.clone() }));
    let source = &document.source;
    let mut lines = vec![format!("# Measured by {source}; {ABSENT} was not measured")];
    for rows in &sweeps {
        if let Test::Collective(op) = rows[0].test {
            lines.extend(sweep(document, op, rows));
        }
    }
    if sweeps.is_empty() {
        lines.push("# No collective was run, and this format holds nothing else".into());
    }
    lines.extend(document.findings.iter().map(|finding| format!("# {}: {}", finding.severity, finding.message)));
    lines.push(format!(
        "# Verdict: {}",
        joined([&document.verdict.to_string(), &document.summary, &document.coverage], "; ")
    ));
    lines.iter().map(|line| printable(line.trim_end()) + "\n").collect()
}

fn program(op: Op) -> &'static str {
    match op {
        Op::Allreduce => "all_reduce_perf",
        Op::Allgather => "all_gather_perf",
        Op::ReduceScatter => "reduce_scatter_perf",
        Op::Alltoall => "alltoall_perf",
        Op::Broadcast => "broadcast_perf",
        Op::Sendrecv => "sendrecv_perf",
    }
}

fn sweep(document: &Document, op: Op, rows: &[&Measurement]) -> Vec<String> {
    let algorithms = distinct(rows.iter().filter_map(|row| row.details.algorithm.as_deref())).join(", ");
    let statistic =
        if rows.iter().any(|row| row.time_ns.is_some_and(|time| time.p50.is_some())) { "median" } else { "mean" };
    let how = facets::Facets::of(document, rows).without("size").without("path").shared();
    let mut lines = vec![
        format!("# Collective test starting: {}", program(op)),
        format!("# {}", joined([paths::path(document, rows[0]), how, algorithms, format!("{statistic} times")], " · ")),
        "#".into(),
        "# Using devices".into(),
    ];
    lines.extend(rows[0].devices.iter().enumerate().map(|(rank, id)| rank_line(document, rank, id)));
    lines.push("#".into());
    lines.push(format!("#{:62}out-of-place{:23}in-place", "", ""));
    lines.extend([NAMES, UNITS].map(|heading| format!("#{}", &columns(heading.split(' ').map(String::from))[1..])));
    for same_size in grouped(rows.iter().copied(), |row| row.size_bytes) {
        let (within, apart): (Vec<&Measurement>, Vec<_>) =
            same_size.iter().partition(|row| row.settings.in_place == Some(true));
        for round in 0..within.len().max(apart.len()) {
            let halves = [&apart, &within].map(|rows| figures(rows.get(round).copied()));
            lines.push(columns(case(op, same_size[0]).into_iter().chain(halves.into_iter().flatten())));
        }
    }
    lines.extend(footer(rows));
    lines.extend(document.complete.then(|| format!("# Collective test concluded: {}", program(op))));
    lines
}

/// Process ids are not recorded; 0 keeps the line's shape.
fn rank_line(document: &Document, rank: usize, id: &str) -> String {
    let (local, place) =
        id.split_once('@').map_or((id, document.host.name.as_deref()), |(id, place)| (id, Some(place)));
    let host = place.unwrap_or(ABSENT);
    let index = local.rsplit(':').next().unwrap_or(local);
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

fn case(op: Op, row: &Measurement) -> [String; 5] {
    // These count the elements of one rank's share.
    let shares = if op.has_pieces() { row.devices.len().max(1) as u64 } else { 1 };
    let count = row.size_bytes.zip(row.settings.dtype).map(|(size, dtype)| size / dtype.bytes() / shares);
    let dtype = row.settings.dtype.map(|dtype| match dtype {
        Dtype::F32 => "float",
        Dtype::F16 => "half",
        Dtype::Bf16 => "bfloat16",
        Dtype::I32 => "int32",
    });
    let reduce = if op.reduces() { or_absent(row.settings.reduce) } else { "none".into() };
    let root = if op == Op::Broadcast { "0" } else { "-1" };
    [or_absent(row.size_bytes), or_absent(count), or_absent(dtype), reduce, root.into()]
}

fn figures(row: Option<&Measurement>) -> [String; 4] {
    let measured = row.filter(|row| row.status == Status::Ok);
    let microseconds = measured.and_then(|row| row.time_ns?.typical()).map(|ns| ns / 1e3);
    let wrong = row.and_then(|row| match row.status {
        Status::Ok => row.verified.then_some(0),
        Status::Corrupt => Some(row.details.corruption.map_or(1, |corruption| corruption.count)),
        _ => None,
    });
    let rates = [measured.and_then(|row| row.gb_per_s), measured.and_then(|row| row.bus_gb_per_s)];
    [number(microseconds, 7), number(rates[0], 6), number(rates[1], 6), or_absent(wrong)]
}

/// Two decimals, or as many as fit.
fn number(value: Option<f64>, width: usize) -> String {
    or_absent(value.map(|value| {
        let mut longest_first = [2, 1].into_iter().map(|decimals| format!("{value:.decimals$}"));
        longest_first.find(|text| text.len() <= width).unwrap_or_else(|| format!("{value:.0}"))
    }))
}

fn footer(rows: &[&Measurement]) -> Vec<String> {
    let (measured, missing): (Vec<&Measurement>, Vec<_>) = rows.iter().partition(|row| row.status == Status::Ok);
    let reason = |row: &&Measurement| {
        format!("# {} at {} B: {}", row.status, or_absent(row.size_bytes), shown(row.reason.as_ref()))
    };
    let outcome = match missing.iter().filter(|row| row.status.is_failure()).count() {
        0 if !measured.is_empty() && measured.iter().all(|row| row.verified) => "0 OK".into(),
        0 => ABSENT.into(),
        failures => format!("{failures} FAILED"),
    };
    let rates: Vec<f64> = measured.iter().filter_map(|row| row.bus_gb_per_s).collect();
    let average = (!rates.is_empty()).then(|| format!("{:.4}", rates.iter().sum::<f64>() / rates.len() as f64));
    let totals =
        [format!("# Out of bounds values : {outcome}"), format!("# Avg bus bandwidth    : {}", or_absent(average))];
    missing.iter().map(reason).chain(totals).chain(["#".into()]).collect()
}
