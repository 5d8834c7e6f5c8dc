//! The devices, and the links between them.

use super::{matrix, paths};
use crate::model::{Document, Link, LinkClass, Pcie};
use crate::render::page::{Block, Cell, Kind, Section, TableOf, Tone};
use crate::render::text::{joined, shown};
use crate::units::{self, GIB};

const DENIED_MARK: &str = "!";

pub fn sections(document: &Document) -> Vec<Section> {
    // Beside results, each matrix carries the link classes itself.
    let topology_only = document.results.is_empty();
    let devices = (!document.devices.is_empty()).then(|| devices(document, topology_only));
    let links = (topology_only && !document.links.is_empty()).then(|| links(document));
    devices.into_iter().chain(links).collect()
}

fn devices(document: &Document, in_full: bool) -> Section {
    // `topo` is asked for these details, so there a narrow screen cuts the table in pieces and drops nothing.
    let spare = |order| if in_full { 0 } else { order };
    let mut table = TableOf::new(&document.devices);
    table.key("", |device| device.id.to_string());
    table.add(Kind::Prose, 0, "name", |device| device.name.clone());
    table.word(0, "PCI address", |device| shown(device.pci.as_ref()));
    table.word(spare(5), "arch", |device| shown(device.architecture.as_ref()));
    table.figure(spare(3), "memory", |device| shown(device.memory_bytes.map(capacity)));
    table.figure(spare(6), "BAR", |device| shown(device.bar_bytes.map(capacity)));
    table.figure(spare(2), "NUMA", |device| shown(device.numa_node));
    table.word(spare(4), "PCIe", |device| shown(device.pcie.map(pcie)));
    table.word(0, "partition", |device| shown(device.partition.as_ref()));
    table.figure(spare(1), "other processes", |device| {
        shown(device.other_processes.filter(|&count| in_full || count > 0))
    });
    if in_full {
        table.word(0, "UUID", |device| shown(device.uuid.as_ref()));
    }
    let mut blocks: Vec<Block> = super::graph::of(document, "").into_iter().chain([table.captioned("")]).collect();
    let environment = document.host.environment.iter().map(|(name, value)| format!("{name}={value}"));
    if !document.host.environment.is_empty() {
        blocks.push(Block::Note(format!("environment: {}", joined(environment, " "))));
    }
    let about = if document.devices.iter().any(|device| device.id.is_gpu()) {
        ""
    } else {
        "CPU cores only; no figure here is a GPU's"
    };
    Section::new("Devices", about, blocks)
}

fn capacity(bytes: u64) -> String {
    if bytes >= 10 * GIB { format!("{:.0} GiB", bytes as f64 / GIB as f64) } else { units::size(bytes) }
}

/// `gen5 x16`, or `gen1 x8 (max gen5 x16)`.
fn pcie(link: Pcie) -> String {
    let name = |generation: Option<u32>, width: Option<u32>| {
        joined([shown(generation.map(|n| format!("gen{n}"))), shown(width.map(|n| format!("x{n}")))], " ")
    };
    let now = name(link.generation, link.width);
    let most = name(link.max_generation, link.max_width);
    if most.is_empty() || most == now { now } else { joined([now, format!("(max {most})")], " ") }
}

fn links(document: &Document) -> Section {
    let denied = |link: &Link| link.peer_access == Some(false) && link.class != LinkClass::Unknown;
    // Some tools say whether there is peer access, and no more.
    let meaning = |link: &Link| match (link.class, link.peer_access) {
        (LinkClass::Unknown, Some(true)) => ("yes".into(), "peer access, over a link of unknown class".into()),
        (LinkClass::Unknown, Some(false)) => ("no".into(), "no peer access".into()),
        _ => (paths::link_code(link), paths::link_name(link)),
    };
    let cell = |link: &Link| {
        let mark = if denied(link) { DENIED_MARK } else { "" };
        let tone = if link.peer_access == Some(false) { Tone::Doubtful } else { Tone::Plain };
        Cell::toned(format!("{mark}{}", meaning(link).0), tone)
    };
    let cells = document.links.iter().map(|link| ((&link.from, &link.to), cell(link))).collect();
    let codes = document.links.iter().map(meaning);
    let mark = document.links.iter().any(denied).then(|| (DENIED_MARK.into(), "the driver denies peer access".into()));
    let mut blocks = vec![matrix::grid(document, String::new(), "from \\ to", &cells)];
    blocks.extend(matrix::legend(codes.chain(mark)));
    Section::new("Links", "class and lanes, as the system reports them; not measured", blocks)
}
