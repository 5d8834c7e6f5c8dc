//! Names for who took part in a measurement and what lay between them.

use super::{Rows, distinct};
use crate::model::{Device, Document, HOST, Link, LinkClass, Measurement, Pattern, Route};
use crate::render::text::{counted, joined, shown, some_of};

/// `cuda:0 → cuda:1`, or the like for more devices.
pub fn who(row: &Measurement) -> String {
    let settings = &row.settings;
    let summed = settings.summed == Some(true);
    let arrow = if summed && settings.both_ways == Some(true) { "↔" } else { "→" };
    let gpus = |ids: &[String]| match ids {
        [only] => only.clone(),
        _ if ids.iter().any(|id| Device::is_core(id)) => counted(ids.len(), "device"),
        _ => counted(ids.len(), "GPU"),
    };
    match (row.devices.as_slice(), settings.pattern) {
        (ranks, _) if row.test.is_collective() || settings.contract.is_some() => device_list(ranks),
        (all, Some(Pattern::AllToAll)) if summed => format!("among {}", gpus(all)),
        ([from, to], _) => format!("{from} {arrow} {to}"),
        ([from, rest @ ..], pattern) if from == HOST || pattern == Some(Pattern::OneToAll) => {
            format!("{from} {arrow} {}", gpus(rest))
        }
        ([rest @ .., to], pattern) if to == HOST || pattern == Some(Pattern::AllToOne) => {
            format!("{} {arrow} {to}", gpus(rest))
        }
        (all, _) => device_list(all),
    }
}

/// The one device that a row is about, where the other end is host memory, itself or all the others.
pub fn subject(row: &Measurement) -> Option<&str> {
    let subject = match (row.devices.as_slice(), row.settings.pattern) {
        ([from, to], _) if from == HOST || from == to => to,
        ([from, to], _) if to == HOST => from,
        ([hub, _, _, ..], Some(Pattern::OneToAll)) | ([.., _, _, hub], Some(Pattern::AllToOne)) => hub,
        _ => return None,
    };
    Some(subject.as_str()).filter(|id| !id.is_empty())
}

/// `host → each`: who took part, whichever device the subject is.
pub fn each(row: &Measurement) -> Option<String> {
    let named = who(row).replacen(subject(row)?, "each", 1);
    Some(if row.devices[0] == row.devices[1] { "within each".into() } else { named })
}

/// For a list in which a row may stand beside its second try.
pub fn who_and_try(row: &Measurement) -> String {
    who(row) + if row.details.second_try_of.is_some() { ", again" } else { "" }
}

/// `cuda:0, cuda:2`, or `cuda:0 to cuda:7`.
pub fn device_list(ids: &[String]) -> String {
    let ids = distinct(ids.iter().cloned());
    let run = ids.first().and_then(|first| first.split_once(':')).and_then(|(kind, index)| {
        let numbered = (index.parse::<u16>().ok()?..u16::MAX).map(|index| format!("{kind}:{index}"));
        numbered.take(ids.len()).eq(ids.iter().cloned()).then(|| format!("{} to {}", ids[0], ids[ids.len() - 1]))
    });
    run.filter(|_| ids.len() > 2).unwrap_or_else(|| some_of(&ids, 7))
}

/// Names a set of pairs: each where they are few, else by what they have in common.
pub fn pair_list(rows: &Rows) -> String {
    let names = distinct(rows.iter().map(|row| who(row)));
    let devices = distinct(rows.iter().flat_map(|row| &row.devices));
    if names.len() <= 4 || !rows.iter().all(|row| ends(row).is_some()) {
        return some_of(&names, 4);
    }
    if names.len() == devices.len() * (devices.len() - 1) {
        return format!(
            "all {} pairs of {}",
            names.len(),
            device_list(&devices.into_iter().cloned().collect::<Vec<_>>())
        );
    }
    match devices.iter().find(|device| rows.iter().all(|row| row.devices.contains(device))) {
        Some(common) => {
            let side = |end: usize| rows.iter().all(|row| row.devices[end] == **common);
            let relation = if side(0) {
                "from"
            } else if side(1) {
                "to"
            } else {
                "with"
            };
            format!("{} pairs {relation} {common}", names.len())
        }
        None => some_of(&names, 4),
    }
}

/// The two ends of a row that belongs in a matrix.
pub fn ends(row: &Measurement) -> Option<(&str, &str)> {
    match row.devices.as_slice() {
        [from, to] if from != to && from != HOST && to != HOST && row.route != Some(Route::Local) => Some((from, to)),
        _ => None,
    }
}

/// What the data crossed, in words.
pub fn path(document: &Document, row: &Measurement) -> String {
    let devices = distinct(&row.devices);
    let cores = devices.iter().filter(|id| Device::is_core(id)).count();
    let has_host = devices.iter().any(|id| *id == HOST);
    if cores > 0 && cores + usize::from(has_host) == devices.len() {
        return if cores == 1 { "one CPU core, no GPU" } else { "CPU cores, no GPU" }.into();
    }
    let one_gpu = devices.len() == 1 && row.devices.len() > 1;
    let between = match row.route {
        Some(Route::Local) => return "same GPU, not a link".into(),
        Some(Route::Host) if one_gpu => return "same GPU, via host memory".into(),
        _ if one_gpu => return "same GPU, not a link".into(),
        _ if has_host => "host memory".into(),
        _ if cores > 0 => "GPU and CPU core".into(),
        Some(Route::Host) => "via host memory".into(),
        Some(Route::Peer) | None => {
            let among = |link: &&Link| devices.contains(&&link.from) && devices.contains(&&link.to);
            let links: Vec<&Link> = match ends(row) {
                Some((from, to)) => document.link(from, to).into_iter().collect(),
                None => document.links.iter().filter(among).collect(),
            };
            if links.iter().all(|link| link.class == LinkClass::Unknown) {
                shown(row.route)
            } else {
                distinct(links.into_iter().map(link_name)).join(" + ")
            }
        }
    };
    let shared = cores == 0 && devices.len() < row.devices.len();
    joined([between.as_str(), if shared { "some ranks share a GPU" } else { "" }], ", ")
}

/// `nvlink x18`.
pub fn link_name(link: &Link) -> String {
    let class = if link.class == LinkClass::Unknown { "unknown link".into() } else { link.class.to_string() };
    joined([class, shown(link.lanes.map(|lanes| format!("x{lanes}")))], " ")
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
    format!("{class}{}", shown(link.lanes))
}

pub fn path_code(document: &Document, row: &Measurement) -> String {
    match ends(row) {
        _ if row.involves_a_core() => "CPU".into(),
        _ if row.route == Some(Route::Host) => "HOST".into(),
        ends => {
            let link = ends.and_then(|(from, to)| document.link(from, to));
            shown(link.filter(|link| link.class != LinkClass::Unknown).map(link_code))
        }
    }
}
