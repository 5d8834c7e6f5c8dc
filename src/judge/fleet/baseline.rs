//! What is usual for each case. A figure is set against those of the same GPUs' places and the same kind of link on
//! other nodes, because even links of one class differ by where they sit.

use super::digest::{Build, Digest, Figure, FleetCase, LinkKind, NodePosition};
use crate::model::{FleetClass, Link, Metric, Route};
use std::collections::{BTreeMap, HashMap, HashSet};

/// With this many nodes, their spread says how much healthy ones differ.
const NODES_FOR_A_SPREAD: usize = 8;
/// In median absolute deviations: about four standard deviations.
const OUTLYING: f64 = 6.0;

pub struct Baselines<'a> {
    cases: &'a [FleetCase],
    tolerance: f64,
    usual: HashMap<(usize, Option<LinkKind>), Usual>,
    /// How many nodes have each case.
    holders: Vec<usize>,
    /// For each build, the cases that at least half of its nodes have.
    common: HashMap<&'a Build, Vec<usize>>,
    builds: HashMap<&'a Build, usize>,
}

struct Usual {
    median: f64,
    deviation: f64,
}

/// A figure that had others to be set against.
pub struct Judged<'a> {
    pub case: &'a FleetCase,
    pub metric: Metric,
    /// How far it is on the bad side of the median, as a fraction; `None` where that is within bounds.
    pub lag: Option<f64>,
}

impl<'a> Baselines<'a> {
    pub fn new(digests: &[&'a Digest], cases: &'a [FleetCase], tolerance: f64) -> Self {
        let mut values: HashMap<_, Vec<f64>> = HashMap::new();
        let mut holders = vec![0; cases.len()];
        let mut builds = HashMap::new();
        for digest in digests {
            *builds.entry(&digest.build).or_insert(0) += 1;
            for figure in &digest.figures {
                holders[figure.case] += 1;
                values.entry((figure.case, figure.link)).or_default().extend(figure.value);
            }
        }
        let mut common: HashMap<_, Vec<_>> = HashMap::new();
        for (number, case) in cases.iter().enumerate().filter(|(at, case)| 2 * holders[*at] >= builds[&case.build]) {
            common.entry(&case.build).or_default().push(number);
        }
        let usual = values.into_iter().filter(|(_, values)| values.len() > 1);
        let usual =
            usual.filter_map(|(key, values)| Some((key, Usual::of(values, Metric::for_test(cases[key.0].test)?))));
        Self { cases, tolerance, usual: usual.collect(), holders, common, builds }
    }

    pub fn judge(&self, digest: &Digest) -> Vec<Judged<'a>> {
        let judge = |figure: &Figure| {
            let case = Some(&self.cases[figure.case]).filter(|case| case.is_steady)?;
            let metric = Metric::for_test(case.test)?;
            let usual = self.usual.get(&(figure.case, figure.link))?;
            let behind = (figure.value? - usual.median) * if metric.more_is_better() { -1.0 } else { 1.0 };
            let allowed = ((self.tolerance.max(figure.drift) + 1e-9) * usual.median).max(OUTLYING * usual.deviation);
            Some(Judged { case, metric, lag: (behind > allowed && usual.median > 0.0).then(|| behind / usual.median) })
        };
        digest.figures.iter().filter_map(judge).collect()
    }

    /// Why the node's figures do not show that it is as good as the others.
    pub fn gap(&self, digest: &Digest) -> Option<String> {
        let own: HashSet<_> = digest.figures.iter().map(|figure| figure.case).collect();
        let common = self.common.get(&digest.build).into_iter().flatten();
        let lacking: Vec<_> = common.filter(|case| !own.contains(case)).map(|&case| &self.cases[case]).collect();
        let has_company = self.builds.values().sum::<usize>() > 1;
        if let Some(first) = lacking.iter().min_by_key(|case| (case.test, case.size_bytes)) {
            let such_as = first.test.of_size(first.size_bytes);
            Some(format!("it lacks {} of the results that others have, such as {such_as}", lacking.len()))
        } else if has_company && self.builds[&digest.build] == 1 {
            Some(format!("no other node has {} to set it against", gpus(&digest.build)))
        } else if has_company && !own.is_empty() && own.iter().all(|&case| self.holders[case] == 1) {
            Some("no other node measured the same cases".into())
        } else {
            let is_shared = |figure: &&Figure| figure.value.is_some() && self.holders[figure.case] > 1;
            let shared = digest.figures.iter().filter(is_shared);
            let alone = shared.filter(|figure| !self.usual.contains_key(&(figure.case, figure.link))).count();
            (alone > 0).then(|| format!("{alone} of its results are over a kind of link that no other node has there"))
        }
    }

    /// The figures of all places together, for each case and kind of link.
    pub fn classes(&self, digests: &[&Digest], names: &[&str]) -> Vec<FleetClass> {
        let mut figures: HashMap<_, Vec<(f64, usize)>> = HashMap::new();
        for (node, digest) in digests.iter().enumerate() {
            for figure in digest.figures.iter().filter(|figure| self.cases[figure.case].is_steady) {
                figures.entry((figure.case, figure.link)).or_default().extend(figure.value.zip(Some(node)));
            }
        }
        let mut classes: BTreeMap<_, Vec<(f64, usize)>> = BTreeMap::new();
        for ((case, link), figures) in figures {
            let case = &self.cases[case];
            let key =
                (&case.build.models, case.test, &case.settings, path(case, link), case.size_bytes, name(case, link));
            classes.entry(key).or_default().extend(figures);
        }
        let class = |((_, test, .., name), mut figures): ((_, _, _, _, _, String), Vec<(f64, usize)>)| {
            let metric = Metric::for_test(test)?;
            figures.sort_by(|one, other| best_first(metric, one.0, other.0).then(other.1.cmp(&one.1)));
            let nodes = figures.iter().map(|&(_, node)| node).collect::<HashSet<_>>().len();
            let best = figures.first()?.0;
            let &(worst, node) = figures.last()?;
            let median = figures[(figures.len() - 1) / 2].0;
            Some(FleetClass { name, metric, nodes, median, best, worst, worst_node: names[node].into() })
        };
        classes.into_iter().filter_map(class).collect()
    }
}

impl Usual {
    /// Of two middle values the better is taken: where half of the nodes lag, the other half shows it.
    fn of(mut values: Vec<f64>, metric: Metric) -> Self {
        values.sort_by(|&one, &other| best_first(metric, one, other));
        let middle = (values.len() - 1) / 2;
        let median = values[middle];
        let mut deviations: Vec<_> = values.iter().map(|value| (value - median).abs()).collect();
        deviations.sort_by(f64::total_cmp);
        Self { median, deviation: if values.len() >= NODES_FOR_A_SPREAD { deviations[middle] } else { 0.0 } }
    }
}

fn best_first(metric: Metric, one: f64, other: f64) -> std::cmp::Ordering {
    if metric.more_is_better() { other.total_cmp(&one) } else { one.total_cmp(&other) }
}

fn gpus(build: &Build) -> String {
    format!("{} x {}", build.gpus, if build.models.is_empty() { "GPU" } else { &build.models })
}

fn path(case: &FleetCase, link: Option<LinkKind>) -> String {
    match (&case.places[..], case.route, link) {
        ([NodePosition::Host, ..], ..) => "from host memory".into(),
        ([.., NodePosition::Host], ..) => "to host memory".into(),
        (_, Some(Route::Local), _) => "same GPU, not a link".into(),
        (_, Some(Route::Host), _) => "via host memory".into(),
        (_, _, Some((class, lanes))) => Link::kind_of(class, lanes),
        (places, ..) => format!("{} GPUs", places.iter().collect::<HashSet<_>>().len()),
    }
}

fn name(case: &FleetCase, link: Option<LinkKind>) -> String {
    let settings = case.settings.by_name().into_iter().filter(|(_, value)| value != "false");
    let settings = settings.map(|(name, value)| match value.parse::<f64>() {
        _ if value == "true" => name.replace('_', " "),
        Ok(_) => format!("{name} {value}"),
        Err(_) => value,
    });
    let parts = [case.test.of_size(case.size_bytes), path(case, link)].into_iter().chain(settings);
    parts.chain([gpus(&case.build)]).collect::<Vec<_>>().join(", ")
}
