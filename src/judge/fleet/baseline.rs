//! The fleet's usual figure for each case. A figure is compared only with those of the same GPU positions and kind of
//! link on other nodes, because even links of one class differ by position.

use super::digest::{Digest, Figure, FleetCase};
use crate::judge::noise;
use crate::model::{ClassKey, FleetClass, GpuConfig, Lag, LinkKind, Metric, Problem};
use std::collections::{BTreeMap, HashMap, HashSet};

/// From this many nodes on, the fleet's own spread widens the tolerance.
const NODES_FOR_A_SPREAD: usize = 8;
/// In median absolute deviations: about four standard deviations.
const OUTLYING: f64 = 6.0;

/// Which of all the results' figures is the usual one.
#[derive(Clone, Copy)]
pub enum Reference {
    Median,
    /// For results between pairs of hosts, where a few slow hosts make most results slow.
    UpperQuartile,
}

pub struct Baselines<'a> {
    cases: &'a [FleetCase],
    tolerance: f64,
    usual: HashMap<(usize, Option<LinkKind>), Baseline>,
    /// How many nodes have each case.
    nodes_with_case: Vec<usize>,
    /// For each build, the cases that at least half of its nodes have.
    common: HashMap<&'a GpuConfig, Vec<usize>>,
    configs: HashMap<&'a GpuConfig, usize>,
}

struct Baseline {
    value: f64,
    deviation: f64,
}

/// A figure that could be compared with other nodes' figures.
pub struct ComparedFigure<'a> {
    pub case: &'a FleetCase,
    pub figure: &'a Figure,
    /// The fleet's figure, by its [`Reference`].
    pub usual: f64,
    /// `None` where it is within bounds.
    pub lag: Option<Lag>,
}

impl ComparedFigure<'_> {
    /// Its speed as a fraction of the fleet's.
    pub fn share(&self) -> Option<f64> {
        let metric = self.case.key.test().metric()?;
        Some(metric.speed(self.figure.value?) / metric.speed(self.usual)).filter(|share| share.is_finite())
    }
}

impl<'a> Baselines<'a> {
    pub fn new(digests: &[&'a Digest], cases: &'a [FleetCase], tolerance: f64, reference: Reference) -> Self {
        let mut values: HashMap<_, Vec<f64>> = HashMap::new();
        let mut nodes_with_case = vec![0; cases.len()];
        let mut configs = HashMap::new();
        for digest in digests {
            *configs.entry(&digest.config).or_insert(0) += 1;
            for figure in &digest.figures {
                nodes_with_case[figure.case] += 1;
                values.entry((figure.case, figure.link)).or_default().extend(figure.value);
            }
        }
        let mut common: HashMap<_, Vec<_>> = HashMap::new();
        // `cases` also has those of stale results, whose build no node in `digests` need have.
        let is_common =
            |at: usize| configs.get(&cases[at].config).is_some_and(|&nodes| 2 * nodes_with_case[at] >= nodes);
        for (number, case) in cases.iter().enumerate().filter(|&(at, _)| is_common(at)) {
            common.entry(&case.config).or_default().push(number);
        }
        let usual = values.into_iter().filter(|(_, values)| values.len() > 1);
        let metric = |case: usize| cases[case].key.test().metric();
        let usual = usual.filter_map(|(key, values)| Some((key, Baseline::of(values, metric(key.0)?, reference))));
        Self { cases, tolerance, usual: usual.collect(), nodes_with_case, common, configs }
    }

    pub fn case(&self, figure: &Figure) -> &'a FleetCase {
        &self.cases[figure.case]
    }

    pub fn judge(&self, digest: &'a Digest) -> Vec<ComparedFigure<'a>> {
        let judge = |figure: &'a Figure| {
            let case = self.case(figure);
            let metric = case.key.test().metric()?;
            let usual = self.usual.get(&(figure.case, figure.link))?;
            let behind = (figure.value? - usual.value) * if metric.more_is_better() { -1.0 } else { 1.0 };
            let most = if metric.more_is_better() { 1.0 - noise::MOST.recip() } else { noise::MOST - 1.0 };
            let noise = if case.is_steady { figure.drift.max(OUTLYING * usual.deviation / usual.value) } else { most };
            let allowed = (self.tolerance + 1e-9).max(noise.min(most - 1e-9)) * usual.value;
            let lag = (behind > allowed && usual.value > 0.0).then_some(Lag { own: figure.value?, usual: usual.value });
            (case.is_steady || lag.is_some()).then_some(ComparedFigure { case, figure, usual: usual.value, lag })
        };
        digest.figures.iter().filter_map(judge).collect()
    }

    /// Why the node cannot be fully compared: it lacks results, or no other node is like it.
    pub fn gap(&self, digest: &Digest) -> Option<Problem> {
        let own: HashSet<_> = digest.figures.iter().map(|figure| figure.case).collect();
        let common = self.common.get(&digest.config).into_iter().flatten();
        let lacking: Vec<_> = common.filter(|case| !own.contains(case)).map(|&case| &self.cases[case]).collect();
        let has_others = self.configs.values().sum::<usize>() > 1;
        if let Some(first) = lacking.iter().min_by_key(|case| (case.key.test(), case.key.size_bytes)) {
            Some(Problem::LacksResults {
                count: lacking.len(),
                test: first.key.test(),
                size_bytes: first.key.size_bytes,
            })
        } else if has_others && self.configs[&digest.config] == 1 {
            Some(Problem::NoOtherWithItsGpus(digest.config.clone()))
        } else if has_others && !own.is_empty() && own.iter().all(|&case| self.nodes_with_case[case] == 1) {
            Some(Problem::NoSharedCase)
        } else {
            let is_shared = |figure: &&Figure| figure.value.is_some() && self.nodes_with_case[figure.case] > 1;
            let shared = digest.figures.iter().filter(is_shared);
            let alone = shared.filter(|figure| !self.usual.contains_key(&(figure.case, figure.link))).count();
            (alone > 0).then_some(Problem::NoOtherWithItsLinks { results: alone })
        }
    }

    /// The figures of all positions together, for each case and kind of link.
    pub fn classes(&self, digests: &[&Digest], names: &[&str]) -> Vec<FleetClass> {
        let mut figures: HashMap<_, Vec<(f64, usize)>> = HashMap::new();
        for (node, digest) in digests.iter().enumerate() {
            for figure in digest.figures.iter().filter(|figure| self.cases[figure.case].is_steady) {
                figures.entry((figure.case, figure.link)).or_default().extend(figure.value.zip(Some(node)));
            }
        }
        let mut classes: BTreeMap<_, Vec<(f64, usize)>> = BTreeMap::new();
        for ((case, link), figures) in figures {
            classes.entry(self.cases[case].class(link)).or_default().extend(figures);
        }
        let class = |(key, mut figures): (ClassKey, Vec<(f64, usize)>)| {
            let metric = key.case.test.metric()?;
            figures.sort_by(|one, other| best_first(metric, one.0, other.0).then(other.1.cmp(&one.1)));
            let nodes = figures.iter().map(|&(_, node)| node).collect::<HashSet<_>>().len();
            let best = figures.first()?.0;
            let &(worst, node) = figures.last()?;
            let median = figures[(figures.len() - 1) / 2].0;
            Some(FleetClass { key, metric, nodes, median, best, worst, worst_node: names[node].into() })
        };
        classes.into_iter().filter_map(class).collect()
    }
}

impl Baseline {
    /// Of two middle values, takes the better. If exactly half of the nodes are slow, they are then measured against
    /// the good half.
    fn of(mut values: Vec<f64>, metric: Metric, reference: Reference) -> Self {
        values.sort_by(|&one, &other| best_first(metric, one, other));
        // The quartile of the deviations is about half of their median, so it is doubled.
        let (place, scale) = match reference {
            Reference::Median => ((values.len() - 1) / 2, 1.0),
            Reference::UpperQuartile => ((values.len() - 1) / 4, 2.0),
        };
        let usual = values[place];
        let mut deviations: Vec<_> = values.iter().map(|value| (value - usual).abs()).collect();
        deviations.sort_by(f64::total_cmp);
        Self {
            value: usual,
            deviation: if values.len() >= NODES_FOR_A_SPREAD { scale * deviations[place] } else { 0.0 },
        }
    }
}

fn best_first(metric: Metric, one: f64, other: f64) -> std::cmp::Ordering {
    if metric.more_is_better() { other.total_cmp(&one) } else { one.total_cmp(&other) }
}
