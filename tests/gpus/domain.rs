//! Our own kernels between the nodes of an NVLink domain.

use super::{LATENCY, SWEEP};
use crate::common::{Ended, Running, eventually};
use crate::standin::{ANY, Effect, Fabric, Fault, Gpu, MIB, Machine, Nodes, Via};
use itertools::Itertools;
use p2pbench::model::wire::Document;
use p2pbench::model::{LinkClass, Route, Status};
use regex::Regex;
use rustix::process::Signal;

const BANDWIDTH: &str = "bandwidth --sizes 1M --samples 1";

fn nvswitch(gpus: usize) -> Machine {
    // Little memory keeps the batches of copies short.
    Machine::of(vec![Gpu { memory_bytes: 16 * MIB, ..Gpu::nvidia() }; gpus]).fabric(Fabric::Nvswitch).imex()
}

fn rack(machine: Machine, count: usize, rails: usize) -> Nodes {
    Nodes::new(machine, count, rails).in_cliques(&vec![7; count])
}

fn measure(nodes: &Nodes, args: &str, code: i32) -> Document {
    nodes.run(&format!("{args} --format json"), code).document()
}

/// The rounds in which it ran a first try, from its log under `-v`.
fn rounds_of_rank_0(ended: &Ended) -> Vec<u32> {
    let first_tries = ended.stderr.split("a second try").next().unwrap();
    let case = Regex::new(r"case (\d+): bandwidth ").unwrap();
    case.captures_iter(first_tries).map(|found| found[1].parse().unwrap()).collect()
}

#[test]
fn every_test_runs_between_nodes_by_fabric_handles_and_shares_no_host_memory() {
    let nodes = rack(nvswitch(3), 3, 1);
    let sweep = format!("{SWEEP} --sizes 4K --algo auto,packet,direct,staged,ring");
    let loaded = format!("{LATENCY} --under-load");
    for (args, rows) in [("check", None), (&*loaded, Some(12)), (BANDWIDTH, Some(6 + 6 + 1)), (&*sweep, Some(5))] {
        let document = measure(&nodes, args, 0);
        assert!(document.results.iter().all(|row| row.verified && row.route == Some(Route::Peer)), "{document:#?}");
        assert!(rows.is_none_or(|rows| rows == document.results.len()), "{document:#?}");
        assert!(document.links.len() == 6 && document.links.iter().all(|link| link.class == LinkClass::Nvlink));
        let verified = "peer access verified for all 6 ordered pairs; multicast verified";
        assert!(args != "check" || document.summary == verified, "{}", document.summary);
    }
    // Each rank pins its own status words, and nothing else.
    assert!(nodes.machine.calls("pin").iter().map(|call| &call.detail).all_equal());
    assert!(nodes.machine.calls("cuIpcOpenMemHandle").is_empty());
}

#[test]
fn pairs_run_side_by_side_in_as_many_rounds_as_a_gpu_has_peers_and_a_slow_gpu_is_named() {
    let machine = nvswitch(4).with(Fault::link(3, ANY, Via::CopyEngine, Effect::Rate(20_000_000_000)));
    let ended = rack(machine, 2, 2).run(&format!("{BANDWIDTH} --pattern pairs --format json -v"), 1);
    let document = ended.document();
    assert_eq!(document.results.iter().filter(|row| row.details.second_try_of.is_none()).count(), 12);
    assert_eq!(rounds_of_rank_0(&ended), [1, 2, 3]);
    let finding = document.findings.iter().find(|finding| finding.kind == "lagging-link").unwrap();
    assert_eq!(finding.devices, [document.devices[3].id.to_string()]);
}

#[test]
fn pairs_that_share_a_nodes_pcie_take_turns() {
    let machine = Machine::of([Gpu { memory_bytes: 16 * MIB, ..Gpu::nvidia() }; 4]);
    let ended = Nodes::new(machine, 1, 4).run(&format!("{BANDWIDTH} --pattern pairs -v"), 0);
    assert_eq!(rounds_of_rank_0(&ended), [1, 3, 5]);
}

#[test]
fn wrong_data_between_two_nodes_is_found_in_its_pair_alone() {
    let machine = nvswitch(4).with(Fault::link(1, 2, Via::KernelWrite, Effect::WrongData));
    let document = measure(&rack(machine, 2, 2), "check", 1);
    let pairs = document.results.iter().filter(|row| row.status.is_failure()).map(|row| &row.devices).unique();
    assert_eq!(pairs.collect_vec(), [&[1, 2].map(|gpu| document.devices[gpu].id.to_string())]);
    assert!(document.summary.starts_with("do not trust peer access"), "{}", document.summary);
}

#[test]
fn without_imex_the_refusal_names_it() {
    let nodes = rack(Machine::nvidia(2).fabric(Fabric::Nvswitch), 2, 1);
    for args in ["check", LATENCY, &format!("{SWEEP} --sizes 4K")] {
        assert!(measure(&nodes, args, 3).summary.contains("IMEX"));
    }
    assert!(measure(&nodes, &format!("{LATENCY} --sharing vmm"), 3).summary.contains("only by fabric handles"));
}

#[test]
fn a_node_in_another_clique_is_paired_only_within_itself_and_the_library_joins_it() {
    let nodes = Nodes::new(nvswitch(3), 3, 1).in_cliques(&[7, 8, 7]);
    let document = measure(&nodes, LATENCY, 3);
    assert!(document.results.len() == 2 && document.results.iter().all(|row| row.verified));
    assert!(document.summary.ends_with(&format!("the smallest is {}", document.devices[1].id)), "{}", document.summary);
    nodes.env.write("job.toml", "[[check]]\n[[sweep]]\nsizes = '4K'\nsamples = 1\n");
    assert!(measure(&nodes, "run job.toml", 3).findings.iter().any(|finding| finding.kind == "separate-domains"));
    measure(&nodes, &format!("{LATENCY} --allow separate-domains"), 0);
    let row = &measure(&nodes, &format!("{SWEEP} --sizes 4K"), 0).results[0];
    assert!(row.details.algorithm.as_ref().unwrap().starts_with("NCCL"));
}

#[test]
fn a_collective_that_crosses_the_network_is_not_labelled_as_all_nvlink() {
    let sweep = format!("{SWEEP} --sizes 4K --format markdown");
    let heading = |cliques| {
        let table = Nodes::new(nvswitch(4), 2, 2).in_cliques(cliques).run(&sweep, 0).stdout;
        table
            .lines()
            .find(|line| line.contains("4 ranks on"))
            .unwrap()
            .trim_matches('*')
            .rsplit(" · ")
            .next()
            .unwrap()
            .to_owned()
    };
    assert_eq!([heading(&[7, 7]), heading(&[7, 8])], ["nvlink x18", "nvlink x18 within nodes"]);
}

#[test]
fn beyond_sixteen_ranks_the_library_carries_the_collective() {
    let args = format!("{SWEEP} --sizes 4K --algo auto,packet --timeout 60s");
    let document = measure(&rack(nvswitch(17), 17, 1), &args, 3);
    let [library, own] = &document.results[..] else { panic!("{document:#?}") };
    assert!(library.verified && library.details.algorithm.as_ref().unwrap().starts_with("NCCL"));
    assert!(own.status == Status::Unsupported && own.reason.as_ref().unwrap().contains("up to 16 ranks"));
    assert!(document.findings.iter().any(|finding| finding.kind == "library-carries"));
}

#[test]
fn a_rank_that_dies_is_named_and_the_other_pairs_are_still_measured() {
    let machine = nvswitch(4).with(Fault::call("bounce_relaxed", Effect::Hang).on(3));
    let nodes = rack(machine, 2, 2);
    let mut ranks = nodes.start(&format!("{LATENCY} --format json"));
    eventually("it hangs", || nodes.machine.calls("bounce_relaxed").iter().any(|it| it.gpu == Some(3)).then_some(()));
    ranks.pop().unwrap().signal(Signal::KILL);
    let ended = ranks.into_iter().map(Running::finish).map(|it| it.expect(1).says("rank 3 is gone")).collect_vec();
    let document = ended[0].document();
    let lost = document.devices[3].id.to_string();
    assert!(document.results.len() == 12 && !document.complete);
    assert!(document.results.iter().all(|row| row.verified != row.devices.iter().any(|id| *id == *lost)));
}

#[test]
fn a_profile_holds_a_joined_job_to_its_limits_also_for_a_while() {
    let nodes = rack(nvswitch(2), 2, 1);
    let profile = |floor| {
        let steps = "[[bandwidth]]\npattern = 'pairs'\nsizes = '1M'\nsamples = 1\n";
        nodes.env.write("job.toml", format!("{steps}[[limit]]\ntest = 'bandwidth'\nmin-bandwidth = '{floor} GB/s'\n"));
    };
    profile(1000);
    let missed = measure(&nodes, "run job.toml", 1);
    assert!(missed.findings.iter().any(|finding| finding.kind == "limit-missed"));
    assert_eq!(missed.results.iter().filter(|row| row.details.second_try_of.is_some()).count(), 2);
    profile(10);
    let whole = measure(&nodes, "run job.toml --duration 1s --interval 300ms --output log.jsonl", 0);
    let lines = std::fs::read_to_string(nodes.env.path("log.jsonl")).unwrap().lines().count();
    assert_eq!(whole.endurance.unwrap().intervals, lines as u64);
}
