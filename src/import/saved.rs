//! p2pbench's own JSON. A file may have been cut, edited or written by a later release, so nothing in it is trusted.

use super::paste::{Json, quote};
use super::pattern;
use crate::judge::verdict;
use crate::model::{
    COMPARISON_FORMAT, Document, FLEET_FORMAT, FORMAT, Finding, HOST, Measurement, Metric, Samples, Severity, Status,
};
use std::collections::HashSet;

/// How the error ends for a file that `compare` itself wrote.
pub const NOT_A_RESULT: &str = "it is a report by `compare`, not a result";

pub fn recognises(json: &Json) -> bool {
    format(*json).is_some()
}

fn format(json: Json<'_>) -> Option<&str> {
    Some(pattern!(r#""format"\s*:\s*"(p2pbench[^"]*)""#).captures(json.text())?.get(1)?.as_str())
}

pub fn read(json: Json) -> Result<Document, String> {
    check_format(format(json).unwrap_or_default())?;
    checked(json.parse()?)
}

pub fn checked(mut document: Document) -> Result<Document, String> {
    check_format(&document.format)?;
    check_devices(&document)?;
    let mut disputed = Vec::new();
    for (index, row) in document.results.iter_mut().enumerate() {
        let place = |row: &Measurement| format!("result {} ({})", index + 1, row.title());
        check_figures(row).map_err(|cause| format!("{}: {cause}", place(row)))?;
        if !agrees_with_histogram(row).map_err(|cause| format!("{}: its histogram is damaged: {cause}", place(row)))? {
            row.histogram = None;
            disputed.push(place(row));
        }
    }
    if let Some(first) = disputed.first() {
        let message = format!("{} results do not agree with their histograms, the first being {first}", disputed.len());
        document.findings.push(Finding::new("altered-file", Severity::Unmeasured, message));
    }
    correct_verdict(&mut document);
    Ok(document)
}

fn check_format(format: &str) -> Result<(), String> {
    match format.strip_prefix("p2pbench/").map(str::parse::<u64>) {
        _ if format == FORMAT => Ok(()),
        _ if [COMPARISON_FORMAT, FLEET_FORMAT].contains(&format) => Err(NOT_A_RESULT.into()),
        Some(Ok(2..)) => Err(format!("its format, {format}, is newer than this release's {FORMAT}; upgrade p2pbench")),
        _ => Err(format!("its format is {}, not {FORMAT}", quote(format))),
    }
}

fn check_devices(document: &Document) -> Result<(), String> {
    let mut listed = HashSet::new();
    if let Some(device) = document.devices.iter().find(|device| !listed.insert(&*device.id)) {
        return Err(format!("device {} is listed twice", quote(&device.id)));
    }
    let linked = document.links.iter().flat_map(|link| [&link.from, &link.to]);
    let mut used = document.results.iter().flat_map(|row| &row.devices).chain(linked);
    match used.find(|id| *id != HOST && !listed.contains(id.as_str())) {
        Some(id) => Err(format!("{} has results or links, but is not among the devices", quote(id))),
        None => Ok(()),
    }
}

fn check_figures(row: &Measurement) -> Result<(), String> {
    let time = row.time_ns.unwrap_or_default();
    let times = [time.min, time.p50, time.p90, time.p99, time.p999, time.max, time.mean];
    let rates = [row.gb_per_s, row.bus_gb_per_s, row.signals_per_s];
    let mut figures = times.into_iter().chain(rates).flatten().peekable();
    match (row.status == Status::Ok, figures.peek().is_some()) {
        _ if row.devices.is_empty() => Err("it names no device".into()),
        (true, _) if lacks_its_figure(row) => Err("it is \"ok\" but has no figure".into()),
        (false, true) => Err(format!("it is \"{}\" but has figures", row.status)),
        _ if figures.any(|figure| !(0.0..1e18).contains(&figure)) => Err("a figure is negative or out of range".into()),
        _ => Ok(()),
    }
}

/// A collective may have only rates, where nccl-tests timed the host instead.
fn lacks_its_figure(row: &Measurement) -> bool {
    Metric::for_test(row.test).is_some_and(|metric| metric.of(row).or(row.bus_gb_per_s).is_none())
}

fn agrees_with_histogram(row: &Measurement) -> Result<bool, String> {
    let Some(encoded) = &row.histogram else { return Ok(true) };
    let samples = Samples::decode(encoded)?;
    let time = row.time_ns.unwrap_or_default();
    let is_median = |p50: f64| (samples.quantile_ns(0.5) - p50).abs() <= 0.005 * p50;
    Ok(time.samples == Some(samples.count()) && time.p50.is_some_and(is_median))
}

/// A verdict may be graver than the rows explain, as after an interruption, but never milder.
fn correct_verdict(document: &mut Document) {
    let stated = document.verdict;
    let summary = std::mem::take(&mut document.summary);
    verdict::conclude(document);
    if document.verdict <= stated {
        (document.verdict, document.summary) = (stated, summary);
    } else if document.complete {
        let message = format!("the file gives its verdict as {stated}, which its contents contradict");
        document.findings.push(Finding::new("altered-file", Severity::Suspicion, message));
    }
}
