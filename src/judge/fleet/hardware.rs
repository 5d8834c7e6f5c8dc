//! GPUs, links and peer access that a node lacks and most nodes with its model of GPU have.

use super::Problem;
use super::digest::{Digest, LinkKind};
use crate::model::{Link, Verdict};
use std::collections::{BTreeMap, HashMap};

/// The problems of each node.
pub fn problems(digests: &[&Digest]) -> Vec<Vec<Problem>> {
    let mut kin: HashMap<&str, Vec<&Digest>> = HashMap::new();
    digests.iter().for_each(|digest| kin.entry(&digest.build.models).or_default().push(digest));
    let usual: HashMap<_, _> = kin.iter().map(|(&models, kin)| (models, Usual::of(kin))).collect();
    // A node that has lost every GPU has no model either.
    let whole_fleet = Usual::of(digests);
    let problem = |digest: &&Digest| {
        let usual = if digest.gpus.is_empty() { &whole_fleet } else { &usual[&*digest.build.models] };
        usual.shortfalls(digest).into_iter().map(|words| (Verdict::Fail, words)).collect()
    };
    digests.iter().map(problem).collect()
}

struct Usual<'a> {
    gpus: usize,
    /// A node with the commonest fabric.
    wired: Option<&'a Digest>,
    denied: Option<usize>,
}

/// A tie goes to the greatest.
fn commonest<T: Ord>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(value, _)| value)
}

/// The lanes that leave the GPUs for which `counts` holds; a link of unknown width is one.
fn lanes(digest: &Digest, counts: impl Fn(usize) -> bool) -> usize {
    let of_kind = |((_, lanes), links): (&LinkKind, &Vec<usize>)| {
        let links: usize = links.iter().enumerate().filter(|&(gpu, _)| counts(gpu)).map(|(_, links)| links).sum();
        links * lanes.unwrap_or(1) as usize
    };
    digest.fabric.iter().map(of_kind).sum()
}

impl<'a> Usual<'a> {
    fn of(digests: &[&'a Digest]) -> Self {
        let gpus = commonest(digests.iter().map(|digest| digest.gpus.len())).unwrap_or(0);
        let whole = || digests.iter().copied().filter(|digest| digest.gpus.len() == gpus);
        let wired = || whole().filter(|digest| digest.knows_links);
        let usual_lanes = commonest(wired().map(|digest| lanes(digest, |_| true)));
        let denied = commonest(whole().filter_map(|digest| digest.denied).map(std::cmp::Reverse));
        Self {
            gpus,
            wired: wired().find(|digest| Some(lanes(digest, |_| true)) == usual_lanes),
            denied: denied.map(|least| least.0),
        }
    }

    fn shortfalls(&self, digest: &Digest) -> Vec<String> {
        if digest.gpus.len() < self.gpus {
            return vec![format!("it has {} of the {} GPUs that others have", digest.gpus.len(), self.gpus)];
        }
        if digest.gpus.len() > self.gpus {
            return Vec::new();
        }
        let denied = digest.denied.zip(self.denied).filter(|(own, usual)| own > usual);
        let denied = denied.map(|(own, usual)| format!("{own} links lack peer access, against {usual} on other nodes"));
        self.wired.and_then(|usual| narrower_fabric(digest, usual)).into_iter().chain(denied).collect()
    }
}

fn narrower_fabric(digest: &Digest, usual: &Digest) -> Option<String> {
    if !digest.knows_links || lanes(digest, |_| true) >= lanes(usual, |_| true) {
        return None;
    }
    let lost = |&gpu: &usize| lanes(usual, |at| at == gpu).saturating_sub(lanes(digest, |at| at == gpu));
    let gpu = (0..digest.gpus.len()).rev().max_by_key(lost)?;
    let [own, usual] = [digest, usual].map(|digest| {
        let kinds = digest.fabric.iter().filter(|(_, links)| links[gpu] > 0);
        let kinds = kinds.map(|(&(class, lanes), links)| format!("{} to {}", Link::kind_of(class, lanes), links[gpu]));
        kinds.reduce(|all, kind| format!("{all} and {kind}")).unwrap_or("NVLink or xGMI to none".into())
    });
    Some(format!("{} has {own} of its peers, and on other nodes {usual}", digest.gpus[gpu]))
}
