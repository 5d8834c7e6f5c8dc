//! Figures against size: as charts, and what a curve comes to in words.

use super::facets::Facets;
use super::{Rows, grouped, paths, spread};
use crate::model::{Document, Measurement, Status, Test};
use crate::render::page::{Block, Curve, Curves};
use crate::render::text::{counted, joined};
use crate::units::{self, KIB, three_digits};

/// Above this a message's time is no longer mostly latency.
const SMALL: u64 = 64 * KIB;
/// A change of more than this over the last doubling means that the curve has not levelled off.
const LEVEL: f64 = 0.05;

/// No real figure lies outside this, and no axis could hold one.
const DRAWABLE: std::ops::Range<f64> = 1e-9..1e12;

pub struct Point {
    pub size: u64,
    pub ns: Option<f64>,
    pub gb_per_s: Option<f64>,
}

/// Small-message latency, the plateau and the size at half of it. `points` rise in size.
pub fn summary(points: &[Point], rate_name: &str) -> Vec<String> {
    let smallest = points.iter().find_map(|point| Some((point.size, point.ns?))).filter(|&(size, _)| size <= SMALL);
    let latency =
        smallest.map(|(size, ns)| format!("small-message latency {} at {}", units::time(ns), units::size(size)));
    let rates: Vec<(u64, f64)> = points.iter().filter_map(|point| Some((point.size, point.gb_per_s?))).collect();
    latency.into_iter().chain(shape(&rates, rate_name)).collect()
}

fn shape(rates: &[(u64, f64)], rate_name: &str) -> Option<String> {
    let &(largest, last) = rates.last()?;
    let &(_, before) = rates.iter().rfind(|(size, _)| *size <= largest / 2)?;
    let &(peak_size, peak) = rates.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let at = |rate, size| format!("{} GB/s {rate_name} at {}", three_digits(rate), units::size(size));
    let higher =
        if peak > last * (1.0 + 2.0 * LEVEL) { format!(" (peak {})", at(peak, peak_size)) } else { String::new() };
    if last > before * (1.0 + LEVEL) {
        return Some(format!("still rising: {}{higher}", at(last, largest)));
    }
    if last < before * (1.0 - 2.0 * LEVEL) {
        return Some(format!("no plateau: falls to {}{higher}", at(last, largest)));
    }
    let half = rates.iter().position(|&(_, rate)| rate >= last / 2.0)?;
    let reached = if half == 0 { "already at" } else { "by" };
    let plateau = three_digits(last);
    Some(format!("plateau {plateau} GB/s {rate_name}{higher}, half of it {reached} {}", units::size(rates[half].0)))
}

/// The charts that suit the rows' test, with the curves of each named side laid over one another.
pub fn charts(document: &Document, sides: &[(&str, &Rows)]) -> Vec<Block> {
    let all: Vec<&Measurement> = sides.iter().flat_map(|(_, rows)| rows.iter().copied()).collect();
    let chart = |title: &str, logarithmic, figure: fn(&Measurement) -> Option<f64>| {
        let series: Vec<Curve> = sides.iter().flat_map(|(side, rows)| curves(document, side, rows, figure)).collect();
        (!series.is_empty()).then(|| Block::Curves(Curves { title: title.into(), logarithmic, series }))
    };
    let time = || {
        chart(&format!("{} time in µs", spread::typical_name(&all)), true, |row| Some(spread::typical_ns(row)? / 1e3))
    };
    let charts = match all.first().map(|row| row.test) {
        Some(Test::Latency) => [time(), None],
        Some(Test::Bandwidth) => [chart("GB/s", false, |row| row.gb_per_s), None],
        Some(Test::Collective(_) | Test::Rooted(_)) => [chart("busbw in GB/s", false, |row| row.bus_gb_per_s), time()],
        _ => [None, None],
    };
    charts.into_iter().flatten().collect()
}

/// One curve for each way of measuring and kind of path. Where many pairs share one, it follows their median.
fn curves(document: &Document, side: &str, rows: &Rows, figure: fn(&Measurement) -> Option<f64>) -> Vec<Curve> {
    let facets = Facets::of(document, rows).without("size");
    let one_party = rows.iter().all(|row| row.devices == rows[0].devices);
    let point = |row: &Measurement| {
        row.size_bytes.zip(figure(row)).filter(|&(size, figure)| size > 0 && DRAWABLE.contains(&figure))
    };
    let curve = |parties: &[Vec<&Measurement>]| {
        let mut points: Vec<(u64, f64)> = parties.iter().flatten().filter_map(|row| point(row)).collect();
        points.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let points = points.chunk_by(|a, b| a.0 == b.0).map(|same| same[(same.len() - 1) / 2]).collect();
        let who = match parties {
            _ if one_party => String::new(),
            [only] => paths::who(only[0]),
            many => match paths::each(many[0][0]) {
                Some(each) => format!("{each}, median of {}", many.len()),
                None => format!("median of {}", counted(many.len(), "pair")),
            },
        };
        Curve { label: joined([side, &who, &facets.label(parties[0][0])], ", "), points }
    };
    let measured = rows.iter().copied().filter(|row| row.status == Status::Ok);

    let mut curves = Vec::new();
    for alike in grouped(measured, |row| (&row.settings, paths::path(document, row), paths::each(row))) {
        let parties = grouped(alike.iter().copied(), |row| &row.devices);
        let merge =
            parties.len() > 2 && alike.iter().all(|row| row.devices.len() == 2 || paths::subject(row).is_some());
        curves.extend(parties.chunks(if merge { parties.len() } else { 1 }).map(curve));
    }
    curves.retain(|curve| curve.points.len() > 1);
    curves
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape_of(rates: &[f64]) -> Option<String> {
        shape(&rates.iter().enumerate().map(|(step, &rate)| (KIB << step, rate)).collect::<Vec<_>>(), "busbw")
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
