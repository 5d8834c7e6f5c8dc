//! Whether links can be trusted: `topo` and `check`, on broken machines above all.

mod topo;
mod tree;

use p2pbench::record::{Document, Finding, LinkClass};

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
    let link = document.link(from, to).unwrap();
    (link.class, link.lanes)
}
