use crate::assert_says;
use crate::documents::*;
use p2pbench::model::*;
use p2pbench::render::{self, Format, Screen};

fn text(format: Format) -> Result<String, String> {
    render::comparison(&compared(), format, &Screen::plain())
}

#[test]
fn a_comparison_lists_what_got_worse_and_counts_the_rest() {
    let table = text(Format::Table).unwrap();
    assert_says(&table, "cuda:0 → cuda:1 pairs no 370 GB/s 250 GB/s 0.68× worse 55 pairs");
    assert_says(&table, "cuda:3 → cuda:0 700 ns corrupt worse");
    assert_says(&table, "cuda version 570.86 580.17");
    assert_says(&table, "Only before allreduce: 11 cases");
    assert_says(&table, "FAIL: 15 worse");
}

#[test]
fn a_comparisons_csv_has_every_case_of_either_side() {
    let csv = text(Format::Csv).unwrap();
    assert_eq!(csv.lines().count(), 1 + quick(8).results.len() + 11);
    assert_eq!(csv.matches(",only-before,").count(), 11);
}

#[test]
fn a_format_that_cannot_hold_a_comparison_is_refused() {
    assert_says(&text(Format::Hlog).unwrap_err(), "only measurements can be written as hlog");
}

#[test]
fn a_fleet_names_each_node_that_does_not_pass() {
    let node = |index| FleetNode { name: format!("node{index}"), file: None, verdict: Verdict::Pass, problems: vec![] };
    let mut nodes: Vec<FleetNode> = (0..64).map(node).collect();
    nodes[17].verdict = Verdict::Fail;
    nodes[17].problems = vec![Problem::Absent];
    let key = ClassKey {
        build: Build { models: vec!["H100".into()], gpus: 8 },
        test: Test::Bandwidth,
        settings: Vec::new(),
        path: ClassPath::ToHost,
        size_bytes: None,
    };
    let worst_node = "node3".into();
    let class =
        FleetClass { key, metric: Metric::GbPerS, nodes: 63, median: 370.0, best: 372.0, worst: 361.0, worst_node };
    let summary = FleetSummary { passing: 63, nodes: 64, worst: Vec::new() };
    let fleet = Fleet {
        format: FLEET_FORMAT,
        verdict: Verdict::Fail,
        summary,
        tolerance: 0.1,
        nodes,
        classes: vec![class],
        odd_drivers: Vec::new(),
    };
    let text = |format| render::fleet(&fleet, format, &Screen::plain()).unwrap();
    assert_says(&text(Format::Table), "bandwidth, to host memory, 8 x H100 63 370 GB/s 372 GB/s 361 GB/s node3");
    assert_says(&text(Format::Table), "fail: node17: wrote no result pass: node0,");
    assert_says(&text(Format::Csv), "node17,,fail,wrote no result");
}
