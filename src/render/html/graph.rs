//! Devices around a ring, joined by their links.

use super::charts::{color, legend};
use super::tone;
use crate::render::page::{Edge, Graph, Tone};
use crate::render::text::{joined, printable};
use crate::render::view::distinct;
use maud::{Markup, html};
use std::f64::consts::{PI, TAU};

const NODE_WIDTH: f64 = 96.0;
const NODE_HEIGHT: f64 = 38.0;
const WIDTH: f64 = 680.0;
/// Places in the palette. Warm colours are kept for trouble.
const COOL_COLORS: [usize; 5] = [0, 2, 5, 4, 3];

pub fn draw(graph: &Graph) -> Markup {
    let count = graph.nodes.len() as f64;
    let radius = (NODE_WIDTH * 0.62 / (PI / count).sin()).max(150.0);
    let place = |node: usize| {
        // Starts at the upper left, and puts two devices side by side.
        let angle = TAU * (node as f64 - 0.5) / count - PI / 2.0;
        ((1.4 * radius * angle.cos()).round(), (radius * angle.sin()).round())
    };
    let heights = || (0..graph.nodes.len()).map(|node| place(node).1);
    let top = heights().fold(0.0, f64::min) - NODE_HEIGHT;
    let bottom = heights().fold(0.0, f64::max) + NODE_HEIGHT;
    let width = WIDTH.max(2.8 * radius + NODE_WIDTH + 8.0);
    let kinds = distinct(graph.edges.iter().map(|edge| &edge.kind));
    let mut edges: Vec<&Edge> = graph.edges.iter().collect();
    edges.sort_by_key(|edge| (edge.trouble.is_some(), edge.fabric));
    let stroke = |edge: &Edge, (x1, y1), (x2, y2)| {
        let kind = kinds.iter().position(|kind| **kind == edge.kind).unwrap_or(0);
        line(edge, color(COOL_COLORS[kind % COOL_COLORS.len()]), [x1, y1, x2, y2])
    };
    let mut keys = edges.clone();
    keys.sort_by_key(|edge| (edge.trouble.is_some(), name(edge)));
    keys.dedup_by_key(|edge| name(edge));
    html! {
        figure.graph {
            svg viewBox=(format!("{} {top} {width} {}", -width / 2.0, bottom - top)) role="img" aria-label="topology" {
                @for edge in &edges { (stroke(edge, place(edge.ends[0]), place(edge.ends[1]))) }
                @for (index, (id, detail)) in graph.nodes.iter().enumerate() { (node(place(index), id, detail)) }
            }
            (legend(keys.iter().map(|edge| (stroke(edge, (0.0, 4.0), (26.0, 4.0)), name(edge)))))
        }
    }
}

fn name(edge: &Edge) -> String {
    joined([edge.kind.as_str(), edge.trouble.as_ref().map_or("", |trouble| &trouble.text)], ", ")
}

fn line(edge: &Edge, color: String, [x1, y1, x2, y2]: [f64; 4]) -> Markup {
    let trouble = edge.trouble.as_ref().map(|trouble| trouble.tone);
    // Trouble is dashed as well as coloured; a mere lack of peer access keeps the colour of its class.
    let (class, dashes) = match trouble {
        None => (None, None),
        Some(Tone::Faint) => (None, Some("2 3")),
        Some(trouble) => (Some(tone(trouble)), Some("7 4")),
    };
    html! {
        line x1=(x1) y1=(y1) x2=(x2) y2=(y2) class=[class] stroke=(color) stroke-dasharray=[dashes]
            stroke-width=(if edge.fabric { 3.0 } else { 1.2 }) { title { (printable(&name(edge))) } }
    }
}

fn node((x, y): (f64, f64), id: &str, detail: &str) -> Markup {
    html! {
        g {
            rect x=(x - NODE_WIDTH / 2.0) y=(y - NODE_HEIGHT / 2.0) width=(NODE_WIDTH) height=(NODE_HEIGHT) rx="6" {}
            text x=(x) y=(y + if detail.is_empty() { 4.0 } else { -2.0 }) { (printable(id)) }
            text x=(x) y=(y + 12.0) { (printable(detail)) }
        }
    }
}
