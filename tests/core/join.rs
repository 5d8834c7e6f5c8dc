use crate::common::{Running, TestEnv, await_gone, eventually, free_address};
use p2pbench::model::Status;
use rustix::process::Signal;
use std::fs;

const SWEEP: &str = "sweep --join job --sizes 1K,64K --samples 2 --batch 2 --format json";

/// Ranks of different `node` take themselves to be on different hosts.
fn rank(env: &TestEnv, args: &str, rank: usize, ranks: usize, node: &str) -> Running {
    Running::start(env.task(args, rank, ranks).env("NCCL_HOSTID", node))
}

#[test]
fn rank_0_reports_for_all_and_the_directory_serves_again() {
    let env = TestEnv::default();
    for _ in 0..2 {
        let ranks =
            [2, 1, 0].map(|number| rank(&env, &format!("{SWEEP} --algo packet,direct --per-rank logs"), number, 3, ""));
        let [third, second, first] = ranks.map(|rank| rank.finish().expect(0));
        assert_eq!((third.stdout + &second.stdout).trim(), "");
        let rows = first.document().results;
        assert!(rows.len() == 4 && rows.iter().all(|row| row.verified && row.devices.len() == 3));
        assert_eq!(fs::read_to_string(env.path("logs/rank2.csv")).unwrap().lines().count(), 1 + 4 * 2);
        assert_eq!(fs::read_dir(env.path("job")).unwrap().count(), 0);
    }
}

#[test]
fn a_rank_that_never_arrives_is_named_by_all() {
    let env = TestEnv::default();
    for present in [0, 2].map(|number| rank(&env, &format!("{SWEEP} --wait 3s"), number, 3, "")) {
        present.finish().expect(1).says("rank 1 did not come");
    }
}

#[test]
fn a_rank_that_dies_is_named_and_the_others_exit() {
    let env = TestEnv::default();
    let endless = "sweep --join job --sizes 1K --samples 100000000 --per-rank logs";
    let [first, second, third] = [0, 1, 2].map(|number| rank(&env, endless, number, 3, ""));
    eventually("it samples", || {
        fs::read_to_string(env.path("logs/rank2.csv")).ok().filter(|log| log.contains("allreduce"))
    });
    let workers = [&first, &second, &third].map(Running::workers).concat();
    third.signal(Signal::KILL);
    for survivor in [first, second] {
        survivor.finish().expect(1).says("rank 2 is gone");
    }
    await_gone(&workers);
}

#[test]
fn one_ranks_bad_argument_ends_all_at_once() {
    let env = TestEnv::default();
    let ranks = [(0, "--output absent/x.txt"), (1, "")]
        .map(|(number, more)| rank(&env, &format!("{SWEEP} {more}"), number, 2, ""));
    for rank in ranks {
        rank.finish().expect(2).says("rank 0:").says("x.txt");
    }
}

#[test]
fn between_nodes_our_kernels_are_unsupported() {
    let env = TestEnv::default();
    let ranks =
        [(0, "a"), (1, "b")].map(|(number, node)| rank(&env, &format!("{SWEEP} --algo packet"), number, 2, node));
    let [first, _] = ranks.map(|rank| rank.finish().expect(3));
    let row = &first.document().results[0];
    assert!(row.status == Status::Unsupported && row.reason.as_ref().unwrap().contains("between nodes"), "{row:?}");
    assert_eq!(fs::read_dir(env.path("job")).unwrap().count(), 0);
}

#[test]
fn tasks_that_share_a_node_need_join_and_join_needs_a_launcher() {
    let env = TestEnv::default();
    rank(&env, "latency", 0, 2, "").finish().expect(2).says("would disturb each other");
    env.run(SWEEP).expect(2).says("srun, mpirun or torchrun");
}

#[test]
fn the_profile_may_come_before_or_after_join() {
    let env = TestEnv::default().with("P2PBENCH_JOIN", "job");
    env.write("my.toml", "[[sweep]]\nsizes = '1K'\nsamples = 1\nbatch = 1\n");
    for args in ["--join my.toml", "my.toml --join", &format!("--join {} my.toml", free_address())] {
        let ranks = [0, 1].map(|number| rank(&env, &format!("run {args} --format json"), number, 2, ""));
        let document = ranks.map(|rank| rank.finish().expect(0))[0].document();
        assert_eq!((document.profile.as_deref(), document.results[0].devices.len()), (Some("my.toml"), 2));
    }
    env.run("run --join quick --print").expect(0).says("[[latency]]");
    for args in ["run --join", "run --join job", "run --join 127.0.0.1:7000"] {
        env.run(args).expect(2).says("run needs a profile");
    }
}

#[test]
fn one_task_on_each_node_measures_that_node_into_its_own_file() {
    let slurm = [("SLURM_PROCID", "3"), ("SLURM_STEP_NUM_TASKS", "4"), ("SLURM_LOCALID", "0"), ("SLURM_NODEID", "3")];
    let env = slurm.iter().fold(TestEnv::default(), |env, (name, value)| env.with(name, value));
    let env = env.with("SLURM_STEP_TASKS_PER_NODE", "1(x4)");
    let printed = env.measure("latency --samples 20 --output 'results/{host}.json'", 0);
    assert_eq!(env.saved(&format!("results/{}.json", printed.host.name.as_ref().unwrap())), Some(printed));
}

#[test]
#[ignore = "needs Open MPI"]
fn mpirun_starts_a_job() {
    let env = TestEnv::default();
    let options =
        "--allow-run-as-root --oversubscribe --host localhost:4 -np 4 --mca btl self --mca oob_tcp_if_include lo";
    for _ in 0..2 {
        let mut mpirun = env.program("mpirun");
        mpirun.args(options.split(' ')).arg(env!("CARGO_BIN_EXE_p2pbench")).args(SWEEP.split(' '));
        let rows = Running::start(&mut mpirun).finish().expect(0).document().results;
        assert!(rows.len() == 2 && rows.iter().all(|row| row.verified && row.devices.len() == 4));
    }
}
