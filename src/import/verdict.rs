//! The verdict on another tool's output: what the tool itself reported, and how much of its output is there.

use crate::judge::verdict;
use crate::model::{Document, HOST, Measurement, Route, Verdict};
use crate::units::counted;
use std::collections::HashSet;

pub fn conclude(mut document: Document) -> Document {
    let tool = document.source.tool.clone();
    let gpus = counted(document.devices.len(), "GPU");
    let count = document.results.len();
    let checked = document.results.iter().filter(|row| row.verified).count();
    document.coverage = if count == 0 && document.complete && document.findings.iter().all(|f| f.kind != "waived") {
        format!("{gpus}; a topology only, nothing was measured")
    } else {
        let links = if document.results.iter().any(crosses_a_link) { "" } else { "; no GPU-to-GPU link tested" };
        format!("{gpus}{links}; {tool} shows its data as checked in {checked} of {count} results")
    };
    verdict::conclude(&mut document);
    match document.verdict {
        Verdict::Pass if count == 0 => document.summary = format!("topology from {tool}"),
        Verdict::Pass => document.summary = format!("{tool} reported no error"),
        Verdict::Unmeasured if !document.complete => document.summary = format!("only a part of {tool}'s output"),
        Verdict::Unmeasured | Verdict::Fail => {}
    }
    document
}

fn crosses_a_link(row: &Measurement) -> bool {
    row.route != Some(Route::Local) && row.devices.iter().filter(|id| *id != HOST).collect::<HashSet<_>>().len() > 1
}
