//! `topo`, which starts no transfer.

use super::parse_timeout;
use crate::error::Error;
use crate::interrupt;
use crate::judge::allowances::Allowances;
use crate::judge::health;
use crate::judge::verdict::conclude;
use crate::machine::monitor::Monitor;
use crate::machine::{Machine, sysfs_root};
use crate::model::{Coverage, Document, Source, Vendor, Verdict};
use crate::run::{Report, ReportOptions};
use crate::select::DeviceName;
use crate::topology::{self, Survey};
use clap::Args;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
pub struct TopoOptions {
    /// Read a copy of /sys, or of a KFD topology, and nothing of this machine
    #[arg(long, value_name = "DIR", conflicts_with = "devices")]
    sysfs: Option<PathBuf>,

    /// The GPUs to show, such as cuda:0,hip:1; a bare number is that GPU [default: all visible GPUs]
    #[arg(long, value_delimiter = ',', value_name = "LIST")]
    devices: Vec<DeviceName>,

    /// A GPU's runtime may take six times this long to start
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = parse_timeout)]
    timeout: Duration,

    #[command(flatten)]
    report: ReportOptions,

    #[command(flatten)]
    allowances: Allowances,
}

pub fn run(topo: &TopoOptions) -> Result<Verdict, Error> {
    interrupt::catch();
    Report::open(&topo.report, [])?.guard(|report| survey(topo, report))
}

fn survey(topo: &TopoOptions, report: &mut Report) -> Result<Verdict, Error> {
    let mut document = Document { complete: true, ..Document::new(Source::this_program()) };
    match &topo.sysfs {
        Some(root) => {
            add(&mut document, topology::survey_captured(root).map_err(Error::Usage)?);
            document.coverage = Coverage::CapturedTree(root.clone());
        }
        None => describe_this_machine(topo, &mut document)?,
    }
    topo.allowances.apply(&mut document);
    conclude(&mut document);

    report.finish(&document).map(|()| document.verdict)
}

fn add(document: &mut Document, survey: Survey) {
    document.devices.extend(survey.devices);
    document.links.extend(survey.links);
    document.findings.extend(survey.findings);
    document.host.drivers.extend(survey.drivers);
    document.host.nics = survey.nics;
}

fn describe_this_machine(topo: &TopoOptions, document: &mut Document) -> Result<(), Error> {
    let machine = Machine::discover(&DeviceName::vendors(&topo.devices), topo.timeout)?;
    let named = topo.devices.iter().map(|name| name.find(&machine)).collect::<Result<Vec<_>, _>>()?;
    let shown = machine.gpus.iter().filter(|gpu| named.is_empty() || named.contains(gpu));
    document.host = machine.host.clone();
    document.devices = shown.map(|gpu| gpu.record.clone()).collect();
    document.links = machine.links_within(document);
    document.findings = machine.findings_about(document);
    if named.is_empty() {
        document.findings.extend(machine.unusable_gpus());
        // The bus still shows the GPUs that have no runtime.
        let lacking = |vendor: &&Vendor| machine.installed[vendor] > 0;
        for vendor in machine.unavailable.keys().filter(lacking) {
            let mut gpus = topology::gpus_in_tree(&sysfs_root());
            gpus.retain(|gpu| gpu.id.vendor() == Some(*vendor));
            add(document, topology::survey(&sysfs_root(), &gpus, Err("there is no CUDA runtime")));
        }
    }
    document.health = Monitor::start(document, |_| true).read(topo.timeout);
    health::add_findings(document);
    let gpus = machine.gpu_counts();
    if gpus.installed > 0 {
        document.coverage = Coverage::Topology(gpus);
    }
    Ok(())
}
