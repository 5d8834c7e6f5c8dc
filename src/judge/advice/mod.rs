//! What to set before running a job on this machine.

pub mod library;
mod peer_access;
mod subsets;
mod visibility;

use crate::model::{Document, Finding, Gain, Test};
use itertools::Itertools;

/// A smaller factor is no reason to change a setting.
const NOTICEABLE: f64 = 1.1;

/// The range of each test's ratios.
fn gains(ratios: &[(Test, f64)]) -> Vec<Gain> {
    let gain = |test| {
        let of_test = ratios.iter().filter(|ratio| ratio.0 == test).map(|ratio| ratio.1);
        of_test.minmax().into_option().map(|(least, most)| Gain { test, least, most })
    };
    ratios.iter().map(|ratio| ratio.0).unique().filter_map(gain).collect()
}

pub fn findings(document: &Document) -> Vec<Finding> {
    let mut findings = vec![peer_access::finding(document)];
    findings.extend(subsets::findings(document));
    findings
}
