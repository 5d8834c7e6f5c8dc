//! Each node against the others that are built like it.

mod baseline;
mod blame;
mod digest;
mod hardware;
mod roster;

pub use digest::{Catalogue, Digest};
pub use roster::Expected;

use crate::model::{FLEET_FORMAT, Fleet, FleetNode, Verdict};
use std::cmp::Reverse;

/// How many nodes the summary names.
const NAMED_NODES: usize = 3;

/// A node's file, and what was read from it or why nothing was.
pub struct Entry {
    pub file: String,
    pub digest: Result<Digest, String>,
}

/// A reason why a node does not pass.
type Problem = (Verdict, String);

pub fn judge(entries: &[Entry], catalogue: Catalogue, expected: Option<&Expected>, tolerance: f64) -> Fleet {
    let names = roster::names(entries);
    let readable = || entries.iter().enumerate().filter_map(|(at, entry)| Some((at, entry.digest.as_ref().ok()?)));
    let (places, digests): (Vec<_>, Vec<_>) = readable().unzip();
    let cases = catalogue.into_cases();
    let baselines = baseline::Baselines::new(&digests, &cases, tolerance);

    let mut problems: Vec<Vec<Problem>> = entries.iter().map(own_problems).collect();
    for ((&at, digest), hardware) in places.iter().zip(&digests).zip(hardware::problems(&digests)) {
        problems[at].extend(hardware);
        problems[at]
            .extend(blame::explain(digest, &baselines.judge(digest)).into_iter().map(|lag| (Verdict::Fail, lag)));
        problems[at].extend(baselines.gap(digest).map(|gap| (Verdict::Unmeasured, gap)));
    }
    let absent = expected.map(|expected| expected.call_roll(entries, &names, &mut problems)).unwrap_or_default();
    let classes = baselines.classes(&digests, &places.iter().map(|&at| &*names[at]).collect::<Vec<_>>());

    let present = entries.iter().zip(names).zip(problems);
    let present = present.map(|((entry, name), problems)| node(name, Some(entry.file.clone()), problems));
    let absent = absent.into_iter().map(|name| node(name, None, vec![(Verdict::Fail, "wrote no result".into())]));
    let mut nodes: Vec<_> = present.chain(absent).collect();
    nodes.sort_by_cached_key(|node| (Reverse(node.verdict), node.file.is_none(), node.name.len(), node.name.clone()));
    let verdict = nodes.first().map_or(Verdict::Unmeasured, |worst| worst.verdict);
    Fleet { format: FLEET_FORMAT.into(), verdict, summary: summary(&nodes), tolerance, nodes, classes }
}

fn own_problems(entry: &Entry) -> Vec<Problem> {
    match &entry.digest {
        Err(cause) => vec![(Verdict::Fail, cause.clone())],
        Ok(digest) if !digest.complete && digest.verdict != Verdict::Fail => {
            vec![(Verdict::Unmeasured, "its result is incomplete".into())]
        }
        Ok(digest) if digest.verdict == Verdict::Pass => Vec::new(),
        Ok(digest) if digest.summary.is_empty() => {
            vec![(digest.verdict, format!("its own verdict is {}", digest.verdict))]
        }
        Ok(digest) => vec![(digest.verdict, digest.summary.clone())],
    }
}

fn node(name: String, file: Option<String>, mut problems: Vec<Problem>) -> FleetNode {
    problems.sort_by_key(|&(verdict, _)| Reverse(verdict));
    let verdict = problems.first().map_or(Verdict::Pass, |&(verdict, _)| verdict);
    FleetNode { name, file, verdict, problems: problems.into_iter().map(|(_, words)| words).collect() }
}

fn summary(nodes: &[FleetNode]) -> String {
    let troubled = nodes.iter().filter(|node| node.verdict != Verdict::Pass).count();
    let mut parts = vec![format!("{} of {} pass", nodes.len() - troubled, nodes.len())];
    parts.extend(nodes[..troubled.min(NAMED_NODES)].iter().map(|node| format!("{}: {}", node.name, node.problems[0])));
    parts.extend((troubled > NAMED_NODES).then(|| format!("and {} more", troubled - NAMED_NODES)));
    parts.join("; ")
}
