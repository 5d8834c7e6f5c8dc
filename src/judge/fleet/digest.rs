//! What is kept of each node's result. Whole results of thousands of nodes would not fit in memory.

use crate::alike::in_all;
use crate::judge::{noise, repeats};
use crate::model::{
    CaseKey, ClassCase, ClassKey, ClassPath, Device, Document, Endpoint, Facts, Finding, FindingKind, GpuConfig,
    LinkClass, LinkKind, NodePosition, Parties, Row, Severity, Status, Summary, Vendor, Verdict,
};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Mutex;
use std::time::SystemTime;

pub struct FleetCase {
    pub config: GpuConfig,
    pub key: CaseKey<NodePosition>,
    pub is_steady: bool,
}

impl FleetCase {
    /// What it has in common with the same case between any other GPUs that have such a link.
    pub fn class(&self, link: Option<LinkKind>) -> ClassKey {
        let key = &self.key;
        let path = ClassPath::of(key, link);
        let case = ClassCase { test: key.test(), settings: key.settings(), path, size_bytes: key.size_bytes };
        ClassKey { config: self.config.clone(), case }
    }
}

/// Gives each case one number for the whole fleet. The threads that read the files share it.
#[derive(Default)]
pub struct CaseNumbers(Mutex<Numbered>);

#[derive(Default)]
struct Numbered {
    /// A case's number is its index here.
    cases: Vec<FleetCase>,
    numbers: HashMap<GpuConfig, HashMap<CaseKey<NodePosition>, usize>>,
}

impl CaseNumbers {
    /// Each of the `cases` comes with its [`FleetCase::is_steady`].
    fn numbers(&self, config: &GpuConfig, cases: Vec<(CaseKey<NodePosition>, bool)>) -> Vec<usize> {
        let Numbered { cases: known, numbers } = &mut *self.0.lock().expect("no thread panics while it holds the lock");
        let numbers = numbers.entry(config.clone()).or_default();
        let number = |(key, is_steady)| {
            *numbers.entry(key).or_insert_with_key(|key| {
                known.push(FleetCase { config: config.clone(), key: key.clone(), is_steady });
                known.len() - 1
            })
        };
        cases.into_iter().map(number).collect()
    }

    pub(super) fn into_cases(self) -> Vec<FleetCase> {
        self.0.into_inner().expect("no thread panicked").cases
    }
}

pub struct Figure {
    /// Its number in [`CaseNumbers`].
    pub case: usize,
    pub link: Option<LinkKind>,
    /// `None` for a check, which passes without one.
    pub value: Option<f64>,
    /// The fraction of its speed that it may lose to noise.
    pub drift: f64,
}

pub struct Digest {
    pub(super) host: Option<String>,
    /// The hosts that its GPUs are on, sorted. Empty unless there are several.
    pub(super) hosts: Vec<String>,
    pub(super) started: Option<SystemTime>,
    pub(super) drivers: BTreeMap<String, String>,
    pub(super) complete: bool,
    pub(super) verdict: Verdict,
    pub(super) summary: Summary,
    pub(super) config: GpuConfig,
    /// What to call each GPU, in PCI order.
    pub(super) gpus: Vec<String>,
    pub(super) devices: Vec<Device>,
    /// The positions of the GPUs that its own run blames.
    pub(super) suspects: BTreeSet<usize>,
    /// The addresses of GPUs on its bus that the driver lacks.
    pub(super) gpus_without_driver: Vec<String>,
    pub(super) failed_pairs: BTreeMap<[usize; 2], Status>,
    pub(super) pcie_widths: Vec<Option<u32>>,
    pub(super) uuids: BTreeSet<String>,
    /// For NVLink or xGMI of each width, how many such links leave each GPU.
    pub(super) fabric: BTreeMap<LinkKind, Vec<usize>>,
    /// How many links lack peer access; `None` where the file does not say.
    pub(super) denied: Option<usize>,
    pub(super) knows_links: bool,
    pub(super) figures: Vec<Figure>,
}

impl Digest {
    pub fn new(document: &Document, case_numbers: &CaseNumbers) -> Self {
        let gpus = Device::in_pci_order(document.gpus());
        let models = gpus.iter().map(|gpu| gpu.name.clone()).sorted().dedup().collect();
        let config = GpuConfig { models, gpus: gpus.len() };
        let cores = document.devices.iter().filter(|device| !device.id.is_gpu());
        let positions =
            gpus.iter().copied().zip((0..).map(NodePosition::Gpu)).chain(cores.zip((0..).map(NodePosition::Core)));
        let positions: HashMap<_, _> = positions.map(|(device, position)| (&device.id, position)).collect();
        let mut fabric = BTreeMap::new();
        for link in document.links.iter().filter(|link| link.class.is_fabric()) {
            if let Some(&NodePosition::Gpu(from)) = positions.get(&link.from) {
                fabric.entry(link.kind()).or_insert_with(|| vec![0; gpus.len()])[from] += 1;
            }
        }
        let access = document.links.iter().filter_map(|link| link.peer_access);
        let position = |id: &Endpoint| match positions.get(id) {
            Some(&NodePosition::Gpu(position)) => Some(position),
            _ => None,
        };
        let failed_pair = |row: &Row| match &row.key.parties {
            Parties::Pair([from, to]) if from != to => Some(([position(from)?, position(to)?], row.status())),
            _ => None,
        };
        let hosts = gpus.iter().filter_map(|gpu| gpu.id.node()).sorted().dedup().map(String::from).collect_vec();
        Self {
            host: document.host.name.clone().filter(|name| !name.is_empty()),
            hosts: Some(hosts).filter(|hosts| hosts.len() > 1).unwrap_or_default(),
            started: document.started(),
            drivers: document.host.drivers.clone(),
            complete: document.complete,
            verdict: document.verdict,
            summary: document.summary.clone(),
            gpus: gpus.iter().map(|gpu| gpu.address_or_id()).collect(),
            devices: gpus.iter().copied().cloned().collect(),
            suspects: suspects(document).into_iter().filter_map(position).collect(),
            gpus_without_driver: document.findings.iter().flat_map(gpus_without_driver).cloned().collect(),
            failed_pairs: document.results.iter().filter(|row| row.is_failure()).filter_map(failed_pair).collect(),
            pcie_widths: gpus.iter().map(|gpu| pcie_width(document, gpu)).collect(),
            uuids: gpus.iter().filter_map(|gpu| gpu.uuid.clone()).collect(),
            fabric,
            denied: access.map(|is_granted| usize::from(!is_granted)).reduce(|sum, one| sum + one),
            knows_links: document.links.iter().any(|link| link.class != LinkClass::Unknown),
            figures: figures(document, &config, &positions, case_numbers),
            config,
        }
    }
}

/// The devices that its failing findings name, and the GPUs that all of its failed pairs share. Where they share none,
/// every device of a failed pair is a suspect.
fn suspects(document: &Document) -> Vec<&Endpoint> {
    let named = document.findings.iter().filter(|it| it.severity == Severity::Fail).flat_map(|it| &it.devices);
    let failed = document.results.iter().filter(|row| row.is_failure() && matches!(row.key.parties, Parties::Pair(_)));
    let pairs = failed.map(|row| &row.key.parties[..]);
    let common = in_all(pairs.clone());
    named.chain(if common.iter().any(|end| end.is_gpu()) { common } else { pairs.flatten().collect() }).collect()
}

fn gpus_without_driver(finding: &Finding) -> &[String] {
    if let Facts::MissingGpu { addresses, .. } = &finding.facts { addresses } else { &[] }
}

/// The GPU's PCIe width, under load if that is known. `None` for an AMD card that may only have dropped lanes to save
/// power.
fn pcie_width(document: &Document, gpu: &Device) -> Option<u32> {
    let under_load = document.health_of(&gpu.id).and_then(|health| health.pcie_width_under_load);
    let is_narrow = |finding: &Finding| finding.kind() == FindingKind::NarrowLink && finding.devices.contains(&gpu.id);
    let pcie = gpu.pcie.unwrap_or_default();
    let is_resting =
        gpu.id.vendor() == Some(Vendor::Hip) && pcie.width < pcie.max_width && !document.findings.iter().any(is_narrow);
    under_load.or(pcie.width.filter(|_| !is_resting))
}

fn figures(
    document: &Document,
    config: &GpuConfig,
    positions: &HashMap<&Endpoint, NodePosition>,
    case_numbers: &CaseNumbers,
) -> Vec<Figure> {
    let mut rows = repeats::with_slowest_runs(&document.results);
    rows.retain(|row| row.result.is_ok());
    let position = |id: &Endpoint| positions.get(id).copied().unwrap_or(NodePosition::Host);
    let cases = rows.iter().map(|row| (row.key.renamed(position), noise::unsteady(&row.key).is_none()));
    let numbers = case_numbers.numbers(config, cases.collect());
    let figure = |(row, case): (&Row, usize)| {
        let link = match &row.key.parties[..] {
            [from, to] => document.link(from, to).filter(|link| link.class != LinkClass::Unknown),
            _ => None,
        };

        Figure {
            case,
            link: link.map(|link| link.kind()),
            value: row.figure(),
            drift: noise::drift(row).map_or(0.0, |drift| drift.share),
        }
    };
    rows.iter().map(|row| &**row).zip(numbers).map(figure).collect()
}
