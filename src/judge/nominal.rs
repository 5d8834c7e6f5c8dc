//! The nominal rate of the hardware that a transfer crosses.

use crate::model::{CaseKey, Document, Endpoint, LinkClass, Parties, Pattern, Pcie, Route};
use itertools::Itertools;

pub struct Nominal<'a> {
    document: &'a Document,
}

impl<'a> Nominal<'a> {
    pub fn of(document: &'a Document) -> Self {
        Self { document }
    }

    /// Caps a PCIe rate at the link's speed under load. Where the port is hidden, as in a virtual machine, nothing else
    /// tells what the slot can do.
    fn capped(&self, rate: f64, gpu: &Endpoint) -> f64 {
        let cap = || {
            let device = self.document.device(gpu)?;
            let pcie = device.pcie.filter(|pcie| pcie.port_generation.is_none())?;
            let width = pcie.width?;
            let is_pcie = Some(rate) <= Pcie::gb_per_s(pcie.max_generation?, pcie.max_width?);
            Pcie::gb_per_s(self.document.health_of(gpu)?.pcie_generation_under_load?, width).filter(|_| is_pcie)
        };
        cap().map_or(rate, |cap| cap.min(rate))
    }

    fn host_link(&self, gpu: &Endpoint) -> Option<f64> {
        Some(self.capped(self.document.device(gpu)?.nominal_host_gb_per_s?, gpu))
    }

    /// In GB/s, one way.
    pub fn between(&self, from: &Endpoint, to: &Endpoint, route: Option<Route>) -> Option<f64> {
        match (from, to, route?) {
            (Endpoint::HostMemory, gpu, _) | (gpu, Endpoint::HostMemory, _) => self.host_link(gpu),
            (.., Route::Local) => None,
            (.., Route::Host) => Some(self.host_link(from)?.min(self.host_link(to)?)),
            (.., Route::Peer) => {
                let link = self.document.link(from, to)?;
                let rate = link.nominal_gb_per_s?;
                Some(if link.class.is_fabric() { rate } else { self.capped(self.capped(rate, from), to) })
            }
        }
    }

    /// Between one GPU and all of `peers` at once. They share its PCIe link, and its links to an NVSwitch.
    fn fan(&self, hub: &Endpoint, peers: &[Endpoint], route: Option<Route>) -> Option<f64> {
        let mut nvlink = 0.0;
        let mut xgmi = 0.0;
        let mut pcie = 0.0_f64;
        for peer in peers.iter().filter(|&peer| peer != hub) {
            let rate = self.between(hub, peer, route)?;
            match self.document.link(hub, peer).filter(|_| route == Some(Route::Peer)).map(|link| link.class) {
                Some(LinkClass::Nvlink) => nvlink += rate,
                Some(LinkClass::Xgmi) => xgmi += rate,
                _ => pcie = pcie.max(rate),
            }
        }
        Some(self.document.device(hub)?.nominal_nvlink_gb_per_s.map_or(nvlink, |all| all.min(nvlink)) + xgmi + pcie)
    }

    /// For a bandwidth, alone or summed.
    fn of_case(&self, key: &CaseKey) -> Option<f64> {
        let spec = key.spec.bandwidth().filter(|_| key.method.is_none())?;
        let ways = if spec.summed && key.spec.is_both_ways() { 2.0 } else { 1.0 };
        let one_way = match &key.parties {
            Parties::Pair([from, to]) => self.between(from, to, key.route),
            all if spec.pattern == Some(Pattern::HostAll) => {
                all.iter().filter(|end| end.is_gpu()).map(|gpu| self.host_link(gpu)).sum()
            }
            Parties::FanOut(all) => self.fan(&all[0], all, key.route),
            Parties::FanIn(all) => self.fan(all.last()?, all, key.route),
            Parties::Ranks(all) => all.iter().map(|gpu| self.fan(gpu, all, key.route)).sum(),
        };
        Some(ways * one_way?).filter(|&rate| rate > 0.0)
    }
}

/// Gives each bandwidth its nominal rate.
pub fn mark_rows(document: &mut Document) {
    let nominal = Nominal::of(document);
    let rates = document.results.iter().map(|row| nominal.of_case(&row.key)).collect_vec();
    document.results.iter_mut().zip(rates).for_each(|(row, rate)| row.details.nominal_gb_per_s = rate);
}
