//! Links that are slower than others which should be their equals.

use crate::model::{Document, Finding, Link, LinkClass, Measurement, Metric, Route, Settings, Severity, Status, Test};
use crate::units::MIB;
use std::collections::{BTreeMap, HashMap};

/// How many times slower than its equals a link must be. Large copies repeat closely, while a time that is mostly
/// latency also depends on where on the chips its two ends sit.
const BANDWIDTH_TOLERANCE: f64 = 1.25;
const LATENCY_TOLERANCE: f64 = 1.5;

/// Rows may be set against each other only where all of this is equal.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Likeness<'a> {
    test: Test,
    route: Option<Route>,
    size_bytes: Option<u64>,
    settings: &'a Settings,
    class: LinkClass,
    lanes: Option<u32>,
    models: [&'a str; 2],
}

/// Each row that has equals: its index, its speed and theirs.
fn comparisons(document: &Document) -> Vec<(usize, f64, f64)> {
    let mut groups: BTreeMap<Likeness, Vec<(usize, f64)>> = BTreeMap::new();
    for (index, row) in document.results.iter().enumerate() {
        if let Some((likeness, speed)) = likeness(document, row).zip(speed(row)) {
            groups.entry(likeness).or_default().push((index, speed));
        }
    }
    let devices = |index: usize| &document.results[index].devices;
    let compare = |group: &[(usize, f64)], (index, speed)| {
        let others = group.iter().filter(|&&(other, _)| devices(other) != devices(index));
        Some((index, speed, upper_quartile(others.map(|&(_, speed)| speed).collect())?))
    };
    groups.values().flat_map(|group| group.iter().filter_map(|&member| compare(group, member))).collect()
}

/// By a row's index, the fraction by which its speed is below that of its equals.
pub fn shortfalls(document: &Document) -> HashMap<usize, f64> {
    comparisons(document).into_iter().map(|(index, speed, usual)| (index, (1.0 - speed / usual).max(0.0))).collect()
}

/// One finding for each direction of a link and each test in which it lags, about its worst row.
pub fn findings(document: &Document) -> Vec<Finding> {
    let mut worst: BTreeMap<_, (f64, Finding)> = BTreeMap::new();
    for (index, speed, usual) in comparisons(document) {
        let row = &document.results[index];
        let key = (row.test, &row.devices);
        let lag = usual / speed;
        if lag > worst.get(&key).map_or(0.0, |known| known.0).max(tolerance(row))
            && let Some(likeness) = likeness(document, row)
        {
            worst.insert(key, (lag, finding(row, &likeness, speed, usual)));
        }
    }
    worst.into_values().map(|(_, finding)| finding).collect()
}

/// `None` unless the row had one link of a known kind to itself: contended links share unevenly when healthy too.
fn likeness<'a>(document: &'a Document, row: &'a Measurement) -> Option<Likeness<'a>> {
    let [from, to] = &row.devices[..] else { return None };
    let link = document.link(from, to)?;
    let model = |id| document.device(id).filter(|device| device.is_gpu()).map(|device| device.name.as_str());
    let mut models = [model(from)?, model(to)?];
    models.sort();
    let known = link.class != LinkClass::Unknown && (link.lanes.is_some() || !link.class.is_fabric());
    let alone = row.settings.has_link_to_itself();
    let Measurement { test, route, size_bytes, ref settings, status, .. } = *row;
    let likeness = Likeness { test, route, size_bytes, settings, class: link.class, lanes: link.lanes, models };
    (known && alone && status == Status::Ok && route != Some(Route::Local)).then_some(likeness)
}

/// Greater is better. A collective has none, since it is not of one link.
fn speed(row: &Measurement) -> Option<f64> {
    let metric = Metric::for_test(row.test).filter(|_| !row.test.is_collective())?;
    Some(metric.speed(metric.of(row)?)).filter(|speed| speed.is_finite() && *speed > 0.0)
}

fn tolerance(row: &Measurement) -> f64 {
    let large_copy = row.test == Test::Bandwidth && row.size_bytes.is_none_or(|bytes| bytes >= MIB);
    if large_copy { BANDWIDTH_TOLERANCE } else { LATENCY_TOLERANCE }
}

/// Not the median: one bad GPU of three slows four of the six directions.
fn upper_quartile(mut speeds: Vec<f64>) -> Option<f64> {
    speeds.sort_by(f64::total_cmp);
    speeds.get(speeds.len() * 3 / 4).copied()
}

fn finding(row: &Measurement, likeness: &Likeness, speed: f64, usual: f64) -> Finding {
    let metric = Metric::for_test(row.test).expect("it has a speed");
    let [own, usual] = [speed, usual].map(|speed| metric.text(metric.speed(speed)));
    let pair = row.devices.join(" to ");
    let kind = Link::kind_of(likeness.class, likeness.lanes);
    let message = format!("{} from {pair} is {own}, against {usual} on other {kind} links", row.test);
    Finding::new(Finding::LAGGING_LINK, Severity::Suspicion, message).about(&row.devices).advising(
        "measure again on an idle machine; if it stays, see `p2pbench topo` and reseat the card or its bridge",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Device, Pattern, Source, Timing};

    /// Every ordered pair of `gpus` on NVLink, with the lanes and the GB/s that `link` gives it.
    fn measured(gpus: usize, link: impl Fn(usize, usize) -> (u32, f64)) -> Document {
        let mut document = Document::new(Source::this_program());
        let id = |gpu| format!("cuda:{gpu}");
        document.devices = (0..gpus).map(|gpu| Device { id: id(gpu), ..Device::default() }).collect();
        for (from, to) in (0..gpus * gpus).map(|cell| (cell / gpus, cell % gpus)).filter(|(from, to)| from != to) {
            let (lanes, rate) = link(from, to);
            let class = LinkClass::Nvlink;
            document.links.push(Link { from: id(from), to: id(to), class, lanes: Some(lanes), peer_access: None });
            let pair = vec![id(from), id(to)];
            let size = Some(64 * MIB);
            let row = Measurement::new(Test::Bandwidth, pair, Some(Route::Peer), size, Settings::default());
            document.results.push(Measurement { gb_per_s: Some(rate), ..row });
        }
        document
    }

    fn one_slow_direction() -> Document {
        measured(4, |from, to| (18, if (from, to) == (2, 1) { 250.0 } else { 370.0 + from as f64 }))
    }

    #[test]
    fn the_slow_direction_alone_is_named_with_both_figures() {
        let [finding] = &findings(&one_slow_direction())[..] else { panic!("expected one finding") };
        assert_eq!(finding.devices, ["cuda:2", "cuda:1"]);
        let expected = "bandwidth from cuda:2 to cuda:1 is 250 GB/s, against 373 GB/s on other nvlink x18 links";
        assert_eq!(finding.message, expected);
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
            (row.test, row.time_ns) = (Test::Latency, Some(Timing { p50: row.gb_per_s.take(), ..Timing::default() }));
        }
        let messages: Vec<_> = findings(&document).into_iter().map(|finding| finding.message).collect();
        assert_eq!(messages, ["latency from cuda:0 to cuda:2 is 2.00 µs, against 900 ns on other nvlink x18 links"]);
    }

    #[test]
    fn rows_that_are_not_alike_or_not_of_a_link_are_not_compared() {
        let changes: [fn(&mut Document); 5] = [
            |document| document.results[7].size_bytes = Some(MIB),
            |document| document.results[7].settings.both_ways = Some(true),
            |document| document.results.iter_mut().for_each(|row| row.route = Some(Route::Local)),
            |document| document.results.iter_mut().for_each(|row| row.settings.pattern = Some(Pattern::AllToAll)),
            |document| document.links.iter_mut().for_each(|link| link.class = LinkClass::Unknown),
        ];
        for change in changes {
            let mut document = one_slow_direction();
            change(&mut document);
            assert_eq!(findings(&document), []);
        }
    }
}
