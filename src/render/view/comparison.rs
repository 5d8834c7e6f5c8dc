//! One result against another: what changed, each matched case, and what only one side has.

use super::facets::{FacetName, Facets};
use super::failures::{self, RowNamer, figure_or_status};
use super::{RowSet, curve, distinct, grouped, heading, headline, matrix, parties, percent, spread};
use crate::model::{CaseNote, ComparedFile, Comparison, Document, Endpoint, Judgement, MatchedCase, Route, Row, Test};
use crate::render::page::{Block, Cell, Distributions, Drawing, Kind, Page, Section, TableBuilder, Tone};
use crate::render::text::{counted, joined, or_blank, times};
use itertools::Itertools;
use std::cell::LazyCell;
use std::collections::BTreeMap;

/// More cases than this that changed alike share one line.
const MOST_LISTED: usize = 2;
const MOST_OVERLAYS: usize = 8;

type Cases<'a> = [&'a MatchedCase];

pub fn page(comparison: &Comparison) -> Page {
    // A comparison does not carry the machines, so paths are named by their route alone.
    let document = &Document::new(comparison.after.source.clone());
    let mut figures = headline::blocks(&comparison.headline);
    figures.push(Block::Note("a ratio is after over before".into()));
    let mut sections = vec![Section::new("Compared", headline::MEANING, figures), files(comparison)];
    sections.extend((!comparison.changes.is_empty()).then(|| changes(comparison)));
    if !comparison.models_differ {
        let groups = comparison.groups.iter().map(|group| group.iter().map(|&at| &comparison.cases[at]).collect());
        let groups: Vec<Vec<&MatchedCase>> = groups.collect();
        let mut tests = grouped(&groups, |group| group[0].after.test());
        tests.sort_by_key(|groups| groups[0][0].after.test());
        sections.extend(tests.iter().map(|groups| test(document, groups)));
        sections.extend(unmatched(document, "Only before", &comparison.only_before));
        sections.extend(unmatched(document, "Only after", &comparison.only_after));
    }
    let alone = comparison.only_before.len() + comparison.only_after.len();
    Page {
        origin: format!("{} against {}", comparison.after.file, comparison.before.file),
        sections,
        findings: None,
        coverage: format!(
            "{} on both sides, {alone} on only one; within {} is the same",
            counted(comparison.cases.len(), "case"),
            percent(comparison.tolerance)
        ),
        verdict: Some(comparison.verdict),
        summary: comparison.summary.to_string(),
    }
}

fn files(comparison: &Comparison) -> Section {
    let sides: [(&str, &ComparedFile); 2] = [("before", &comparison.before), ("after", &comparison.after)];
    let mut table = TableBuilder::new(&sides);
    table.key("", |(name, _)| name.to_string());
    table.add(Kind::Prose, 0, "file", |(_, side)| side.file.clone());
    table.word(1, "measured by", |(_, side)| side.source.to_string());
    table.word(2, "host", |(_, side)| or_blank(side.host.as_ref()));
    table.word(3, "started", |(_, side)| or_blank(side.started.as_ref()));
    table.word(0, "its verdict", |(_, side)| {
        Cell::toned(format!("{}{}", side.verdict, if side.complete { "" } else { ", unfinished" }), side.verdict.into())
    });
    Section::new("Files", "", vec![table.captioned("")])
}

fn changes(comparison: &Comparison) -> Section {
    let value = |value: &Option<String>| value.clone().map_or(Cell::toned("absent", Tone::Faint), Cell::from);
    let mut table = TableBuilder::new(&comparison.changes);
    table.add(Kind::Prose, 0, "", |change| change.subject.clone());
    table.add(Kind::Prose, 0, "before", |change| value(&change.before));
    table.add(Kind::Prose, 0, "after", |change| value(&change.after));
    table.word(0, "", |change| Cell::toned(if change.regression { "worse" } else { "" }, Tone::Bad));
    Section::new("Changes", "", vec![table.captioned("")])
}

fn tone(outcome: Judgement) -> Tone {
    match outcome {
        Judgement::Worse => Tone::Bad,
        Judgement::Better => Tone::Good,
        Judgement::Same => Tone::Plain,
        Judgement::Unclear | Judgement::NotComparable => Tone::Doubtful,
    }
}

fn ratio(case: &MatchedCase) -> String {
    or_blank(case.ratio.map(times))
}

fn method(case: &MatchedCase) -> impl Ord + use<> {
    (case.after.key.settings(), case.after.key.size_bytes, case.after.key.route)
}

fn afters<'a>(cases: &Cases<'a>) -> Vec<&'a Row> {
    cases.iter().map(|case| &case.after).collect()
}

/// The section of one test. The cases in each group changed alike.
fn test(document: &Document, groups: &[&Vec<&MatchedCase>]) -> Section {
    let cases = &groups.iter().copied().flatten().copied().collect::<Vec<_>>();
    let before: Vec<_> = cases.iter().map(|case| &case.before).collect();
    let after = afters(cases);
    let mut facets = Facets::of(document, &after);
    // Leave out the path where the devices' names already imply it.
    let is_plain = |row: &&Row| {
        row.key.parties.iter().any(Endpoint::is_host_memory)
            || row.key.route == Some(Route::Peer)
            || row.key.route.is_none()
    };
    if after.iter().all(is_plain) {
        facets = facets.without(FacetName::Path);
    }
    let alike = grouped(cases.iter().copied(), method);
    let mut blocks = table(&facets, groups);
    let varied = |cases: &&Vec<&MatchedCase>| cases.iter().any(|case| case.judgement != cases[0].judgement);
    let large = alike.iter().filter(|cases| cases.len() > MOST_LISTED && cases[0].metric.is_some());
    blocks.extend(large.filter(varied).filter_map(|cases| ratios(&facets, cases)));
    blocks.extend(notes(document, &after, cases));
    blocks.extend(curve::charts(document, &[("before", &before), ("after", &after)]));
    if after[0].test() == Test::Latency {
        blocks.extend(overlays(&facets, &alike));
    }
    let direction =
        cases[0].metric.map(|metric| if metric.more_is_better() { "more is better" } else { "less is better" });
    let latencies = after.iter().filter(|row| row.test() == Test::Latency);
    let meaning = distinct(latencies.map(|row| super::latency::meaning(row))).join(", or ");
    let one_party = after.iter().all(|row| row.key.parties == after[0].key.parties);
    let who = if one_party { parties::who(after[0]) } else { String::new() };
    super::measured(heading(after[0].test()), &[or_blank(direction), meaning, who], &[facets.shared()], blocks)
}

/// One line for each case. A large group gets a single line, which shows the case with the median ratio.
fn table(facets: &Facets, groups: &[&Vec<&MatchedCase>]) -> Vec<Block> {
    let mut lines: Vec<(String, &MatchedCase)> = Vec::new();
    let mut abridged = false;
    for same_method in grouped(groups, |group| method(group[0])) {
        for &group in same_method.into_iter().sorted_by_key(|group| group[0].judgement) {
            let unremarkable = group[0].metric.is_none() && group[0].judgement == Judgement::Same;
            if group.len() > if unremarkable { 1 } else { MOST_LISTED } {
                let by_ratio = group.iter().sorted_by(|a, b| a.ratio.unwrap_or(0.0).total_cmp(&b.ratio.unwrap_or(0.0)));
                lines.push((parties::name_of_many(&afters(group)), by_ratio.as_slice()[group.len() / 2]));
                abridged |= group[0].ratio.is_some();
            } else {
                lines.extend(group.iter().map(|case| (parties::who(&case.after), *case)));
            }
        }
    }
    let figure = |case: &MatchedCase, row: &Row, figure: Option<f64>| {
        figure_or_status(
            row,
            case.metric.zip(figure).map_or(row.status().to_string(), |(metric, figure)| metric.text(figure)),
        )
    };
    let has_parties = !groups.iter().copied().flatten().map(|case| &case.after.key.parties).all_equal();
    let layout = |is_brief: bool| {
        let who = |who: &String| if has_parties { who.clone() } else { String::new() };
        let mut table = TableBuilder::new(&lines);
        if is_brief {
            table.add(Kind::Prose, 0, "", |(name, case)| joined([who(name), facets.label(&case.after)], ", "));
        } else {
            table.key("", |(name, _)| who(name));
            facets.add_columns(&mut table, |(_, case)| &case.after);
        }
        table.figure(0, "before", |(_, case)| figure(case, &case.before, case.before_figure));
        table.figure(0, "after", |(_, case)| figure(case, &case.after, case.after_figure));
        table.figure(0, "ratio", |(_, case)| ratio(case));
        table.word(0, "", |(_, case)| Cell::toned(case.judgement, tone(case.judgement)));
        vec![table.captioned("")]
    };
    let note = abridged.then(|| Block::Note("a line for many pairs shows the one with the median ratio".into()));
    [Block::FirstThatFits(vec![layout(false), layout(true)])].into_iter().chain(note).collect()
}

fn ratios(facets: &Facets, cases: &Cases) -> Option<Block> {
    let cell = |case: &MatchedCase| {
        let text = if case.ratio.is_some() { ratio(case) } else { case.judgement.to_string() };
        Cell::toned(text, tone(case.judgement))
    };
    let cells: BTreeMap<_, _> =
        cases.iter().filter_map(|case| Some((parties::ends(&case.after)?, cell(case)))).collect();
    let caption = joined(["ratios", &facets.label(&cases[0].after)], " · ");
    (!cells.is_empty()).then(|| matrix::grid(&[], caption, &cells))
}

/// Each reason for an outcome once, with the cases that it explains.
fn notes(document: &Document, all: &RowSet, cases: &Cases) -> Vec<Block> {
    let namer = LazyCell::new(|| RowNamer::among(document, all));
    let is_remarkable = |case: &&MatchedCase| {
        case.note.is_some() && (case.before.status().was_tried() || case.after.status().was_tried())
    };
    let noted = grouped(cases.iter().copied().filter(is_remarkable), |case| {
        (case.judgement, case.note.as_ref().map(CaseNote::to_string))
    });
    let item = |same: &Vec<&MatchedCase>| {
        let which = if same.len() == cases.len() { String::new() } else { namer.name(&afters(same)) };
        Block::item(
            Cell::toned(same[0].judgement, tone(same[0].judgement)),
            joined([which, or_blank(same[0].note.as_ref())], ": "),
        )
    };
    failures::abridged(noted.iter().map(item), noted.len())
}

/// The histograms of both sides on one axis, for the cases that changed first.
fn overlays(facets: &Facets, alike: &[Vec<&MatchedCase>]) -> Vec<Block> {
    let mut groups: Vec<_> = alike
        .iter()
        .flat_map(|cases| grouped(cases.iter().copied().filter(|case| case.ratio.is_some()), |case| case.judgement))
        .collect();
    groups.sort_by_key(|cases| cases[0].judgement);
    let overlay = |cases: &Cases| {
        let who = if let [only] = cases {
            parties::who(&only.after)
        } else {
            format!("{} judged {}", counted(cases.len(), "pair"), cases[0].judgement)
        };
        let label = |side| joined([side, who.as_str(), &facets.label(&cases[0].after)], ", ");
        let before: Vec<_> = cases.iter().map(|case| &case.before).collect();
        let series = vec![
            spread::distribution(&before, label("before"))?,
            spread::distribution(&afters(cases), label("after"))?,
        ];
        Some(Block::Distributions(Distributions { series, drawing: Drawing::Overlaid }))
    };
    let sets = groups.iter().flat_map(|cases| cases.chunks(if cases.len() > 2 { cases.len() } else { 1 }));
    sets.filter_map(overlay).take(MOST_OVERLAYS).collect()
}

fn unmatched(document: &Document, title: &str, rows: &[Row]) -> Option<Section> {
    let item = |rows: &Vec<&Row>| {
        let sizes = failures::sizes(rows);
        let facets = Facets::of(document, rows).without(FacetName::Size).shared();
        let text = joined(
            [counted(rows.len(), "case"), parties::pair_list(rows), failures::size_list(&sizes, &sizes), facets],
            " · ",
        );
        Block::item(rows[0].test().to_string().into(), text)
    };
    let groups = grouped(rows, |row| (row.test(), row.key.settings()));
    (!rows.is_empty()).then(|| Section::new(title, "", failures::abridged(groups.iter().map(item), groups.len())))
}
