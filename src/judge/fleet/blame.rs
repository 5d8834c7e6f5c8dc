//! Turns a node's many lagging figures into the few problems that name the GPU or the link at fault.

use super::baseline::ComparedFigure;
use super::digest::Digest;
use crate::model::{CaseSite, Lag, LinkSet, NodePosition, Parties, Problem, Route, Test};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// How many single links or cases are named for each test.
const NAMED: usize = 3;

/// For each direction between two GPUs that was judged, its worst lag.
type LinkLags = BTreeMap<(usize, usize), Option<Lag>>;

pub fn explain(digest: &Digest, judged: &[ComparedFigure]) -> Vec<Problem> {
    let lagging: BTreeSet<_> =
        judged.iter().filter(|figure| figure.lag.is_some()).map(|figure| figure.case.key.test()).collect();
    let mut tests = Vec::from_iter(lagging);
    tests.sort_by_key(|&test| Reverse(test == Test::Bandwidth));
    let of_test = |test| {
        let (links, others): (Vec<_>, Vec<_>) =
            judged.iter().filter(|figure| figure.case.key.test() == test).partition(|figure| ends(figure).is_some());
        [explain_links(digest, test, &links), explain_others(digest, test, &others)].concat()
    };
    tests.into_iter().flat_map(of_test).collect()
}

fn ends(figure: &ComparedFigure) -> Option<(usize, usize)> {
    match figure.case.key.parties {
        Parties::Pair([NodePosition::Gpu(from), NodePosition::Gpu(to)]) if from != to => Some((from, to)),
        _ => None,
    }
}

/// The worst lag of each direction. A sum of both directions does not show which one is slow, so sums are used only if
/// no single direction lags.
fn worst_lags(figures: &[&ComparedFigure]) -> LinkLags {
    let is_sum = |figure: &ComparedFigure| figure.case.key.spec.is_sum();
    let by_sums = figures.iter().all(|figure| is_sum(figure) || figure.lag.is_none());
    let mut links = LinkLags::new();
    for figure in figures.iter().filter(|figure| is_sum(figure) == by_sums) {
        let (from, to) = ends(figure).expect("it is of a link");
        for direction in [Some((from, to)), by_sums.then_some((to, from))].into_iter().flatten() {
            let worst = links.entry(direction).or_default();
            *worst = worst.iter().copied().chain(figure.lag).max_by(Lag::by_share);
        }
    }
    links
}

fn explain_links(digest: &Digest, test: Test, figures: &[&ComparedFigure]) -> Vec<Problem> {
    let links = worst_lags(figures);

    let mut left: BTreeMap<_, _> = links.iter().filter_map(|(&ends, lag)| Some((ends, (*lag)?))).collect();
    let mut problems = Vec::new();
    let mut blame = |set: LinkSet, is_among: &dyn Fn(usize, usize) -> bool| {
        let group: Vec<_> = links.iter().filter(|((from, to), _)| is_among(*from, *to)).collect();
        let lags = group.iter().map(|(_, lag)| **lag).collect::<Option<Vec<_>>>();
        // Two GPUs that lag towards each other do not show which of them is at fault.
        let gpus: BTreeSet<_> = group.iter().flat_map(|((from, to), _)| [from, to]).collect();
        let is_unexplained = group.iter().filter(|(ends, _)| left.contains_key(ends)).count() > 1;
        if let Some(mut lags) = lags.filter(|_| gpus.len() > 2 && is_unexplained) {
            lags.sort_by(Lag::by_share);
            problems.push(Problem::SlowLinks { links: set, test, lag: lags[lags.len() / 2] });
            left.retain(|&(from, to), _| !is_among(from, to));
        }
    };
    blame(LinkSet::All, &|_, _| true);
    for (gpu, name) in digest.gpus.iter().enumerate() {
        blame(LinkSet::Of(name.clone()), &|from, to| from == gpu || to == gpu);
    }
    for (gpu, name) in digest.gpus.iter().enumerate() {
        blame(LinkSet::From(name.clone()), &|from, _| from == gpu);
        blame(LinkSet::Into(name.clone()), &|_, to| to == gpu);
    }
    let single = |((from, to), lag): ((usize, usize), Lag)| {
        let links = LinkSet::One { from: digest.gpus[from].clone(), to: digest.gpus[to].clone() };
        (lag, Problem::SlowLinks { links, test, lag })
    };
    problems.extend(worst_few(left.into_iter().map(single).collect(), test));
    problems
}

fn explain_others(digest: &Digest, test: Test, figures: &[&ComparedFigure]) -> Vec<Problem> {
    let name = |position: &NodePosition| match *position {
        NodePosition::Gpu(gpu) => Some(digest.gpus[gpu].clone()),
        NodePosition::Core(_) | NodePosition::Host => None,
    };
    let explain = |figure: &&ComparedFigure| {
        let key = &figure.case.key;
        let among = match (&key.parties, key.parties.first()) {
            (_, Some(gpu)) if key.route == Some(Route::Local) => CaseSite::Within(name(gpu)),
            (Parties::Pair([from, to]), _) => CaseSite::Between { from: name(from), to: name(to) },
            (all, _) => {
                CaseSite::Among { gpus: all.iter().filter(|position| **position != NodePosition::Host).count() }
            }
        };
        let lag = figure.lag?;
        Some((lag, Problem::SlowCase { test, size_bytes: key.size_bytes, among, lag }))
    };
    worst_few(figures.iter().filter_map(explain).collect(), test)
}

fn worst_few(mut lags: Vec<(Lag, Problem)>, test: Test) -> Vec<Problem> {
    lags.sort_by(|one, other| other.0.by_share(&one.0));
    // Drop cases that differ only in their settings, since their messages would be the same.
    lags.dedup_by(|one, other| match (&one.1, &other.1) {
        (Problem::SlowCase { size_bytes, among, .. }, Problem::SlowCase { size_bytes: size, among: site, .. }) => {
            (size_bytes, among) == (size, site)
        }
        _ => false,
    });
    let more = (lags.len() > NAMED).then(|| Problem::MoreSlowCases { test, count: lags.len() - NAMED });
    lags.into_iter().take(NAMED).map(|(_, problem)| problem).chain(more).collect()
}
