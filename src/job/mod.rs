//! From options to cases. Each test's flags sit beside the code that turns them into work.

pub mod bandwidth;
pub mod check;
pub mod contract;
mod device_name;
mod diagnosis;
pub mod joined;
pub mod latency;
pub mod options;
pub mod pair;
mod plan;
mod routes;
mod selection;
pub mod signal;
pub mod sweep;

pub use device_name::DeviceName;
pub use diagnosis::WholeMachine;
pub use selection::Selection;

use crate::error::Error;
use crate::judge::limits::Census;
use crate::model::{Document, Finding, FlagMemory, Route, Source};
use crate::supervise::Case;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

/// More would take days, and is surely a slip.
const MAX_CASES: usize = 100_000;

/// The options of one test.
pub trait Request {
    fn cases(&self, selection: &Selection) -> Result<Vec<Case>, Error>;

    /// What it knows to be wrong before anything runs.
    fn findings(&self, _: &Selection) -> Vec<Finding> {
        Vec::new()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// The machine and what is known to be wrong with it, without results.
    pub document: Document,
    pub cases: Vec<Case>,
    pub flag_memory: Option<FlagMemory>,
    /// How many GPUs are visible, and how many there are.
    gpu_counts: (usize, usize),
    /// Notes on the machine that are reported only where they bear on a failure.
    background: Vec<Finding>,
}

impl Job {
    pub fn new(selection: &Selection, requests: &[&dyn Request]) -> Result<Self, Error> {
        let mut cases = Vec::new();
        for request in requests {
            cases.extend(request.cases(selection)?);
        }
        let machine = selection.machine;
        let mut document = Document::new(Source::this_program());
        document.host = machine.host.clone();
        document.findings = selection.findings.clone();
        for slot in selection.ranks.iter().chain(cases.iter().flat_map(|case| &case.slots)) {
            if document.device(slot.device.label()).is_none() {
                document.devices.push(slot.device.record.clone());
            }
        }
        document.links = machine.links_within(&document);
        let (reported, background) = selection.machine_findings(&document);
        document.findings.extend(requests.iter().flat_map(|request| request.findings(selection)).chain(reported));
        Ok(Self { document, cases, flag_memory: selection.flag_memory, gpu_counts: machine.gpu_counts(), background })
    }

    pub fn census(&self, document: &Document) -> Census {
        let ran = document.results.iter().filter(|row| row.status.was_tried());
        let devices: HashSet<_> = ran.flat_map(|row| &row.devices).collect();
        let tested = document.gpus().iter().filter(|gpu| devices.contains(&gpu.id)).count();
        Census { tested, installed: self.gpu_counts.1.max(tested) }
    }

    /// What the results in `document` cover.
    pub fn coverage(&self, document: &Document) -> String {
        let ran = document.results.iter().filter(|row| row.status.was_tried());
        let is_gpu = |id: &&String| document.device(id).is_some_and(|device| device.is_gpu());
        let mut gpus = HashSet::new();
        let mut routes = HashSet::new();
        for row in ran {
            let distinct: HashSet<_> = row.devices.iter().filter(is_gpu).collect();
            routes.extend((distinct.len() > 1).then_some(row.route));
            gpus.extend(distinct);
        }
        let (visible, installed) = self.gpu_counts;
        let seen = match (gpus.len(), visible) {
            (0, _) if installed == 0 => return "no discrete GPU in this machine; CPU cores only".into(),
            (tested, visible) if tested >= visible => format!("{} of {} GPUs visible", tested, installed.max(tested)),
            (tested, visible) => format!("{visible} of {installed} GPUs visible, {tested} tested"),
        };
        if routes.is_empty() {
            format!("{seen}; no GPU-to-GPU link tested")
        } else if routes == HashSet::from([Some(Route::Host)]) {
            format!("{seen}; GPU-to-GPU only over the host route")
        } else {
            seen
        }
    }
}

/// Refuses a product of axes before it is built.
pub fn check_case_count(axes: &[usize]) -> Result<(), Error> {
    match axes.iter().try_fold(1_usize, |count, &axis| count.checked_mul(axis)) {
        Some(..=MAX_CASES) => Ok(()),
        _ => Err(Error::Usage(format!("these options make more than {MAX_CASES} cases"))),
    }
}
