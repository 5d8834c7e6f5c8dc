//! Each node against the others that are built like it.

mod baseline;
mod blame;
mod digest;
mod hardware;
mod members;

pub use digest::{Catalogue, Digest};
pub use members::Expected;

use crate::model::{FLEET_FORMAT, Fleet, FleetNode, FleetSummary, Problem, Verdict};
use std::cmp::Reverse;

/// How many nodes the summary names.
const NAMED_NODES: usize = 3;

/// A node's file, and what was read from it or why nothing was.
pub struct NodeFile {
    pub file: String,
    pub digest: Result<Digest, String>,
}

pub fn judge(entries: &[NodeFile], catalogue: Catalogue, expected: Option<&Expected>, tolerance: f64) -> Fleet {
    let names = members::names(entries);
    let readable = || entries.iter().enumerate().filter_map(|(at, entry)| Some((at, entry.digest.as_ref().ok()?)));
    let staleness = members::staleness(entries);
    let (indices, digests): (Vec<_>, Vec<_>) = readable().filter(|&(at, _)| staleness[at].is_none()).unzip();
    let cases = catalogue.into_cases();
    let baselines = baseline::Baselines::new(&digests, &cases, tolerance);

    let of_file = |(entry, &days): (_, &Option<_>)| {
        days.map_or_else(|| own_problems(entry), |days| vec![Problem::Stale { days }])
    };
    let mut problems: Vec<Vec<Problem>> = entries.iter().zip(&staleness).map(of_file).collect();
    for ((&at, digest), hardware) in indices.iter().zip(&digests).zip(hardware::problems(&digests)) {
        problems[at].extend(hardware);
        problems[at].extend(blame::explain(digest, &baselines.judge(digest)));
        problems[at].extend(baselines.gap(digest));
    }
    let absent = expected.map(|expected| expected.absentees(entries, &names, &mut problems)).unwrap_or_default();
    let counted: Vec<_> = indices.iter().map(|&at| &*names[at]).collect();
    let classes = baselines.classes(&digests, &counted);
    let odd_drivers = hardware::odd_drivers(&digests, &counted);

    let present = entries.iter().zip(names).zip(problems);
    let present = present.map(|((entry, name), problems)| node(name, Some(entry.file.clone()), problems));
    let absent = absent.into_iter().map(|name| node(name, None, vec![Problem::Absent]));
    let mut nodes: Vec<_> = present.chain(absent).collect();
    nodes.sort_by_cached_key(|node| (Reverse(node.verdict), node.file.is_none(), node.name.len(), node.name.clone()));
    let verdict = nodes.first().map_or(Verdict::Unmeasured, |worst| worst.verdict);
    Fleet { format: FLEET_FORMAT, verdict, summary: summary(&nodes), tolerance, nodes, classes, odd_drivers }
}

fn own_problems(entry: &NodeFile) -> Vec<Problem> {
    match &entry.digest {
        Err(cause) => vec![Problem::Unreadable(cause.clone())],
        Ok(digest) if !digest.complete && digest.verdict != Verdict::Fail => vec![Problem::Incomplete],
        Ok(digest) if digest.verdict == Verdict::Pass => Vec::new(),
        Ok(digest) => vec![Problem::OwnVerdict { verdict: digest.verdict, summary: digest.summary.clone().into() }],
    }
}

fn node(name: String, file: Option<String>, mut problems: Vec<Problem>) -> FleetNode {
    problems.sort_by_key(|problem| Reverse(problem.verdict()));
    FleetNode { name, file, verdict: problems.first().map_or(Verdict::Pass, Problem::verdict), problems }
}

/// `nodes` has the worst first.
fn summary(nodes: &[FleetNode]) -> FleetSummary {
    let gravest = |node: &FleetNode| Some((node.name.clone(), node.problems.first()?.clone()));
    FleetSummary {
        passing: nodes.iter().filter(|node| node.verdict == Verdict::Pass).count(),
        nodes: nodes.len(),
        worst: nodes.iter().take(NAMED_NODES).filter_map(gravest).collect(),
    }
}
