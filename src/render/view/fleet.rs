//! Each node against its fleet: what is usual, and who falls short of it.

use super::facets::class_labels;
use super::{bad_node, grouped};
use crate::model::{Fleet, FleetClass, FleetNode, OddDriver, Problem, Verdict};
use crate::render::page::{Bar, Bars, Block, Cell, Kind, Page, Section, TableBuilder, Tone};
use crate::render::text::{counted, joined, some_of};
use itertools::Itertools;

const MOST_PROBLEMS: usize = 4;
const MOST_PASSING: usize = 16;

pub fn page(fleet: &Fleet) -> Page {
    let chart = Section::new("Every node", "", vec![chart(fleet)]);
    let bad_nodes = fleet.nodes.iter().filter_map(bad_node::section);
    let classes = (!fleet.classes.is_empty()).then(|| classes(fleet));
    Page {
        origin: origin(fleet),
        sections: [chart].into_iter().chain(bad_nodes).chain(classes).collect(),
        findings: Some(nodes(fleet)),
        coverage: String::new(),
        verdict: Some(fleet.verdict),
        summary: fleet.summary.to_string(),
    }
}

fn origin(fleet: &Fleet) -> String {
    let compared = format!("{} compared", counted(fleet.nodes.len(), "node"));
    let tolerance = format!("tolerance {}", super::percent(fleet.tolerance));
    let dates = [&fleet.first_started, &fleet.last_started].into_iter().flatten().dedup().join(" to ");
    let drivers = fleet.drivers.iter().map(|(name, version)| format!("{name} {version}"));
    joined([compared, tolerance, dates].into_iter().chain(drivers), " · ")
}

fn chart(fleet: &Fleet) -> Block {
    let bar = |node: &FleetNode| Bar { name: node.name.clone(), share: node.least_share, tone: node.verdict.into() };
    let nodes = fleet.nodes.iter().sorted_by_key(|node| (node.name.len(), &node.name));
    let title = "Each node's worst figure, as a percentage of the fleet's speed · red fails · × has none to compare";
    Block::Bars(Bars { title: title.into(), bars: nodes.map(bar).collect() })
}

fn classes(fleet: &Fleet) -> Section {
    let has_a_fleet = fleet.classes.iter().any(|class| class.nodes > 1);
    let table = |classes: Vec<&FleetClass>| {
        let (shared, labels) = class_labels(&classes.iter().map(|class| &class.key.case).collect_vec());
        let lines = labels.into_iter().zip(classes.iter().copied()).collect_vec();
        let mut table = TableBuilder::new(&lines);
        table.add(Kind::Prose, 0, "", |(label, _)| label.clone());
        table.figure(2, "results", |(_, class)| class.nodes.to_string());
        table.figure(0, "median", |(_, class)| class.metric.text(class.median));
        table.figure(1, "best", |(_, class)| class.metric.text(class.best));
        table.figure(0, "worst", |(_, class)| class.metric.text(class.worst));
        table.word(0, "worst in", |(_, class)| class.worst_node.clone());
        table.captioned(joined([classes[0].key.config.to_string(), shared], " · "))
    };
    // A class of one node is no fleet, unless that is all there is.
    let is_shown = |class: &&FleetClass| class.nodes > 1 || !has_a_fleet;
    let tables = grouped(fleet.classes.iter().filter(is_shown), |class| (&class.key.config, class.key.case.test));
    Section::new("Fleet", "each case, on each kind of GPU and link", tables.into_iter().map(table).collect())
}

fn nodes(fleet: &Fleet) -> Section {
    let (passing, others): (Vec<&FleetNode>, Vec<_>) =
        fleet.nodes.iter().partition(|node| node.verdict == Verdict::Pass);
    let problems = |node: &FleetNode| {
        let more = node.problems.len().saturating_sub(MOST_PROBLEMS);
        let more = if more > 0 { format!("and {more} more") } else { String::new() };
        joined(node.problems.iter().take(MOST_PROBLEMS).map(Problem::to_string).chain([more]), "; ")
    };
    let item = |alike: Vec<&FleetNode>| {
        let names = alike.iter().map(|node| &node.name).join(", ");
        Block::item(Cell::toned(alike[0].verdict, alike[0].verdict.into()), joined([names, problems(alike[0])], ": "))
    };
    let mut blocks: Vec<Block> = grouped(others, |node| (node.verdict, problems(node))).into_iter().map(item).collect();
    if !passing.is_empty() {
        let names = passing.iter().map(|node| &node.name);
        blocks.push(Block::item(Cell::toned(Verdict::Pass, Tone::Good), some_of(names, MOST_PASSING)));
    }
    for OddDriver { name, version, usual, nodes } in &fleet.odd_drivers {
        let text = format!("{name} {version} on {}, and {usual} on most", some_of(nodes, MOST_PASSING));
        blocks.push(Block::item(Cell::toned("note", Tone::Doubtful), text));
    }
    Section::new("Nodes", "", blocks)
}
