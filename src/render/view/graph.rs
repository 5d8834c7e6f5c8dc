//! A machine as it is built: processors, PCIe switches, GPUs, NVSwitches and bridges, with trouble marked.

use super::{parties, paths};
use crate::model::{Branch, Device, Document, Endpoint, LinkClass, Root, RootPlace, Row, Wiring};
use crate::render::page::{Block, Cell, Edge, Graph, Part, PartKind, Tone};
use crate::render::text::{joined, or_blank};
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap};

/// Past this the boxes cannot be read, and the matrices say more.
const MOST_GPUS: usize = 32;
const PCIE: &str = "PCIe";

/// `None` where the result says nothing of what joins its GPUs.
pub fn of(document: &Document, caption: &str) -> Option<Block> {
    let gpus = document.gpus();
    let is_known =
        document.links.iter().any(|link| link.class != LinkClass::Unknown) || gpus.iter().any(|gpu| gpu.pcie.is_some());
    if !is_known || !(1..=MOST_GPUS).contains(&gpus.len()) {
        return None;
    }
    let wiring = Wiring::of(document);
    let mut builder = GraphBuilder { troubles: Troubles::of(document), ..GraphBuilder::default() };
    builder.add_roots(&wiring.roots);
    builder.add_fabric(&wiring);
    let denied = document.links.iter().filter(|link| link.peer_access == Some(false)).count();
    let note = match denied {
        0 => String::new(),
        _ if denied == document.links.len() => "no peer access".into(),
        _ => format!("no peer access for {denied} of {} ordered pairs", document.links.len()),
    };
    Some(Block::Graph(Graph { caption: joined([caption, &note], " · "), parts: builder.parts, edges: builder.edges }))
}

fn trouble(rows: &[&Row]) -> Option<Cell> {
    if rows.iter().any(|row| row.is_failure()) {
        Some(Cell::toned("failed", Tone::Bad))
    } else {
        rows.iter().any(|row| row.details.lagging).then(|| Cell::toned("slow", Tone::Doubtful))
    }
}

#[derive(Default)]
struct Troubles<'a> {
    /// A GPU that fails or is slow with all of its peers is marked in place of those pairs.
    gpus: HashMap<&'a Endpoint, Cell>,
    pairs: BTreeMap<[&'a Endpoint; 2], Cell>,
    host_links: HashMap<&'a Endpoint, Cell>,
}

impl<'a> Troubles<'a> {
    fn of(document: &'a Document) -> Self {
        let between_gpus = document.results.iter().filter(|row| row.key.parties.iter().all(Endpoint::is_gpu));
        let by_pair = between_gpus
            .filter(|row| !row.test().is_collective())
            .filter_map(|row| parties::ends(row).map(|(from, to)| ([from.min(to), from.max(to)], row)))
            .into_group_map();
        let troubled = by_pair.iter().filter_map(|(&ends, rows)| Some((ends, trouble(rows)?)));
        let mut pairs: BTreeMap<_, _> = troubled.collect();
        let at_fault = |gpu: &'a Device| {
            let own = by_pair.keys().filter(|ends| ends.contains(&&gpu.id)).map(|ends| pairs.get(ends));
            let own = own.collect::<Option<Vec<_>>>().filter(|own| own.len() > 1)?;
            Some((&gpu.id, own.into_iter().max_by_key(|cell| cell.tone == Tone::Bad)?.clone()))
        };
        let gpus: HashMap<_, _> = document.gpus().into_iter().filter_map(at_fault).collect();
        pairs.retain(|ends, _| !ends.iter().any(|end| gpus.contains_key(end)));
        let with_host = document.results.iter().filter(|row| row.key.parties.contains(&Endpoint::HostMemory));
        let by_gpu = with_host.filter_map(|row| Some((parties::subject(row)?, row))).into_group_map();
        let host_links = by_gpu.into_iter().filter_map(|(gpu, rows)| Some((gpu, trouble(&rows)?))).collect();
        Self { gpus, pairs, host_links }
    }
}

#[derive(Default)]
struct GraphBuilder<'a> {
    troubles: Troubles<'a>,
    parts: Vec<Part>,
    edges: Vec<Edge>,
    /// Each GPU's index among the parts.
    gpus: HashMap<&'a Endpoint, usize>,
    gpu_level: usize,
}

fn depth(branches: &[Branch]) -> usize {
    let below = |branch: &Branch| if let Branch::Switch { branches, .. } = branch { 1 + depth(branches) } else { 0 };
    branches.iter().map(below).max().unwrap_or(0)
}

/// Such as `gen5 x16`. An idle link's own generation is lower.
fn pcie_label(gpu: &Device) -> String {
    let pcie = gpu.pcie.unwrap_or_default();
    super::machine::pcie_name(pcie.best_generation(), pcie.width)
}

fn edge(ends: [usize; 2], kind: &str) -> Edge {
    Edge { ends, kind: kind.into(), label: String::new(), fabric: false, trouble: None }
}

impl<'a> GraphBuilder<'a> {
    /// Adds a part in the next free GPU slot, and gives its index.
    fn add(&mut self, kind: PartKind, level: usize, title: String, detail: String) -> usize {
        let slot = self.gpus.len();
        self.parts.push(Part { kind, title, detail, level, slots: slot..slot + 1, trouble: None });
        self.parts.len() - 1
    }

    fn add_roots(&mut self, roots: &[Root<'a>]) {
        self.gpu_level = 1 + roots.iter().map(|root| depth(&root.branches)).max().unwrap_or(0);
        let mut previous = None;
        for root in roots {
            let title = match root.place {
                RootPlace::Socket(number) => format!("socket {number}"),
                RootPlace::NumaNode(number) => format!("NUMA node {number}"),
                RootPlace::SomeSocket(_) => "socket".into(),
                RootPlace::Unknown => "host".into(),
            };
            let part = self.add(PartKind::Processor, 0, title, or_blank(root.node));
            self.add_branches(part, &root.branches);
            if let Some((neighbour, _)) = previous.replace((part, root.node)).filter(|&(_, node)| node == root.node) {
                self.edges.push(edge([neighbour, part], "between processors"));
            }
        }
    }

    fn add_branches(&mut self, parent: usize, branches: &[Branch<'a>]) {
        for branch in branches {
            match *branch {
                Branch::Gpu(gpu) => {
                    let part = self.add(PartKind::Gpu, self.gpu_level, gpu.id.to_string(), or_blank(gpu.pci.as_ref()));
                    self.gpus.insert(&gpu.id, part);
                    self.parts[part].trouble = self.troubles.gpus.get(&gpu.id).cloned();
                    let trouble = self.troubles.host_links.get(&gpu.id).cloned();
                    self.edges.push(Edge { label: pcie_label(gpu), trouble, ..edge([parent, part], PCIE) });
                }
                Branch::Switch { address, ref branches } => {
                    let level = self.parts[parent].level + 1;
                    let part = self.add(PartKind::Switch, level, "PCIe switch".into(), or_blank(address));
                    self.edges.push(edge([parent, part], PCIE));
                    self.add_branches(part, branches);
                }
            }
        }
        self.parts[parent].slots.end = self.gpus.len();
    }

    fn add_fabric(&mut self, wiring: &Wiring<'a>) {
        let mut level = self.gpu_level + 1;
        let mut taken = 0;
        for members in &wiring.nvswitches {
            let slots = members.iter().map(|(gpu, _)| self.parts[self.gpus[&gpu.id]].slots.start);
            let (first, last) = slots.minmax().into_option().expect("a switch has members");
            level += usize::from(first < taken);
            taken = taken.max(last + 1);
            let switch = self.add(PartKind::Nvswitch, level, "NVSwitch".into(), String::new());
            self.parts[switch].slots = first..last + 1;
            for (gpu, lanes) in members {
                let label = or_blank(lanes.map(|lanes| format!("x{lanes}")));
                let trouble = self.troubles.gpus.get(&gpu.id).cloned();
                self.edges.push(Edge { label, fabric: true, trouble, ..edge([self.gpus[&gpu.id], switch], "nvlink") });
            }
        }
        let mut pairs = std::mem::take(&mut self.troubles.pairs);
        for link in &wiring.bridges {
            let ends = [(&link.from).min(&link.to), (&link.from).max(&link.to)];
            let trouble = pairs.remove(&ends).or(ends.iter().find_map(|end| self.troubles.gpus.get(end).cloned()));
            self.edges.push(Edge {
                fabric: true,
                trouble,
                ..edge(ends.map(|end| self.gpus[end]), &paths::link_name(link))
            });
        }
        for (ends, trouble) in pairs {
            if let [Some(&one), Some(&other)] = ends.map(|end| self.gpus.get(end)) {
                self.edges.push(Edge { trouble: Some(trouble), ..edge([one, other], "this pair") });
            }
        }
    }
}
