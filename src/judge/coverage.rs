//! Which GPUs and links a document's results cover.

use crate::model::{Coverage, Document, Endpoint, GpuCounts, LibraryTested, LinksTested, Route, Row, Severity, Spec};
use itertools::Itertools;

fn tried(document: &Document) -> impl Iterator<Item = &Row> {
    document.results.iter().filter(|row| row.status().was_tried())
}

fn gpus_of(row: &Row) -> impl Iterator<Item = &Endpoint> {
    row.key.parties.iter().filter(|endpoint| endpoint.is_gpu())
}

fn joins_two_gpus(row: &Row) -> bool {
    !gpus_of(row).all_equal()
}

pub fn gpus_tested(document: &Document) -> usize {
    tried(document).flat_map(gpus_of).unique().count()
}

/// For our own results, on a machine with these `gpus`.
pub fn measured(document: &Document, gpus: GpuCounts) -> Coverage {
    let tested = gpus_tested(document);
    if tested == 0 && gpus.installed == 0 {
        return Coverage::CpuCoresOnly;
    }
    let routes: Vec<_> = tried(document).filter(|row| joins_two_gpus(row)).map(|row| row.key.route).unique().collect();
    let links = match routes[..] {
        [] => LinksTested::None,
        [Some(Route::Host)] => LinksTested::HostRouteOnly,
        _ => LinksTested::Direct,
    };
    Coverage::Measured { gpus, tested, links, library: library(document) }
}

fn library(document: &Document) -> Option<LibraryTested> {
    let uses_library = |row: &&Row| row.key.spec.is_by_library() || matches!(row.key.spec, Spec::CclCheck(_));
    let rows = || document.results.iter().filter(uses_library);
    let vendor = rows().flat_map(gpus_of).next()?.vendor()?;
    let title = rows().find_map(|row| row.details.algorithm.clone());
    Some(LibraryTested { vendor, ran: rows().any(|row| row.status().was_tried()), title })
}

/// For another tool's output.
pub fn imported(document: &Document) -> Coverage {
    let Document { results, findings, .. } = document;
    let gpus = document.devices.len();
    let has_nothing_amiss = findings.iter().all(|finding| finding.severity < Severity::Unmeasured);
    if results.is_empty() && (has_nothing_amiss || !document.links.is_empty()) {
        return Coverage::ImportedTopology { gpus };
    }
    let crosses_a_link = |row: &Row| joins_two_gpus(row) || row.key.parties.known_count().is_none();
    Coverage::Imported {
        tool: document.source.tool.clone(),
        gpus: (gpus > 0 && document.device(&Endpoint::UncountedRanks).is_none()).then_some(gpus),
        crosses_a_link: results.iter().any(|row| row.key.route != Some(Route::Local) && crosses_a_link(row)),
        results: results.len(),
        checked: results.iter().filter(|row| row.is_verified()).count(),
    }
}
