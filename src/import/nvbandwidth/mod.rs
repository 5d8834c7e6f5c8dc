//! NVIDIA's nvbandwidth. Its text and its JSON are each read into a [`Run`], which is then interpreted.

mod json;
mod testcase;
mod text;

pub use json::read_json;
pub use text::read_text;

use super::{document_from, gpus, pattern, tool_error};
use crate::model::{Device, Document, Facts, Finding, LeftOutBecause, Severity, Vendor};

const TOOL: &str = "nvbandwidth";

#[derive(Default)]
struct Run {
    version: Option<String>,
    host: Option<String>,
    driver: Option<String>,
    devices: Vec<Device>,
    cases: Vec<TestOutput>,
    waived: usize,
    errors: Vec<String>,
    complete: bool,
}

struct TestOutput {
    name: String,
    /// Where to point in a message: a line, or the test's name.
    place: String,
    /// Three for a test between GPUs in both directions (one way, the other, and their sum), else one.
    grids: Vec<Grid>,
}

/// Each printed row's number and cells; `None` is a pair that was not measured.
type Grid = Vec<(usize, Vec<Option<f64>>)>;

fn width(grid: &Grid) -> usize {
    grid.first().map_or(0, |(_, cells)| cells.len())
}

/// `printed` is the tool's own sum, taken before each cell was rounded by up to `rounding`.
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

impl Run {
    fn is_older_than(&self, minor: u32) -> bool {
        let found = self.version.as_ref().and_then(|version| pattern!(r"^0\.([0-9]+)").captures(version));
        found.and_then(|found| found[1].parse::<u32>().ok()).is_some_and(|found| found < minor)
    }

    fn into_document(mut self) -> Result<Document, String> {
        if self.devices.is_empty() {
            let count = self.cases.iter().flat_map(|case| &case.grids).map(width).max().unwrap_or(0);
            self.devices = (0..count).map(|index| gpus::numbered(Vendor::Cuda, index)).collect();
        }
        if self.errors.is_empty() {
            gpus::check_count(self.devices.len())?;
        }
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
        if self.devices.iter().all(|device| device.id.location().is_none()) {
            gpus::forget_repeated_addresses(&mut self.devices);
        }
        document.source.version = self.version;
        document.host.name = self.host;
        document.host.drivers.extend(self.driver.map(|version| ("nvidia".into(), version)));
        Ok(Document { complete: self.complete, devices: self.devices, ..document })
    }

    fn add(&self, case: &TestOutput, document: &mut Document) -> Result<(), String> {
        let mut leave_out = |why| {
            document.findings.push(Finding::new(Severity::Note, Facts::LeftOut { test: case.name.clone(), why }));
        };
        match testcase::Testcase::named(&case.name) {
            None => leave_out(LeftOutBecause::UnknownTest),
            Some(_) if case.name == "device_to_device_latency_sm" && self.is_older_than(8) => {
                leave_out(LeftOutBecause::MeasuredHostMemory);
            }
            Some(testcase) => document.results.extend(testcase.rows(&case.grids, &self.devices)?),
        }
        Ok(())
    }
}
