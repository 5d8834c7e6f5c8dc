//! Compares each node with the others that have the same GPUs.

mod baseline;
mod blame;
mod digest;
mod evidence;
mod hardware;
pub mod hostlist;
mod members;
mod partners;

pub use digest::{CaseNumbers, Digest};
pub use members::Expected;

use crate::model::{FLEET_FORMAT, Fleet, FleetNode, FleetSummary, Problem, Verdict};
use baseline::{ComparedFigure, Reference};
use itertools::{Either, Itertools, izip};
use std::cmp::Reverse;

/// How many nodes the summary names.
const NAMED_NODES: usize = 3;

/// A node's file, and what was read from it or why nothing was.
pub struct NodeFile {
    pub file: String,
    /// Where the file is a stream of several results.
    pub part: Option<StreamPlace>,
    pub digest: Result<Digest, String>,
}

pub struct StreamPlace {
    pub line: usize,
    /// What the stream calls it.
    pub label: Option<String>,
}

impl NodeFile {
    /// The hosts that its result spans. Empty unless there are several.
    fn hosts(&self) -> &[String] {
        self.digest.as_ref().map_or(&[], |digest| &digest.hosts)
    }

    /// `node7.json`, or `all.log:812`.
    pub fn place(&self) -> String {
        self.part.as_ref().map_or(self.file.clone(), |part| format!("{}:{}", self.file, part.line))
    }
}

pub fn judge(entries: &[NodeFile], case_numbers: CaseNumbers, expected: Option<&Expected>, tolerance: f64) -> Fleet {
    let names = members::names(entries);
    let readable = || entries.iter().enumerate().filter_map(|(at, entry)| Some((at, entry.digest.as_ref().ok()?)));
    let staleness = members::staleness(entries);
    let (indices, digests): (Vec<_>, Vec<_>) = readable().filter(|&(at, _)| staleness[at].is_none()).unzip();
    let cases = case_numbers.into_cases();
    let hosts_recur = partners::overlap(digests.iter().map(|digest| &digest.hosts[..]));
    let reference = if hosts_recur { Reference::UpperQuartile } else { Reference::Median };
    let baselines = baseline::Baselines::new(&digests, &cases, tolerance, reference);

    let counted: Vec<_> = indices.iter().map(|&at| &*names[at]).collect();
    let classes = baselines.classes(&digests, &counted);
    let (drivers, odd_drivers) = hardware::drivers(&digests, &counted);

    let of_file = |(entry, name, days): (&NodeFile, &String, &Option<u64>)| FleetNode {
        file: Some(entry.place()),
        started: entry.digest.as_ref().ok().and_then(|digest| digest.started).map(date),
        ..node(name.clone(), days.map_or_else(|| own_problems(entry), |days| vec![Problem::Stale { days }]))
    };
    let mut nodes: Vec<_> = izip!(entries, &names, &staleness).map(of_file).collect();
    for (&at, digest, hardware) in izip!(&indices, &digests, hardware::problems(&digests)) {
        let node = &mut nodes[at];
        let judged = baselines.judge(digest);
        node.problems.extend(hardware.into_iter().chain(blame::explain(digest, &judged)).chain(baselines.gap(digest)));
        node.least_share = judged.iter().filter_map(ComparedFigure::share).reduce(f64::min);
        let is_bad =
            node.problems.iter().any(|it| it.verdict() == Verdict::Fail) || !digest.gpus_without_driver.is_empty();
        node.evidence = is_bad.then(|| evidence::gather(digest, &node.problems, &judged, &baselines, &classes));
    }
    let absent = expected.map(|expected| expected.absent_nodes(entries, &mut nodes, hosts_recur)).unwrap_or_default();
    if hosts_recur {
        nodes = by_host(entries, nodes);
    }
    nodes.extend(absent.into_iter().map(|name| node(name, vec![Problem::Absent])));
    nodes.iter_mut().for_each(conclude);
    nodes.sort_by_cached_key(|node| (Reverse(node.verdict), node.file.is_none(), node.name.len(), node.name.clone()));
    let times = || digests.iter().filter_map(|digest| digest.started);
    Fleet {
        format: FLEET_FORMAT,
        verdict: nodes.first().map_or(Verdict::Unmeasured, |worst| worst.verdict),
        summary: summary(&nodes, &digests),
        tolerance,
        first_started: times().min().map(date),
        last_started: times().max().map(date),
        drivers,
        nodes,
        classes,
        odd_drivers,
    }
}

fn conclude(node: &mut FleetNode) {
    node.problems.sort_by_key(|problem| Reverse(problem.verdict()));
    node.verdict = node.problems.first().map_or(Verdict::Pass, Problem::verdict);
}

/// Replaces the `nodes` of the files that span several hosts with one for each of those hosts.
fn by_host(entries: &[NodeFile], nodes: Vec<FleetNode>) -> Vec<FleetNode> {
    let (trials, others): (Vec<_>, Vec<_>) = entries.iter().zip(nodes).partition_map(|(entry, mut judged)| {
        conclude(&mut judged);
        match entry.hosts() {
            [] => Either::Right(judged),
            hosts => Either::Left(partners::Trial { hosts, judged }),
        }
    });
    [partners::by_host(&trials), others].concat()
}

fn date(time: std::time::SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

fn own_problems(entry: &NodeFile) -> Vec<Problem> {
    match &entry.digest {
        Err(cause) => vec![Problem::Unreadable(cause.clone())],
        Ok(digest) if !digest.complete && digest.verdict != Verdict::Fail => vec![Problem::Incomplete],
        Ok(digest) if digest.verdict == Verdict::Pass => Vec::new(),
        Ok(digest) => vec![Problem::OwnVerdict { verdict: digest.verdict, summary: digest.summary.clone().into() }],
    }
}

/// A node whose verdict `conclude` sets later.
fn node(name: String, problems: Vec<Problem>) -> FleetNode {
    FleetNode {
        name,
        file: None,
        verdict: Verdict::Unmeasured,
        problems,
        started: None,
        least_share: None,
        evidence: None,
    }
}

/// `nodes` has the worst first.
fn summary(nodes: &[FleetNode], digests: &[&Digest]) -> FleetSummary {
    let worst = |node: &FleetNode| Some((node.name.clone(), node.problems.first()?.clone()));
    FleetSummary {
        passing: nodes.iter().filter(|node| node.verdict == Verdict::Pass).count(),
        nodes: nodes.len(),
        worst: nodes.iter().take(NAMED_NODES).filter_map(worst).collect(),
        are_all_different: digests.len() > 1 && digests.iter().map(|digest| &digest.config).all_unique(),
    }
}
