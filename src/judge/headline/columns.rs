//! The heading of a result's column: its GPUs, their links, and any failure of its run.

use crate::model::{Document, GpuModel, HeadlineColumn, Interconnect, LinkClass, Trouble, Verdict, Wiring};
use itertools::Itertools;
use std::collections::HashSet;

pub fn describe(name: &str, document: &Document) -> HeadlineColumn {
    let names = document.gpus().into_iter().map(|gpu| &gpu.name).sorted().dedup_with_count();
    let trouble = match document.verdict {
        Verdict::Fail => Some(Trouble::Fault(document.summary.clone().into())),
        _ => (!document.complete).then_some(Trouble::Unfinished),
    };
    HeadlineColumn {
        name: name.into(),
        source: document.source.clone(),
        host: document.host.name.clone(),
        started: document.host.started.clone(),
        gpus: names.map(|(count, name)| GpuModel { name: name.clone(), count }).collect(),
        links: interconnects(document),
        trouble,
    }
}

fn interconnects(document: &Document) -> Vec<Interconnect> {
    if document.links.is_empty() {
        return Vec::new();
    }
    let wiring = Wiring::of(document);
    let switched: HashSet<_> = wiring.nvswitches.iter().flatten().map(|(gpu, _)| &gpu.id).collect();
    let known = document.links.iter().filter(|link| link.class != LinkClass::Unknown);
    let kinds = known.map(|link| match link.class {
        LinkClass::Nvlink if switched.contains(&link.from) => Interconnect::Nvswitch { lanes: link.lanes },
        _ => Interconnect::Link(link.kind()),
    });
    let is_denied = document.links.iter().all(|link| link.peer_access == Some(false));
    kinds.chain(is_denied.then_some(Interconnect::NoPeerAccess)).sorted().dedup().collect()
}
