//! The devices, and the links between them, and the NICs.

use super::{matrix, parties, paths};
use crate::model::{Device, Document, Link, LinkClass, Nic, Pcie, PortState};
use crate::render::page::{Block, Cell, Kind, Section, TableBuilder, Tone};
use crate::render::text::{joined, or_blank};
use crate::units::{self, GIB};
use itertools::Itertools;

const DENIED_MARK: &str = "!";

pub fn sections(document: &Document) -> Vec<Section> {
    // Beside results, each matrix carries the link classes itself.
    let topology_only = document.results.is_empty();
    let devices = (!document.devices.is_empty()).then(|| devices(document, topology_only));
    let links = (topology_only && !document.links.is_empty()).then(|| links(document));
    let nics = (topology_only && !document.host.nics.is_empty()).then(|| nics(document));
    devices.into_iter().chain(links).chain(nics).collect()
}

/// A column: its place among those that a narrow screen drops, its title, its kind, and a device's entry.
type Fact = (u8, &'static str, Kind, fn(&Device) -> String);

const FACTS: [Fact; 9] = [
    (0, "name", Kind::Prose, |device| device.name.clone()),
    (0, "PCI address", Kind::Word, |device| or_blank(device.pci.as_ref())),
    (5, "arch", Kind::Word, |device| or_blank(device.architecture.as_ref())),
    (3, "memory", Kind::Figure, |device| or_blank(device.memory_bytes.map(capacity))),
    (6, "BAR", Kind::Figure, |device| or_blank(device.bar_bytes.map(capacity))),
    (2, "NUMA", Kind::Figure, |device| or_blank(device.numa_node)),
    (4, "PCIe", Kind::Word, |device| or_blank(device.pcie.map(pcie))),
    (0, "partition", Kind::Word, |device| or_blank(device.partition.as_ref())),
    (1, "other processes", Kind::Figure, |device| or_blank(device.other_processes.filter(|&count| count > 0))),
];
/// Only where the devices themselves were asked for.
const IDENTITY: [Fact; 3] = [
    (0, "UUID", Kind::Word, |device| or_blank(device.uuid.as_ref())),
    (0, "serial number", Kind::Word, |device| or_blank(device.serial.as_ref())),
    (0, "VBIOS", Kind::Word, |device| or_blank(device.vbios.as_ref())),
];

fn devices(document: &Document, in_full: bool) -> Section {
    let all = &document.devices;
    let mut table = TableBuilder::new(all);
    let mut common = Vec::new();
    table.key("", |device| device.id.to_string());
    for &(drop_order, title, kind, entry) in FACTS.iter().chain(IDENTITY.iter().filter(|_| in_full)) {
        match all.iter().map(entry).all_equal_value() {
            Ok(same) if same.is_empty() => {}
            Ok(same) if all.len() > 1 && kind == Kind::Prose => common.push(format!("{} × {same}", all.len())),
            Ok(same) if all.len() > 1 => common.push(format!("{title} {same}")),
            // In full, a narrow screen cuts the table in pieces and drops nothing.
            _ => table.add(kind, if in_full { 0 } else { drop_order }, title, entry),
        }
    }
    let table = table.captioned(joined(common, " · "));
    let mut blocks: Vec<Block> = super::graph::of(document, "").into_iter().chain([table]).collect();
    blocks.extend(environment(document));
    let about = if document.devices.iter().any(|device| device.id.is_gpu()) {
        ""
    } else {
        "CPU cores only; no GPU was measured"
    };
    Section::new("Devices", about, blocks)
}

/// The recorded environment variables, if any were set.
pub fn environment(document: &Document) -> Option<Block> {
    let variables = document.host.environment.iter().map(|(name, value)| format!("{name}={value}")).join(" ");
    (!variables.is_empty()).then(|| Block::Note(format!("environment: {variables}")))
}

/// `gen5 x16`, or as much of that as is known.
pub fn pcie_name(generation: Option<u32>, width: Option<u32>) -> String {
    generation.map(|number| format!("gen{number}")).into_iter().chain(width.map(|lanes| format!("x{lanes}"))).join(" ")
}

fn capacity(bytes: u64) -> String {
    if bytes >= 10 * GIB { format!("{:.0} GiB", bytes as f64 / GIB as f64) } else { units::size(bytes) }
}

/// `gen5 x16`, or `gen1 x8 (max gen5 x16)`.
fn pcie(link: Pcie) -> String {
    let now = pcie_name(link.generation, link.width);
    let most = pcie_name(link.max_generation, link.max_width);
    if most.is_empty() || most == now { now } else { joined([now, format!("(max {most})")], " ") }
}

fn nics(document: &Document) -> Section {
    let nearest_to = |nic: &Nic| {
        let path_of =
            |gpu: &Device| gpu.nic.as_ref().filter(|nearest| nearest.label() == nic.label()).map(|it| it.path);
        let by_path = document.devices.iter().filter_map(|gpu| Some((path_of(gpu)?, &gpu.id))).into_group_map();
        by_path.into_iter().sorted().map(|(path, gpus)| format!("{} ({path})", parties::device_list(gpus))).join(", ")
    };
    let tone = |nic: &Nic| if nic.state == PortState::Active { Tone::Plain } else { Tone::Doubtful };
    let mut table = TableBuilder::new(&document.host.nics);
    table.key("", Nic::label);
    table.word(0, "state", |nic| Cell::toned(nic.state, tone(nic)));
    table.figure(0, "rate", |nic| or_blank(nic.gbit_per_s.map(|rate| format!("{rate} Gb/s"))));
    table.word(0, "link layer", |nic| or_blank(nic.link_layer.as_ref()));
    table.word(0, "PCI address", |nic| or_blank(nic.pci.as_ref()));
    table.figure(0, "NUMA", |nic| or_blank(nic.numa_node));
    table.word(0, "PCIe", |nic| or_blank(nic.pcie.map(pcie)));
    table.word(0, "nearest to", nearest_to);
    Section::new("RDMA NICs", "as the system reports them; not measured", vec![table.captioned("")])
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
    let mut blocks = vec![matrix::grid(&document.devices, String::new(), &cells)];
    blocks.extend(matrix::legend(codes.chain(mark)));
    Section::new("Links", "class and lanes, as the system reports them; not measured", blocks)
}
