//! Logs of pairs of hosts.

use crate::common::{Ended, TestEnv};
use itertools::Itertools;

/// nccl-tests' allreduce of 1 MiB between two hosts. With no time, it hung before its row.
fn log(hosts: [usize; 2], micros: Option<f64>) -> String {
    let rank = |(rank, host)| format!("#  Rank {rank} Group 0 Pid 7 on elm{host} device 0 [0000:21:00] NVIDIA H100\n");
    let ranks: String = hosts.into_iter().enumerate().map(rank).collect();
    let rest = micros.map(|micros| {
        let figures = format!("{micros:.1} {0:.2} {0:.2} 0", 1048.576 / micros);
        format!(
            "1048576 262144 float sum -1 {figures} {figures}\n# Out of bounds values : 0 OK\n# Avg bus bandwidth : 1\n"
        )
    });
    format!(
        "# Collective test starting: all_reduce_perf\n\
         # nThread 1 nGpus 1 minBytes 1048576 maxBytes 1048576 step: 2(factor) warmup iters: 5 iters: 20 validation: 1\n\
         {ranks}# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n{}",
        rest.unwrap_or_default()
    )
}

fn compare(pairs: &[[usize; 2]], flags: &str, micros: impl Fn([usize; 2]) -> Option<f64>) -> Ended {
    let env = TestEnv::default();
    for &pair in pairs {
        env.write(&format!("pairs/{}_{}.log", pair[0], pair[1]), log(pair, micros(pair)));
    }
    env.run(&format!("compare pairs {flags}"))
}

fn all_pairs(hosts: usize) -> Vec<[usize; 2]> {
    (1..=hosts).array_combinations().collect()
}

fn slow_with(hosts: &[usize]) -> impl Fn([usize; 2]) -> Option<f64> {
    |pair| Some(if pair.iter().any(|host| hosts.contains(host)) { 120.0 } else { 60.0 + pair[0] as f64 / 4.0 })
}

#[test]
fn healthy_hosts_pass_and_one_that_is_in_no_log_is_missed() {
    compare(&all_pairs(6), "--expect 6", slow_with(&[])).expect(0).says("PASS: 6 of 6 pass");
    compare(&all_pairs(6), "--expect 'elm[1-7]'", slow_with(&[])).expect(1).says("6 of 7 pass; elm7: wrote no result");
}

#[test]
fn the_hosts_that_are_in_every_slow_pair_are_named_even_where_most_pairs_are_slow() {
    compare(&all_pairs(6), "", slow_with(&[4]))
        .expect(1)
        .says("5 of 6 pass; elm4: with all 5 of its partners, allreduce");
    compare(&all_pairs(3), "", slow_with(&[2])).expect(1).says("2 of 3 pass; elm2: with all 2 of its partners");
    compare(&all_pairs(6), "", slow_with(&[1, 5])).expect(1).says("4 of 6 pass; elm1: with all 5").says("; elm5: with");
}

#[test]
fn one_slow_pair_counts_against_both_of_its_hosts() {
    let ended = compare(&all_pairs(5), "", |pair| Some(if pair == [2, 3] { 120.0 } else { 60.0 }));
    ended.expect(1).says("3 of 5 pass; elm2: with elm3, allreduce").says("; elm3: with elm2, allreduce");
}

#[test]
fn a_host_with_which_every_run_hung_is_named_and_nothing_passes_for_it() {
    let ended = compare(&all_pairs(4), "", |pair| (!pair.contains(&3)).then_some(60.0));
    ended.expect(3).says("3 of 4 pass; elm3: with all 3 of its partners");
}

#[test]
fn a_host_that_ran_only_with_the_culprit_is_not_judged() {
    let pairs = [all_pairs(4), vec![[4, 5]]].concat();
    compare(&pairs, "", slow_with(&[4]))
        .expect(1)
        .says("3 of 5 pass; elm4:")
        .says("elm5: its only results are with elm4");
}
