//! nvbandwidth's plain output.

use super::matrices::{self, running, sum};
use super::{Run, described, merge_runs};
use crate::import::paste::{self, Line};
use crate::import::runs::Runs;
use crate::import::{gpus, pattern};
use crate::model::{Device, DeviceId, Document, Endpoint, Gap, Location, Vendor};
use std::collections::HashSet;

const VERSION: &str = "nvbandwidth Version: ";
const CLOSING_NOTE: &str = "NOTE: The reported results";

pub fn read_text(lines: &[Line]) -> Result<Option<Document>, String> {
    if !lines.iter().any(|line| version(line).is_some() || running(line).is_some() || sum(line).is_some()) {
        return Ok(None);
    }
    merge_runs(Runs::read(lines, length_of_run, is_tool_output, read_run)?).map(Some)
}

fn is_opening(line: &Line) -> bool {
    version(line).is_some() || line.is_cut_from(VERSION)
}

fn is_tool_output(line: &Line) -> bool {
    is_opening(line) || running(line).is_some() || sum(line).is_some() || line.text.starts_with(CLOSING_NOTE)
}

/// How many lines belong to the first run. The next starts at a version line, or at a test that has already run.
fn length_of_run(lines: &[Line]) -> usize {
    let mut names = HashSet::new();
    let own = lines.iter().enumerate().filter(|(_, line)| is_tool_output(line)).enumerate();
    let mut starts = own.filter(|(count, (_, line))| {
        running(line).is_some_and(|name| !names.insert(name)) || *count > 0 && is_opening(line)
    });
    starts.next().map_or(lines.len(), |(_, (at, _))| at)
}

fn read_run(lines: &[Line], first: &Line) -> Result<Document, String> {
    let mut run = Run::default();
    (0..lines.len()).try_for_each(|at| read_other_line(&mut run, lines, at))?;
    run.host = run.host.or(paste::origin(lines));
    if !is_opening(first) {
        run.gap = Some((first.number, Gap::Start));
    }
    let is_unfinished = matrices::read(&mut run, lines)?;
    let last = &lines[lines.len() - 1];
    // Only since 0.6 is there a closing note.
    let is_closed = lines.iter().any(|line| line.text.starts_with(CLOSING_NOTE));
    let is_cut = last.may_be_cut && (last.text.starts_with("Running") || "Running".starts_with(&last.text));
    let has_tests = !run.cases.is_empty() || run.waived > 0;
    if !(is_closed || run.is_older_than(6) && !is_unfinished && !is_cut && has_tests) {
        run.gap = run.gap.filter(|(_, gap)| *gap == Gap::Start).or(Some((last.number, Gap::End)));
    } else if is_unfinished || !has_tests {
        run.gap.get_or_insert((last.number, Gap::Middle));
    }
    run.into_document()
}

fn version(line: &Line) -> Option<&str> {
    Some(line.text.strip_prefix(VERSION)?.trim_start_matches('v'))
}

/// Reads a line that is not part of a matrix: a version, a device, a waiver or an error.
fn read_other_line(run: &mut Run, lines: &[Line], at: usize) -> Result<(), String> {
    let line = &lines[at];
    let error = pattern!(r"^(ERROR|Error):|^\[(CUDA_ERROR|cudaError)|^Invalid value when checking|^ASSERT in");
    if line.may_be_cut && !error.is_match(&line.text) {
        return Ok(());
    }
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

/// Adds a listed device. Earlier devices whose lines are missing are added with only their numbers.
fn list(run: &mut Run, line: &Line, index: usize, device: Device) -> Result<(), String> {
    gpus::check_count(index.saturating_add(1)).map_err(|cause| line.error(cause))?;
    if index >= run.devices.len() {
        run.devices.extend((run.devices.len()..index).map(|index| gpus::numbered(Vendor::Cuda, index)));
        run.devices.push(device);
    } else if run.devices[index] != device {
        return Err(line.error("this device does not fit those listed above; give each run a file of its own"));
    }
    Ok(())
}
