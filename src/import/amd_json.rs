//! `amd-smi topology --json`, in the form of ROCm 6.1 and in the later one, and `rocm-smi --showtopo --json`.

use super::amd_text::{TableKind, link_class, peer_access};
use super::paste::{Json, quote};
use super::{document_from, gpus, pattern};
use crate::model::{Device, Document, Link, Vendor};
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
    /// This and the next two are the older form, keyed by `gpu_0` and so on.
    #[serde(default)]
    link_type: BTreeMap<String, String>,
    #[serde(default)]
    link_accessibility: BTreeMap<String, String>,
    #[serde(default)]
    hops: BTreeMap<String, Value>,
}

#[derive(Clone, Deserialize)]
struct Peer {
    gpu: usize,
    link_type: Option<String>,
    link_status: Option<String>,
    /// A number, or `"N/A"`.
    num_hops: Option<Value>,
}

impl ListedGpu {
    fn peer(&self, gpu: usize) -> Option<Peer> {
        let key = format!("gpu_{gpu}");
        let older = Peer {
            gpu,
            link_type: self.link_type.get(&key).cloned(),
            link_status: self.link_accessibility.get(&key).cloned(),
            num_hops: self.hops.get(&key).cloned(),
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
    if json.text().contains(ROCM_SMI_KEY) {
        read_rocm_smi(&json.parse()?)
    } else {
        read_amd_smi(&json.parse::<Vec<_>>()?)
    }
}

fn read_amd_smi(listed: &[ListedGpu]) -> Result<Document, String> {
    gpus::check_count(listed.len())?;
    let mut document = document_from("amd-smi");
    for gpu in listed {
        let device =
            Device { pci: gpu.bdf.as_deref().and_then(gpus::pci_address), ..gpus::numbered(Vendor::Hip, gpu.gpu) };
        if document.device(&device.id).is_some() {
            return Err(format!("GPU {} is listed twice", gpu.gpu));
        }
        for other in listed.iter().map(|other| other.gpu).filter(|&other| other != gpu.gpu) {
            let peer = gpu.peer(other).ok_or_else(|| format!("GPU {} lists no link to GPU {other}", gpu.gpu))?;
            check_words(gpu.gpu, peer.link_type.as_deref(), peer.link_status.as_deref())?;
            document.links.push(Link {
                class: link_class(peer.link_type.as_deref(), peer.num_hops.and_then(|hops| hops.as_u64())),
                peer_access: peer.link_status.as_deref().and_then(peer_access),
                ..gpus::link(&device, &gpus::numbered(Vendor::Hip, other))
            });
        }
        document.devices.push(device);
    }
    gpus::forget_repeated_addresses(&mut document.devices);
    Ok(document)
}

/// Each pair is named once, the lower index first, and every value is a string.
fn read_rocm_smi(sections: &BTreeMap<String, BTreeMap<String, Value>>) -> Result<Document, String> {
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
            let fact = |name| value("system", &format!("(Topology) {name} {pair}"));
            let link_type = fact("Link type").ok_or_else(|| format!("no link type is given {pair}"))?;
            check_words(from, Some(link_type), fact("Link accessibility"))?;
            document.links.push(Link {
                class: link_class(Some(link_type), fact("Hops").and_then(|hops| hops.parse().ok())),
                peer_access: fact("Link accessibility").and_then(peer_access),
                ..gpus::link(&device, &gpus::numbered(Vendor::Hip, to))
            });
        }
        document.devices.push(device);
    }
    Ok(document)
}

fn check_words(gpu: usize, link_type: Option<&str>, access: Option<&str>) -> Result<(), String> {
    let objection = |(table, word): (TableKind, Option<&str>)| {
        Some(format!("GPU {gpu}: expected {}, found {}", table.objects_to(word?)?, quote(word?)))
    };
    [(TableKind::LinkType, link_type), (TableKind::Access, access)].into_iter().find_map(objection).map_or(Ok(()), Err)
}
