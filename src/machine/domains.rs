//! What one view of several nodes needs besides their GPUs: the NVLinks between them, and what is wrong with those.

use super::Machine;
use crate::backend::DeviceInfo;
use crate::model::{Device, Endpoint, Finding, FindingKind, Link, LinkClass};
use itertools::Itertools;

/// Through the switches, a pair has as many links as the lesser of its GPUs.
fn link(from: &Device, to: &Device) -> Link {
    let lanes = from.nvswitch_links.min(to.nvswitch_links);
    let nominal_gb_per_s = from.nominal_nvlink_gb_per_s.zip(to.nominal_nvlink_gb_per_s).map(|(a, b)| a.min(b));
    Link { nominal_gb_per_s, ..Link::new(from.id.clone(), to.id.clone(), LinkClass::Nvlink, lanes) }
}

impl Machine {
    /// Joins the GPUs of each NVLink domain that no one process has seen together.
    pub fn link_nvlink_domains(&mut self) {
        let pairs = self.gpus.iter().map(|gpu| &gpu.record).cartesian_product(self.gpus.iter().map(|gpu| &gpu.record));
        let is_unseen = |(from, to): &(&Device, &Device)| {
            let is_one_domain = from.nvlink_domain.is_some() && from.nvlink_domain == to.nvlink_domain;
            is_one_domain && from.id != to.id && self.links.between(&from.id, &to.id).is_none()
        };
        let unseen = pairs.filter(is_unseen).map(|(from, to)| link(from, to)).collect_vec();
        self.links.extend(unseen);
    }

    /// Takes in what `other` found that would slow the NVLinks of its `device`, which is called `name` here.
    pub fn adopt_findings(&mut self, other: &Self, device: &DeviceInfo, name: &Endpoint) {
        use FindingKind::*;
        let is_wanted = |finding: &&Finding| {
            matches!(finding.kind(), MissingNvlink | BusyGpu | ConfidentialComputing)
                && finding.devices.contains(device.endpoint())
        };
        for finding in other.findings.iter().filter(is_wanted) {
            let is_alike = |known: &&mut Finding| {
                known.facts == finding.facts && known.devices.iter().all(|id| id.node().is_some())
            };
            match self.findings.iter_mut().find(is_alike) {
                Some(known) if known.devices.contains(name) => {}
                Some(known) => known.devices.push(name.clone()),
                None => self.findings.push(finding.clone().about([name])),
            }
        }
    }
}
