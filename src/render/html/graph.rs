//! A machine in levels: each part is a box as wide as the GPUs that it serves.

use super::charts::{color, legend};
use super::tone;
use crate::alike::distinct;
use crate::render::page::{Edge, Graph, Part, PartKind};
use crate::render::text::{joined, printable};
use maud::{Markup, html};

/// The room of one GPU, and of one level.
const SLOT: usize = 112;
const LEVEL: usize = 72;
const MARGIN: usize = 9;
const BOX_HEIGHT: usize = 36;
/// Places in the palette. Warm colours are kept for trouble.
const COOL_COLORS: [usize; 4] = [0, 2, 4, 6];
const GREY: &str = "#8a94a3";

fn left(part: &Part) -> usize {
    part.slots.start * SLOT + MARGIN
}

fn right(part: &Part) -> usize {
    part.slots.end * SLOT - MARGIN
}

fn middle(part: &Part) -> usize {
    (left(part) + right(part)) / 2
}

fn top(part: &Part) -> usize {
    2 + part.level * LEVEL
}

fn bottom(part: &Part) -> usize {
    top(part) + BOX_HEIGHT
}

/// An edge's SVG path, and its lowest point.
struct EdgePath {
    path: String,
    lowest: usize,
    label_at: (usize, usize),
}

/// Straight down between levels, across between processors, and in an arc below two GPUs.
fn edge_path(graph: &Graph, edge: &Edge) -> EdgePath {
    let mut ends = edge.ends.map(|end| &graph.parts[end]);
    ends.sort_by_key(|part| (part.level, part.slots.start));
    let [one, other] = ends;
    if one.level < other.level {
        let x = middle(if one.slots.len() < other.slots.len() { one } else { other });
        let path = format!("M{x} {}V{}", bottom(one), top(other));
        return EdgePath { path, lowest: top(other), label_at: (x + 5, top(other) - 13) };
    }
    if one.kind != PartKind::Gpu {
        let y = top(one) + BOX_HEIGHT / 2;
        return EdgePath { path: format!("M{} {y}H{}", right(one), left(other)), lowest: y, label_at: (0, 0) };
    }
    // Longer arcs start nearer the middle of their boxes, so that no two cross there.
    let span = other.slots.start - one.slots.start;
    let inset = 40usize.saturating_sub(5 * span);
    let [from, to] = [middle(one) + inset, middle(other) - inset];
    let y = bottom(one);
    let has_switch_below = graph.parts.iter().any(|part| part.kind == PartKind::Nvswitch);
    let reach = (10 + 18 * span).min(if has_switch_below { LEVEL - BOX_HEIGHT } else { usize::MAX });
    let dip = y + reach;
    EdgePath {
        path: format!("M{from} {y}C{from} {dip} {to} {dip} {to} {y}"),
        lowest: y + reach * 3 / 4,
        label_at: (0, 0),
    }
}

pub fn draw(graph: &Graph) -> Markup {
    let width = graph.parts.iter().map(|part| part.slots.end).max().unwrap_or(1) * SLOT;
    let lowest = graph.edges.iter().map(|edge| edge_path(graph, edge).lowest).chain(graph.parts.iter().map(bottom));
    let height = lowest.max().unwrap_or(0) + 4;
    let fabrics = distinct(graph.edges.iter().filter(|edge| edge.fabric).map(|edge| &edge.kind));
    let mut edges: Vec<&Edge> = graph.edges.iter().collect();
    edges.sort_by_key(|edge| (edge.trouble.is_some(), edge.fabric, name(edge)));
    let stroke = |edge: &Edge, path: &str| {
        let kind = fabrics.iter().position(|kind| **kind == edge.kind);
        line(edge, kind.map_or(GREY.into(), |kind| color(COOL_COLORS[kind % COOL_COLORS.len()])), path)
    };
    let mut keys = edges.clone();
    keys.dedup_by_key(|edge| name(edge));
    html! {
        figure.graph {
            @if !graph.caption.is_empty() { figcaption { (printable(&graph.caption)) } }
            svg viewBox=(format!("0 0 {width} {height}"))
                style=(format!("width:{width}px")) role="img" aria-label="topology" {
                @for edge in &edges {
                    @let EdgePath { path, label_at: (x, y), .. } = edge_path(graph, edge);
                    (stroke(edge, &path))
                    @if !edge.label.is_empty() { text.label x=(x) y=(y) { (printable(&edge.label)) } }
                }
                @for one in &graph.parts { (part(one)) }
            }
            (legend(keys.iter().map(|edge| (stroke(edge, "M0 4H26"), name(edge)))))
        }
    }
}

fn name(edge: &Edge) -> String {
    joined([edge.kind.as_str(), edge.trouble.as_ref().map_or("", |trouble| &trouble.text)], ": ")
}

/// Trouble is dashed as well as coloured.
fn line(edge: &Edge, color: String, path: &str) -> Markup {
    let trouble = edge.trouble.as_ref().map(|trouble| tone(trouble.tone));
    let width = if edge.fabric || trouble.is_some() { 2.5 } else { 1.5 };
    html! {
        path d=(path) class=[trouble] fill="none" stroke=(color) stroke-dasharray=[trouble.map(|_| "6 3")]
            stroke-width=(width) { title { (printable(&name(edge))) } }
    }
}

fn part(part: &Part) -> Markup {
    let kind = match part.kind {
        PartKind::Processor => "processor",
        PartKind::Switch => "switch",
        PartKind::Gpu => "gpu",
        PartKind::Nvswitch => "nvswitch",
    };
    let trouble = part.trouble.as_ref();
    let title = joined([part.title.as_str(), trouble.map_or("", |trouble| &trouble.text)], " ");
    html! {
        g class=(joined([kind, trouble.map_or("", |trouble| tone(trouble.tone))], " ")) {
            rect x=(left(part)) y=(top(part)) width=(right(part) - left(part)) height=(BOX_HEIGHT) rx="6" {}
            text x=(middle(part)) y=(top(part) + if part.detail.is_empty() { 23 } else { 16 }) { (printable(&title)) }
            text x=(middle(part)) y=(top(part) + 29) { (printable(&part.detail)) }
        }
    }
}
