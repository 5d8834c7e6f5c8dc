//! The little that is kept of each node's result, so that thousands fit in memory.

use crate::judge::drift;
use crate::judge::repeats::{self, Case};
use crate::model::{Device, Document, LinkClass, Measurement, Metric, Route, Settings, Status, Test, Verdict};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Mutex;

/// A device by its place in the node, which is what it shares with its counterparts on other nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NodePosition {
    /// The position in PCI order.
    Gpu(usize),
    Core(usize),
    Host,
}

/// Nodes are set against each other only where this is equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Build {
    /// The models of its GPUs.
    pub models: String,
    pub gpus: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FleetCase {
    pub build: Build,
    pub test: Test,
    pub places: Vec<NodePosition>,
    pub route: Option<Route>,
    pub size_bytes: Option<u64>,
    pub settings: Settings,
    pub is_steady: bool,
}

/// Numbers each case once for the whole fleet. Threads that digest files share it.
#[derive(Default)]
pub struct Catalogue(Mutex<HashMap<FleetCase, usize>>);

impl Catalogue {
    fn numbers(&self, cases: Vec<FleetCase>) -> Vec<usize> {
        let mut known = self.0.lock().expect("no thread panics while it holds the lock");
        let number = |case| {
            let next = known.len();
            *known.entry(case).or_insert(next)
        };
        cases.into_iter().map(number).collect()
    }

    pub(super) fn into_cases(self) -> Vec<FleetCase> {
        let mut cases: Vec<_> = self.0.into_inner().expect("no thread panicked").into_iter().collect();
        cases.sort_by_key(|&(_, number)| number);
        cases.into_iter().map(|(case, _)| case).collect()
    }
}

pub type LinkKind = (LinkClass, Option<u32>);

pub struct Figure {
    /// Its number in the catalogue.
    pub case: usize,
    pub link: Option<LinkKind>,
    /// `None` for a check, which passes without one.
    pub value: Option<f64>,
    /// The share of its speed that it may lose for no fault of the node.
    pub drift: f64,
}

pub struct Digest {
    pub(super) host: Option<String>,
    pub(super) complete: bool,
    pub(super) verdict: Verdict,
    pub(super) summary: String,
    pub(super) build: Build,
    /// What to call each GPU, in PCI order.
    pub(super) gpus: Vec<String>,
    pub(super) uuids: BTreeSet<String>,
    /// For NVLink or xGMI of each width, how many such links leave each GPU.
    pub(super) fabric: BTreeMap<LinkKind, Vec<usize>>,
    /// How many links lack peer access; `None` where the file does not say.
    pub(super) denied: Option<usize>,
    pub(super) knows_links: bool,
    pub(super) figures: Vec<Figure>,
}

impl Digest {
    pub fn new(document: &Document, catalogue: &Catalogue) -> Self {
        let gpus = Device::in_pci_order(document.gpus());
        let models: BTreeSet<_> = gpus.iter().map(|gpu| gpu.name.as_str()).collect();
        let build = Build { models: Vec::from_iter(models).join(" and "), gpus: gpus.len() };
        let cores = document.devices.iter().filter(|device| !device.is_gpu());
        let places =
            gpus.iter().copied().zip((0..).map(NodePosition::Gpu)).chain(cores.zip((0..).map(NodePosition::Core)));
        let places: HashMap<_, _> = places.map(|(device, place)| (&device.id, place)).collect();
        let mut fabric = BTreeMap::new();
        for link in document.links.iter().filter(|link| link.class.is_fabric()) {
            if let Some(&NodePosition::Gpu(from)) = places.get(&link.from) {
                fabric.entry((link.class, link.lanes)).or_insert_with(|| vec![0; gpus.len()])[from] += 1;
            }
        }
        let access = document.links.iter().filter_map(|link| link.peer_access);
        Self {
            host: document.host.name.clone().filter(|name| !name.is_empty()),
            complete: document.complete,
            verdict: document.verdict,
            summary: document.summary.clone(),
            gpus: gpus.iter().map(|gpu| gpu.address_or_id().into()).collect(),
            uuids: gpus.iter().filter_map(|gpu| gpu.uuid.clone()).collect(),
            fabric,
            denied: access.map(|is_granted| usize::from(!is_granted)).reduce(|sum, one| sum + one),
            knows_links: document.links.iter().any(|link| link.class != LinkClass::Unknown),
            figures: figures(document, &build, &places, catalogue),
            build,
        }
    }
}

fn figures(
    document: &Document,
    build: &Build,
    places: &HashMap<&String, NodePosition>,
    catalogue: &Catalogue,
) -> Vec<Figure> {
    let links: HashMap<_, _> = document.links.iter().map(|link| ((&link.from, &link.to), link)).collect();
    let mut rows = repeats::merged(&document.results);
    rows.retain(|row| row.status == Status::Ok);
    let case = |row: &Measurement| FleetCase {
        build: build.clone(),
        test: row.test,
        places: Case::of(row, |id| places.get(id).copied().unwrap_or(NodePosition::Host)).devices,
        route: row.route,
        size_bytes: row.size_bytes,
        settings: row.settings.clone(),
        is_steady: repeats::unsteadiness(row).is_none(),
    };
    let numbers = catalogue.numbers(rows.iter().map(|row| case(row)).collect());
    let figure = |(row, case): (&Measurement, usize)| {
        let link = match &row.devices[..] {
            [from, to] => links.get(&(from, to)).filter(|link| link.class != LinkClass::Unknown),
            _ => None,
        };
        let value = Metric::for_test(row.test).and_then(|metric| metric.of(row));
        Figure {
            case,
            link: link.map(|link| (link.class, link.lanes)),
            value,
            drift: drift::of(row).map_or(0.0, |drift| drift.share),
        }
    };
    rows.iter().map(|row| &**row).zip(numbers).map(figure).collect()
}
