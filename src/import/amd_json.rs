//! `amd-smi topology --json`, in the form of ROCm 6.1 and in the later one, and `rocm-smi --showtopo --json`.

use super::amd_text::{TableKind, link};
use super::json::{Json, Parsed};
use super::paste::quote;
use super::{document_from, gpus, mark_incomplete, pattern};
use crate::model::{Device, Document, Gap, Link, Vendor};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

const ROCM_SMI_KEY: &str = "(Topology) Link type between DRM devices";

#[derive(Deserialize)]
struct ListedGpu {
    gpu: usize,
    bdf: Option<String>,
    #[serde(default)]
    links: Vec<Peer>,
    /// This and the next three are the older form, keyed by `gpu_0` and so on.
    #[serde(default)]
    link_type: BTreeMap<String, String>,
    #[serde(default)]
    link_accessibility: BTreeMap<String, String>,
    #[serde(default)]
    hops: BTreeMap<String, Value>,
    #[serde(default)]
    weight: BTreeMap<String, Value>,
}

#[derive(Clone, Deserialize)]
struct Peer {
    gpu: usize,
    link_type: Option<String>,
    link_status: Option<String>,
    /// This and the next are a number, or `"N/A"`.
    num_hops: Option<Value>,
    weight: Option<Value>,
}

impl ListedGpu {
    fn peer(&self, gpu: usize) -> Option<Peer> {
        let key = format!("gpu_{gpu}");
        let older = Peer {
            gpu,
            link_type: self.link_type.get(&key).cloned(),
            link_status: self.link_accessibility.get(&key).cloned(),
            num_hops: self.hops.get(&key).cloned(),
            weight: self.weight.get(&key).cloned(),
        };
        let peer = self.links.iter().find(|peer| peer.gpu == gpu).cloned().unwrap_or(older);
        (peer.link_type.is_some() || peer.link_status.is_some()).then_some(peer)
    }
}

pub fn recognises(json: Json) -> bool {
    let is_amd_smi = json.has_key("gpu") && ["link_type", "link_status"].iter().any(|key| json.has_key(key));
    is_amd_smi || json.text().contains(ROCM_SMI_KEY)
}

pub fn read(json: Json) -> Result<Document, String> {
    let (mut document, cut_at) = if json.text().contains(ROCM_SMI_KEY) {
        let parsed = only(json.parse_each()?)?;
        (read_rocm_smi(&parsed.value, parsed.cut_at.is_some())?, parsed.cut_at)
    } else {
        let parsed = only(json.parse_each::<Vec<_>>()?)?;
        (read_amd_smi(&parsed.value, parsed.cut_at.is_some())?, parsed.cut_at)
    };
    if let Some(line) = cut_at {
        mark_incomplete(&mut document, line, Gap::End);
    }
    document.findings.extend(gpus::indirect_links(&document));
    Ok(document)
}

fn only<T>(mut documents: Vec<Parsed<T>>) -> Result<Parsed<T>, String> {
    match documents.get(1) {
        Some(next) => {
            Err(format!("line {}: a second JSON document starts here; a topology is of one machine", next.line))
        }
        None => Ok(documents.remove(0)),
    }
}

/// If the file `is_cut` short, GPUs and links may be missing from its end, and the last link may lack some keys.
fn read_amd_smi(listed: &[ListedGpu], is_cut: bool) -> Result<Document, String> {
    if let Some(gpu) = listed.iter().map(|gpu| gpu.gpu).duplicates().next() {
        return Err(format!("GPU {gpu} is listed twice"));
    }
    let peers = listed.iter().filter(|_| is_cut).flat_map(|gpu| &gpu.links).map(|peer| peer.gpu);
    let indices: Vec<_> = listed.iter().map(|gpu| gpu.gpu).chain(peers).unique().collect();
    gpus::check_count(indices.len())?;
    let mut document = document_from("amd-smi");
    for (at, &index) in indices.iter().enumerate() {
        let pci = listed.get(at).and_then(|gpu| gpus::pci_address(gpu.bdf.as_ref()?));
        document.devices.push(Device { pci, ..gpus::numbered(Vendor::Hip, index) });
    }
    for (gpu, from) in listed.iter().zip(&document.devices) {
        for (&other, to) in indices.iter().zip(&document.devices).filter(|(other, _)| **other != gpu.gpu) {
            let peer = match gpu.peer(other) {
                Some(peer) => peer,
                None if is_cut => continue,
                None => return Err(format!("GPU {} lists no link to GPU {other}", gpu.gpu)),
            };
            let cell = |table| match table {
                TableKind::Access => peer.link_status.clone(),
                TableKind::Weight => peer.weight.as_ref().map(Value::to_string),
                TableKind::Hops => peer.num_hops.as_ref().map(Value::to_string),
                TableKind::LinkType => peer.link_type.clone(),
            };
            document.links.push(checked_link(gpu.gpu, gpus::link(from, to), cell)?);
        }
    }
    gpus::forget_repeated_addresses(&mut document.devices);
    Ok(document)
}

/// Each pair is named once, the lower index first, and every value is a string.
fn read_rocm_smi(sections: &BTreeMap<String, BTreeMap<String, Value>>, is_cut: bool) -> Result<Document, String> {
    let value = |section: &str, key: &str| sections.get(section)?.get(key)?.as_str();
    let pairs = sections.get("system").into_iter().flat_map(|system| system.keys());
    let pairs = pairs.filter_map(|key| pattern!("DRM devices ([0-9]+) and ([0-9]+)$").captures(key));
    let indices: BTreeSet<usize> =
        pairs.flat_map(|pair| pair.extract::<2>().1).filter_map(|i| i.parse().ok()).collect();
    gpus::check_count(indices.len())?;
    let mut document = document_from("rocm-smi");
    for &from in &indices {
        let numa_node = value(&format!("card{from}"), "(Topology) Numa Node").and_then(|node| node.parse().ok());
        let device = Device { numa_node, ..gpus::numbered(Vendor::Hip, from) };
        for &to in indices.iter().filter(|&&to| to != from) {
            let pair = format!("between DRM devices {} and {}", from.min(to), from.max(to));
            let cell = |table| {
                let name = match table {
                    TableKind::Access => "Link accessibility",
                    TableKind::Weight => "Weight",
                    TableKind::Hops => "Hops",
                    TableKind::LinkType => "Link type",
                };
                value("system", &format!("(Topology) {name} {pair}"))
            };
            if cell(TableKind::LinkType).is_some() {
                document.links.push(checked_link(from, gpus::link(&device, &gpus::numbered(Vendor::Hip, to)), cell)?);
            } else if !is_cut {
                return Err(format!("no link type is given {pair}"));
            }
        }
        document.devices.push(device);
    }
    Ok(document)
}

fn checked_link<Text: AsRef<str>>(
    gpu: usize,
    bare: Link,
    cell: impl Fn(TableKind) -> Option<Text>,
) -> Result<Link, String> {
    let objection = |table: TableKind| {
        let word = cell(table)?;
        Some(format!(
            "GPU {gpu}: expected {}, found {}",
            table.expected_instead_of(word.as_ref())?,
            quote(word.as_ref())
        ))
    };
    [TableKind::LinkType, TableKind::Access].into_iter().find_map(objection).map_or_else(|| Ok(link(bare, &cell)), Err)
}
