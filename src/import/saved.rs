//! p2pbench's own JSON. A file may have been cut, edited or written by a later release, so nothing in it is trusted.

use super::json::Json;
use super::paste::{is_figure, quote};
use super::{ReadError, pattern};
use crate::judge::verdict;
use crate::model::wire::{self, FORMAT};
use crate::model::{
    Alteration, COMPARISON_FORMAT, Document, FLEET_FORMAT, Facts, Finding, Row, SIDE_BY_SIDE_FORMAT, Samples, Severity,
    Status,
};
use std::collections::HashSet;

pub fn recognises(json: &Json) -> bool {
    format(*json).is_some()
}

fn format(json: Json<'_>) -> Option<&str> {
    Some(pattern!(r#""format"\s*:\s*"(p2pbench[^"]*)""#).captures(json.text())?.get(1)?.as_str())
}

pub fn read(json: Json) -> Result<Document, ReadError> {
    check_format(format(json).unwrap_or_default())?;
    checked(json.parse()?)
}

pub fn checked(saved: wire::Document) -> Result<Document, ReadError> {
    check_format(&saved.format)?;
    let faults: Vec<_> = saved.results.iter().map(check_figures).collect();
    let mut document = Document::from(saved);
    document.results.iter_mut().for_each(|row| super::nccl::upgrade(&mut row.key));
    check_devices(&document)?;
    let mut disputed = Vec::new();
    for (index, (row, fault)) in document.results.iter_mut().zip(faults).enumerate() {
        let agrees = fault.and_then(|()| check_row(row)).and_then(|()| agrees_with_histogram(row));
        if !agrees.map_err(|cause| format!("result {} ({}): {cause}", index + 1, row.key))? {
            row.result.iter_mut().for_each(|figures| figures.histogram = None);
            disputed.push(index);
        }
    }
    if let Some(&first_index) = disputed.first() {
        let first_case = document.results[first_index].key.clone();
        let alteration = Alteration::Histograms { count: disputed.len(), first_index, first_case };
        document.findings.push(Finding::new(Severity::Unmeasured, Facts::AlteredFile(alteration)));
    }
    correct_verdict(&mut document);
    Ok(document)
}

fn check_format(format: &str) -> Result<(), ReadError> {
    match format.strip_prefix("p2pbench/").map(str::parse::<u64>) {
        _ if format == FORMAT => Ok(()),
        _ if [COMPARISON_FORMAT, FLEET_FORMAT, SIDE_BY_SIDE_FORMAT].contains(&format) => Err(ReadError::Report),
        Some(Ok(2..)) => {
            Err(format!("its format, {format}, is newer than this release's {FORMAT}; upgrade p2pbench").into())
        }
        _ => Err(format!("its format is {}, not {FORMAT}", quote(format)).into()),
    }
}

fn check_devices(document: &Document) -> Result<(), String> {
    let mut listed = HashSet::new();
    if let Some(device) = document.devices.iter().find(|device| !listed.insert(&device.id)) {
        return Err(format!("device {} is listed twice", quote(&device.id.to_string())));
    }
    let linked = document.links.iter().flat_map(|link| [&link.from, &link.to]);
    let mut used = document.results.iter().flat_map(|row| row.key.parties.iter()).chain(linked);
    match used.find(|id| !id.is_host_memory() && !listed.contains(id)) {
        Some(id) => Err(format!("{} has results or links, but is not among the devices", quote(&id.to_string()))),
        None => Ok(()),
    }
}

/// Checks the row as it was saved, because the model drops the figures of a failed row.
fn check_figures(row: &wire::Measurement) -> Result<(), String> {
    let time = row.time_ns.unwrap_or_default();
    let times = [time.min, time.p50, time.p90, time.p99, time.p999, time.max, time.mean];
    let rates = [row.gb_per_s, row.bus_gb_per_s, row.signals_per_s];
    let mut figures = times.into_iter().chain(rates).flatten().peekable();
    if row.status != Status::Ok && figures.peek().is_some() {
        Err(format!("it is \"{}\" but has figures", row.status))
    } else if figures.any(|figure| !is_figure(&figure)) {
        Err("a figure is negative or out of range".into())
    } else {
        Ok(())
    }
}

fn check_row(row: &Row) -> Result<(), String> {
    // A collective may have only rates, where nccl-tests timed the host instead.
    let lacks_its_figure = row.test().metric().is_some() && row.figure().or(row.bus_gb_per_s()).is_none();
    if row.key.parties.is_empty() {
        Err("it names no device".into())
    } else if row.result.is_ok() && lacks_its_figure {
        Err("it is \"ok\" but has no figure".into())
    } else {
        Ok(())
    }
}

fn agrees_with_histogram(row: &Row) -> Result<bool, String> {
    let Some(encoded) = row.figures().and_then(|figures| figures.histogram.as_ref()) else { return Ok(true) };
    let samples = Samples::decode(encoded).map_err(|cause| format!("its histogram is damaged: {cause}"))?;
    let time = row.time_ns().unwrap_or_default();
    let is_median = |p50: f64| (samples.quantile_ns(0.5) - p50).abs() <= 0.005 * p50;
    Ok(time.samples == Some(samples.count()) && time.p50.is_some_and(is_median))
}

/// Corrects a saved verdict that is better than the contents allow. A worse one is kept, since an interruption can
/// cause that.
fn correct_verdict(document: &mut Document) {
    let stated_verdict = document.verdict;
    if verdict::of(document) <= stated_verdict {
        return verdict::annotate(document);
    }
    verdict::conclude(document);
    if document.complete {
        let facts = Facts::AlteredFile(Alteration::Verdict { stated_verdict });
        document.findings.push(Finding::new(Severity::Suspicion, facts));
    }
}
