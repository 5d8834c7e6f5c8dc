//! Real launchers, on two nodes that are network namespaces and share no `/dev/shm`.

use crate::common::{Ended, Running, TestEnv};
use crate::standin::Machine;
use itertools::Itertools;
use std::path::Path;

const JOB: &str = "sweep --join --sizes 1K --samples 1 --batch 2 --format json";
const TOKEN: &str = "a token that is long enough";
const NODES: [&str; 2] = ["elm1", "elm2"];

/// `$job` is p2pbench with its arguments. See the script `two-nodes`.
fn on_two_nodes(env: &TestEnv, names: [&str; 2], script: &str) -> Ended {
    let mut command = env.program(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stress/two-nodes"));
    command.args(names).arg(script).env("job", format!("{} {JOB}", env!("CARGO_BIN_EXE_p2pbench")));
    Running::start(&mut command).finish()
}

fn assert_measured(ended: Ended, devices: &str) {
    let rows = ended.expect(0).document().results;
    assert!(rows.len() == 1 && rows[0].verified, "{rows:?}");
    assert_eq!(rows[0].devices.iter().join(" "), devices);
}

#[test]
#[ignore = "needs root, for namespaces, and Open MPI"]
fn mpirun_gives_the_address_and_the_token() {
    let machine = Machine::nvidia(4);
    let mpirun = "mpirun --allow-run-as-root --mca plm_rsh_agent on --bind-to none";
    let script = format!("on elm1 {mpirun} --host elm1:2,elm2:2 -n 2 $job --devices 0,1 : -n 2 $job --devices 2,3");
    assert_measured(on_two_nodes(&machine.env(), NODES, &script), "cuda:0@elm1 cuda:1@elm1 cuda:2@elm2 cuda:3@elm2");
    let script = format!("on elm1 {mpirun} --host elm1:2 $job");
    assert_measured(on_two_nodes(&machine.env(), NODES, &script), "cuda:0 cuda:1");
}

#[test]
#[ignore = "needs root, for namespaces, and torchrun"]
fn torchrun_gives_the_address() {
    let machine = Machine::nvidia(4);
    let env = machine.env().with("P2PBENCH_TOKEN", TOKEN);
    let torchrun = "torchrun --no-python --nproc-per-node 2 --nnodes 2 --rdzv-backend c10d --rdzv-endpoint elm1";
    let script = format!("on elm2 {torchrun} $job --devices 2,3 & on elm1 {torchrun} $job --devices 0,1; wait $!");
    assert_measured(on_two_nodes(&env, NODES, &script), "cuda:0@elm1 cuda:1@elm1 cuda:2@elm2 cuda:3@elm2");
}

/// No kubelet runs here. The names, the variable and `/etc/hosts` are as Kubernetes documents them.
#[test]
#[ignore = "needs root, for namespaces"]
fn the_pods_of_an_indexed_job_find_the_first_and_need_a_token() {
    let machine = Machine::nvidia(2);
    let env = machine.env().with("WORLD_SIZE", "2");
    let names = ["bench-0.bench.team.svc.cluster.local", "bench-1.bench.team.svc.cluster.local"];
    let pod = |index| format!("on bench-{index} JOB_COMPLETION_INDEX={index} $job --devices {index}");
    for alone in [pod(0), pod(1)] {
        on_two_nodes(&env, names, &alone).expect(2).says("only on loopback").says(names[0]).says("P2PBENCH_TOKEN");
    }
    let both = format!("{} & {}; wait $!", pod(1), pod(0));
    assert_measured(on_two_nodes(&env.with("P2PBENCH_TOKEN", TOKEN), names, &both), "cuda:0@bench-0 cuda:1@bench-1");
}

#[test]
#[ignore = "needs root, for namespaces"]
fn a_node_that_drops_off_the_network_is_named() {
    let machine = Machine::nvidia(2);
    let env = machine.env().with("P2PBENCH_TOKEN", TOKEN).with("WORLD_SIZE", "2").with("LOCAL_RANK", "0");
    let endless = "sweep --join elm1:7000 --sizes 1K --samples 100000000 --timeout 2s --per-rank logs";
    let rank = |rank: usize| {
        let binary = env!("CARGO_BIN_EXE_p2pbench");
        format!("(on {} RANK={rank} {binary} {endless} --devices {rank} || echo rank {rank} exits $?) &", NODES[rank])
    };
    let cut = "until grep -qs allreduce logs/rank1.csv; do sleep 0.05; done; ip -n elm2 link set eth0 down";
    let ended = on_two_nodes(&env, NODES, &format!("{} {} {cut}; wait", rank(0), rank(1)));
    ended.expect(0).says("rank 1 stalled").says("rank 0 stalled").says("rank 0 exits 1").says("rank 1 exits 1");
}
