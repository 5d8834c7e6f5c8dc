//! Histograms, tail curves and figures against size or time, as inline SVG. Labels from files stay outside it, in HTML.

use super::axis::Axis;
use super::tone;
use crate::render::bins::Bins;
use crate::render::page::{Bars, Curve, Curves, Distribution, Distributions, Drawing, SeriesColor, XAxis};
use crate::render::text::printable;
use crate::units;
use itertools::Itertools;
use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;
use std::ops::Range;

const SIZE: (u32, u32) = (540, 250);
const BARS: usize = 60;
/// Told apart with any colour vision, and free of the red that marks a failure.
const PALETTE: [RGBColor; 8] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(60, 60, 60),
    RGBColor(93, 58, 155),
    RGBColor(153, 153, 51),
];
const GREY: RGBColor = RGBColor(176, 184, 196);
/// Keeps the file small; the tables and the JSON have the rest.
const MOST_SERIES: usize = 3 * PALETTE.len();

pub fn color(index: usize) -> String {
    css(PALETTE[index % PALETTE.len()])
}

fn css(RGBColor(red, green, blue): RGBColor) -> String {
    format!("rgb({red} {green} {blue})")
}

pub fn legend(keys: impl Iterator<Item = (Markup, String)>) -> Markup {
    html! {
        ul.legend { @for (stroke, label) in keys.filter(|(_, label)| !label.is_empty()) {
            li { svg viewBox="0 0 26 8" { (stroke) } (printable(&label)) }
        } }
    }
}

pub fn distributions(all: &Distributions) -> Markup {
    let series = &all.series[..all.series.len().min(MOST_SERIES)];
    let together = if all.drawing == Drawing::Overlaid { PALETTE.len() } else { 1 };
    html! {
        @for (index, some) in series.chunks(together).enumerate() { (histogram(some, index * together)) }
        @for some in series.chunks(PALETTE.len()) { (tails(some)) }
        (left_out(all.series.len()))
    }
}

pub fn curves(all: &Curves) -> Markup {
    if all.x_axis == XAxis::Time {
        return against_time(all);
    }
    let series = &all.series[..all.series.len().min(MOST_SERIES)];
    html! {
        @for some in series.chunks(PALETTE.len()) { (against_size(all, some)) }
        (left_out(all.series.len()))
    }
}

/// They wrap like words, so that each keeps its name however many there are.
pub fn bars(all: &Bars) -> Markup {
    html! {
        figure.nodes {
            figcaption { (printable(&all.title)) }
            ol { @for bar in &all.bars {
                li class=(tone(bar.tone)) style=(format!("--share:{:.3}", bar.share.unwrap_or(0.0).clamp(0.0, 1.2))) {
                    div { span { (bar.share.map_or("×".into(), |share| format!("{:.0}", 100.0 * share))) } }
                    b { (printable(&bar.name)) }
                }
            } }
        }
    }
}

fn left_out(count: usize) -> Markup {
    html! { @if count > MOST_SERIES { p.faint { (count - MOST_SERIES) " more are not drawn." } } }
}

fn histogram(series: &[Distribution], first_color: usize) -> Markup {
    let all: Vec<Bins> = series.iter().map(|one| Bins::among(one, series, BARS)).collect();
    let outline = |bins: &Bins| {
        let top =
            |(bar, &count): (usize, &u64)| [bar, bar + 1].map(|edge| (bins.ns_at(edge as f64), bins.percent(count)));
        let tops = bins.counts.iter().enumerate().flat_map(top);
        [(bins.ns_at(0.0), 0.0)].into_iter().chain(tops).chain([(bins.ns_at(bins.counts.len() as f64), 0.0)]).collect()
    };
    let line = |(one, bins): (&Distribution, _)| Curve {
        label: one.label.clone(),
        series_color: one.series_color,
        points: outline(bins),
    };
    let lines: Vec<Curve> = series.iter().zip(&all).map(line).collect();
    let x = Axis::linear(extent(&lines, |point| point.0), time_label);
    let y = Axis::linear(0.0..extent(&lines, |point| point.1).end * 1.05, |share| format!("{}%", plain(share)));
    figure("Share of samples by time, up to p99", &lines, [x, y], Mark::Area, first_color)
}

/// Each step to the right is ten times rarer. A curve ends where its samples run out.
fn tails(series: &[Distribution]) -> Markup {
    let curve = |one: &Distribution| {
        let last = (one.merged.samples.count() as f64).log10();
        let nines = (0..=100).map(|step| last * f64::from(step) / 100.0);
        let mut points: Vec<_> =
            nines.map(|nines| (nines, one.merged.samples.quantile_ns(1.0 - 10f64.powf(-nines)))).collect();
        points.push((last, one.merged.samples.quantile_ns(1.0)));
        Curve { label: one.label.clone(), series_color: one.series_color, points }
    };
    let lines: Vec<Curve> = series.iter().map(curve).collect();
    let most = extent(&lines, |point| point.0).end.max(1.0);
    let percentile =
        |nines: f64| format!("p{:.*}", (nines as usize).saturating_sub(2), 100.0 - 100.0 * 10f64.powf(-nines));
    let x = Axis {
        range: 0.0..most,
        ticks: (0..=most as u32).map(f64::from).collect(),
        logarithmic: false,
        label: percentile,
    };
    let times = extent(&lines, |point| point.1);
    let y = if times.end > 10.0 * times.start && times.start > 0.0 {
        Axis::logarithmic(times, time_label)
    } else {
        Axis::linear(0.0..times.end * 1.05, time_label)
    };
    figure("Tail: time by percentile", &lines, [x, y], Mark::Line, 0)
}

fn against_size(all: &Curves, lines: &[Curve]) -> Markup {
    let sizes = extent(lines, |point| point.0);
    let first = sizes.start.log2().floor() as i32;
    let last = sizes.end.log2().ceil() as i32;
    let ticks = (first..=last).step_by((last - first) as usize / 7 + 1).map(|power| 2f64.powi(power)).collect();
    let x =
        Axis { range: 2f64.powi(first)..sizes.end, ticks, logarithmic: true, label: |size| units::size(size as u64) };
    figure(&format!("{} by size", all.title), lines, [x, figure_axis(all, lines)], Mark::Dots, 0)
}

fn against_time(all: &Curves) -> Markup {
    const ROUND_SECONDS: [f64; 16] =
        [1., 2., 5., 10., 30., 60., 120., 300., 600., 1800., 3600., 7200., 14400., 21600., 43200., 86400.];
    let end = extent(&all.series, |point| point.0).end.max(1.0);
    let days = (end / 6.0 / 86400.0).ceil() * 86400.0;
    let step = ROUND_SECONDS.into_iter().find(|step| end / step <= 6.0).unwrap_or(days);
    let ticks = (0..=(end / step) as u32).map(|tick| f64::from(tick) * step).collect();
    let label = |seconds: f64| units::duration(std::time::Duration::from_secs(seconds as u64));
    let x = Axis { range: 0.0..end, ticks, logarithmic: false, label };
    let mark = if all.series.iter().any(|line| line.points.len() == 1) { Mark::Dots } else { Mark::Line };
    figure(&all.title, &all.series, [x, figure_axis(all, &all.series)], mark, 0)
}

fn figure_axis(all: &Curves, lines: &[Curve]) -> Axis {
    let figures = extent(lines, |point| point.1);
    let top = if figures.end > 0.0 { figures.end * 1.05 } else { 5.0 };
    if all.logarithmic { Axis::logarithmic(figures, plain) } else { Axis::linear(0.0..top, plain) }
}

fn extent(lines: &[Curve], coordinate: fn(&(f64, f64)) -> f64) -> Range<f64> {
    let values = || lines.iter().flat_map(|line| &line.points).map(coordinate);
    values().fold(f64::INFINITY, f64::min)..values().fold(0.0, f64::max)
}

fn plain(value: f64) -> String {
    ((value * 1e6).round() / 1e6).to_string()
}

/// Unlike `units::time`, with every digit: the ticks of a narrow histogram differ only in the fourth.
fn time_label(ns: f64) -> String {
    let (scale, unit) = [(1e6, "ms"), (1e3, "µs")].into_iter().find(|&(scale, _)| ns >= scale).unwrap_or((1.0, "ns"));
    format!("{} {unit}", plain(ns / scale))
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Line,
    Dots,
    Area,
}

fn figure(title: &str, lines: &[Curve], axes: [Axis; 2], mark: Mark, first_color: usize) -> Markup {
    let series_color = |(index, line): (usize, &Curve)| match line.series_color {
        SeriesColor::Auto => PALETTE[(first_color + index) % PALETTE.len()],
        SeriesColor::Fixed(index) => PALETTE[index % PALETTE.len()],
        SeriesColor::Grey => GREY,
    };
    let colored: Vec<(&Curve, RGBColor)> = lines.iter().zip(lines.iter().enumerate().map(series_color)).collect();
    let mut svg = String::new();
    plot(&mut svg, &colored, axes, mark).expect("drawing in memory cannot fail");
    let key = |&(line, color): &(&Curve, RGBColor)| {
        (html! { line x2="26" y1="4" y2="4" stroke=(css(color)) stroke-width="3" {} }, line.label.clone())
    };
    let keys = colored.iter().unique_by(|(line, color)| (&line.label, color.rgb())).map(key);
    html! { figure { figcaption { (printable(title)) } (PreEscaped(svg)) (legend(keys)) } }
}

fn plot(
    svg: &mut String,
    lines: &[(&Curve, RGBColor)],
    [x, y]: [Axis; 2],
    mark: Mark,
) -> Result<(), Box<dyn std::error::Error>> {
    let area = SVGBackend::with_string(svg, SIZE).into_drawing_area();
    let x_label = x.label;
    let y_label = y.label;
    let mut frame = ChartBuilder::on(&area);
    let mut chart =
        frame.margin(8).margin_right(30).x_label_area_size(24).y_label_area_size(58).build_cartesian_2d(x, y)?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.08))
        .axis_style(BLACK.mix(0.4))
        .label_style(("sans-serif", 14))
        .x_label_formatter(&|value| x_label(*value))
        .y_label_formatter(&|value| y_label(*value))
        .draw()?;
    for (Curve { points, .. }, color) in lines.iter().sorted_by_key(|(line, _)| line.series_color != SeriesColor::Grey)
    {
        if mark == Mark::Area {
            chart.draw_series([Polygon::new(points.clone(), color.mix(0.25))])?;
        }
        let line = LineSeries::new(points.iter().copied(), color.filled().stroke_width(2));
        chart.draw_series(line.point_size(if mark == Mark::Dots { 3 } else { 0 }))?;
    }
    Ok(area.present()?)
}
