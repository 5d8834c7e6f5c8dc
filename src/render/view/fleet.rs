//! Each node against its fleet: what is usual, and who falls short of it.

use crate::model::{Fleet, FleetNode, OddDriver, Problem, Verdict};
use crate::render::page::{Block, Cell, Kind, Page, Section, TableOf, Tone};
use crate::render::text::{counted, joined, some_of};

const MOST_PROBLEMS: usize = 4;
const MOST_PASSING: usize = 16;

pub fn page(fleet: &Fleet) -> Page {
    let classes = (!fleet.classes.is_empty()).then(|| classes(fleet));
    Page {
        origin: format!(
            "{} compared · tolerance {}",
            counted(fleet.nodes.len(), "node"),
            super::percent(fleet.tolerance)
        ),
        sections: classes.into_iter().collect(),
        findings: Some(nodes(fleet)),
        coverage: String::new(),
        verdict: Some(fleet.verdict),
        summary: fleet.summary.to_string(),
    }
}

fn classes(fleet: &Fleet) -> Section {
    let mut table = TableOf::new(&fleet.classes);
    table.add(Kind::Prose, 0, "case", |class| class.key.to_string());
    table.figure(2, "nodes", |class| class.nodes.to_string());
    table.figure(0, "median", |class| class.metric.text(class.median));
    table.figure(1, "best", |class| class.metric.text(class.best));
    table.figure(0, "worst", |class| class.metric.text(class.worst));
    table.word(0, "worst node", |class| class.worst_node.clone());
    Section::new("Fleet", "each case on each kind of GPU and link", vec![table.captioned("")])
}

fn nodes(fleet: &Fleet) -> Section {
    let (passing, others): (Vec<&FleetNode>, Vec<_>) =
        fleet.nodes.iter().partition(|node| node.verdict == Verdict::Pass);
    let item = |node: &&FleetNode| {
        let more = node.problems.len().saturating_sub(MOST_PROBLEMS);
        let more = if more > 0 { format!("and {more} more") } else { String::new() };
        let problems = joined(node.problems.iter().take(MOST_PROBLEMS).map(Problem::to_string).chain([more]), "; ");
        Block::item(Cell::toned(node.verdict, node.verdict.into()), joined([&node.name, &problems], ": "))
    };
    let mut blocks: Vec<Block> = others.iter().map(item).collect();
    if !passing.is_empty() {
        let names: Vec<String> = passing.iter().map(|node| node.name.clone()).collect();
        blocks.push(Block::item(Cell::toned(Verdict::Pass, Tone::Good), some_of(&names, MOST_PASSING)));
    }
    for OddDriver { name, version, usual, nodes } in &fleet.odd_drivers {
        let text = format!("{name} {version} on {}, and {usual} on most", some_of(nodes, MOST_PASSING));
        blocks.push(Block::item(Cell::toned("note", Tone::Doubtful), text));
    }
    Section::new("Nodes", "", blocks)
}
