//! Finds slow links: against comparable links of the same machine, and against their nominal rate.

mod comparable;
mod explanation;
mod floor;
mod lagging;

pub use comparable::{shortfalls, upper_quartile};
pub use explanation::explain;

use crate::model::{
    Document, Endpoint, Explanation, Facts, Finding, FindingKind, Link, LinkSpan, Severity, SlowLinks, Test,
};
use comparable::Reading;
use floor::BelowFloor;
use itertools::Itertools;
use lagging::Laggard;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// One slow figure.
struct Slow<'a> {
    reading: Reading<'a>,
    usual: f64,
    /// Whether it was slow at a second try too.
    is_confirmed: bool,
}

/// What one finding is about: its span, and its GPU or pair.
type Subject = (LinkSpan, Vec<Endpoint>);

fn find_slow_links(document: &Document) -> (Vec<Laggard<'_>>, Vec<BelowFloor<'_>>) {
    let groups = comparable::groups(document);
    (groups.iter().flat_map(lagging::laggards).collect(), floor::below(document, &groups))
}

/// The indices of the rows that are slow enough to fail the run.
#[derive(Default, Serialize, Deserialize)]
pub struct Retries {
    /// Each gets a second try.
    pub rows: BTreeSet<usize>,
    /// Those that also get a try with the other engine (copy engine or kernel).
    pub with_other_engine: BTreeSet<usize>,
}

pub fn retries(document: &Document) -> Retries {
    let (laggards, below) = find_slow_links(document);
    let mut retries = Retries::default();
    let large = laggards.iter().map(|laggard| &laggard.reading).filter(|reading| reading.is_large_copy());
    retries.rows.extend(large.chain(below.iter().map(|link| &link.readings[0])).map(|reading| reading.rows[0]));
    let by_one = below.iter().filter(|link| !link.has_both_engines() && !lags(&laggards, &link.readings[0]));
    retries.with_other_engine.extend(by_one.map(|link| link.readings[0].rows[0]));
    retries
}

fn lags(laggards: &[Laggard], reading: &Reading) -> bool {
    laggards.iter().any(|laggard| laggard.reading.is_large_copy() && laggard.reading.key.parties == reading.key.parties)
}

fn gpus_of(reading: &Reading) -> Vec<Endpoint> {
    reading.key.parties.iter().filter(|end| end.is_gpu()).cloned().collect()
}

fn subject(laggard: &Laggard, all: &[Laggard]) -> Subject {
    let Laggard { reading, whole_gpu, .. } = laggard;
    let gpus: Vec<_> = gpus_of(reading).into_iter().sorted().collect();
    // Its links of another class are judged in another group, where one link alone shows no pattern.
    let is_blamed = |side: usize| {
        let of_same_gpu = |other: &&Laggard| other.whole_gpu[side] && other.reading.end(side) == reading.end(side);
        gpus.len() > 1 && all.iter().filter(of_same_gpu).any(|other| other.reading.key.test() == reading.key.test())
    };
    let Some(side) = (0..2).find(|&side| whole_gpu[side]).or_else(|| (0..2).find(|&side| is_blamed(side))) else {
        return (if gpus.len() == 1 { LinkSpan::Host } else { LinkSpan::Links }, gpus);
    };
    let gpu = reading.end(side);
    let is_opposite = |other: &Laggard| {
        other.whole_gpu[1 - side]
            && other.reading.end(1 - side) == gpu
            && other.reading.key.test() == reading.key.test()
    };
    let span = if all.iter().any(is_opposite) { LinkSpan::Gpu } else { [LinkSpan::FromGpu, LinkSpan::IntoGpu][side] };
    (span, vec![gpu.clone()])
}

fn finding(document: &Document, facts: fn(SlowLinks) -> Facts, (span, gpus): &Subject, all: &[Slow]) -> Finding {
    let badness =
        |slow: &&Slow| (slow.is_confirmed, slow.reading.is_large_copy(), (slow.usual / slow.reading.speed).to_bits());
    let Slow { reading, usual, is_confirmed } = all.iter().rev().max_by_key(badness).expect("there is one");
    let cause = explain(document, reading.key, gpus);
    let severity = match is_confirmed {
        true if cause.as_ref().is_some_and(Explanation::voids_the_figure) => Severity::Unmeasured,
        true => Severity::Fail,
        false => Severity::Suspicion,
    };
    let metric = reading.metric();
    let links = all.iter().map(|slow| &slow.reading.key.parties).unique().count();
    let is_within = |link: &&Link| match span {
        LinkSpan::FromGpu => gpus.contains(&link.from),
        LinkSpan::IntoGpu => gpus.contains(&link.to),
        LinkSpan::Gpu => gpus.contains(&link.from) || gpus.contains(&link.to),
        LinkSpan::Host | LinkSpan::Links => false,
    };
    let slow = SlowLinks {
        span: *span,
        links,
        sound_links: document.links.iter().filter(is_within).count().saturating_sub(links),
        address: gpus.iter().exactly_one().ok().and_then(|gpu| document.device(gpu)?.pci.clone()),
        case: reading.key.clone(),
        metric,
        figure: metric.speed(reading.speed),
        usual: metric.speed(*usual),
        cause,
    };
    let devices = if links == 1 { gpus_of(reading) } else { gpus.clone() };
    Finding::new(severity, facts(slow)).about(devices)
}

/// One finding for each GPU, pair or host link: from its bandwidth if that lags, and otherwise from another test. A GPU
/// whose links all lag gets no further finding for its host link or its pairs.
fn of_laggards(document: &Document, laggards: &[Laggard]) -> Vec<Finding> {
    let mut by_subject: BTreeMap<(bool, Subject, Test), Vec<Slow>> = BTreeMap::new();
    for laggard @ Laggard { reading, usual, .. } in laggards {
        let is_confirmed = reading.is_large_copy() && reading.rows.len() > 1;
        let key = (!reading.is_large_copy(), subject(laggard, laggards), reading.key.test());
        by_subject.entry(key).or_default().push(Slow { reading: reading.clone(), usual: *usual, is_confirmed });
    }
    let mut named: Vec<(&Subject, Severity)> = Vec::new();
    let mut findings = Vec::new();
    for ((_, subject, _), all) in &by_subject {
        let finding = finding(document, Facts::LaggingLink, subject, all);
        let covers = |(known, severity): &(&Subject, Severity)| {
            let is_within = *known == subject || known.0 == LinkSpan::Gpu && subject.1.contains(&known.1[0]);
            is_within && *severity >= finding.severity
        };
        if !named.iter().any(covers) {
            named.push((subject, finding.severity));
            findings.push(finding);
        }
    }
    findings
}

/// One finding for the links between GPUs, and one for the links to the host.
fn of_floor<'a>(document: &Document, below: &[BelowFloor<'a>]) -> Vec<Finding> {
    let slow = |link: &BelowFloor<'a>| Slow {
        reading: link.readings[0].clone(),
        usual: link.nominal,
        is_confirmed: link.readings.iter().any(|reading| reading.rows.len() > 1),
    };
    let (with_host, between): (Vec<_>, Vec<_>) =
        below.iter().map(slow).partition(|slow| gpus_of(&slow.reading).len() == 1);
    let of_span = |(span, all): (LinkSpan, Vec<Slow>)| {
        let gpus = all.iter().flat_map(|slow| gpus_of(&slow.reading)).sorted().dedup().collect();
        (!all.is_empty()).then(|| finding(document, Facts::SlowLink, &(span, gpus), &all))
    };
    [(LinkSpan::Links, between), (LinkSpan::Host, with_host)].into_iter().filter_map(of_span).collect()
}

/// Replaces the findings on slow links with those that the results so far call for, and marks their figures.
pub fn update_findings(document: &mut Document) {
    document.findings.retain(|finding| !matches!(finding.kind(), FindingKind::LaggingLink | FindingKind::SlowLink));
    let (laggards, mut below) = find_slow_links(document);
    below.retain(|link| !lags(&laggards, &link.readings[0]));
    let findings = [of_laggards(document, &laggards), of_floor(document, &below)].concat();
    let readings = laggards.iter().map(|laggard| &laggard.reading).chain(below.iter().flat_map(|link| &link.readings));
    let marked: BTreeSet<_> = readings.flat_map(|reading| reading.rows.iter().copied()).collect();
    document.findings.extend(findings);
    document.results.iter_mut().enumerate().for_each(|(index, row)| row.details.lagging = marked.contains(&index));
}

/// Marks slow rows in files from older releases, whose findings name only the two ends of a lagging link.
pub(super) fn mark_rows_of_bare_findings(document: &mut Document) {
    let is_bare = |finding: &&Finding| {
        finding.kind() == FindingKind::LaggingLink && matches!(finding.facts, Facts::Unparsed { .. })
    };
    let links: Vec<_> = document.findings.iter().filter(is_bare).map(|finding| &finding.devices[..]).collect();
    if links.is_empty() {
        return;
    }
    let mut marked = Vec::new();
    for group in comparable::groups(document) {
        let judged = comparable::against_the_rest(&group.readings.iter().collect_vec());
        let slow = judged.into_iter().filter(|(link, usual)| link.lags(*usual) && links.contains(&&*link.key.parties));
        marked.extend(slow.flat_map(|(link, _)| link.rows.clone()));
    }
    marked.into_iter().for_each(|index| document.results[index].details.lagging = true);
}
