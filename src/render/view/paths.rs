//! Names for the path that a measurement's data took.

use super::parties::ends;
use crate::alike::distinct;
use crate::model::{Document, Endpoint, Link, LinkClass, Route, Row};
use crate::render::text::{joined, or_blank};
use itertools::Itertools;

/// What the data crossed, in words.
pub fn path(document: &Document, row: &Row) -> String {
    let parties = &row.key.parties;
    let devices = if parties.len() > 2 { distinct(parties.iter()) } else { parties.iter().dedup().collect() };
    let cores = devices.iter().filter(|id| id.is_core()).count();
    let has_host = devices.iter().any(|id| id.is_host_memory());
    if cores > 0 && cores + usize::from(has_host) == devices.len() {
        return if cores == 1 { "one CPU core, no GPU" } else { "CPU cores, no GPU" }.into();
    }
    let one_gpu = devices.len() == 1 && parties.len() > 1;
    let between = match row.key.route {
        Some(Route::Local) => return "same GPU, not a link".into(),
        Some(Route::Host) if one_gpu => return "same GPU, via host memory".into(),
        _ if one_gpu => return "same GPU, not a link".into(),
        _ if has_host => "host memory".into(),
        _ if cores > 0 => "GPU and CPU core".into(),
        Some(Route::Host) => "via host memory".into(),
        Some(Route::Peer) | None => {
            let links: Vec<&Link> = match ends(row) {
                Some((from, to)) => document.link(from, to).into_iter().collect(),
                None => document.links.among(parties),
            };
            if links.iter().all(|link| link.class == LinkClass::Unknown) {
                or_blank(row.key.route)
            } else {
                let scope = if crosses_network(document, parties) { " within nodes" } else { "" };
                let names = links
                    .into_iter()
                    .dedup_by(|one, next| (one.kind(), one.indirect) == (next.kind(), next.indirect))
                    .map(link_name)
                    .unique()
                    .join(" + ");
                names + scope
            }
        }
    };
    let shared = cores == 0 && devices.len() < parties.len();
    joined([between.as_str(), if shared { "some ranks share a GPU" } else { "" }], ", ")
}

/// Every two GPUs of one node or NVLink domain have a link, so a GPU without one to the first is behind the network.
fn crosses_network(document: &Document, parties: &[Endpoint]) -> bool {
    let first = &parties[0];
    parties.iter().any(|other| other != first && other.node().is_some() && document.link(first, other).is_none())
}

/// `nvlink x18`.
pub fn link_name(link: &Link) -> String {
    let class = if link.class == LinkClass::Unknown { "unknown link".into() } else { link.class.to_string() };
    joined(
        [class, or_blank(link.lanes.map(|lanes| format!("x{lanes}"))), or_blank(link.indirect.then_some("indirect"))],
        " ",
    )
}

/// `NV18`: short enough to stand beside every figure of a matrix.
pub fn link_code(link: &Link) -> String {
    let class = match link.class {
        LinkClass::Nvlink => "NV",
        LinkClass::Xgmi => "XG",
        LinkClass::PcieSwitch => "PSW",
        LinkClass::PcieHost => "PHB",
        LinkClass::CrossSocket => "SYS",
        LinkClass::Unknown => "?",
    };
    format!("{class}{}{}", or_blank(link.lanes), if link.indirect { "~" } else { "" })
}

pub fn path_code(document: &Document, row: &Row) -> String {
    match ends(row) {
        _ if row.key.involves_a_core() => "CPU".into(),
        _ if row.key.route == Some(Route::Host) => "HOST".into(),
        ends => {
            let link = ends.and_then(|(from, to)| document.link(from, to));
            or_blank(link.filter(|link| link.class != LinkClass::Unknown).map(link_code))
        }
    }
}
