//! nvbandwidth's JSON.

use super::testcase::Testcase;
use super::{Grid, Part, Run, TestOutput, check_sum, described, merge_runs};
use crate::import::json::{Json, Parsed};
use crate::import::runs::Runs;
use crate::import::{paste, pattern};
use crate::model::{Document, Gap};
use serde::Deserialize;

#[derive(Deserialize)]
struct Root {
    nvbandwidth: Output,
}

#[derive(Deserialize)]
struct Output {
    version: Option<String>,
    #[serde(rename = "Driver Version")]
    driver: Option<String>,
    #[serde(rename = "GPU Device list", default)]
    devices: Vec<String>,
    #[serde(default)]
    testcases: Vec<Entry>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Entry {
    /// This and the next are missing only where the file is cut short.
    #[serde(default)]
    name: String,
    #[serde(default)]
    status: String,
    #[serde(default)]
    bandwidth_matrix: Vec<Vec<String>>,
    sum: Option<f64>,
    error: Option<String>,
}

pub fn read_json(json: Json) -> Result<Document, String> {
    let mut runs = Runs::default();
    for parsed in json.parse_each()? {
        runs.push(parsed.line, read_run(parsed)?)?;
    }
    merge_runs(runs)
}

fn read_run(Parsed { value: Root { nvbandwidth: output }, line, cut_at }: Parsed<Root>) -> Result<Document, String> {
    let mut run = Run {
        version: output.version.map(|version| version.trim_start_matches('v').into()),
        driver: output.driver,
        gap: cut_at.or(output.error.as_ref().map(|_| line)).map(|line| (line, Gap::End)),
        errors: output.error.into_iter().collect(),
        ..Run::default()
    };
    for (index, listed) in output.devices.iter().enumerate() {
        let parts = pattern!(r"(?s)^(?:\d+: )?(.*?)(?:: \((\S*)\))?$").captures(listed).expect("any text matches");
        run.devices.push(described(index, &parts[1]));
        run.host = parts.get(2).map(|host| host.as_str().into());
    }
    for entry in output.testcases.into_iter().filter(|entry| cut_at.is_none() || !entry.status.is_empty()) {
        let place = format!("test {}", paste::quote(&entry.name));
        match &*entry.status {
            "Passed" => {
                let grids = read_grids(&entry).map_err(|cause| format!("{place}: {cause}"))?;
                run.cases.push(TestOutput { name: entry.name, place, grids });
            }
            "Waived" => run.waived += 1,
            "Error" | "ERROR" | "Running" | "Not Found" => {
                run.errors.push(format!("{} did not finish: {}", entry.name, entry.error.unwrap_or(entry.status)));
            }
            status => return Err(format!("{place}: {} is not one of nvbandwidth's statuses", paste::quote(status))),
        }
    }
    run.into_document()
}

/// A test's three matrices are run together in one array, and `sum` is the last one's.
fn read_grids(entry: &Entry) -> Result<Vec<(Part, Grid)>, String> {
    let matrix = &entry.bandwidth_matrix;
    let width = matrix.first().map_or(0, Vec::len);
    let testcase = Testcase::named(&entry.name);
    let is_between_pairs = testcase.is_some_and(|testcase| testcase.is_between_pairs());
    let height = if is_between_pairs { width } else { matrix.len() };
    if width == 0 || matrix.iter().any(|row| row.len() != width) || !matrix.len().is_multiple_of(height) {
        return Err("its matrix lacks rows or cells".into());
    }
    let read_row = |(index, row): (usize, &Vec<String>)| {
        let cells = row.iter().map(|cell| (cell != "N/A").then(|| paste::figure(cell)).transpose());
        Ok((index, cells.collect::<Result<_, String>>()?))
    };
    let grids = matrix.chunks(height).map(|rows| rows.iter().enumerate().map(read_row).collect());
    let grids = grids.collect::<Result<Vec<Grid>, String>>()?;
    if let Some((last, sum)) = grids.last().zip(entry.sum) {
        check_sum(last, sum, |cell| cell * 1e-5)?;
    }
    let parts: &[Part] = match grids.len() {
        1 => &[Part::Only],
        3 if testcase.is_some_and(|testcase| testcase.is_two_way_pair()) => {
            &[Part::OneWay, Part::OtherWay, Part::Total]
        }
        count => return Err(format!("it has {count} matrices; the output is altered")),
    };
    Ok(parts.iter().copied().zip(grids).collect())
}
