//! Whether peer access helps, and which GPUs to use.

use super::common::invented::Edit;
use super::machines::{machine, row, samples};
use super::standin::{Effect, Fault, Machine, Via};
use super::{finding, measure, run};
use itertools::Itertools;
use p2pbench::judge::advice;
use p2pbench::model::{Op, Route, Row, Test};

const SWEEP: &str = "[[sweep]]\nsizes = '64B'\nalgo = 'packet'\nsamples = 1\nbatch = 1\nwarm-up = 0\n";

fn collective(op: Op, gpus: &[usize], route: Route, ns: f64) -> Row {
    row(Test::Collective(op), gpus, 1024, &samples(ns, 0.0)).edited(|row| row.route = Some(route))
}

fn by_both_routes() -> String {
    format!("advise = true\n{SWEEP}{SWEEP}route = 'host'\n")
}

#[test]
fn every_set_is_measured_and_the_line_uses_the_numbers_of_the_user_s_mask() {
    let machine = Machine::nvidia(4);
    let env = machine.env().with("CUDA_VISIBLE_DEVICES", "3,0,2");
    let report = run(&env, &format!("advise = true\n{SWEEP}subsets = [2, 3, 4]"), "--output sets.json").expect(0);
    let sets: Vec<_> = env.saved("sets.json").unwrap().results.iter().map(|row| row.devices.join(" ")).collect();
    assert_eq!(sets, ["cuda:0 cuda:1", "cuda:0 cuda:2", "cuda:1 cuda:2", "cuda:0 cuda:1 cuda:2"]);
    let report = report.says("the best 2 GPUs under simultaneous load are").says("allreduce on 2 GPUs");
    assert!(report.stdout.lines().any(|line| line.ends_with(" CUDA_VISIBLE_DEVICES=3,0,2")), "{}", report.stdout);
    assert!(!report.stdout.contains("best 4"));
}

#[test]
fn the_fastest_set_is_named_and_among_equals_the_first() {
    for (ns_of_1_and_3, line, standing) in [
        (500.0, "CUDA_VISIBLE_DEVICES=1,3", "the slowest of 6 sets takes 2.00 times as long"),
        (990.0, "CUDA_VISIBLE_DEVICES=0,1", "all 6 sets that ran are within 3%"),
    ] {
        let mut document = machine("node", 4);
        for set in (0..4).combinations(2) {
            let mut row =
                collective(Op::Allreduce, &set, Route::Peer, if set == [1, 3] { ns_of_1_and_3 } else { 1000.0 });
            row.key.is_subset = true;
            document.results.push(row);
        }
        let best = advice::findings(&document).pop().unwrap().wording();
        assert!(best.advice.as_deref() == Some(line) && best.message.ends_with(standing), "{best:#?}");
    }
}

#[test]
fn peer_access_is_judged_by_each_collective_that_ran_both_ways() {
    for (allreduce, alltoall, message) in [
        (500.0, 1000.0, "helps: allreduce runs at 2.00 and alltoall at 1.00 times the host route's speed"),
        (1050.0, 950.0, "makes little difference"),
        (2000.0, 1000.0, "hurts"),
        (800.0, 9000.0, "helps in some cases and hurts in others"),
    ] {
        let mut document = machine("node", 4);
        for (op, ns) in [(Op::Allreduce, allreduce), (Op::Alltoall, alltoall)] {
            document.results.extend(
                [(Route::Peer, ns), (Route::Host, 1000.0)].map(|(route, ns)| collective(op, &[0, 1, 2, 3], route, ns)),
            );
        }
        let said = advice::findings(&document).remove(0).wording();
        assert!(said.message.starts_with(&format!("peer access {message}")), "{said:#?}");
        assert_eq!(said.advice, None, "only timing NCCL can give advice on it");
    }
    let gpus = Machine::amd(2);
    run(&gpus.env(), &by_both_routes(), "").expect(0).says("times the host route's speed").says("─ host route ─");
}

#[test]
fn without_peer_access_the_host_route_is_measured_once_and_nothing_is_claimed() {
    let machine = Machine::nvidia(2).without_peer_access();
    let document = measure(&machine.env(), &by_both_routes(), "", 0);
    assert!(finding(&document, "peer-access-advice").message.contains("the driver grants none"));
    assert_eq!(document.results.len(), 1);
}

#[test]
fn a_set_with_a_broken_link_is_never_the_best() {
    let broken = |machine: Machine, to| machine.with(Fault::link(0, to, Via::CopyEngine, Effect::WrongData));
    let machine = [1, 2].into_iter().fold(Machine::amd(3), broken);
    let document = measure(&machine.env(), &format!("advise = true\n{SWEEP}subsets = 2\n{}", super::PAIRS), "", 1);
    assert_eq!(finding(&document, "best-gpus").advice.as_deref(), Some("ROCR_VISIBLE_DEVICES=1,2"));
    assert!(finding(&document, "peer-access-advice").message.contains("cannot be trusted"));
}

#[test]
fn advice_on_peer_access_brings_its_own_sweep_through_the_host() {
    let machine = Machine::nvidia(2);
    let routes = |flags| {
        let document = measure(&machine.env(), SWEEP, flags, 0);
        document.results.iter().map(|row| row.route.unwrap()).collect_vec()
    };
    assert_eq!(routes("--advise"), [Route::Peer, Route::Host]);
    assert_eq!(routes("--advise --route peer"), [Route::Peer]);
    run(&machine.env(), SWEEP, "--advise").says("times the host route's speed");
}

#[test]
fn wrong_data_in_a_trial_of_another_level_fails_the_run() {
    let wrong = Fault::call("ncclAllReduce", Effect::WrongData);
    let profile = "[[sweep]]\nalgo = 'ccl'\nsizes = '1K'\nsamples = 1\nbatch = 1";
    let healthy = Machine::nvidia(2).with(wrong.clone().after(u64::MAX));
    measure(&healthy.env(), profile, "", 0);
    let machine = Machine::nvidia(2).with(wrong.after(healthy.occasions(0)).once());
    run(&machine.env(), profile, "--advise").expect(1).says("(with NCCL_P2P_LEVEL=LOC)");
}
