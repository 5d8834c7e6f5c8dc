//! A long run over time: a chart for each kind of case, and for each counter.

use super::facets::Facets;
use super::spread::TimeUnit;
use super::{grouped, heading, parties};
use crate::model::{Document, Endpoint, Metric, Row, Timeline, Trace, Traced};
use crate::render::page::{Block, Curve, Curves, Section, SeriesColor, XAxis};
use crate::render::text::{counted, joined};
use itertools::Itertools;
use std::collections::HashMap;

/// In a chart with more curves than this, only those that varied most have a colour and a name.
const MOST_NAMED: usize = 8;
const NAMED_AMONG_MANY: usize = 3;

pub fn section(document: &Document) -> Option<Section> {
    let timeline = document.endurance.as_ref()?.timeline.as_ref()?;
    let about = match timeline.intervals_per_point {
        1 => "a point is one interval".into(),
        count => format!("a point is the worst of {count} intervals"),
    };
    let charts = cases(document, timeline).into_iter().chain(counters(timeline)).collect_vec();
    (!charts.is_empty()).then(|| Section::new("Over time", about, charts))
}

fn curve(timeline: &Timeline, trace: &Trace, label: String, divisor: f64) -> Curve {
    let points = timeline.seconds.iter().zip(&trace.values).filter_map(|(&at, &value)| Some((at, value? / divisor)));
    Curve { label, series_color: SeriesColor::Auto, points: points.collect() }
}

/// How far a curve's figures lie apart, as a share of the greatest.
fn variation(curve: &Curve) -> f64 {
    let range = curve.points.iter().map(|point| point.1).minmax().into_option();
    range.filter(|&(_, most)| most > 0.0).map_or(0.0, |(least, most)| 1.0 - least / most)
}

fn chart(title: String, logarithmic: bool, mut series: Vec<Curve>) -> Option<Block> {
    if series.len() > MOST_NAMED {
        series.sort_by(|one, other| variation(other).total_cmp(&variation(one)));
        let rest = format!("{} that varied less", counted(series.len() - NAMED_AMONG_MANY, "other"));
        for curve in &mut series[NAMED_AMONG_MANY..] {
            curve.series_color = SeriesColor::Grey;
            curve.label.clone_from(&rest);
        }
    }
    Curves { title, x_axis: XAxis::Time, logarithmic, series }.drawable()
}

/// The pairs of one case share a chart, as do some sizes of one collective.
fn cases(document: &Document, timeline: &Timeline) -> Vec<Block> {
    let rows: HashMap<_, _> = document.results.iter().map(|row| (row.key.canonical(), row)).collect();
    let traced = timeline.traces.iter().filter_map(|trace| match &trace.of {
        Traced::Case { case } => Some((*rows.get(&case.canonical())?, trace)),
        _ => None,
    });
    let traced = traced.collect_vec();
    let mut kinds = grouped(&traced, |(row, _)| {
        (row.test(), row.key.settings(), row.key.size_bytes.filter(|_| !row.test().is_collective()))
    });
    kinds.sort_by_key(|kind| kind[0].0.test());
    let draw = |some: &[&(&Row, &Trace)]| {
        let rows = some.iter().map(|(row, _)| *row).collect_vec();
        let test = rows[0].test();
        let time = TimeUnit::fitting(&rows);
        let (unit, divisor) = match test.metric()? {
            Metric::TimeNs => (time.name, time.ns),
            Metric::GbPerS => ("GB/s", 1.0),
            Metric::SignalsPerS => ("M signals/s", 1e6),
        };
        let facets = Facets::of(document, &rows);
        let who = |row| if test.is_collective() { String::new() } else { parties::who(row) };
        let line = |&&(row, trace): &_| curve(timeline, trace, joined([who(row), facets.label(row)], ", "), divisor);
        let title = joined([format!("{} in {unit}", heading(test)), facets.shared()], " · ");
        chart(title, test.is_collective(), some.iter().map(line).collect())
    };
    let per_chart = |kind: &[&(&Row, &Trace)]| if kind[0].0.test().is_collective() { MOST_NAMED } else { kind.len() };
    kinds.iter().flat_map(|kind| kind.chunks(per_chart(kind))).filter_map(draw).collect()
}

/// A counter or a sensor, of one GPU or of the whole run.
struct Reading<'a> {
    name: String,
    gpu: Option<&'a Endpoint>,
    trace: &'a Trace,
}

impl<'a> Reading<'a> {
    fn of(trace: &'a Trace) -> Option<Self> {
        let (name, gpu) = match &trace.of {
            Traced::Case { .. } => return None,
            Traced::FailedResults => ("Failed results so far".into(), None),
            Traced::Temperature { device } => ("Temperature in °C".into(), Some(device)),
            Traced::Counter { device, counter } => (format!("New {counter}s so far"), Some(device)),
        };
        Some(Self { name, gpu, trace })
    }

    fn is_zero(&self) -> bool {
        self.trace.values.iter().flatten().all(|&value| value == 0.0)
    }
}

/// A chart for each counter or sensor. Counters that stayed at zero share one.
fn counters(timeline: &Timeline) -> Vec<Block> {
    let readings = timeline.traces.iter().filter_map(Reading::of).collect_vec();
    let (level, moved): (Vec<_>, Vec<_>) =
        grouped(&readings, |it| &it.name).into_iter().partition(|alike| alike.iter().all(|it| it.is_zero()));
    let draw = |alike: &Vec<&Reading>| {
        // GPUs whose curves would hide each other share one.
        let values = |it: &Reading| it.trace.values.iter().map(|value| value.map(f64::to_bits)).collect_vec();
        let line = |same: Vec<&Reading>| {
            curve(timeline, same[0].trace, parties::device_list(same.iter().filter_map(|it| it.gpu)), 1.0)
        };
        chart(alike[0].name.clone(), false, grouped(alike.iter().copied(), values).into_iter().map(line).collect())
    };
    let flat = level.iter().map(|alike| Curve {
        series_color: SeriesColor::Grey,
        ..curve(timeline, alike[0].trace, alike[0].name.clone(), 1.0)
    });
    let flat = Curves {
        title: "Counts that stayed at zero".into(),
        x_axis: XAxis::Time,
        logarithmic: false,
        series: flat.collect(),
    };
    moved.iter().filter_map(draw).chain(flat.drawable()).collect()
}
