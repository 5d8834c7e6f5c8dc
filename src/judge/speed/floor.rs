//! Finds links below half of their nominal rate. This needs no other link to compare with.

use super::comparable::{Group, Medium, Reading};
use crate::judge::nominal::Nominal;
use crate::model::{Access, Document, Endpoint, LinkClass, Route, Vendor};
use itertools::Itertools;
use std::collections::BTreeMap;

/// Healthy links reach 60 to 90%.
const FLOOR: f64 = 0.5;
/// For one direction of a host link whose other direction is good. Some processors take writes much more slowly.
const FLOOR_OF_ONE_DIRECTION: f64 = 0.25;

pub struct BelowFloor<'a> {
    /// Every large copy that crossed it alone, the fastest first.
    pub readings: Vec<Reading<'a>>,
    pub nominal: f64,
}

impl BelowFloor<'_> {
    /// Whether both a copy engine and a kernel were tried. Either alone may be unable to saturate a good link.
    pub fn has_both_engines(&self) -> bool {
        !self.readings.iter().map(|reading| reading.key.spec.bandwidth().map(|spec| spec.engine)).all_equal()
    }
}

/// Whether the nominal rate applies. Through a root complex, and for reads over PCIe, good hardware can be far below
/// it.
fn is_held_to_nominal(medium: Medium, reading: &Reading) -> bool {
    let Some(spec) = reading.key.spec.bandwidth().filter(|spec| spec.both_ways != Some(true)) else { return false };
    let is_direct = reading.key.route == Some(Route::Peer);
    reading.is_large_copy()
        && match medium {
            Medium::FromHost | Medium::ToHost => true,
            Medium::Link(LinkClass::PcieSwitch) => is_direct && spec.access != Some(Access::Read),
            Medium::Link(class) => is_direct && class.is_fabric(),
        }
}

/// The rate in GB/s, after subtracting the longest plausible start-up time of a copy.
fn streaming_rate(reading: &Reading) -> f64 {
    let is_amd = reading.key.parties.iter().any(|end| end.vendor() == Some(Vendor::Hip));
    let start_ns = if is_amd { 20_000.0 } else { 5_000.0 };
    reading
        .key
        .size_bytes
        .map_or(reading.best, |bytes| bytes as f64 / (bytes as f64 / reading.best - start_ns).max(1.0))
}

pub fn below<'a>(document: &'a Document, groups: &[Group<'a>]) -> Vec<BelowFloor<'a>> {
    let mut by_link: BTreeMap<[&Endpoint; 2], Vec<Reading>> = BTreeMap::new();
    for group in groups {
        for reading in group.readings.iter().filter(|reading| is_held_to_nominal(group.medium, reading)) {
            let ends = &reading.key.parties;
            by_link.entry([&ends[0], &ends[1]]).or_default().push(reading.clone());
        }
    }
    let nominal = Nominal::of(document);
    let share = |ends @ [from, to]: [&Endpoint; 2]| {
        let readings = by_link.get(&ends)?;
        let nominal = nominal.between(from, to, readings[0].key.route)?;
        Some((readings.iter().map(streaming_rate).fold(0.0, f64::max) / nominal, nominal))
    };
    let judge = |(&[from, to], readings): (&[&Endpoint; 2], &Vec<Reading<'a>>)| {
        let (own, nominal) = share([from, to])?;
        let is_host_link = from.is_host_memory() || to.is_host_memory();
        let is_sound_back = is_host_link && share([to, from]).is_some_and(|(back, _)| back >= FLOOR);
        let readings = readings.iter().cloned().sorted_by(|one, other| other.speed.total_cmp(&one.speed)).collect();
        (own < if is_sound_back { FLOOR_OF_ONE_DIRECTION } else { FLOOR }).then_some(BelowFloor { readings, nominal })
    };
    by_link.iter().filter_map(judge).collect()
}
