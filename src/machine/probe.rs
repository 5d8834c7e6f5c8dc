//! Asking each vendor's runtime what it sees, in a process of its own: a broken driver can hang or crash the caller.

use super::sysfs_root;
use crate::backend::{self, Inventory};
use crate::child::{Child, Parent};
use crate::error::{Error, Fault, Outcome};
use crate::model::Vendor;
use crate::poll::poll;
use crate::rank::SET_UP_TIMEOUTS;
use crate::topology::NvmlReport;
use crate::{interrupt, units};
use serde::{Deserialize, Serialize};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

#[derive(Serialize, Deserialize)]
enum Answer {
    Inventory(Outcome<Inventory>),
    /// NVML's answer. It comes from the process that listed the NVIDIA GPUs, which has already woken the driver.
    Nvml(Result<NvmlReport, String>),
}

pub(super) struct Answers {
    pub inventories: Vec<(Vendor, Outcome<Inventory>)>,
    pub nvml: Result<NvmlReport, String>,
}

/// What the probing process does.
pub fn answer(parent: &Parent, vendor: Vendor) {
    let inventory = backend::inventory(vendor).and_then(|inventory| match inventory.gpus.len() {
        0 => Err(Fault::unsupported(format!("the runtime finds no {} GPU", vendor.maker()))),
        _ => Ok(inventory),
    });
    parent.send(&Answer::Inventory(inventory.clone()));
    if let (Vendor::Cuda, Ok(inventory)) = (vendor, inventory) {
        let records: Vec<_> = inventory.gpus.into_iter().map(|gpu| gpu.record).collect();
        parent.send(&Answer::Nvml(NvmlReport::ask(&sysfs_root(), &records)));
    }
}

struct Probe {
    vendor: Vendor,
    child: Child,
    answers: Receiver<Option<Answer>>,
}

impl Probe {
    fn start(vendor: Vendor) -> Outcome<Self> {
        let (sender, answers) = mpsc::channel();
        let child = Child::spawn(&["probe", &vendor.to_string()], &[], move |answer| drop(sender.send(answer)))?;
        Ok(Self { vendor, child, answers })
    }

    /// `subject` names what is being waited for.
    fn receive(&mut self, subject: &str, timeout: Duration) -> Result<Outcome<Answer>, Error> {
        Ok(match poll(timeout, || interrupt::check().map(|()| self.answers.try_recv().ok()))? {
            Some(Some(answer)) => Ok(answer),
            Some(None) => Err(Fault::failed(format!("{subject} crashed on starting: {}", self.child.describe_exit()))),
            None => Err(Fault::timeout(format!("{subject} did not start within {}", units::duration(timeout)))),
        })
    }
}

pub(super) fn ask(vendors: &[Vendor], timeout: Duration) -> Result<Answers, Error> {
    let probes = vendors.iter().copied().map(Probe::start).collect::<Outcome<Vec<_>>>()?;
    let mut found = Answers { inventories: Vec::new(), nvml: Err("NVML was not asked".into()) };
    for mut probe in probes {
        match probe.receive("the runtime", timeout * SET_UP_TIMEOUTS)? {
            Ok(Answer::Inventory(inventory)) => {
                if probe.vendor == Vendor::Cuda && inventory.is_ok() {
                    found.nvml = match probe.receive("NVML", timeout)? {
                        Ok(Answer::Nvml(report)) => report,
                        Ok(Answer::Inventory(_)) => unreachable!("a probe sends one inventory"),
                        Err(fault) => Err(fault.reason),
                    };
                }
                found.inventories.push((probe.vendor, inventory));
                // Let it exit by itself: killing a client can disturb an MPS server.
                probe.child.ends_within(Duration::from_secs(1));
            }
            Ok(Answer::Nvml(_)) => unreachable!("the inventory comes first"),
            Err(fault) => found.inventories.push((probe.vendor, Err(fault))),
        }
    }
    Ok(found)
}
