//! A cluster's result: each node's figures, the matrix of its pairs, and all nodes together.

use super::failures::{brief_cell, reasons};
use super::matrix::{LAG_MARK, marked};
use super::{distinct, grouped};
use crate::model::{Cluster, Document, Route, Row, Scope, Stage, Trial};
use crate::render::page::{Block, Cell, Section, TableBuilder, Tone};
use crate::render::text::{counted, joined, or_blank};
use crate::units::three_digits;
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::HashMap;

/// Of more nodes, a screen shows only those with the most bad trials, and so does the matrix in any format.
const MOST_NODES: usize = 32;

type Tried<'a> = (&'a Trial, &'a Row);

pub fn sections(document: &Document, cluster: &Cluster) -> Vec<Section> {
    let is_whole = |(trial, _): &Tried| trial.nodes.iter().all(|&node| node < cluster.nodes.len());
    let tried = cluster.trials.iter().zip(&document.results).filter(is_whole).collect_vec();
    let Some((_, first)) = tried.first() else { return Vec::new() };
    let (together, apart): (Vec<_>, Vec<_>) = tried.iter().partition(|(trial, _)| trial.scope.stage == Stage::Together);
    let is_one_gpu = document.results.iter().any(|row| row.key.route == Some(Route::Local));
    let about = joined(
        [
            &*format!("bus GB/s of {}", first.test().of_size(first.key.size_bytes)),
            &or_blank(document.results.iter().find_map(|row| row.details.algorithm.as_ref())),
            if is_one_gpu { "ranks share a GPU, so these are no link's figures" } else { "" },
        ],
        " · ",
    );
    let mut blocks = nodes(cluster, &apart);
    blocks.extend(matrix(cluster, &apart));
    blocks.extend((!together.is_empty()).then(|| all_together(&together)));
    let lags = document.results.iter().any(|row| row.details.lagging);
    blocks.extend(lags.then(|| Block::Note(format!("{LAG_MARK} = slower than comparable trials"))));
    blocks.extend(reasons(document, &document.results.iter().collect_vec()));
    let models = distinct(document.devices.iter().map(|device| &*device.name)).join(", ");
    let machines = format!("{}, {}", counted(cluster.nodes.len(), "node"), counted(document.devices.len(), "GPU"));
    vec![
        Section::new(
            "Cluster",
            joined([machines, models], " · "),
            super::machine::environment(document).into_iter().collect(),
        ),
        Section::new("Trials", about, blocks),
    ]
}

/// The cell of the fastest of these tries.
fn best(rows: Option<&Vec<&Row>>) -> Cell {
    let rate = |row: &Row| row.bus_gb_per_s().unwrap_or(0.0);
    match rows.into_iter().flatten().max_by(|one, other| rate(one).total_cmp(&rate(other))) {
        None => Cell::toned("·", Tone::Faint),
        Some(row) if row.result.is_ok() => marked(row.details.lagging, three_digits(rate(row))),
        Some(row) => brief_cell(row.status()),
    }
}

fn is_bad(row: &Row) -> bool {
    row.details.lagging || row.result.is_err()
}

/// The nodes to show: all if they are few, and otherwise those with the most bad trials.
fn notable(cluster: &Cluster, tried: &[Tried]) -> Vec<usize> {
    if cluster.nodes.len() <= MOST_NODES {
        return (0..cluster.nodes.len()).collect();
    }
    let bad_trials = tried.iter().filter(|(_, row)| is_bad(row)).flat_map(|(trial, _)| &trial.nodes).counts();
    let worst = bad_trials.into_iter().sorted_by_key(|&(node, count)| (Reverse(count), node)).take(MOST_NODES);
    worst.map(|(&node, _)| node).sorted().collect()
}

fn title(scope: Scope) -> String {
    match scope {
        Scope { rail: Some(rail), .. } => format!("rail {rail}"),
        Scope { stage: Stage::Alone, .. } => "alone".into(),
        Scope { .. } => "all GPUs".into(),
    }
}

fn nodes(cluster: &Cluster, tried: &[Tried]) -> Vec<Block> {
    let of_nodes =
        tried.iter().flat_map(|&(trial, row)| trial.nodes.iter().map(move |&node| ((node, trial.scope), row)));
    let rows: HashMap<_, Vec<_>> = of_nodes.into_group_map();
    let scopes = tried.iter().map(|(trial, _)| trial.scope).sorted().dedup().collect_vec();
    let table = |nodes: &[usize], caption: &str| {
        let mut table = TableBuilder::new(nodes);
        table.key("", |&node| cluster.nodes[node].clone());
        for &scope in &scopes {
            table.under(if scope.stage == Stage::Pairs { "with its best partner" } else { "" });
            table.figure(0, &title(scope), |&node| best(rows.get(&(node, scope))));
        }
        table.captioned(caption)
    };
    let notable = notable(cluster, tried);
    if notable.len() == cluster.nodes.len() {
        return vec![table(&notable, "")];
    }
    let all = (0..cluster.nodes.len()).collect_vec();
    let mut blocks = vec![ranges(tried, &scopes), Block::NotOnScreen(vec![table(&all, "every node")])];
    blocks.extend((!notable.is_empty()).then(|| table(&notable, "the nodes with the most bad trials")));
    blocks
}

fn ranges(tried: &[Tried], scopes: &[Scope]) -> Block {
    let rates = |scope: &Scope| {
        let rates = tried.iter().filter(|(trial, _)| trial.scope == *scope).filter_map(|(_, row)| row.bus_gb_per_s());
        (*scope, rates.sorted_by(f64::total_cmp).collect_vec())
    };
    let lines = scopes.iter().map(rates).collect_vec();
    let mut table = TableBuilder::new(&lines);
    table.key("", |(scope, _)| scope.to_string());
    table.figure(0, "trials", |(_, rates)| rates.len().to_string());
    for (halves, name) in ["worst", "median", "best"].into_iter().enumerate() {
        let rate = |rates: &[f64]| rates.get(rates.len().saturating_sub(1) * halves / 2).copied().map(three_digits);
        table.figure(0, name, |(_, rates)| or_blank(rate(rates)));
    }
    table.captioned("")
}

fn matrix(cluster: &Cluster, tried: &[Tried]) -> Option<Block> {
    let scope = tried.iter().map(|(trial, _)| trial.scope).filter(|scope| scope.stage == Stage::Pairs).min()?;
    let pairs = tried.iter().copied().filter(|(trial, _)| trial.scope == scope).collect_vec();
    let rows = pairs.iter().map(|&(trial, row)| (&trial.nodes[..], row)).into_group_map();
    let nodes = notable(cluster, &pairs);
    let fastest = pairs.iter().filter_map(|(_, row)| row.bus_gb_per_s()).fold(f64::MIN_POSITIVE, f64::max);
    let cell = |one: usize, other: usize| {
        let rows = rows.get(&[one.min(other), one.max(other)][..]);
        let rate = rows.into_iter().flatten().filter_map(|row| row.bus_gb_per_s()).reduce(f64::max);
        Cell { heat: rate.map(|rate| rate / fastest), ..best(rows) }
    };
    // `node17` heads its column as `17`, where all the names begin alike.
    let stem = |name: &'_ String| name.trim_end_matches(|last: char| last.is_ascii_digit()).len();
    let are_numbered = cluster.nodes.iter().all(|name| stem(name) < name.len())
        && cluster.nodes.iter().map(|name| &name[..stem(name)]).all_equal();
    let mut table = TableBuilder::new(&nodes);
    table.key("", |&node| cluster.nodes[node].clone());
    for &other in &nodes {
        let name = &cluster.nodes[other];
        table.figure(0, &name[if are_numbered { stem(name) } else { 0 }..], |&one| cell(one, other));
    }
    (!nodes.is_empty()).then(|| table.captioned("pairs of nodes, with all their GPUs"))
}

fn all_together(tried: &[Tried]) -> Block {
    let lines = grouped(tried, |(trial, _)| trial.scope);
    let mut table = TableBuilder::new(&lines);
    table.key("", |tries| title(tries[0].0.scope));
    table.figure(0, "nodes", |tries| tries[tries.len() - 1].0.nodes.len().to_string());
    table.figure(0, "bus GB/s", |tries| best(Some(&tries.iter().map(|(_, row)| *row).collect())));
    table.captioned("the good nodes together")
}
