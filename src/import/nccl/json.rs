//! The file that `-J` writes. A run that fails closes it early, and one that is killed leaves it cut short.

use super::ranks::ListedRank;
use super::table::{Cells, ErrorColumn, TableRow};
use super::{Options, Run, Sizes, failure, is_amd_gpu, library_version};
use crate::import::json::{Json, Parsed};
use crate::import::paste::is_figure;
use crate::import::runs::Runs;
use crate::import::{gpus, pattern};
use crate::model::{Document, Vendor};
use serde::Deserialize;
use serde_json::Value;

/// The file also holds the whole environment, which is never read: it can have secrets in it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Output {
    args: Vec<String>,
    nccl_version: Option<u32>,
    config: Option<Config>,
    results: Option<Vec<Entry>>,
    out_of_bounds: Option<Check>,
    #[serde(alias = "average_bus_bandwidith")]
    average_bus_bandwidth: Option<Check>,
    errors: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    nthreads: u16,
    ngpus: u8,
    minimum_bytes: u64,
    maximum_bytes: u64,
    step_factor: Option<u64>,
    step_bytes: u64,
    aggregated_iterations: u64,
    graph: u64,
    blocking_collectives: Value,
    devices: Vec<Process>,
}

/// The first rank of a process. Its others are not listed.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Process {
    rank: usize,
    group: u64,
    hostname: String,
    device: u32,
    device_hex: String,
    device_info: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    size: u64,
    count: u64,
    #[serde(rename = "type")]
    element: String,
    redop: String,
    root: String,
    /// Left as raw JSON, because a truncated file can lack any of their keys.
    out_of_place: Value,
    in_place: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Check {
    count: u64,
    okay: Value,
}

/// The tool writes its booleans as strings.
fn is(value: &Value, wanted: bool) -> bool {
    *value == wanted || value.as_str().and_then(|text| text.parse().ok()) == Some(wanted)
}

pub fn recognises_json(json: Json) -> bool {
    json.has_key("nccl_version") || json.has_key("start_time") && json.has_key("args")
}

pub fn read_json(json: Json) -> Result<Document, String> {
    let mut runs = Runs::default();
    for parsed in json.parse_each::<Output>()? {
        let line = parsed.line;
        let run = read_run(parsed).map_err(|cause| format!("line {line}: {cause}"))?;
        let vendor =
            if run.ranks.listed.iter().any(|rank| is_amd_gpu(&rank.name)) { Vendor::Hip } else { Vendor::Cuda };
        run.add_to(&mut runs, vendor)?;
    }
    runs.into_document()
}

fn read_run(Parsed { value: output, line, cut_at }: Parsed<Output>) -> Result<Run, String> {
    let program = output.args.first().and_then(|path| pattern!(r"[a-z_]+_perf").find_iter(path).last());
    let is_warning = |error: &&String| !error.is_empty() && failure(error).is_none();
    let mut run = Run {
        first_line: line,
        last_line: cut_at.unwrap_or(line),
        program: program.map(|name| name.as_str().into()),
        library_version: output.nccl_version.map(library_version),
        has_footer: cut_at.is_none() && output.average_bus_bandwidth.is_some(),
        errors: output.errors.iter().filter_map(|error| failure(error)).map(String::from).collect(),
        warning: output.errors.iter().find(is_warning).map(|error| format!("{error:.200}")),
        ..Run::default()
    };
    if let Some(config) = &output.config {
        add_config(&mut run, config)?;
    }
    run.ranks.may_go_on = cut_at.is_some() && output.results.is_none();
    for entry in output.results.unwrap_or_default() {
        let groups = [(&entry.out_of_place, false), (&entry.in_place, true)];
        let figures = groups.into_iter().filter_map(|(group, in_place)| read_figures(group, in_place).transpose());
        let figures = figures.collect::<Result<Vec<_>, _>>()?;
        if !figures.last().is_some_and(|last| last.in_place) {
            run.gap_line = Some(line);
        }
        run.rows.extend((!figures.is_empty()).then(|| TableRow {
            line,
            size: entry.size,
            count: Some(entry.count),
            root: entry.root.trim().parse().ok(),
            element: entry.element,
            operation: Some(entry.redop),
            figures,
            algorithm: None,
        }));
    }
    if let Some(check) = output.out_of_bounds.filter(|check| check.count > 0 || is(&check.okay, false)) {
        run.errors.push(format!("Out of bounds values : {} FAILED", check.count));
    }
    if output.average_bus_bandwidth.is_some_and(|check| is(&check.okay, false)) {
        run.errors.push("Avg bus bandwidth FAILED".into());
    }
    Ok(run)
}

fn add_config(run: &mut Run, config: &Config) -> Result<(), String> {
    let per_process = u32::from(config.nthreads) * u32::from(config.ngpus);
    let processes: Vec<_> = config.devices.iter().filter(|process| process.device_info.is_some()).collect();
    for (at, process) in processes.iter().enumerate() {
        let next = processes.get(at + 1).map_or(usize::MAX, |next| next.rank);
        let first = ListedRank {
            number: process.rank,
            group: process.group,
            host: process.hostname.clone(),
            index: process.device,
            address: gpus::pci_address(&process.device_hex),
            name: process.device_info.clone().unwrap_or_default(),
        };
        run.ranks.push(first.clone())?;
        // A process gives its ranks the devices that follow its first.
        let others = (1..per_process).map(|offset| (offset, first.number + offset as usize));
        for (offset, number) in others.take_while(|&(_, number)| number < next && number % per_process as usize > 0) {
            let index = first.index.saturating_add(offset);
            run.ranks.push(ListedRank { number, index, address: None, name: String::new(), ..first.clone() })?;
        }
    }
    let sizes = Sizes {
        least: config.minimum_bytes,
        most: config.maximum_bytes,
        step: config.step_factor.unwrap_or(config.step_bytes),
        is_factor: config.step_factor.is_some(),
    };
    run.options = Some(Options {
        ranks_per_process: per_process as usize,
        sizes: Some(sizes),
        aggregated: config.aggregated_iterations,
        is_graph: config.graph > 0,
        is_blocking: is(&config.blocking_collectives, true),
    });
    Ok(())
}

/// Reads the in-place or out-of-place figures. `None` if the file is cut short before their last key, `nwrong`.
fn read_figures(group: &Value, in_place: bool) -> Result<Option<Cells>, String> {
    let Some(wrong) = group.get("nwrong") else { return Ok(None) };
    let figure = |key: &str| {
        let figure = group[key].as_f64().filter(is_figure);
        figure.ok_or_else(|| format!("expected a figure under \"{key}\", found {:.40}", group[key].to_string()))
    };
    let is_cpu_time = group.get("cpu_time").is_some();
    Ok(Some(Cells {
        in_place,
        microseconds: figure(if is_cpu_time { "cpu_time" } else { "time" })?,
        is_cpu_time,
        rounding: 1e-6,
        algbw: figure("alg_bw")?,
        busbw: figure("bus_bw")?,
        check: if wrong.is_null() { ErrorColumn::Unchecked } else { ErrorColumn::Wrong(figure("nwrong")?) },
    }))
}
