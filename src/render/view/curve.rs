//! Figures against size, as charts.

use super::facets::{FacetName, Facets};
use super::{RowSet, grouped, parties, paths, spread};
use crate::model::{Document, Row, Test};
use crate::render::page::{Block, Curve, Curves, SeriesColor, XAxis};
use crate::render::text::{counted, joined};
use itertools::Itertools;

/// The charts that suit the rows' test, with the curves of each named side laid over one another.
pub fn charts(document: &Document, sides: &[(&str, &RowSet)]) -> Vec<Block> {
    let all: Vec<&Row> = sides.iter().flat_map(|(_, rows)| rows.iter().copied()).collect();
    // A curve needs two sizes. Most large results have one, for thousands of pairs.
    if all.iter().map(|row| row.key.size_bytes).all_equal() {
        return Vec::new();
    }
    let chart = |title: &str, logarithmic, figure: fn(&Row) -> Option<f64>| {
        let series: Vec<Curve> = sides.iter().flat_map(|(side, rows)| curves(document, side, rows, figure)).collect();
        Curves { title: title.into(), x_axis: XAxis::Size, logarithmic, series }.drawable()
    };
    let time = || {
        chart(&format!("{} time in µs", spread::typical_name(&all)), true, |row| Some(spread::typical_ns(row)? / 1e3))
    };
    let charts = match all.first().map(|row| row.test()) {
        Some(Test::Latency) => [time(), None],
        Some(Test::Bandwidth) => [chart("GB/s", false, |row| row.gb_per_s()), None],
        Some(Test::Collective(_)) => [chart("busbw in GB/s", false, |row| row.bus_gb_per_s()), time()],
        _ => [None, None],
    };
    charts.into_iter().flatten().collect()
}

/// One curve for each way of measuring and kind of path. Where many pairs share one, it follows their median.
fn curves(document: &Document, side: &str, rows: &RowSet, figure: fn(&Row) -> Option<f64>) -> Vec<Curve> {
    let facets = Facets::of(document, rows).without(FacetName::Size);
    let one_party = rows.iter().all(|row| row.key.parties == rows[0].key.parties);
    let point = |row: &Row| Some((row.key.size_bytes? as f64, figure(row)?));
    let curve = |parties: &[Vec<&Row>]| {
        let mut points: Vec<(f64, f64)> = parties.iter().flatten().filter_map(|row| point(row)).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let points = points.chunk_by(|a, b| a.0 == b.0).map(|same| same[(same.len() - 1) / 2]).collect();
        let who = match parties {
            _ if one_party => String::new(),
            [only] => parties::who(only[0]),
            many => match parties::each(many[0][0]) {
                Some(each) => format!("{each}, median of {}", many.len()),
                None => format!("median of {}", counted(many.len(), "pair")),
            },
        };
        Curve {
            label: joined([side, &who, &facets.label(parties[0][0])], ", "),
            series_color: SeriesColor::Auto,
            points,
        }
    };
    let measured = rows.iter().copied().filter(|row| row.result.is_ok());

    let mut curves = Vec::new();
    for alike in grouped(measured, |row| (row.key.settings(), paths::path(document, row), parties::each(row))) {
        let parties = grouped(alike.iter().copied(), |row| &row.key.parties);
        let merge =
            parties.len() > 2 && alike.iter().all(|row| row.key.parties.len() == 2 || parties::subject(row).is_some());
        curves.extend(parties.chunks(if merge { parties.len() } else { 1 }).map(curve));
    }
    curves
}
