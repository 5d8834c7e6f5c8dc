//! NVIDIA's nvbandwidth. Its text and its JSON are each read into a [`Run`], which is then interpreted.

mod json;
mod matrices;
mod testcase;
mod text;

pub use json::read_json;
pub use text::read_text;

use super::runs::Runs;
use super::{document_from, gpus, mark_incomplete, pattern, tool_error};
use crate::model::{Device, Document, Facts, Finding, Gap, LeftOutBecause, Severity, Vendor};

const TOOL: &str = "nvbandwidth";
const PEER_LATENCY: &str = "device_to_device_latency_sm";

#[derive(Default)]
struct Run {
    version: Option<String>,
    host: Option<String>,
    driver: Option<String>,
    devices: Vec<Device>,
    cases: Vec<TestOutput>,
    waived: usize,
    errors: Vec<String>,
    /// The line of the first gap, and its kind.
    gap: Option<(usize, Gap)>,
}

struct TestOutput {
    name: String,
    /// Where to point in a message: a line, or the test's name.
    place: String,
    grids: Vec<(Part, Grid)>,
}

/// Which of its test's matrices one is. A test between GPUs in both directions has three, since 0.6.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Only,
    OneWay,
    OtherWay,
    Total,
}

/// Each printed row's number and cells; `None` is a pair that was not measured.
type Grid = Vec<(usize, Vec<Option<f64>>)>;

fn width(grid: &Grid) -> usize {
    grid.first().map_or(0, |(_, cells)| cells.len())
}

/// Checks the cells against the tool's `printed` sum, which it took before each cell was rounded by up to `rounding`.
fn check_sum(grid: &Grid, printed: f64, rounding: impl Fn(f64) -> f64) -> Result<(), String> {
    let cells = || grid.iter().flat_map(|(_, cells)| cells).flatten().copied();
    let sum = cells().sum::<f64>();
    let slack = cells().chain([printed]).map(rounding).sum::<f64>();
    if (sum - printed).abs() > slack {
        return Err(format!("the cells add up to {sum:.2}, not to {printed:.2}: some are missing or altered"));
    }
    Ok(())
}

/// From `NVIDIA H200 (00000000:00:06)`; releases before 0.5 print no address.
fn described(index: usize, description: &str) -> Device {
    let parts = pattern!(r"^(.*) \(([0-9a-fA-F:.]+)\)").captures(description);
    let name = parts.as_ref().map_or(description, |parts| &parts[1]).into();
    Device { name, pci: parts.and_then(|parts| gpus::pci_address(&parts[2])), ..gpus::numbered(Vendor::Cuda, index) }
}

/// Merges the runs. If none gave a figure, the notes on skipped or waived tests are raised, so that the file does not
/// pass.
fn merge_runs(runs: Runs) -> Result<Document, String> {
    let mut document = runs.into_document()?;
    for finding in document.findings.iter_mut().filter(|_| document.results.is_empty()) {
        finding.severity = finding.severity.max(Severity::Unmeasured);
    }
    Ok(document)
}

impl Run {
    fn is_older_than(&self, minor: u32) -> bool {
        let found = self.version.as_ref().and_then(|version| pattern!(r"^0\.([0-9]+)").captures(version));
        found.and_then(|found| found[1].parse::<u32>().ok()).is_some_and(|found| found < minor)
    }

    fn into_document(mut self) -> Result<Document, String> {
        let columns = self.cases.iter().flat_map(|case| &case.grids).map(|(_, grid)| width(grid)).max().unwrap_or(0);
        if self.devices.is_empty() || self.gap.is_some() {
            self.devices.extend((self.devices.len()..columns).map(|index| gpus::numbered(Vendor::Cuda, index)));
        }
        gpus::check_count(self.devices.len().max(usize::from(self.gap.is_some() || !self.errors.is_empty())))?;
        let mut document = document_from(TOOL);
        for case in &self.cases {
            self.add(case, &mut document).map_err(|cause| format!("{}: {cause}", case.place))?;
        }
        for error in &self.errors {
            document.findings.push(tool_error(&document, error));
        }
        if self.waived > 0 {
            let severity = if self.devices.len() > 1 { Severity::Unmeasured } else { Severity::Note };
            document.findings.push(Finding::new(severity, Facts::Waived { tool: TOOL.into(), tests: self.waived }));
        }
        if let Some((line, gap)) = self.gap {
            mark_incomplete(&mut document, line, gap);
        }
        if self.devices.iter().all(|device| device.id.location().is_none()) {
            gpus::forget_repeated_addresses(&mut self.devices);
        }
        document.source.version = self.version;
        document.host.name = self.host;
        document.host.drivers.extend(self.driver.map(|version| ("nvidia".into(), version)));
        Ok(Document { devices: self.devices, ..document })
    }

    fn add(&self, case: &TestOutput, document: &mut Document) -> Result<(), String> {
        let mut leave_out = |why| {
            document.findings.push(Finding::new(Severity::Note, Facts::LeftOut { test: case.name.clone(), why }));
        };
        match testcase::Testcase::named(&case.name) {
            None => leave_out(LeftOutBecause::UnknownTest),
            Some(_) if case.name == PEER_LATENCY && self.is_older_than(8) => {
                leave_out(LeftOutBecause::MeasuredHostMemory);
            }
            Some(testcase) => {
                document.results.extend(testcase.rows(&case.grids, &self.devices)?);
                let is_doubtful = case.name == PEER_LATENCY && self.version.is_none();
                let facts = is_doubtful.then(|| Facts::UnknownVersion { test: case.name.clone() });
                document.findings.extend(facts.map(|facts| Finding::new(Severity::Suspicion, facts)));
            }
        }
        Ok(())
    }
}
