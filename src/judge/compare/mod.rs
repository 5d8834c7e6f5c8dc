//! One result against another.

mod changes;
mod devices;
mod outcome;
mod unlike;

use super::repeats::{self, Case};
use crate::model::{COMPARISON_FORMAT, Comparison, Document, MatchedCase, Measurement, Outcome, Side, Status, Verdict};
use devices::Pairing;
use std::borrow::Cow;
use std::collections::HashMap;

/// Samples of one run share its clocks and its placement, so their spread says little of the next run's median.
/// This is wide enough for that drift.
pub const DEFAULT_TOLERANCE: f64 = 0.10;

/// Each side is a file's name and what it holds.
pub fn compare(before: (&str, &Document), after: (&str, &Document), tolerance: f64) -> Comparison {
    let pairing = Pairing::new(before.1, after.1);
    let old = repeats::merged(&before.1.results);
    let new = repeats::merged(&after.1.results);
    let old_cases: Vec<_> = old.iter().map(|row| Case::of(row, |id| pairing.before(id))).collect();
    let new_cases: Vec<_> = new.iter().map(|row| Case::of(row, |id| pairing.after(id))).collect();
    let places: HashMap<_, _> = new_cases.iter().zip(0..).collect();
    let mut partners: Vec<Option<usize>> = old_cases.iter().map(|case| places.get(case).copied()).collect();
    unlike::add_partners(&old_cases, &new_cases, &mut partners);

    let mut unclaimed: Vec<_> = new.iter().map(Some).collect();
    let mut cases = Vec::new();
    let mut only_before = Vec::new();
    for ((row, case), partner) in old.iter().zip(&old_cases).zip(partners) {
        let Some(partner) = partner else {
            only_before.push(Measurement::clone(row));
            continue;
        };
        unclaimed[partner] = None;
        cases.push(outcome::judge(row, &new[partner], unlike::differences(case, &new_cases[partner]), tolerance));
    }
    let mut comparison = Comparison {
        format: COMPARISON_FORMAT.into(),
        verdict: Verdict::Unmeasured,
        summary: String::new(),
        tolerance,
        before: side(before),
        after: side(after),
        changes: changes::between(before.1, after.1, &pairing, &cases),
        cases,
        only_before,
        only_after: unclaimed.into_iter().flatten().cloned().map(Cow::into_owned).collect(),
    };
    let (verdict, cause) = conclude(&comparison, after.1);
    comparison.summary = [counts(&comparison), cause].into_iter().flatten().collect::<Vec<_>>().join("; ");
    Comparison { verdict, ..comparison }
}

fn side((file, document): (&str, &Document)) -> Side {
    let Document { source, host, complete, verdict, .. } = document;
    let (host, started) = (host.name.clone(), host.started.clone());
    Side { file: file.into(), source: source.clone(), host, started, complete: *complete, verdict: *verdict }
}

fn counts(comparison: &Comparison) -> Option<String> {
    let outcomes = [Outcome::Worse, Outcome::Better, Outcome::Same, Outcome::Unclear, Outcome::Unlike];
    let count = |outcome| comparison.cases.iter().filter(|case| case.outcome == outcome).count();
    let one_sided = [(comparison.only_before.len(), "only before"), (comparison.only_after.len(), "only after")];
    let counts = outcomes.map(|outcome| (count(outcome), outcome.to_string()));
    let counts = counts.into_iter().chain(one_sided.map(|(count, words)| (count, words.into())));
    let counts: Vec<_> =
        counts.filter(|(count, _)| *count > 0).map(|(count, words)| format!("{count} {words}")).collect();
    (!counts.is_empty()).then(|| counts.join(", "))
}

fn conclude(comparison: &Comparison, after: &Document) -> (Verdict, Option<String>) {
    match (regression(comparison, after), gap(comparison, after)) {
        (Some(cause), _) => (Verdict::Fail, Some(cause)),
        (None, Some(cause)) => (Verdict::Unmeasured, Some(cause)),
        (None, None) if comparison.cases.is_empty() => (Verdict::Pass, Some("no GPU or link was lost".into())),
        (None, None) => {
            let unjudged = comparison.cases.iter().map(|case| repeats::unsteadiness(&case.after));
            (Verdict::Pass, unjudged.reduce(Option::and).flatten().map(String::from))
        }
    }
}

fn regression(comparison: &Comparison, after: &Document) -> Option<String> {
    let slowdown = |case: &&MatchedCase| case.ratio.map_or(f64::INFINITY, |ratio| ratio.ln().abs());
    let worse = comparison.cases.iter().filter(|case| case.outcome == Outcome::Worse);
    let worst = worse.rev().max_by(|one, other| slowdown(one).total_cmp(&slowdown(other))).map(outcome::describe);
    let lost = comparison.changes.iter().find(|change| change.regression).map(|change| {
        let [before, after] = [&change.before, &change.after].map(|fact| fact.as_deref().unwrap_or("absent"));
        format!("{} was {before} and is {after}", change.subject)
    });
    let own = (after.verdict == Verdict::Fail).then(|| format!("{} fails: {}", comparison.after.file, after.summary));
    match (worst, lost) {
        (Some(worst), Some(lost)) => Some(format!("{worst}; {lost}")),
        (worst, lost) => worst.or(lost).or(own),
    }
}

/// What keeps a comparison without a regression from being a pass.
fn gap(comparison: &Comparison, after: &Document) -> Option<String> {
    let cases = &comparison.cases;
    let has_results = !(cases.is_empty() && comparison.only_before.is_empty() && comparison.only_after.is_empty());
    let is_dropped = |case: &&MatchedCase| case.before.status == Status::Ok && case.after.status == Status::Skipped;
    let is_compared = |case: &MatchedCase| case.outcome != Outcome::Unlike && case.after.status == Status::Ok;
    if let Some(side) = [&comparison.after, &comparison.before].into_iter().find(|side| !side.complete) {
        Some(format!("{} is incomplete", side.file))
    } else if let Some(case) = cases.iter().find(is_dropped) {
        Some(outcome::describe(case))
    } else if has_results && !cases.iter().any(is_compared) {
        Some("no case was measured in the same way on both sides, so nothing is judged".into())
    } else {
        (after.verdict == Verdict::Unmeasured).then(|| format!("{}: {}", comparison.after.file, after.summary))
    }
}
