//! One result against another.

mod changes;
mod devices;
mod groups;
mod judgement;
mod near_matches;

use super::headline::headline;
use super::repeats;
use crate::model::{
    COMPARISON_FORMAT, CaseNote, ComparedFile, Comparison, ComparisonSummary, Document, Judgement, VerdictReason,
};
use crate::model::{MatchedCase, Row, Status, Verdict};
use devices::Pairing;
use std::borrow::Cow;
use std::collections::HashMap;
use strum::VariantArray;

/// Wide enough for the drift between runs. One run's samples share its clocks and memory placement, so their spread
/// understates that drift.
pub const DEFAULT_TOLERANCE: f64 = 0.10;

/// Each side is a file's name and what it holds.
pub fn compare(before: (&str, &Document), after: (&str, &Document), tolerance: f64) -> Comparison {
    let pairing = Pairing::new(before.1, after.1);
    let mut old = repeats::merged(&before.1.results);
    let mut new = repeats::merged(&after.1.results);
    let headline = headline(&[("before", before.1), ("after", after.1)], &[&old, &new]);
    repeats::match_runs(
        [&mut old, &mut new],
        |side, id| if side == 0 { pairing.before(id) } else { pairing.after(id) },
    );
    let old_cases: Vec<_> = old.iter().map(|row| row.key.renamed(|id| pairing.before(id))).collect();
    let new_cases: Vec<_> = new.iter().map(|row| row.key.renamed(|id| pairing.after(id))).collect();
    let indices: HashMap<_, _> = new_cases.iter().zip(0..).collect();
    let mut partners: Vec<Option<usize>> = old_cases.iter().map(|case| indices.get(case).copied()).collect();
    near_matches::add_partners(&old_cases, &new_cases, &mut partners);

    let models_differ = pairing.models_differ();
    let mut unclaimed: Vec<_> = new.iter().map(Some).collect();
    let mut cases = Vec::new();
    let mut only_before = Vec::new();
    for ((row, case), partner) in old.iter().zip(&old_cases).zip(partners) {
        let Some(partner) = partner else {
            only_before.push(Row::clone(row));
            continue;
        };
        unclaimed[partner] = None;
        let by_method = || near_matches::differences(case, &new_cases[partner]).map(CaseNote::MeasuredDifferently);
        let obstacle = models_differ.then_some(CaseNote::ModelsDiffer).or_else(by_method);
        cases.push(judgement::judge(row, &new[partner], obstacle, tolerance));
    }
    let mut changes = changes::between(before.1, after.1, &pairing, if models_differ { &[] } else { &cases });
    // Hardware that a different machine lacks is no regression.
    changes.iter_mut().for_each(|change| change.regression &= !models_differ);
    let comparison = Comparison {
        format: COMPARISON_FORMAT,
        verdict: Verdict::Unmeasured,
        summary: ComparisonSummary::default(),
        tolerance,
        before: describe(before),
        after: describe(after),
        headline,
        models_differ,
        changes,
        groups: groups::changed_alike(&cases, tolerance),
        cases,
        only_before,
        only_after: unclaimed.into_iter().flatten().cloned().map(Cow::into_owned).collect(),
    };
    let (verdict, reasons) = conclude(&comparison, after.1);
    let count = |&judgement| (judgement, comparison.cases.iter().filter(|case| case.judgement == judgement).count());
    let summary = match models_differ {
        true => ComparisonSummary { reasons, ..ComparisonSummary::default() },
        false => ComparisonSummary {
            counts: Judgement::VARIANTS.iter().map(count).collect(),
            only_before: comparison.only_before.len(),
            only_after: comparison.only_after.len(),
            reasons,
        },
    };
    Comparison { verdict, summary, ..comparison }
}

fn describe((file, document): (&str, &Document)) -> ComparedFile {
    ComparedFile {
        file: file.into(),
        source: document.source.clone(),
        host: document.host.name.clone(),
        started: document.host.started.clone(),
        complete: document.complete,
        verdict: document.verdict,
    }
}

fn conclude(comparison: &Comparison, after: &Document) -> (Verdict, Vec<VerdictReason>) {
    let regressions = regressions(comparison);
    if !regressions.is_empty() {
        return (Verdict::Fail, regressions);
    }
    let file = comparison.after.file.clone();
    let own = VerdictReason::OwnVerdict { file, verdict: after.verdict, summary: after.summary.clone().into() };
    match (after.verdict, gap(comparison)) {
        (Verdict::Fail, _) | (Verdict::Unmeasured, None) => (after.verdict, vec![own]),
        (_, Some(gap)) => (Verdict::Unmeasured, vec![gap]),
        (Verdict::Pass, None) if comparison.cases.is_empty() => (Verdict::Pass, vec![VerdictReason::NothingLost]),
        (Verdict::Pass, None) => (Verdict::Pass, Vec::new()),
    }
}

/// The case that regressed most, and the first GPU or link that was lost.
fn regressions(comparison: &Comparison) -> Vec<VerdictReason> {
    let slowdown = |case: &&MatchedCase| case.ratio.map_or(f64::INFINITY, |ratio| ratio.ln().abs());
    let worse = comparison.cases.iter().filter(|case| case.judgement == Judgement::Worse);
    let worst = worse.rev().max_by(|one, other| slowdown(one).total_cmp(&slowdown(other)));
    // What is missing from a part of another tool's output need not be missing from the machine.
    let is_excerpt = !comparison.after.complete && comparison.after.source.is_another_tool();
    let lost = comparison.changes.iter().find(|change| change.regression && !is_excerpt);
    worst.map(as_reason).into_iter().chain(lost.cloned().map(VerdictReason::Hardware)).collect()
}

fn as_reason(matched: &MatchedCase) -> VerdictReason {
    let case = matched.after.key.clone();
    if let Some(note @ CaseNote::LongerTail { .. }) = matched.note.clone() {
        return VerdictReason::Tail { case, note };
    }
    match (matched.metric, matched.before_figure, matched.after_figure) {
        (Some(metric), Some(before), Some(after)) => VerdictReason::Slower { case, metric, before, after },
        _ => VerdictReason::Lost { case, note: matched.note.clone() },
    }
}

/// Why a comparison without a regression still does not pass, if it does not.
fn gap(comparison: &Comparison) -> Option<VerdictReason> {
    let cases = &comparison.cases;
    let has_results = !(cases.is_empty() && comparison.only_before.is_empty() && comparison.only_after.is_empty());
    let is_dropped = |case: &&MatchedCase| case.before.result.is_ok() && case.after.status() == Status::Skipped;
    let is_compared = |case: &MatchedCase| case.judgement != Judgement::NotComparable && case.after.result.is_ok();
    let is_judged = |case: &MatchedCase| is_compared(case) && case.judgement != Judgement::Unclear;
    if comparison.models_differ {
        Some(VerdictReason::ModelsDiffer([0, 1].map(|side| comparison.headline.columns[side].gpus.clone())))
    } else if let Some(side) = [&comparison.after, &comparison.before].into_iter().find(|side| !side.complete) {
        Some(VerdictReason::Incomplete { file: side.file.clone() })
    } else if let Some(case) = cases.iter().find(is_dropped) {
        Some(as_reason(case))
    } else if has_results && !cases.iter().any(is_compared) {
        Some(VerdictReason::NothingAlike)
    } else if let Some(row) = comparison.only_before.iter().find(|row| row.result.is_ok()) {
        Some(VerdictReason::Lacking { file: comparison.after.file.clone(), case: row.key.clone() })
    } else {
        (has_results && !cases.iter().any(is_judged)).then_some(VerdictReason::NothingJudged)
    }
}
