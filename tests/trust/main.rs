//! Whether links can be trusted: `topo` and `check`, on broken machines above all.

mod bandwidth;
mod check;
#[path = "../common/mod.rs"]
mod common;
mod every_copy;
mod faults;
mod nics;
mod nvml;
#[path = "../standin/mod.rs"]
mod standin;
mod topo;

use p2pbench::model::wire::{Document, Finding, Measurement};
use p2pbench::model::{LinkClass, Mechanism, Status};

/// How many processes opened a GPU.
fn workers(machine: &standin::Machine) -> usize {
    machine.calls("open").iter().map(|call| call.pid).collect::<std::collections::HashSet<_>>().len()
}

fn row<'a>(document: &'a Document, from: &str, to: &str, mechanism: Mechanism) -> &'a Measurement {
    let is_it = |row: &&Measurement| row.devices == [from, to] && row.settings.mechanism == Some(mechanism);
    document.results.iter().find(is_it).unwrap()
}

/// Each as its two devices, its mechanism and its status. What is skipped after any failure is left out.
fn not_ok(document: &Document) -> Vec<String> {
    let is_moot = |row: &Measurement| {
        matches!(row.settings.mechanism, Some(Mechanism::AllMemory | Mechanism::Vmm))
            && row.status == Status::Skipped
            && document.results.iter().any(|row| row.status.is_failure())
    };
    let rows = document.results.iter().filter(|row| row.status != Status::Ok && !is_moot(row));
    rows.map(|row| format!("{} {} {}", row.devices.join(" "), row.settings.mechanism.unwrap(), row.status)).collect()
}

fn kinds(document: &Document) -> Vec<&str> {
    document.findings.iter().map(|finding| finding.kind.as_str()).collect()
}

/// The one finding of its kind, which must say what to try.
fn finding<'a>(document: &'a Document, kind: &str) -> &'a Finding {
    let found: Vec<_> = document.findings.iter().filter(|finding| finding.kind == kind).collect();
    assert!(found.len() == 1 && found[0].advice.is_some(), "expected one {kind}: {:#?}", document.findings);
    found[0]
}

fn way(document: &Document, from: &str, to: &str) -> (LinkClass, Option<u32>) {
    let link = document.links.iter().find(|link| link.from == from.into() && link.to == to.into()).unwrap();
    (link.class, link.lanes)
}
