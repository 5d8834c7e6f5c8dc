//! The search and its blame on made-up clusters, far larger than any that a test could start.

use super::*;
use crate::judge::verdict::conclude;
use crate::model::*;
use itertools::Itertools;

const RAILS: usize = 8;
const NIC_GB_PER_S: f64 = 48.0;

/// The share of its speed that a trial reaches, given how many ran in its round.
type Scenario<'a> = &'a dyn Fn(&Trial, usize) -> Result<f64, Fault>;

fn nodes(count: usize) -> Vec<Node> {
    let gpu = |rail| {
        let nic = RailNic { name: format!("mlx5_{rail}"), distance: LinkClass::PcieSwitch, gb_per_s: Some(50.0) };
        RailGpu { model: "H100".into(), is_repeat: false, nic: Some(nic) }
    };
    (0..count).map(|node| Node { name: format!("node{node}"), gpus: Ok((0..RAILS).map(gpu).collect()) }).collect()
}

/// Figures scatter by 6%. A trial that ends with `Cause::ProcessLost` loses its first node.
fn simulate(nodes: Vec<Node>, all_pairs: bool, scenario: Scenario) -> Document {
    let mut search = Search::new(nodes, 0.2, all_pairs);
    let mut document = Document { complete: true, ..Document::new(Source::this_program()) };
    let mut random = fastrand::Rng::with_seed(1);
    let key = CaseKey::new(Spec::Collective(CollectiveSpec::of(Op::Allreduce)), Vec::new(), None, None);
    while let Some(round) = search.next_round() {
        let gpus = |trial: &Trial| {
            let rails = trial.scope.rail.map_or(0..RAILS, |rail| rail..rail + 1);
            trial.nodes.clone().into_iter().cartesian_product(rails)
        };
        assert!(round.iter().flat_map(gpus).all_unique(), "a GPU is in two trials of round {}", round[0].round);
        for trial in &round {
            let rate = NIC_GB_PER_S * if trial.scope.rail.is_some() { 1.0 } else { RAILS as f64 };
            let result = scenario(trial, round.len()).map(|share| rate * share * (1.0 - 0.06 * random.f64()));
            if let Some(fault) = result.as_ref().err().filter(|fault| fault.cause == Some(Cause::ProcessLost)) {
                search.lose(trial.nodes[0], fault.reason.clone());
            }
            let figures = result.clone().map(|rate| Figures { bus_gb_per_s: Some(rate), ..Figures::default() });
            document.results.push(Row::new(key.clone(), figures));
            search.record(trial.clone(), result);
        }
    }
    add_to(&mut document, &search);
    conclude(&mut document);
    document
}

fn uses(trial: &Trial, node: usize, rail: usize) -> bool {
    trial.scope.stage != Stage::Alone && trial.nodes.contains(&node) && trial.scope.rail.is_none_or(|own| own == rail)
}

fn rounds(document: &Document) -> usize {
    document.cluster.as_ref().unwrap().trials.last().unwrap().round
}

fn exclude(document: &Document) -> &str {
    &document.cluster.as_ref().unwrap().exclude
}

#[track_caller]
fn assert_findings(document: &Document, starts: &[&str]) {
    let messages = document.findings.iter().map(Finding::to_string).collect_vec();
    let match_up =
        messages.len() == starts.len() && messages.iter().zip(starts).all(|(all, start)| all.starts_with(start));
    assert!(match_up, "{messages:#?}");
}

#[test]
fn healthy_nodes_pass_in_a_logarithm_of_rounds() {
    for (count, expected) in [(2, 5), (16, 8), (100, 11), (1024, 14)] {
        let document = simulate(nodes(count), false, &|_, _| Ok(1.0));
        assert_eq!((document.verdict, rounds(&document), document.findings.len()), (Verdict::Pass, expected, 0));
    }
    for count in [3, 9, 33] {
        assert_findings(&simulate(nodes(count), false, &|_, _| Ok(1.0)), &[]);
    }
}

#[test]
fn all_pairs_meet_when_that_is_asked_for() {
    let cluster = simulate(nodes(20), true, &|_, _| Ok(1.0)).cluster.unwrap();
    let pairs = cluster.trials.iter().filter(|trial| trial.scope == Scope { stage: Stage::Pairs, rail: None });
    assert_eq!(pairs.map(|trial| &trial.nodes).unique().count(), 20 * 19 / 2);
}

#[test]
fn each_kind_of_fault_among_1024_nodes_is_blamed_on_its_node() {
    let document = simulate(nodes(1024), false, &|trial, _| match trial.nodes[..] {
        [600, _] if trial.round > 4 => Err(Fault::failed("rank 4800 is gone").caused_by(Cause::ProcessLost)),
        _ if uses(trial, 300, 5) => Err(Fault::timeout("no answer")),
        _ if trial.nodes.contains(&900) => Ok(0.5),
        // Neighbours, which meet in the first round and on every rail.
        _ if uses(trial, 16, 3) || uses(trial, 17, 3) => Ok(0.25),
        _ if (0..RAILS).any(|rail| uses(trial, 1023, rail)) => Ok(0.6),
        _ => Ok(1.0),
    });
    assert_findings(
        &document,
        &[
            "node16 is slow with every partner, on rail 3 only (mlx5_3): 11.",
            "node17 is slow with every partner, on rail 3 only (mlx5_3): 11.",
            "node300 hangs with every partner, on rail 5 only (mlx5_5): no answer",
            "node600 dropped out: rank 4800 is gone",
            "node900 is slow by itself",
            "node1023 is slow with every partner, on every rail",
        ],
    );
    assert!(document.summary.to_string().ends_with("; and 3 more; use --exclude 'node[16-17,300,600,900,1023]'"));
    assert!(rounds(&document) < 50, "{}", rounds(&document));
    let trials = &document.cluster.as_ref().unwrap().trials;
    assert_eq!((trials.last().unwrap().nodes.len(), document.results.last().unwrap().status()), (1018, Status::Ok));
    assert!(document.results.iter().filter(|row| row.status() == Status::Timeout).count() <= 5);
}

#[test]
fn any_few_bad_nics_are_found_and_no_good_node_is_blamed() {
    let mut random = fastrand::Rng::with_seed(7);
    for count in (3..40).chain([1024]) {
        let faults = (0..(count / 4).max(1)).map(|_| (random.usize(..count), random.usize(..RAILS))).collect_vec();
        let is_hit = |trial: &Trial| faults.iter().any(|&(node, rail)| uses(trial, node, rail));
        let document = simulate(nodes(count), false, &|trial, _| Ok(if is_hit(trial) { 0.5 } else { 1.0 }));
        let blamed = document.findings.iter().flat_map(|finding| match &finding.facts {
            Facts::BadNode { node, problem: NodeProblem::WithEveryPartner { rails, .. } } => {
                rails.iter().map(|rail| (node[4..].parse().unwrap(), rail.rail))
            }
            _ => panic!("{count} nodes with {faults:?}: {finding}"),
        });
        assert_eq!(blamed.collect_vec(), faults.iter().copied().sorted().dedup().collect_vec(), "{count} nodes");
    }
}

#[test]
fn a_bad_path_between_two_good_nodes_excludes_neither() {
    let document = simulate(nodes(64), false, &|trial, _| Ok(if trial.nodes == [5, 37] { 0.3 } else { 1.0 }));
    assert_findings(&document, &["node5 and node37 are slow with each other, though not with other partners"]);
    assert_eq!((document.verdict, exclude(&document)), (Verdict::Fail, ""));
}

#[test]
fn a_node_that_fails_only_now_and_then_is_blamed_and_its_partners_are_not() {
    let flaps = |trial: &Trial| trial.nodes.contains(&9) && [3, 5].contains(&trial.round);
    let document = simulate(nodes(32), false, &|trial, _| if flaps(trial) { Err(Fault::timeout("")) } else { Ok(1.0) });
    assert_findings(&document, &["node9 hangs in 2 of 5 trials, with different partners"]);
    assert_eq!(exclude(&document), "node9");
}

#[test]
fn an_oversubscribed_network_and_a_passing_disturbance_fail_nothing() {
    let crosses_leaves =
        |trial: &Trial| trial.scope.stage == Stage::Pairs && trial.nodes[0] / 32 != trial.nodes[1] / 32;
    let document =
        simulate(nodes(128), false, &|trial, beside| Ok(if crosses_leaves(trial) && beside > 8 { 0.5 } else { 1.0 }));
    assert_findings(&document, &["128 pairs of nodes"]);
    assert_eq!(document.verdict, Verdict::Pass);
    let document =
        simulate(nodes(16), false, &|trial, _| Ok(if trial.round == 1 && trial.nodes == [3] { 0.5 } else { 1.0 }));
    assert_findings(&document, &[]);
}

#[test]
fn a_trial_that_could_not_be_measured_once_is_made_up_for() {
    let is_busy = |trial: &Trial| trial.nodes.contains(&3) && [1, 3].contains(&trial.round);
    let document =
        simulate(nodes(16), false, &|trial, _| if is_busy(trial) { Err(Fault::skipped("")) } else { Ok(1.0) });
    assert_eq!(document.results.iter().filter(|row| row.result.is_err()).count(), 2);
    assert_eq!((document.verdict, document.findings.len()), (Verdict::Pass, 0));
}

#[test]
fn what_is_wrong_with_a_whole_rail_or_with_all_rails_is_blamed_on_no_node() {
    let on_rail_2 = |trial: &Trial| trial.scope.rail == Some(2);
    let is_together = |trial: &Trial| trial.scope.stage == Stage::Together;
    let scenarios: [(Scenario, &str); 4] = [
        (&|trial, _| Ok(if on_rail_2(trial) { 0.5 } else { 1.0 }), "every pair of nodes is slow on rail 2"),
        (
            &|trial, _| if on_rail_2(trial) { Err(Fault::timeout("")) } else { Ok(1.0) },
            "every pair of nodes hangs on rail 2",
        ),
        (
            &|trial, _| Ok(if on_rail_2(trial) && is_together(trial) { 0.5 } else { 1.0 }),
            "all nodes together are slow on rail 2",
        ),
        (&|_, _| Ok(0.1), "most pairs of nodes are far below the NICs' rate on rails 0, 1, 2"),
    ];
    for (scenario, message) in scenarios {
        let document = simulate(nodes(32), false, scenario);
        assert_findings(&document, &[message]);
        assert_eq!((document.verdict, exclude(&document)), (Verdict::Fail, ""));
    }
    let document = simulate(nodes(32), false, &|_, _| Err(Fault::unsupported("no NCCL")));
    assert_eq!((document.verdict, rounds(&document), document.findings.len()), (Verdict::Unmeasured, 2, 0));
}

#[test]
fn of_two_nodes_neither_is_blamed_for_a_slow_rail() {
    let document = simulate(nodes(2), false, &|trial, _| Ok(if uses(trial, 1, 3) { 0.25 } else { 1.0 }));
    assert_findings(&document, &["node0 and node1 are slow with each other on rail 3"]);
}

#[test]
fn nodes_that_are_built_differently_are_named_and_rails_that_share_a_nic_take_turns() {
    let mut nodes = nodes(12);
    for (rail, gpu) in nodes.iter_mut().flat_map(|node| node.gpus.as_mut().unwrap().iter_mut().enumerate()) {
        gpu.nic.as_mut().unwrap().name = format!("mlx5_{}", rail / 4);
    }
    nodes[1].gpus = Err("no GPU".into());
    nodes[2].gpus.as_mut().unwrap()[7].is_repeat = true;
    nodes[3].gpus.as_mut().unwrap()[0].model = "A100".into();
    let document = simulate(nodes, false, &|_, _| Ok(1.0));
    assert_findings(&document, &["node1 dropped out: no GPU", "node2 has 7 of the 8 GPUs", "node3 was left out"]);
    assert_eq!(exclude(&document), "node[1-2]");
    let trials = document.cluster.unwrap().trials;
    let nics = |trial: &Trial| {
        trial.nodes.iter().map(|&node| (trial.round, node, trial.scope.rail.map(|it| it / 4))).collect_vec()
    };
    assert!(trials.iter().flat_map(nics).all_unique());
}
