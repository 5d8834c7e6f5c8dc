//! `cluster` on stand-in nodes. `src/judge/cluster/simulation.rs` has the large clusters.

use crate::common::Running;
use crate::standin::{Effect, Fabric, Fault, Machine, Nodes};
use itertools::Itertools;
use p2pbench::model::{Scope, Stage};
use rustix::process::Signal;

const CLUSTER: &str = "cluster --size 4K --samples 1 --timeout 60s";
const SLOW: Effect = Effect::Rate(100_000_000);

fn nodes(count: usize, rails: usize, faults: impl IntoIterator<Item = Fault>) -> Nodes {
    let machine = Machine::nvidia(count * rails).fabric(Fabric::Nvswitch);
    Nodes::new(faults.into_iter().fold(machine, Machine::with), count, rails)
}

#[test]
fn sixteen_nodes_with_a_slow_nic_and_a_corrupting_one_are_blamed_rightly_and_the_result_opens_again() {
    let nodes = nodes(16, 2, [Fault::nic(2 * 3 + 1, SLOW), Fault::nic(2 * 12, Effect::WrongData)]);
    let printed = nodes.run(&format!("{CLUSTER} --output saved.json"), 1);
    let saved = nodes.env.saved("saved.json").unwrap();
    let messages = saved.findings.iter().map(|finding| &finding.message).collect_vec();
    assert_eq!(messages.len(), 2, "{messages:#?}");
    assert!(messages[0].starts_with("node03 is slow with every partner, on rail 1 only (mlx5_1): "), "{messages:#?}");
    assert!(messages[1].starts_with("node12 gives wrong data with every partner, on rail 0 only (mlx5_0)"));
    assert!(saved.summary.ends_with("use --exclude 'node[03,12]'"), "{}", saved.summary);

    let trials = saved.cluster.unwrap().trials;
    let scheduled = trials.iter().filter(|it| it.scope == Scope { stage: Stage::Pairs, rail: None } && !it.second_try);
    assert_eq!(scheduled.map(|trial| trial.round).dedup().count(), 4);
    assert!(trials.last().unwrap().nodes.len() == 14 && saved.results.last().unwrap().verified);
    assert_eq!(nodes.env.run("show saved.json").stdout, printed.says("pairs of nodes").stdout);
}

#[test]
fn healthy_nodes_pass_although_nvlink_joins_only_some_of_them() {
    let nodes = nodes(3, 2, []).in_cliques(&[1, 1, 2]);
    let document = nodes.run("cluster --size 256K --samples 1 --format json", 0).document();
    assert!(document.findings.is_empty() && document.summary.starts_with("3 nodes in "), "{document:#?}");
    assert!(document.results.iter().all(|row| row.verified));
    let scopes =
        document.cluster.unwrap().trials.iter().map(|it| (it.scope.stage, it.scope.rail)).unique().collect_vec();
    let in_stage = |stage, rails: [_; 3]| rails.map(|rail| (stage, rail));
    let later = [in_stage(Stage::Pairs, [None, Some(0), Some(1)]), in_stage(Stage::Together, [Some(0), Some(1), None])];
    assert_eq!(scopes, [vec![(Stage::Alone, None)], later.concat()].concat());
}

#[test]
fn a_node_that_hangs_one_that_dies_and_one_that_never_comes_are_named_and_the_rest_go_on() {
    let nodes = nodes(6, 1, [Fault::nic(1, Effect::Hang)]);
    let args = "cluster --size 4K --samples 1 --timeout 1s --wait 5s --format json";
    let mut ranks = (0..5).map(|rank| Running::start(&mut nodes.task(args, rank))).collect_vec();
    ranks[0].await_stderr("round 1");
    ranks.pop().unwrap().signal(Signal::KILL);
    let document = ranks.into_iter().map(|rank| rank.finish().expect(1)).collect_vec()[0].document();
    let messages = document.findings.iter().map(|finding| &finding.message).join("\n");
    for part in [
        "1 rank never came: 5",
        "node01 hangs with every partner (mlx5_0)",
        "node04 dropped out: rank 4 is gone",
        "node05 dropped out: none of its tasks came",
    ] {
        assert!(messages.contains(part), "{messages}");
    }
    let cluster = document.cluster.unwrap();
    assert_eq!((&*cluster.exclude, &cluster.trials.last().unwrap().nodes[..]), ("node[01,04-05]", &[0, 2, 3][..]));
    assert!(document.complete && document.results.last().unwrap().verified);
}

#[test]
fn a_node_whose_driver_fails_is_excluded_by_the_schedulers_name_for_it() {
    let nodes = nodes(3, 1, []);
    let start = |rank| {
        let mut task = nodes.task(&format!("{CLUSTER} --format json"), rank);
        Running::start(task.envs((rank == 1).then_some(("P2PBENCH_CUDA_LIBRARY", "absent"))))
    };
    let cluster = [0, 1, 2].map(start).map(|rank| rank.finish().expect(1))[0].document().cluster.unwrap();
    assert_eq!((cluster.nodes.join(" "), &*cluster.exclude), ("node00 node01 node02".into(), "node01"));
}

#[test]
fn without_the_library_no_node_is_blamed() {
    let ended = Nodes::new(Machine::nvidia(4).without_ccl(), 2, 2).run(CLUSTER, 3);
    assert!(!ended.says("NCCL").stdout.contains("--exclude"));
}
