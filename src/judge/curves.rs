//! A collective's small-message latency, its plateau, and the size at half of that.

use crate::model::{CurveShape, CurveSummary, RateAtSize, Row, TimeAtSize, Trend};
use crate::units::KIB;
use itertools::Itertools;

/// Above this a message's time is no longer mostly latency.
pub const SMALL: u64 = 64 * KIB;
/// A rise of more than this over the last doubling means that the curve has not levelled off.
const RISE: f64 = 0.05;
const FALL: f64 = 0.10;

/// One for each collective that ran at several sizes. Of a size that was measured twice, the first try counts.
pub fn summarise(results: &[Row]) -> Vec<CurveSummary> {
    let rows = results.iter().filter(|row| row.test().is_collective() && !row.key.is_subset);
    let rows = rows.filter(|row| !row.key.spec.is_emulated()).enumerate();
    let sweeps = rows.into_group_map_by(|(_, row)| row.key.without_size());
    let summary = |(case, rows): (_, Vec<(usize, &Row)>)| {
        let sized = rows.into_iter().filter_map(|(_, row)| Some((row.key.size_bytes?, row)));
        let rows: Vec<_> = sized.unique_by(|&(size, _)| size).sorted_by_key(|&(size, _)| size).collect();
        let time = |&(size_bytes, row): &(u64, &Row)| Some(TimeAtSize { size_bytes, ns: row.time_ns()?.typical()? });
        let rate =
            |&(size_bytes, row): &(u64, &Row)| Some(RateAtSize { size_bytes, bus_gb_per_s: row.bus_gb_per_s()? });
        let small_message = rows.iter().find_map(time).filter(|time| time.size_bytes <= SMALL);
        let shape = shape(&rows.iter().filter_map(rate).collect::<Vec<_>>());
        (rows.len() > 1 && (small_message.is_some() || shape.is_some())).then_some(CurveSummary {
            case,
            small_message,
            shape,
        })
    };
    sweeps.into_iter().sorted_by_key(|(_, rows)| rows[0].0).filter_map(summary).collect()
}

/// `rates` rise in size.
fn shape(rates: &[RateAtSize]) -> Option<CurveShape> {
    let last = *rates.last()?;
    let before = rates.iter().rfind(|rate| rate.size_bytes <= last.size_bytes / 2)?;
    let peak = rates.iter().copied().max_by(|a, b| a.bus_gb_per_s.total_cmp(&b.bus_gb_per_s));
    let trend = if last.bus_gb_per_s > before.bus_gb_per_s * (1.0 + RISE) {
        Trend::Rising
    } else if last.bus_gb_per_s < before.bus_gb_per_s * (1.0 - FALL) {
        Trend::Falling
    } else {
        let half = rates.iter().position(|rate| rate.bus_gb_per_s >= last.bus_gb_per_s / 2.0)?;
        Trend::Plateau { half_size_bytes: rates[half].size_bytes, half_at_first_size: half == 0 }
    };
    Some(CurveShape { trend, last, peak: peak.filter(|peak| peak.bus_gb_per_s > last.bus_gb_per_s * (1.0 + FALL)) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape_of(rates: &[f64]) -> Option<String> {
        let point = |(step, &bus_gb_per_s)| RateAtSize { size_bytes: KIB << step, bus_gb_per_s };
        shape(&rates.iter().enumerate().map(point).collect::<Vec<_>>()).map(|shape| shape.to_string())
    }

    #[test]
    fn only_a_level_curve_has_a_plateau() {
        assert_eq!(shape_of(&[10.0, 60.0, 98.0, 100.0]).unwrap(), "plateau 100 GB/s busbw, half of it by 2 KiB");
        assert_eq!(shape_of(&[10.0, 60.0, 100.0]).unwrap(), "still rising: 100 GB/s busbw at 4 KiB");
        assert!(
            shape_of(&[10.0, 100.0, 50.0]).unwrap().starts_with("no plateau: falls to 50.0 GB/s busbw at 4 KiB (peak")
        );
        assert_eq!(shape_of(&[10.0]), None);
    }
}
