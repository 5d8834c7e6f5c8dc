//! nvbandwidth's JSON.

use super::testcase::Testcase;
use super::{Grid, Run, TestOutput, check_sum, described};
use crate::import::paste::{self, Json};
use crate::import::pattern;
use crate::model::Document;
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
    name: String,
    status: String,
    #[serde(default)]
    bandwidth_matrix: Vec<Vec<String>>,
    sum: Option<f64>,
    error: Option<String>,
}

pub fn read_json(json: Json) -> Result<Document, String> {
    let output = json.parse::<Root>()?.nvbandwidth;
    let mut run = Run {
        version: output.version.map(|version| version.trim_start_matches('v').into()),
        driver: output.driver,
        complete: output.error.is_none(),
        errors: output.error.into_iter().collect(),
        ..Run::default()
    };
    for (index, listed) in output.devices.iter().enumerate() {
        let parts = pattern!(r"(?s)^(?:\d+: )?(.*?)(?:: \((\S*)\))?$").captures(listed).expect("any text matches");
        run.devices.push(described(index, &parts[1]));
        run.host = parts.get(2).map(|host| host.as_str().into());
    }
    for entry in output.testcases {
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
fn read_grids(entry: &Entry) -> Result<Vec<Grid>, String> {
    let matrix = &entry.bandwidth_matrix;
    let width = matrix.first().map_or(0, Vec::len);
    let is_between_pairs = Testcase::named(&entry.name).is_some_and(|testcase| testcase.is_between_pairs());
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
    Ok(grids)
}
