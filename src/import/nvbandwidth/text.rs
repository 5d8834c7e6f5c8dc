//! nvbandwidth's plain output.

use super::testcase::Testcase;
use super::{Grid, Run, TestOutput, check_sum, described};
use crate::import::matrix::{counts_from_zero, two_decimals};
use crate::import::paste::Line;
use crate::import::pattern;
use crate::model::{Device, DeviceId, Document, Endpoint, Location, Vendor};
use std::collections::HashSet;

pub fn read_text(lines: &[Line]) -> Result<Option<Document>, String> {
    if !lines.iter().any(|line| version(line).is_some() || running(line).is_some()) {
        return Ok(None);
    }
    let mut run = Run::default();
    let mut names = HashSet::new();
    for section in lines.chunk_by(|_, next| running(next).is_none()) {
        let earlier_errors = run.errors.len();
        (0..section.len()).try_for_each(|at| read_remark(&mut run, section, at))?;
        let Some(name) = running(&section[0]) else { continue };
        if !names.insert(name) {
            return Err(section[0].error(format!("{name} appears twice; give each run a file of its own")));
        }
        let grids = read_grids(section, name, run.version.is_some())?;
        if !grids.is_empty() {
            run.cases.push(TestOutput { name: name.into(), place: format!("line {}", section[0].number), grids });
        } else if run.errors.len() == earlier_errors && Testcase::named(name).is_some() {
            return Err(section[0].error(format!("the output is cut short: {name} has no figures")));
        }
    }
    let last = &lines[lines.len() - 1];
    if names.is_empty() && run.errors.is_empty() && run.waived == 0 {
        return Err(last.error("nvbandwidth's output is cut short before its first test"));
    }
    // Only since 0.6 is there a closing note.
    let is_closed = lines.iter().any(|line| line.text.starts_with("NOTE: The reported results"));
    run.complete = run.version.is_some() && (is_closed || run.is_older_than(6));
    run.into_document().map(Some)
}

fn version(line: &Line) -> Option<&str> {
    Some(line.text.strip_prefix("nvbandwidth Version: ")?.trim_start_matches('v'))
}

fn running(line: &Line) -> Option<&str> {
    let found = pattern!(r"^Running ((?:multinode|host|device|all|one)_[a-z0-9_]+)\.$").captures(&line.text)?;
    Some(found.get(1)?.as_str())
}

/// Takes what a line says outside of any matrix.
fn read_remark(run: &mut Run, lines: &[Line], at: usize) -> Result<(), String> {
    let line = &lines[at];
    let error = pattern!(r"^(ERROR|Error):|^\[(CUDA_ERROR|cudaError)|^Invalid value when checking|^ASSERT in");
    if let Some(version) = version(line) {
        run.version = Some(version.into());
    } else if let Some(driver) = line.text.strip_prefix("Driver Version: ") {
        run.driver = Some(driver.into());
        let next_two = lines.get(at + 1..at + 3);
        let host = next_two.filter(|next| !next[0].text.contains(' ') && next[1].text.starts_with("Device 0:"));
        run.host = host.map(|next| next[0].text.clone());
    } else if let Some(found) = pattern!(r"^Device (\d+): (.+)").captures(&line.text) {
        let index = line.integer(&found[1])?;
        list(run, line, index, described(index, &found[2]))?;
    } else if let Some(found) = pattern!(r"^Process +(\d+) \((\S+)\): device (\d+): (.+)").captures(&line.text) {
        let index = line.integer(&found[3])?;
        let location = Location { node: Some(found[2].into()), ..Location::default() };
        let id = Endpoint::located(DeviceId { vendor: Vendor::Cuda, index }, location);
        list(run, line, line.integer(&found[1])?, Device { id, ..described(index as usize, &found[4]) })?;
    } else if line.text.starts_with("Waived:") || line.text.starts_with("Waiving ") {
        run.waived += 1;
    } else if error.is_match(&line.text) && run.errors.len() < 10 {
        run.errors.push(format!("{:.200}", line.text));
    }
    Ok(())
}

/// A script that runs one test at a time lists the same devices again for each.
fn list(run: &mut Run, line: &Line, index: usize, device: Device) -> Result<(), String> {
    if index == run.devices.len() && run.cases.is_empty() {
        run.devices.push(device);
    } else if run.devices.get(index) != Some(&device) {
        return Err(line.error("this device does not fit those listed above; give each run a file of its own"));
    }
    Ok(())
}

/// `is_whole` output has a sum below every matrix, which an excerpt may lack.
fn read_grids(section: &[Line], name: &str, is_whole: bool) -> Result<Vec<Grid>, String> {
    let is_between_pairs = Testcase::named(name).is_some_and(|testcase| testcase.is_between_pairs());
    let mut grids = Vec::new();
    for (at, header) in section.iter().enumerate().skip(1) {
        let columns = header.words();
        if !counts_from_zero(&columns) || !pattern!(r"\((GB/s|ns)\)$").is_match(&section[at - 1].text) {
            continue;
        }
        let is_row = |line: &&Line| line.text.starts_with(|first: char| first.is_ascii_digit());
        let rows = section[at + 1..].iter().take_while(is_row);
        let grid: Grid = rows.map(|line| read_row(line, columns.len())).collect::<Result<_, _>>()?;
        let last = &section[at + grid.len()];
        let sum = section.get(at + grid.len() + 1).and_then(|line| {
            Some((line, pattern!(r"^(?:SUM|&&&& PERF) \S+ ([0-9.]+)").captures(&line.text)?.get(1)?.as_str()))
        });
        match sum {
            _ if grid.is_empty() || !grid.is_sorted_by(|upper, lower| upper.0 < lower.0) => {
                return Err(last.error("the matrix is cut short, or its rows are out of order"));
            }
            Some((line, sum)) => check_sum(&grid, line.figure(sum)?, |_| 0.0051).map_err(|cause| line.error(cause))?,
            None if is_whole || (is_between_pairs && grid.len() < columns.len()) => {
                return Err(last.error("the matrix is cut short: no SUM line follows"));
            }
            None => {}
        }
        grids.push(grid);
    }
    let is_first_of_three = section.iter().any(|line| pattern!(r" (Read|Write)1 bandwidth").is_match(&line.text));
    match section.last() {
        Some(last) if is_first_of_three && grids.len() != 3 => Err(last.error(format!("{name} is cut short"))),
        _ => Ok(grids),
    }
}

fn read_row(line: &Line, width: usize) -> Result<(usize, Vec<Option<f64>>), String> {
    let words = line.words();
    if words.len() != width + 1 {
        return Err(line.error(format!("{} cells under {width} columns", words.len() - 1)));
    }
    let cells = words[1..].iter().map(|&word| (word != "N/A").then(|| two_decimals(line, word)).transpose());
    Ok((line.integer(words[0])?, cells.collect::<Result<_, _>>()?))
}
