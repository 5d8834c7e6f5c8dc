//! Sorting figures into groups that should be equally fast.

use crate::judge::noise;
use crate::judge::nominal::Nominal;
use crate::model::{AnyDevice, CaseKey, Document, Endpoint, LinkClass, Metric, Parties, Route, Row};
use crate::units::MIB;
use std::collections::{BTreeMap, HashMap};

/// How many times slower than comparable links a link must be to lag. Large copies repeat closely, while latency also
/// depends on where on each chip its ends are.
const BANDWIDTH_TOLERANCE: f64 = 1.25;
const LATENCY_TOLERANCE: f64 = 1.5;
/// A figure this far above its link's nominal rate took a link that we cannot see.
const OVER_NOMINAL: f64 = 1.1;

/// What joins the two ends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Medium {
    Link(LinkClass),
    FromHost,
    ToHost,
}

/// Rows are compared only where all of this is equal.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey<'a> {
    case: CaseKey<AnyDevice>,
    medium: Medium,
    /// The nominal rate, which does not change when a link degrades. If it is unknown, the lanes.
    capacity: Result<u64, Option<u32>>,
    models: [&'a str; 2],
}

/// One direction of one link in one case, over all of its tries. Speeds are as `Row::speed` gives them.
#[derive(Clone)]
pub struct Reading<'a> {
    pub key: &'a CaseKey,
    /// The index of each try among the results.
    pub rows: Vec<usize>,
    /// The best try's.
    pub speed: f64,
    /// What it is judged by. Through host memory that is its fastest sample, since other work there slows the rest.
    pub best: f64,
}

pub struct Group<'a> {
    pub medium: Medium,
    pub readings: Vec<Reading<'a>>,
}

impl Reading<'_> {
    pub fn end(&self, side: usize) -> &Endpoint {
        &self.key.parties[side]
    }

    pub fn metric(&self) -> Metric {
        self.key.test().metric().expect("it has a speed")
    }

    /// Only such a figure can fail a run.
    pub fn is_large_copy(&self) -> bool {
        self.metric() == Metric::GbPerS && self.key.size_bytes.is_none_or(|bytes| bytes >= MIB)
    }

    pub fn lags(&self, usual: f64) -> bool {
        usual / self.best > if self.is_large_copy() { BANDWIDTH_TOLERANCE } else { LATENCY_TOLERANCE }
    }
}

/// `None` unless the row had a link of a known kind to itself. Contended transfers share unevenly even on healthy
/// links.
fn group_key<'a>(document: &'a Document, nominal: &Nominal, row: &Row) -> Option<GroupKey<'a>> {
    let key = &row.key;
    let Parties::Pair([from, to]) = &key.parties else { return None };
    if !key.spec.has_link_to_itself() || key.route == Some(Route::Local) || key.involves_a_core() {
        return None;
    }
    let model = |id: &Endpoint| if id.is_gpu() { document.device(id).map(|gpu| gpu.name.as_str()) } else { Some("") };
    let mut models = [model(from)?, model(to)?];
    models.sort();
    let (medium, lanes) = match (from, to) {
        (Endpoint::HostMemory, _) => (Medium::FromHost, None),
        (_, Endpoint::HostMemory) => (Medium::ToHost, None),
        _ => document.link(from, to).map(|link| (Medium::Link(link.class), link.lanes))?,
    };
    let rate = nominal.between(from, to, key.route);
    let is_known = match medium {
        Medium::Link(LinkClass::Unknown) => false,
        Medium::Link(LinkClass::Xgmi) => lanes.is_some(),
        _ => true,
    };
    let is_plausible = rate.zip(row.gb_per_s()).is_none_or(|(nominal, seen)| seen <= OVER_NOMINAL * nominal);
    let capacity = rate.map(f64::to_bits).ok_or(lanes);
    (is_known && is_plausible).then(|| GroupKey { case: key.anonymous(), medium, capacity, models })
}

pub fn groups(document: &Document) -> Vec<Group<'_>> {
    let nominal = Nominal::of(document);
    let mut groups: BTreeMap<GroupKey, BTreeMap<&Parties, Reading>> = BTreeMap::new();
    for (index, row) in document.results.iter().enumerate() {
        let Some((speed, group_key)) = row.speed().and_then(|speed| Some((speed, group_key(document, &nominal, row)?)))
        else {
            continue;
        };
        let first = Reading { key: &row.key, rows: Vec::new(), speed: 0.0, best: 0.0 };
        let reading = groups.entry(group_key).or_default().entry(&row.key.parties).or_insert(first);
        reading.rows.push(index);
        reading.speed = reading.speed.max(speed);
        reading.best = reading.best.max(noise::undisturbed_speed(row, speed));
    }
    let group = |(group_key, readings): (GroupKey, BTreeMap<_, _>)| Group {
        medium: group_key.medium,
        readings: readings.into_values().collect(),
    };
    groups.into_iter().map(group).collect()
}

/// The usual speed. The median would not do: one bad GPU of three slows four of the six directions.
pub fn upper_quartile(speeds: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut speeds: Vec<_> = speeds.into_iter().collect();
    speeds.sort_by(f64::total_cmp);
    speeds.get(speeds.len() * 3 / 4).copied()
}

/// Each reading, with the usual speed of the others.
pub fn against_the_rest<'a, 'b>(readings: &[&'b Reading<'a>]) -> Vec<(&'b Reading<'a>, f64)> {
    let mut sorted = readings.to_vec();
    sorted.sort_by(|one, other| one.speed.total_cmp(&other.speed));
    let quartile = sorted.len().saturating_sub(1) * 3 / 4;
    let usual = |(place, &reading)| Some((reading, sorted.get(quartile + usize::from(place <= quartile))?.speed));
    sorted.iter().enumerate().filter_map(usual).collect()
}

/// For each row's index, the fraction by which its speed is below that of comparable links.
pub fn shortfalls(document: &Document) -> HashMap<usize, f64> {
    let mut shortfalls = HashMap::new();
    for group in groups(document) {
        for (reading, usual) in against_the_rest(&group.readings.iter().collect::<Vec<_>>()) {
            let shortfall = |&index: &usize| Some((index, (1.0 - document.results[index].speed()? / usual).max(0.0)));
            shortfalls.extend(reading.rows.iter().filter_map(shortfall));
        }
    }
    shortfalls
}
