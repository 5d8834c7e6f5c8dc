//! What to set before running a job on this machine.

mod peer_access;
mod subsets;
mod visibility;

use crate::model::{Document, Finding};

pub fn findings(document: &Document) -> Vec<Finding> {
    let mut findings = vec![peer_access::finding(document)];
    findings.extend(subsets::findings(document));
    findings
}
