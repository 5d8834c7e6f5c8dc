//! Turns a node's many lagging figures into the few sentences that name the GPU or the link at fault.

use super::baseline::Judged;
use super::digest::{Digest, NodePosition};
use crate::model::{Metric, Route, Test};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// How many single links or cases are named for each test.
const NAMED: usize = 3;

/// For each direction between two GPUs that was judged, its worst lag.
type Links = BTreeMap<(usize, usize), Option<f64>>;

pub fn explain(digest: &Digest, judged: &[Judged]) -> Vec<String> {
    let lagging: BTreeSet<_> =
        judged.iter().filter(|figure| figure.lag.is_some()).map(|figure| figure.case.test).collect();
    let mut tests = Vec::from_iter(lagging);
    tests.sort_by_key(|&test| Reverse(test == Test::Bandwidth));
    let of_test = |test| {
        let (links, others): (Vec<_>, Vec<_>) =
            judged.iter().filter(|figure| figure.case.test == test).partition(|figure| ends(figure).is_some());
        [explain_links(digest, &links), explain_others(digest, others)].concat()
    };
    tests.into_iter().flat_map(of_test).collect()
}

fn ends(figure: &Judged) -> Option<(usize, usize)> {
    let is_pairwise = matches!(figure.case.test, Test::Bandwidth | Test::Latency | Test::Signal);
    match figure.case.places[..] {
        [NodePosition::Gpu(from), NodePosition::Gpu(to)] if is_pairwise && from != to => Some((from, to)),
        _ => None,
    }
}

/// A sum of both directions does not show which one lags, so it counts only where no single direction does.
fn worst_lags(figures: &[&Judged]) -> Links {
    let is_sum = |figure: &Judged| figure.case.settings.summed == Some(true);
    let by_sums = figures.iter().all(|figure| is_sum(figure) || figure.lag.is_none());
    let mut links = Links::new();
    for figure in figures.iter().filter(|figure| is_sum(figure) == by_sums) {
        let (from, to) = ends(figure).expect("it is of a link");
        for direction in [Some((from, to)), by_sums.then_some((to, from))].into_iter().flatten() {
            let worst = links.entry(direction).or_default();
            *worst = worst.iter().copied().chain(figure.lag).reduce(f64::max);
        }
    }
    links
}

fn explain_links(digest: &Digest, figures: &[&Judged]) -> Vec<String> {
    let links = worst_lags(figures);
    let Some(&example) = figures.first() else { return Vec::new() };
    let mut left: BTreeMap<_, _> = links.iter().filter_map(|(&ends, lag)| Some((ends, (*lag)?))).collect();
    let mut sentences = Vec::new();
    let mut blame = |subject: String, is_among: &dyn Fn(usize, usize) -> bool| {
        let group: Vec<_> = links.iter().filter(|((from, to), _)| is_among(*from, *to)).collect();
        let lags = group.iter().map(|(_, lag)| **lag).collect::<Option<Vec<_>>>();
        // Two GPUs that lag towards each other do not show which of them is at fault.
        let gpus: BTreeSet<_> = group.iter().flat_map(|((from, to), _)| [from, to]).collect();
        let is_news = group.iter().filter(|(ends, _)| left.contains_key(ends)).count() > 1;
        if let Some(mut lags) = lags.filter(|_| gpus.len() > 2 && is_news) {
            lags.sort_by(f64::total_cmp);
            sentences.push(sentence(&subject, example, lags[lags.len() / 2]));
            left.retain(|&(from, to), _| !is_among(from, to));
        }
    };
    blame("every link".into(), &|_, _| true);
    for (gpu, name) in digest.gpus.iter().enumerate() {
        blame(format!("every link of {name}"), &|from, to| from == gpu || to == gpu);
    }
    for (gpu, name) in digest.gpus.iter().enumerate() {
        blame(format!("every link from {name}"), &|from, _| from == gpu);
        blame(format!("every link into {name}"), &|_, to| to == gpu);
    }
    let single = |((from, to), lag): ((usize, usize), f64)| {
        (lag, sentence(&format!("the link from {} to {}", digest.gpus[from], digest.gpus[to]), example, lag))
    };
    sentences.extend(worst_few(left.into_iter().map(single).collect(), example.case.test));
    sentences
}

/// `every link of 0000:5c:00.0 is 18% below its class`, which is said of bandwidth unless it names another test.
fn sentence(subject: &str, figure: &Judged, lag: f64) -> String {
    let test = Some(figure.case.test).filter(|&test| test != Test::Bandwidth).map(|test| format!(" in {test}"));
    format!("{subject} is {}{}", behind(figure.metric, lag), test.unwrap_or_default())
}

fn behind(metric: Metric, lag: f64) -> String {
    format!("{:.0}% {} its class", lag * 100.0, if metric.more_is_better() { "below" } else { "slower than" })
}

fn explain_others(digest: &Digest, figures: Vec<&Judged>) -> Vec<String> {
    let name = |place: &NodePosition| match *place {
        NodePosition::Gpu(gpu) => digest.gpus[gpu].as_str(),
        NodePosition::Core(_) | NodePosition::Host => "host memory",
    };
    let explain = |figure: &&Judged| {
        let case = figure.case;
        let who = match &case.places[..] {
            [gpu, ..] if case.route == Some(Route::Local) => format!("within {}", name(gpu)),
            [from, to] if matches!(case.test, Test::Bandwidth | Test::Latency) => {
                format!("from {} to {}", name(from), name(to))
            }
            places => format!("among {} GPUs", places.iter().filter(|place| **place != NodePosition::Host).count()),
        };
        let lag = figure.lag?;
        Some((lag, format!("{} {who} is {}", case.test.of_size(case.size_bytes), behind(figure.metric, lag))))
    };
    figures.first().map_or(Vec::new(), |first| worst_few(figures.iter().filter_map(explain).collect(), first.case.test))
}

fn worst_few(mut lags: Vec<(f64, String)>, test: Test) -> Vec<String> {
    lags.sort_by(|one, other| other.0.total_cmp(&one.0));
    lags.dedup_by(|one, other| one.1 == other.1);
    let more = (lags.len() > NAMED).then(|| format!("{test} lags in {} more", lags.len() - NAMED));
    lags.into_iter().take(NAMED).map(|(_, sentence)| sentence).chain(more).collect()
}
