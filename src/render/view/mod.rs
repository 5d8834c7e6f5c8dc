//! What to show of a document: one file per section.

mod bad_node;
mod bandwidth;
mod check;
mod cluster;
mod collective;
pub mod comparison;
mod curve;
pub mod facets;
mod failures;
pub mod fleet;
mod graph;
pub mod headline;
mod health;
mod latency;
mod machine;
mod matrix;
mod parties;
pub mod paths;
pub mod plan;
pub mod side_by_side;
mod signal;
mod spread;
mod subsets;
mod timeline;

use super::page::{Block, Cell, Item, Page, Section, Tone};
use super::text::{joined, or_blank};
use crate::alike::{distinct, grouped};
use crate::model::{Document, Finding, Row, Severity, Test, Wording};
use std::collections::BTreeMap;

type RowSet<'a> = [&'a Row];

fn sections(document: &Document) -> Vec<Section> {
    let mut sections = machine::sections(document);
    sections.extend(timeline::section(document));
    let (of_subsets, others): (Vec<_>, Vec<_>) = document.results.iter().partition(|row| row.key.is_subset);
    let mut tests = grouped(others, |row| row.test());
    tests.sort_by_key(|rows| rows[0].test());
    for rows in &tests {
        match rows[0].test() {
            Test::Check => sections.extend(check::sections(document, rows)),
            Test::Latency => sections.extend(latency::sections(document, rows)),
            Test::Signal => sections.push(signal::section(document, rows)),
            Test::Bandwidth => sections.push(bandwidth::section(document, rows)),
            Test::Collective(_) => sections.extend(collective::sections(document, rows)),
        }
    }
    sections.extend((!of_subsets.is_empty()).then(|| subsets::section(document, &of_subsets)));
    sections.extend(health::section(document));
    sections
}

pub fn page(document: &Document) -> Page {
    let sections = document.cluster.as_ref().map_or_else(|| sections(document), |it| cluster::sections(document, it));
    let unfinished = match document.source.is_another_tool() {
        _ if document.complete => "",
        true => "the output is incomplete",
        false => "the run did not finish",
    };
    Page {
        origin: origin(document),
        sections,
        findings: findings(&document.findings),
        coverage: joined([&document.coverage.to_string(), unfinished], "; "),
        verdict: Some(document.verdict),
        summary: document.summary.to_string(),
    }
}

/// A section of figures. Its heading says `what` they are and what they crossed; `how` they were taken goes below them.
/// Charts by size come before histograms.
fn measured(title: impl Into<String>, what: &[String], how: &[String], mut blocks: Vec<Block>) -> Section {
    let place = |block: &Block| match block {
        Block::Item(_) => 1,
        Block::Curves(_) => 2,
        Block::Distributions(_) => 3,
        _ => 0,
    };
    blocks.extend(
        Some(joined(how, " · ")).filter(|how| !how.is_empty()).map(|how| Block::Note(format!("method: {how}"))),
    );
    blocks.sort_by_key(place);
    Section::new(title, joined(what, " · "), blocks)
}

fn heading(test: Test) -> String {
    let name = test.to_string();
    name[..1].to_uppercase() + &name[1..]
}

fn origin(document: &Document) -> String {
    let tool = document.source.to_string();
    let host = &document.host;
    let drivers = host.drivers.iter().map(|(name, version)| format!("{name} {version}"));
    let profile = or_blank(document.profile.as_ref());
    joined(
        [tool, profile, or_blank(host.name.as_ref()), or_blank(host.started.as_ref())].into_iter().chain(drivers),
        " · ",
    )
}

fn findings(findings: &[Finding]) -> Option<Section> {
    let mut worst_first: Vec<&Finding> = findings.iter().collect();
    worst_first.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    let item = |(index, finding): (usize, &&Finding)| {
        let tone = match finding.severity {
            Severity::Note => Tone::Faint,
            Severity::Suspicion | Severity::Unmeasured => Tone::Doubtful,
            Severity::Fail => Tone::Bad,
        };
        let Wording { message, advice } = finding.wording();
        let devices =
            if finding.message_omits_devices() { parties::device_list(&finding.devices) } else { String::new() };
        let text = joined([devices, message], ": ");
        // Findings of one kind in a row give their advice once, at the end.
        let is_repeated = worst_first
            .get(index + 1)
            .is_some_and(|next| next.kind_name() == finding.kind_name() && next.wording().advice == advice);
        let advice = advice.filter(|_| !is_repeated);
        Block::Item(Item { label: Cell::toned(finding.severity, tone), text, advice })
    };
    (!findings.is_empty()).then(|| Section::new("Findings", "", worst_first.iter().enumerate().map(item).collect()))
}

/// Each row, with how many times its case was measured before.
fn rounds<'a>(rows: &RowSet<'a>) -> Vec<(&'a Row, u32)> {
    let mut seen = BTreeMap::new();
    let number = |&row: &&'a Row| (row, *seen.entry(&row.key).and_modify(|count| *count += 1).or_insert(0));
    rows.iter().map(number).collect()
}

fn percent(fraction: f64) -> String {
    format!("{}%", (fraction * 1e4).round() / 100.0)
}
