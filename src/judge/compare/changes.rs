//! What differs between two results besides their figures.

use super::devices::Pairing;
use crate::model::{Change, Device, Document, Judgement, Link, LinkClass, MatchedCase, Severity};
use crate::units;
use std::collections::{BTreeMap, BTreeSet, HashMap};

type Properties = BTreeMap<String, String>;

pub fn between(before: &Document, after: &Document, pairing: &Pairing, cases: &[MatchedCase]) -> Vec<Change> {
    // A property that only one of two tools records has not changed.
    let is_one_tool = before.source.tool == after.source.tool;
    let mut changes = differing(host_facts(before), host_facts(after), is_one_tool);
    changes.extend(gpu_changes(pairing, is_one_tool));
    changes.extend(link_changes(before, after, pairing));
    changes.extend(setting_changes(cases));
    changes
}

fn change(subject: String, before: Option<String>, after: Option<String>) -> Change {
    Change { subject, before, after, regression: false }
}

fn differing(before: Properties, after: Properties, absence_counts: bool) -> Vec<Change> {
    let subjects: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let changes =
        subjects.into_iter().map(|name| change(name.clone(), before.get(name).cloned(), after.get(name).cloned()));
    let counts = |change: &Change| absence_counts || (change.before.is_some() && change.after.is_some());
    changes.filter(|change| change.before != change.after && counts(change)).collect()
}

fn known<'a>(facts: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Properties {
    facts.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

fn host_facts(document: &Document) -> Properties {
    let source = &document.source;
    let host = &document.host;
    let mut facts = known([
        ("tool", Some(source.to_string())),
        ("host", host.name.clone()),
        ("kernel", host.kernel.clone()),
        ("cpu", host.cpu.clone()),
    ]);
    facts.extend(host.drivers.iter().map(|(name, version)| (format!("{name} version"), version.clone())));
    facts.extend(host.environment.iter().map(|(name, value)| (format!("variable {name}"), value.clone())));
    let suspicions = document.findings.iter().filter(|finding| finding.severity == Severity::Suspicion);
    facts.extend(suspicions.map(|finding| (format!("finding {}", finding.kind_name()), "present".into())));
    facts
}

fn gpu_facts(gpu: &Device) -> Properties {
    known([
        ("model", Some(gpu.name.clone()).filter(|name| !name.is_empty())),
        ("memory", gpu.memory_bytes.map(units::size)),
        ("NUMA node", gpu.numa_node.map(|node| node.to_string())),
        // The current generation falls when the GPU idles.
        ("PCIe generation", gpu.pcie.and_then(|pcie| pcie.max_generation).map(|generation| generation.to_string())),
        ("PCIe width", gpu.pcie.and_then(|pcie| pcie.width).map(|width| format!("x{width}"))),
        ("BAR", gpu.bar_bytes.map(units::size)),
        ("partition", gpu.partition.clone()),
        ("other processes", gpu.other_processes.map(|count| count.to_string())),
    ])
}

/// GPUs that appeared, vanished or changed. Tools list different GPUs, so a missing one is a regression only if both
/// results are from one tool.
fn gpu_changes(pairing: &Pairing, is_one_tool: bool) -> Vec<Change> {
    let mut changes = Vec::new();
    let mut alike = Vec::new();
    let label = |gpu: &Device| gpu.address_or_id();
    for &[before, after] in pairing.pairs.iter().filter(|pair| pair.iter().flatten().all(|device| device.id.is_gpu())) {
        if let Some((before, after)) = before.zip(after) {
            alike.extend(
                differing(gpu_facts(before), gpu_facts(after), false).into_iter().map(|fact| (label(before), fact)),
            );
            continue;
        }
        let subject = format!("GPU {}", before.or(after).map(label).unwrap_or_default());
        let [before, after] = [before, after].map(|gpu| gpu.map(|_| "present".to_string()));
        changes.push(Change { regression: is_one_tool && after.is_none(), ..change(subject, before, after) });
    }
    let gpus = pairing.pairs.iter().filter_map(|&[before, after]| before.zip(after)).filter(|(gpu, _)| gpu.id.is_gpu());
    let paired: Vec<_> = gpus.collect();
    let by_position = &paired[paired.len() - pairing.by_position..];
    let [before, after] = [0, 1].map(|side| {
        by_position.iter().take(16).map(|&(before, after)| label([before, after][side])).collect::<Vec<_>>().join(", ")
    });
    if before != after {
        changes.push(change("GPUs, paired by position".into(), Some(before), Some(after)));
    }
    changes.extend(merge_alike(alike, "GPUs"));
    changes
}

/// Merges identical changes of several GPUs or links into one.
fn merge_alike(changes: Vec<(String, Change)>, plural: &str) -> impl Iterator<Item = Change> {
    let mut groups: BTreeMap<_, Vec<String>> = BTreeMap::new();
    for (owner, Change { subject, before, after, regression }) in changes {
        groups.entry((subject, before, after, regression)).or_default().push(owner);
    }
    groups.into_iter().map(move |((subject, before, after, regression), owners)| {
        let owners = if owners.len() <= 2 { owners.join(" and ") } else { format!("{} {plural}", owners.len()) };
        Change { subject: format!("{subject} of {owners}"), before, after, regression }
    })
}

fn link_changes(before: &Document, after: &Document, pairing: &Pairing) -> impl Iterator<Item = Change> {
    let later: HashMap<_, _> =
        after.links.iter().map(|link| ((pairing.after(&link.from), pairing.after(&link.to)), link)).collect();
    let mut changes = Vec::new();
    for old in before.links.iter() {
        let Some(new) = later.get(&(pairing.before(&old.from), pairing.before(&old.to))) else { continue };
        let owner = format!("{} to {}", old.from, old.to);
        let is_known = old.class != LinkClass::Unknown && new.class != LinkClass::Unknown;
        if is_known && (old.class != new.class || old.lanes.zip(new.lanes).is_some_and(|(old, new)| old != new)) {
            let class = change("class".into(), Some(old.kind().to_string()), Some(new.kind().to_string()));
            changes.push((owner.clone(), Change { regression: is_narrower(new, old), ..class }));
        }
        if let Some((had, has)) = old.peer_access.zip(new.peer_access).filter(|(had, has)| had != has) {
            let [before, after] = [had, has].map(|granted| Some(if granted { "granted" } else { "denied" }.into()));
            changes.push((owner, Change { regression: had, ..change("peer access".into(), before, after) }));
        }
    }
    merge_alike(changes, "links")
}

/// Tools differ on which PCIe class a path has, so only a lost fabric or lost lanes count.
fn is_narrower(new: &Link, old: &Link) -> bool {
    (old.class.is_fabric() && !new.class.is_fabric()) || (old.class == new.class && new.lanes < old.lanes)
}

/// The settings in which one tool's two results differ, and the algorithms that were chosen differently.
fn setting_changes(cases: &[MatchedCase]) -> Vec<Change> {
    let mut changes = BTreeSet::new();
    for case in cases.iter().filter(|case| case.before.key.method == case.after.key.method) {
        let [before, after] = [&case.before, &case.after].map(|row| {
            let settings = if case.judgement == Judgement::NotComparable { row.key.settings() } else { Vec::new() };
            let mut facts: Properties =
                settings.iter().map(|setting| (setting.axis().to_string(), setting.to_string())).collect();
            facts.extend(known([("route", row.key.route.map(|route| route.to_string()))]));
            facts.extend(known([("algorithm", row.details.algorithm.clone().filter(|_| case.ratio.is_some()))]));
            facts
        });
        let found = differing(before, after, true).into_iter();
        changes.extend(
            found.map(|found| (format!("{} {}", case.before.test(), found.subject), found.before, found.after)),
        );
    }
    changes.into_iter().map(|(subject, before, after)| change(subject, before, after)).collect()
}
