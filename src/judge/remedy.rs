//! The settings of NCCL or RCCL that may cure a failure, from the narrowest to the broadest.

use crate::model::{
    Document, Endpoint, FabricState, Link, LinkClass, Mechanism, P2P_LEVEL, Parties, Remedy, Row, Variables, Vendor,
};
use itertools::Itertools;

const NO_PEER_ACCESS: (&str, &str) = ("NCCL_P2P_DISABLE", "1");
/// No flags inside the data. RCCL needs it on RDNA 4 without peer access.
const SIMPLE_PROTOCOL: (&str, &str) = ("NCCL_PROTO", "Simple");

fn setting(variables: &[(&str, &str)]) -> Variables {
    variables.iter().map(|&(name, value)| (name.into(), value.into())).collect()
}

/// How far apart the ends of a link are, as the library's levels count it.
fn distance(class: LinkClass) -> u8 {
    match class {
        LinkClass::Nvlink | LinkClass::Xgmi => 0,
        LinkClass::PcieSwitch => 1,
        LinkClass::PcieHost => 2,
        LinkClass::CrossSocket | LinkClass::Unknown => 3,
    }
}

/// The level that keeps peer access up to this distance.
fn level(distance: u8, vendor: Vendor) -> &'static str {
    match distance {
        0 if vendor == Vendor::Hip => "XGMI",
        0 => "NVL",
        1 => "PXB",
        _ => "PHB",
    }
}

/// The pairs on which one of our own tests failed by the peer route, each once.
fn broken_pairs(document: &Document) -> Vec<[Endpoint; 2]> {
    let pair = |row: &Row| match &row.key.parties {
        Parties::Pair([one, other]) => Some([one.min(other).clone(), one.max(other).clone()]),
        _ => None,
    };
    super::paths::peer_access_failures(document).filter_map(pair).unique().collect()
}

/// The settings worth trying, and a remedy to report if none can be tried. `None` if nothing failed, or if no setting
/// can help.
pub fn candidates(document: &Document) -> Option<(Remedy, Vec<Variables>)> {
    let failed = || document.results.iter().filter(|row| row.is_failure());
    let is_hopeless = |row: &Row| {
        row.key.spec.mechanism() == Some(Mechanism::HostRoute)
            || row.fault().and_then(|fault| fault.hardware_fault()).is_some()
    };
    let broken_pairs = broken_pairs(document);
    let of_library = failed().find(|row| row.key.spec.is_by_library()).map(|row| &row.key.parties[0]);
    let vendor = of_library.or(broken_pairs.first().map(|pair| &pair[0]))?.vendor()?;
    if failed().any(is_hopeless) {
        return None;
    }
    let granted = || document.links.iter().filter(|link| link.peer_access != Some(false));
    let broken = broken_pairs.iter().flat_map(|pair| document.links.among(pair));
    let broken = broken.filter(|link| link.peer_access != Some(false));
    // A link of unknown class may be as near as any.
    let nearest = |link: &Link| if link.class == LinkClass::Unknown { 0 } else { distance(link.class) };
    let too_far = broken.map(nearest).min().or(granted().map(|link| distance(link.class)).max());
    let kept = granted().map(|link| distance(link.class)).filter(|&kept| Some(kept) < too_far).sorted().dedup();
    let levels = kept.collect_vec().into_iter().rev().map(|kept| setting(&[(P2P_LEVEL, level(kept, vendor))]));

    let mut settings = Vec::new();
    let has_fabric = document.health.iter().any(|health| health.fabric == Some(FabricState::Ready));
    let across_nodes = has_fabric && document.devices.iter().any(|device| device.id.node().is_some());
    settings.extend(across_nodes.then(|| setting(&[("NCCL_MNNVL_ENABLE", "0")])));
    if broken_pairs.is_empty() {
        let of_nvidia =
            [("NCCL_NVLS_ENABLE", "0"), ("NCCL_CUMEM_ENABLE", "0")].into_iter().filter(|_| vendor == Vendor::Cuda);
        settings.extend(of_nvidia.chain([SIMPLE_PROTOCOL]).map(|variable| setting(&[variable])));
    }
    settings.extend(levels);
    let on_rdna4 =
        document.devices.iter().any(|gpu| gpu.architecture.as_ref().is_some_and(|name| name.starts_with("gfx120")));
    settings.extend((!on_rdna4).then(|| setting(&[NO_PEER_ACCESS])));
    settings.push(setting(&[NO_PEER_ACCESS, SIMPLE_PROTOCOL]));
    let (setting, untried) =
        if broken_pairs.is_empty() { (None, settings.clone()) } else { (settings.first().cloned(), Vec::new()) };
    let remedy = Remedy { vendor, setting, tried: Vec::new(), untried, across_nodes, broken_pairs };
    Some((remedy, settings))
}
