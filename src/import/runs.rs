//! Several runs in one file. Each is read as a document of its own, and they are put together here.

use super::paste::Line;
use crate::model::{CaseKey, Device, Document, Endpoint, Facts, Finding, Link, Location, Parties, Row, Severity};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

const MAX_RUNS: usize = 1000;
/// Bounds memory: every result lists each of its ranks.
const MAX_RANKS_TIMES_RESULTS: usize = 2_000_000;

/// Divides a file's lines into runs. `length_from` gives the length of the run that starts at an index.
pub fn ranges(line_count: usize, length_from: impl Fn(usize) -> usize) -> impl Iterator<Item = Range<usize>> {
    let run_from = move |start: usize| (start < line_count).then(|| start..start + length_from(start));
    std::iter::successors(run_from(0), move |run| run_from(run.end))
}

/// The runs of a file, each with the line on which it starts.
#[derive(Default)]
pub struct Runs {
    lines: Vec<usize>,
    documents: Vec<Document>,
    ranks_times_results: usize,
}

impl Runs {
    /// Reads each run of a file with `read`, which also gets the run's first line that `is_tool_output` holds for.
    pub fn read(
        lines: &[Line],
        length_of_run: fn(&[Line]) -> usize,
        is_tool_output: fn(&Line) -> bool,
        read: fn(&[Line], &Line) -> Result<Document, String>,
    ) -> Result<Self, String> {
        let mut runs = Self::default();
        for range in ranges(lines.len(), |start| length_of_run(&lines[start..])) {
            let run = &lines[range];
            let first = run.iter().find(|line| is_tool_output(line)).unwrap_or(&run[0]);
            runs.push(first.number, read(run, first)?)?;
        }
        Ok(runs)
    }

    /// Whether results with this many ranks in all can still be added.
    pub fn check_room(&self, line: usize, ranks_times_results: usize) -> Result<(), String> {
        if ranks_times_results > MAX_RANKS_TIMES_RESULTS - self.ranks_times_results {
            Err(format!("line {line}: ranks times results are more than the limit of {MAX_RANKS_TIMES_RESULTS}"))
        } else if self.documents.len() == MAX_RUNS {
            Err(format!("line {line}: more than the limit of {MAX_RUNS} runs"))
        } else {
            Ok(())
        }
    }

    pub fn push(&mut self, line: usize, document: Document) -> Result<(), String> {
        let size = document.results.iter().map(|row| row.key.parties.len()).sum::<usize>().max(document.devices.len());
        self.check_room(line, size)?;
        self.ranks_times_results += size;
        self.lines.push(line);
        self.documents.push(document);
        Ok(())
    }

    /// There must be at least one run.
    pub fn into_document(mut self) -> Result<Document, String> {
        if self.documents.len() == 1 {
            return Ok(self.documents.remove(0));
        }
        let host = self.tell_hosts_apart();
        self.tell_gpus_apart();
        let devices = self.devices()?;
        let is_numbered = self.number_repeats();
        let links = self.links();
        let mut documents = self.documents.into_iter();
        let mut whole = documents.next().expect("there is a run");
        for run in documents {
            whole.complete &= run.complete;
            whole.source.version = whole.source.version.or(run.source.version);
            for (name, version) in run.host.drivers {
                let versions = whole.host.drivers.entry(name).or_insert_with(|| version.clone());
                if !versions.split(", ").contains(&*version) {
                    *versions += &format!(", {version}");
                }
            }
            whole.results.extend(run.results);
            let findings: Vec<_> = run.findings.into_iter().filter(|it| !whole.findings.contains(it)).collect();
            whole.findings.extend(findings);
        }
        whole
            .findings
            .extend(is_numbered.then(|| Finding::new(Severity::Note, Facts::SeveralRuns { lines: self.lines })));
        whole.host.name = host;
        Ok(Document { devices, links: links.into_iter().collect(), ..whole })
    }

    /// If all runs are from one host, gives its name. Otherwise adds the host to the name of every GPU.
    fn tell_hosts_apart(&mut self) -> Option<String> {
        let hosts = self
            .documents
            .iter()
            .flat_map(|run| run.devices.iter().filter_map(|device| device.id.node()).chain(run.host.name.as_deref()));
        let spans_hosts = self.documents.iter().flat_map(|run| &run.devices).any(|device| device.id.node().is_some());
        if let Some(only) = hosts.dedup().at_most_one().ok().filter(|_| !spans_hosts) {
            return only.map(String::from);
        }
        for run in &mut self.documents {
            let host = run.host.name.clone();
            relocate(run, |_, location| location.node = location.node.take().or(host.clone()));
        }
        None
    }

    /// Adds the PCI address to a GPU's name where runs use one index for different GPUs, as under
    /// `CUDA_VISIBLE_DEVICES`.
    fn tell_gpus_apart(&mut self) {
        let devices = self.documents.iter().flat_map(|run| &run.devices);
        let addresses = devices.filter_map(|device| Some((&device.id, device.pci.as_ref()?))).unique();
        let reused: HashSet<_> = addresses.map(|(id, _)| id).duplicates().cloned().collect();
        for run in self.documents.iter_mut().filter(|_| !reused.is_empty()) {
            relocate(run, |device, location| {
                if reused.contains(&device.id) {
                    location.tag.clone_from(&device.pci);
                }
            });
        }
    }

    fn devices(&self) -> Result<Vec<Device>, String> {
        let mut places = HashMap::new();
        let mut devices: Vec<Device> = Vec::new();
        for (line, run) in self.lines.iter().zip(&self.documents) {
            for device in &run.devices {
                let place = *places.entry(&device.id).or_insert(devices.len());
                match devices.get_mut(place) {
                    None => devices.push(device.clone()),
                    Some(known) if known.name.is_empty() => *known = device.clone(),
                    Some(known) if device.name.is_empty() || device.name == known.name => {}
                    Some(_) => {
                        let cause = "this run is on other GPUs than one above, and names no other host";
                        return Err(format!("line {line}: {cause}; give each a file of its own"));
                    }
                }
            }
        }
        Ok(devices)
    }

    /// The links of all runs. Peer access becomes unknown where runs disagree; each result still has its own route.
    fn links(&self) -> Vec<Link> {
        let all = || self.documents.iter().flat_map(|run| run.links.iter());
        let access = all().map(|link| ((&link.from, &link.to), link.peer_access)).into_group_map();
        let agreed = |link: &Link| {
            let said = access[&(&link.from, &link.to)].iter().flatten();
            Link { peer_access: said.copied().all_equal_value().ok(), ..link.clone() }
        };
        all().unique_by(|link| (&link.from, &link.to)).map(agreed).collect()
    }

    /// Where several runs measured the same case, numbers the rows of that whole sweep or matrix by run. True if there
    /// are any.
    fn number_repeats(&mut self) -> bool {
        let mut first_run = HashMap::new();
        let mut repeated = HashMap::new();
        for (index, run) in self.documents.iter().enumerate() {
            for row in &run.results {
                if *first_run.entry(row.key.canonical()).or_insert(index) != index {
                    repeated.insert(series(row), (usize::MAX, 0));
                }
            }
        }
        for (index, run) in self.documents.iter_mut().enumerate() {
            for row in &mut run.results {
                let Some((last_run, count)) = repeated.get_mut(&series(row)) else { continue };
                *count += u32::from(std::mem::replace(last_run, index) != index);
                row.key.run = Some(*count);
            }
        }
        !repeated.is_empty()
    }
}

/// A key that is equal for all sizes of one sweep, and for all cells of one host's matrix.
fn series(row: &Row) -> impl std::hash::Hash + Eq + use<> {
    let key = &row.key;
    let ranks = key.test().is_collective().then(|| key.parties.iter().cloned().sorted().collect_vec());
    let node = key.parties.iter().filter_map(Endpoint::node).min().map(String::from);
    (key.spec.clone(), key.method.clone(), ranks, node)
}

/// Changes the location of each device, wherever the run names it.
fn relocate(run: &mut Document, change: impl Fn(&Device, &mut Location)) {
    let mut names = HashMap::new();
    for device in &mut run.devices {
        let Some(id) = device.id.id() else { continue };
        let mut location = device.id.location().cloned().unwrap_or_default();
        change(device, &mut location);
        let name = Endpoint::located(id, location);
        names.insert(std::mem::replace(&mut device.id, name.clone()), name);
    }
    let renamed = |id: &Endpoint| names.get(id).unwrap_or(id).clone();
    for CaseKey { spec, parties, .. } in run.results.iter_mut().map(|row| &mut row.key) {
        *parties = Parties::new(spec, parties.iter().map(renamed).collect());
    }
    let links = run.links.iter().map(|link| Link { from: renamed(&link.from), to: renamed(&link.to), ..link.clone() });
    run.links = links.collect();
}
