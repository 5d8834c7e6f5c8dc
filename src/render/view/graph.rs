//! The devices and what joins them, with trouble marked.

use super::{distinct, paths};
use crate::model::{Document, Endpoint, Row};
use crate::render::page::{Block, Cell, Edge, Graph, Tone};
use crate::render::text::shown;
use std::collections::BTreeMap;

/// Past this the lines are a blur, and the matrices say more.
const MOST_NODES: usize = 32;

pub fn of(document: &Document) -> Option<Block> {
    let devices = Some(&document.devices).filter(|devices| devices.len() <= MOST_NODES)?;
    let ends = |from: &Endpoint, to: &Endpoint| {
        let place = |id| devices.iter().position(|device| &device.id == id);
        let from = place(from)?;
        let to = place(to)?;
        (from != to).then_some([from.min(to), from.max(to)])
    };
    let mut measured: BTreeMap<[usize; 2], Vec<&Row>> = BTreeMap::new();
    for row in &document.results {
        if let Some(ends) = paths::ends(row).and_then(|(from, to)| ends(from, to)) {
            measured.entry(ends).or_default().push(row);
        }
    }
    let linked = document.links.iter().filter_map(|link| ends(&link.from, &link.to));
    let edge = |ends: [usize; 2]| {
        let [a, b] = ends.map(|end| &devices[end].id);
        let links: Vec<_> = [document.link(a, b), document.link(b, a)].into_iter().flatten().collect();
        let rows = measured.get(&ends).map_or(&[][..], Vec::as_slice);
        let kind = match rows.first() {
            Some(row) if links.is_empty() => paths::path(document, row),
            _ => distinct(links.iter().map(|link| paths::link_name(link))).join(" / "),
        };
        let trouble = if rows.iter().any(|row| row.is_failure()) {
            Some(Cell::toned("failed", Tone::Bad))
        } else if rows.iter().any(|row| row.details.lagging) {
            Some(Cell::toned("lags its class", Tone::Doubtful))
        } else {
            links.iter().any(|link| link.peer_access == Some(false)).then(|| Cell::toned("no peer access", Tone::Faint))
        };
        Edge { ends, kind, fabric: links.iter().any(|link| link.class.is_fabric()), trouble }
    };
    let edges: Vec<Edge> = distinct(linked.chain(measured.keys().copied())).into_iter().map(edge).collect();
    let nodes = devices.iter().map(|device| (device.id.to_string(), shown(device.pci.as_ref()))).collect();
    (!edges.is_empty()).then_some(Block::Graph(Graph { nodes, edges }))
}
