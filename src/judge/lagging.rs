//! Links that are slower than others which should be their equals.

use crate::model::{
    AnyDevice, CaseKey, Document, Facts, Finding, FindingKind, LinkClass, LinkKind, Metric, Parties, Route, Row,
    Severity,
};
use crate::units::MIB;
use std::collections::{BTreeMap, HashMap};

/// How many times slower than its equals a link must be. Large copies repeat closely, while a time that is mostly
/// latency also depends on where on the chips its two ends sit.
const BANDWIDTH_TOLERANCE: f64 = 1.25;
const LATENCY_TOLERANCE: f64 = 1.5;

/// Rows are compared only where all of this is equal.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likeness<'a> {
    case: CaseKey<AnyDevice>,
    link: LinkKind,
    models: [&'a str; 2],
}

/// One row against its equals. Speeds are as `Row::speed` gives them.
struct Standing {
    index: usize,
    link: LinkKind,
    speed: f64,
    usual: f64,
}

fn standings(document: &Document) -> Vec<Standing> {
    let mut groups: BTreeMap<Likeness, Vec<(usize, f64)>> = BTreeMap::new();
    for (index, row) in document.results.iter().enumerate() {
        if let Some((likeness, speed)) = likeness(document, row).zip(row.speed()) {
            groups.entry(likeness).or_default().push((index, speed));
        }
    }
    let parties = |index: usize| &document.results[index].key.parties;
    let standing = |link, group: &[(usize, f64)], (index, speed)| {
        let others = group.iter().filter(|&&(other, _)| parties(other) != parties(index));
        Some(Standing { index, link, speed, usual: upper_quartile(others.map(|&(_, speed)| speed).collect())? })
    };
    let of_group = |(likeness, group): (&Likeness, &Vec<_>)| -> Vec<_> {
        group.iter().filter_map(|&member| standing(likeness.link, group, member)).collect()
    };
    groups.iter().flat_map(of_group).collect()
}

fn laggards(document: &Document) -> Vec<Standing> {
    let mut all = standings(document);
    all.retain(|standing| standing.usual / standing.speed > tolerance(&document.results[standing.index]));
    all
}

/// By a row's index, the fraction by which its speed is below that of its equals.
pub fn shortfalls(document: &Document) -> HashMap<usize, f64> {
    standings(document).iter().map(|row| (row.index, (1.0 - row.speed / row.usual).max(0.0))).collect()
}

/// One finding for each direction of a link and each test in which it lags, about its worst row.
fn findings(document: &Document) -> Vec<Finding> {
    let mut laggards = laggards(document);
    laggards.sort_by(|one, other| (other.usual / other.speed).total_cmp(&(one.usual / one.speed)));
    let mut worst = BTreeMap::new();
    for standing in laggards {
        let row = &document.results[standing.index];
        worst.entry((row.test(), &row.key.parties)).or_insert_with(|| finding(row, &standing));
    }
    worst.into_values().collect()
}

/// Replaces the findings on lagging links with those that the results so far call for.
pub fn update_findings(document: &mut Document) {
    document.findings.retain(|finding| finding.kind() != FindingKind::LaggingLink);
    document.findings.extend(findings(document));
}

/// Marks the figures that lag, on the links that have a finding. A link's other figures stay unmarked.
pub(super) fn mark_rows(document: &mut Document) {
    document.results.iter_mut().for_each(|row| row.details.lagging = false);
    let findings = document.findings.iter().filter(|finding| finding.kind() == FindingKind::LaggingLink);
    let links: Vec<_> = findings.map(|finding| &finding.devices[..]).collect();
    if links.is_empty() {
        return;
    }
    for Standing { index, .. } in laggards(document) {
        let row = &mut document.results[index];
        row.details.lagging = links.contains(&&*row.key.parties);
    }
}

/// `None` unless the row had one link of a known kind to itself: contended links share unevenly when healthy too.
fn likeness<'a>(document: &'a Document, row: &Row) -> Option<Likeness<'a>> {
    let Parties::Pair([from, to]) = &row.key.parties else { return None };
    let link = document.link(from, to)?.kind();
    let model = |id| document.device(id).filter(|device| device.id.is_gpu()).map(|device| device.name.as_str());
    let mut models = [model(from)?, model(to)?];
    models.sort();
    let is_known = link.class != LinkClass::Unknown && (link.lanes.is_some() || !link.class.is_fabric());
    let is_of_the_link = row.key.spec.has_link_to_itself() && row.key.route != Some(Route::Local);
    (is_known && is_of_the_link).then(|| Likeness { case: row.key.anonymous(), link, models })
}

fn tolerance(row: &Row) -> f64 {
    let large_copy = row.test().metric() == Some(Metric::GbPerS) && row.key.size_bytes.is_none_or(|bytes| bytes >= MIB);
    if large_copy { BANDWIDTH_TOLERANCE } else { LATENCY_TOLERANCE }
}

/// Not the median: one bad GPU of three slows four of the six directions.
fn upper_quartile(mut speeds: Vec<f64>) -> Option<f64> {
    speeds.sort_by(f64::total_cmp);
    speeds.get(speeds.len() * 3 / 4).copied()
}

fn finding(row: &Row, standing: &Standing) -> Finding {
    let metric = row.test().metric().expect("it has a speed");
    let [figure, usual] = [standing.speed, standing.usual].map(|speed| metric.speed(speed));
    let facts = Facts::LaggingLink { case: row.key.clone(), link: standing.link, metric, figure, usual };
    Finding::new(Severity::Suspicion, facts).about(row.key.parties.iter())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{BandwidthSpec, Device, Endpoint, Engine, Figures, Link, Pattern, Source, Spec, Timing, Vendor};

    /// Every ordered pair of `gpus` on NVLink, with the lanes and the GB/s that `link` gives it.
    fn measured(gpus: usize, link: impl Fn(usize, usize) -> (u32, f64)) -> Document {
        let mut document = Document::new(Source::this_program());
        let id = |gpu| Endpoint::new(Vendor::Cuda, gpu as u32);
        document.devices = (0..gpus).map(|gpu| Device::new(id(gpu))).collect();
        for (from, to) in (0..gpus * gpus).map(|cell| (cell / gpus, cell % gpus)).filter(|(from, to)| from != to) {
            let (lanes, rate) = link(from, to);
            let class = LinkClass::Nvlink;
            document.links.push(Link { from: id(from), to: id(to), class, lanes: Some(lanes), peer_access: None });
            let pair = vec![id(from), id(to)];
            let size = Some(64 * MIB);
            let key = CaseKey::new(Spec::Bandwidth(BandwidthSpec::default()), pair, Some(Route::Peer), size);
            document.results.push(Row::new(key, Ok(Figures { gb_per_s: Some(rate), ..Figures::default() })));
        }
        document
    }

    fn one_slow_direction() -> Document {
        measured(4, |from, to| (18, if (from, to) == (2, 1) { 250.0 } else { 370.0 + from as f64 }))
    }

    #[test]
    fn the_slow_direction_alone_is_named_with_both_figures() {
        let [finding] = &findings(&one_slow_direction())[..] else { panic!("expected one finding") };
        assert_eq!(finding.devices, ["cuda:2", "cuda:1"].map(Endpoint::from));
        let expected = "bandwidth from cuda:2 to cuda:1 is 250 GB/s, against 373 GB/s on other nvlink x18 links";
        assert_eq!(finding.to_string(), expected);
    }

    #[test]
    fn only_the_figure_that_lags_is_marked() {
        let mut document = one_slow_direction();
        let by_kernel = Spec::Bandwidth(BandwidthSpec { engine: Some(Engine::Kernel), ..Default::default() });
        document.results.iter_mut().for_each(|row| row.key.spec = by_kernel.clone());
        document.results.extend(measured(4, |_, _| (18, 370.0)).results);
        update_findings(&mut document);
        mark_rows(&mut document);
        let marked: Vec<_> = document.results.iter().filter(|row| row.details.lagging).map(Row::gb_per_s).collect();
        assert_eq!(marked, [Some(250.0)]);
    }

    #[test]
    fn a_healthy_link_of_12_lanes_is_not_held_to_those_of_18() {
        assert_eq!(findings(&measured(4, |from, to| if from + to == 1 { (12, 250.0) } else { (18, 370.0) })), []);
    }

    #[test]
    fn one_bad_gpu_of_three_is_found_though_most_links_are_its() {
        let found = findings(&measured(3, |from, to| (6, if from == 2 || to == 2 { 60.0 } else { 130.0 })));
        assert_eq!(found.iter().filter(|finding| finding.devices.contains(&"cuda:2".into())).count(), 4);
        assert_eq!(found.len(), 4);
    }

    #[test]
    fn latency_lags_when_it_is_longer() {
        let mut document = measured(3, |from, to| (18, if (from, to) == (0, 2) { 2000.0 } else { 900.0 }));
        for row in &mut document.results {
            let time_ns = Some(Timing { p50: row.gb_per_s(), ..Timing::default() });
            row.key.spec = Spec::Latency(Default::default());
            row.result = Ok(Figures { time_ns, ..Figures::default() });
        }
        let messages: Vec<_> = findings(&document).into_iter().map(|finding| finding.to_string()).collect();
        assert_eq!(messages, ["latency from cuda:0 to cuda:2 is 2.00 µs, against 900 ns on other nvlink x18 links"]);
    }

    #[test]
    fn rows_that_are_not_alike_or_not_of_a_link_are_not_compared() {
        let changes: [fn(&mut Document); 5] = [
            |document| document.results[7].key.size_bytes = Some(MIB),
            |document| {
                document.results[7].key.spec =
                    Spec::Bandwidth(BandwidthSpec { both_ways: Some(true), ..Default::default() })
            },
            |document| document.results.iter_mut().for_each(|row| row.key.route = Some(Route::Local)),
            |document| {
                document.results.iter_mut().for_each(|row| {
                    row.key.spec =
                        Spec::Bandwidth(BandwidthSpec { pattern: Some(Pattern::AllToAll), ..Default::default() })
                })
            },
            |document| document.links.iter_mut().for_each(|link| link.class = LinkClass::Unknown),
        ];
        for change in changes {
            let mut document = one_slow_direction();
            change(&mut document);
            assert_eq!(findings(&document), []);
        }
    }
}
