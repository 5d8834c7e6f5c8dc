//! GPUs, links and peer access that a node lacks and most nodes with its model of GPU have.

use super::digest::Digest;
use crate::alike::commonest;
use crate::model::{LinkKind, OddDriver, Problem};
use itertools::{Itertools, izip};
use std::collections::{BTreeMap, HashMap};

/// The hardware problems of each node, in the order of `digests`.
pub fn problems(digests: &[&Digest]) -> Vec<Vec<Problem>> {
    let mut by_model: HashMap<&[String], Vec<&Digest>> = HashMap::new();
    digests.iter().for_each(|digest| by_model.entry(&digest.config.models).or_default().push(digest));
    let usual: HashMap<_, _> =
        by_model.iter().map(|(&models, by_model)| (models, UsualHardware::of(by_model))).collect();
    // A node with no GPUs has no model to be grouped by, so it is compared with the whole fleet.
    let whole_fleet = UsualHardware::of(digests);
    let problem = |digest: &&Digest| {
        let usual = if digest.gpus.is_empty() { &whole_fleet } else { &usual[&*digest.config.models] };
        usual.shortfalls(digest)
    };
    digests.iter().map(problem).collect()
}

/// The commonest version of each driver, and the nodes that have another. `names` are the nodes' names.
pub fn drivers(digests: &[&Digest], names: &[&str]) -> (BTreeMap<String, String>, Vec<OddDriver>) {
    let mut nodes: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for (digest, &node) in digests.iter().zip(names) {
        digest.drivers.iter().for_each(|driver| nodes.entry(driver).or_default().push(node.into()));
    }
    let by_name = nodes.into_iter().chunk_by(|((name, _), _)| *name);
    let mut usuals = BTreeMap::new();
    let odd = by_name.into_iter().flat_map(|(name, versions)| {
        let mut versions = versions.sorted_by_key(|(_, nodes)| nodes.len());
        let usual = versions.next_back().map(|((_, version), _)| version.clone()).unwrap_or_default();
        usuals.insert(name.clone(), usual.clone());
        versions.map(move |((name, version), nodes)| OddDriver {
            name: name.clone(),
            version: version.clone(),
            usual: usual.clone(),
            nodes,
        })
    });
    let odd = odd.collect();
    (usuals, odd)
}

struct UsualHardware<'a> {
    gpus: usize,
    /// The commonest set of their addresses.
    addresses: Vec<&'a String>,
    /// A node with the commonest fabric.
    wired: Option<&'a Digest>,
    denied: Option<usize>,
    /// Of the GPU at each position.
    pcie_widths: Vec<Option<u32>>,
}

fn addresses(digest: &Digest) -> Vec<&String> {
    digest.devices.iter().filter_map(|gpu| gpu.pci.as_ref()).collect()
}

/// The lanes that leave the GPUs for which `counts` holds; a link of unknown width is one.
fn lanes(digest: &Digest, counts: impl Fn(usize) -> bool) -> usize {
    let of_kind = |(kind, links): (&LinkKind, &Vec<usize>)| {
        let links: usize = links.iter().enumerate().filter(|&(gpu, _)| counts(gpu)).map(|(_, links)| links).sum();
        links * kind.lanes.unwrap_or(1) as usize
    };
    digest.fabric.iter().map(of_kind).sum()
}

impl<'a> UsualHardware<'a> {
    fn of(digests: &[&'a Digest]) -> Self {
        let gpus = commonest(digests.iter().map(|digest| digest.gpus.len())).unwrap_or(0);
        let whole = || digests.iter().copied().filter(|digest| digest.gpus.len() == gpus);
        let wired = || whole().filter(|digest| digest.knows_links);
        let usual_lanes = commonest(wired().map(|digest| lanes(digest, |_| true)));
        let denied = commonest(whole().filter_map(|digest| digest.denied).map(std::cmp::Reverse));
        Self {
            gpus,
            addresses: commonest(whole().map(addresses)).unwrap_or_default(),
            wired: wired().find(|digest| Some(lanes(digest, |_| true)) == usual_lanes),
            denied: denied.map(|least| least.0),
            pcie_widths: (0..gpus).map(|gpu| commonest(whole().filter_map(|digest| digest.pcie_widths[gpu]))).collect(),
        }
    }

    fn shortfalls(&self, digest: &Digest) -> Vec<Problem> {
        if digest.gpus.len() < self.gpus {
            let own = addresses(digest);
            let lacked = self.addresses.iter().copied().filter(|address| !own.contains(address)).cloned().collect_vec();
            // Name the missing addresses only if the rest match. The bus may have been renumbered without the GPU.
            let missing = if lacked.len() == self.gpus - digest.gpus.len() { lacked } else { Vec::new() };
            return vec![Problem::FewerGpus { own: digest.gpus.len(), usual: self.gpus, missing }];
        }
        if digest.gpus.len() > self.gpus {
            return Vec::new();
        }
        let denied = digest.denied.zip(self.denied).filter(|(own, usual)| own > usual);
        let denied = denied.map(|(own, usual)| Problem::PeerAccessDenied { own, usual });
        let narrower = izip!(&digest.gpus, &digest.pcie_widths, &self.pcie_widths).filter_map(|(gpu, &own, &usual)| {
            let (own, usual) = own.zip(usual).filter(|(own, usual)| own < usual)?;
            Some(Problem::NarrowerPcie { gpu: gpu.clone(), own, usual })
        });
        self.wired.and_then(|usual| narrower_fabric(digest, usual)).into_iter().chain(narrower).chain(denied).collect()
    }
}

fn narrower_fabric(digest: &Digest, usual: &Digest) -> Option<Problem> {
    if !digest.knows_links || lanes(digest, |_| true) >= lanes(usual, |_| true) {
        return None;
    }
    let lost = |&gpu: &usize| lanes(usual, |at| at == gpu).saturating_sub(lanes(digest, |at| at == gpu));
    let gpu = (0..digest.gpus.len()).rev().max_by_key(lost)?;
    let [own, usual] = [digest, usual].map(|digest| {
        let kinds = digest.fabric.iter().filter(|(_, links)| links[gpu] > 0);
        kinds.map(|(&kind, links)| (kind, links[gpu])).collect()
    });
    Some(Problem::NarrowerFabric { gpu: digest.gpus[gpu].clone(), own, usual })
}
