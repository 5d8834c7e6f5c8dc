//! Called through a link with the name of a program of nccl-tests.

use crate::common::{Ended, Running, TestEnv};
use crate::standin::{Effect, Fault, Machine};
use p2pbench::model::wire::Measurement;
use p2pbench::model::{Dtype, Op, Reduce, Test};
use serde_json::Value;
use std::process::Command;

/// `line` begins with the program's name, and gets one iteration unless it asks for more.
fn command(env: &TestEnv, line: &str) -> Command {
    let (name, args) = line.split_once(' ').unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_p2pbench"), env.path(name)).ok();
    let mut command = env.program(env.path(name));
    command.args(["-n", "1"]).args(args.split_whitespace());
    command
}

fn run(env: &TestEnv, line: &str) -> Ended {
    Running::start(&mut command(env, line)).finish()
}

/// As `mpirun` would start it on one node. All tasks must end with `code`, and only the first may print.
fn job(env: &TestEnv, line: &str, tasks: usize, code: i32) -> Ended {
    let start = |task: usize| {
        let place = [("RANK", task), ("LOCAL_RANK", task), ("SIZE", tasks), ("LOCAL_SIZE", tasks)];
        let mut command = command(env, line);
        command.envs(place.map(|(name, value)| (format!("OMPI_COMM_WORLD_{name}"), value.to_string())));
        Running::start(command.env("PMIX_NAMESPACE", env.session()))
    };
    let running: Vec<_> = (0..tasks).map(start).collect();
    let mut ended: Vec<_> = running.into_iter().map(|task| task.finish().expect(code)).collect();
    assert!(ended[1..].iter().all(|task| task.stdout.is_empty()), "{ended:#?}");
    ended.swap_remove(0)
}

/// Some columns of each row, as `awk` would pick them.
fn columns(ended: &Ended, wanted: &[usize]) -> Vec<String> {
    let rows = ended.stdout.lines().filter(|line| line.starts_with(' '));
    let pick =
        |row: &str| wanted.iter().map(|&at| row.split_whitespace().nth(at).unwrap()).collect::<Vec<_>>().join(" ");
    rows.map(pick).collect()
}

const CASE_AND_WRONG: &[usize] = &[0, 1, 2, 3, 4, 8, 12];

fn imported(env: &TestEnv, ended: &Ended) -> Vec<Measurement> {
    env.write("run.log", &ended.stdout);
    env.measure("show run.log", 0).results
}

#[test]
fn each_program_has_the_rows_of_its_namesake_which_import_from_text_and_json() {
    let machine = Machine::nvidia(2);
    let env = machine.env();
    for (program, op, small, large) in [
        ("all_reduce_perf_mpi", Op::Allreduce, "8 2 float sum -1 0 0", "1000 250 float sum -1 0 0"),
        ("all_gather_perf", Op::Allgather, "0 0 float none -1 0 0", "992 124 float none -1 0 0"),
        ("reduce_scatter_perf", Op::ReduceScatter, "0 0 float sum -1 0 0", "992 124 float sum -1 0 0"),
        ("broadcast_perf", Op::Broadcast, "8 2 float none 1 0 0", "1000 250 float none 1 0 0"),
        ("reduce_perf", Op::Reduce, "8 2 float sum 1 0 0", "1000 250 float sum 1 0 0"),
        ("gather_perf", Op::Gather, "0 0 float none 1 0 0", "992 124 float none 1 0 0"),
        ("scatter_perf", Op::Scatter, "0 0 float none 1 0 0", "992 124 float none 1 0 0"),
        ("alltoall_perf", Op::Alltoall, "0 0 float none -1 0 N/A", "992 124 float none -1 0 N/A"),
        ("alltoallv_perf", Op::Alltoall, "0 0 float none -1 0 N/A", "992 124 float none -1 0 N/A"),
        ("sendrecv_perf", Op::Sendrecv, "8 2 float sum -1 0 N/A", "1000 250 float sum -1 0 N/A"),
    ] {
        let ended = run(&env, &format!("{program} -g 2 -b 8 -e 1K -f 125 -r 1 -w 0 -J {program}.json")).expect(0);
        assert_eq!(columns(&ended, CASE_AND_WRONG), [small, large]);
        for rows in [imported(&env, &ended), env.measure(&format!("show {program}.json"), 0).results] {
            assert!(rows.iter().all(|row| row.test == Test::Collective(op) && row.devices.len() == 2), "{rows:#?}");
            assert_eq!(rows[0].settings.root, op.has_root().then_some(1));
        }
        ended.says(&format!("# Collective test concluded: {program}")).says("# Out of bounds values : 0 OK");
    }
}

#[test]
fn a_hypercube_and_uneven_pieces_are_checked_like_the_rest() {
    let machine = Machine::nvidia(4);
    let env = machine.env();
    let ended = run(&env, "hypercube_perf -g 4 -b 1K -e 1K").expect(0);
    assert_eq!(columns(&ended, &[0, 1, 7, 11]), ["1024 64 0 0"]);
    assert_eq!(imported(&env, &ended)[0].settings.method.as_deref(), Some("nccl-tests, hypercube"));
    run(&env, "hypercube_perf -g 3").expect(5).says("power of 2");

    // A sixth, a third and a half of 1024 bytes, each rounded down to 16.
    let ended = run(&env, "alltoallv_perf -g 4 -b 1K -e 1K").expect(0);
    assert_eq!(columns(&ended, &[0, 1, 8]), ["1008 64 0"]);
    assert_eq!(imported(&env, &ended)[0].devices.len(), 4);
    env.write("traffic", "0 100 900\r\n64 0 16\r32 48 200\n");
    let env = env.with("NCCL_TESTS_ALLTOALLV_MATRIX_FILE", "traffic");
    assert_eq!(columns(&run(&env, "alltoallv_perf -g 3 -b 2K -e 2K").expect(0), &[0, 8]), ["1104 0"]);
    run(&env, "alltoallv_perf -g 3 -b 1K -e 1K").expect(255).says("at least 1104");
    run(&env, "alltoallv_perf -g 4").expect(255).says("4 rows of 4");

    let spoiled = Machine::nvidia(2).with(Fault::call("ncclRecv", Effect::WrongWord(64)).on(1));
    for program in ["hypercube_perf", "alltoallv_perf"] {
        run(&spoiled.env(), &format!("{program} -g 2 -b 1K -e 1K")).expect(7).says("FAILED");
    }
}

#[test]
fn all_types_reductions_and_roots_run_in_order_as_far_as_the_library_has_them() {
    let machine = Machine::nvidia(3);
    let env = machine.env();
    let ended = run(&env, "reduce_scatter_perf -g 3 -b 200 -e 200 -d all -o all -w 0 -u 1").expect(0);
    let rows = columns(&ended, &[2, 3, 8, 12]);
    assert_eq!((rows.len(), &*rows[1], &*rows[71]), (72, "int8 prod 0 0", "f8e5m2 mulsum 0 0"));
    let last = imported(&env, &ended).pop().unwrap().settings;
    assert_eq!((last.dtype, last.reduce), (Some(Dtype::F8e5m2), Some(Reduce::Mulsum)));
    assert_eq!(columns(&run(&env, "reduce_perf -g 3 -b 7 -e 7 -d int8 -o avg -r -1").expect(0), &[4]), ["0", "1", "2"]);

    let old = Machine::nvidia(2).ccl_version(21805);
    let ended = run(&old.env(), "gather_perf -g 2 -b 64 -e 64 -d all -w 0").expect(0);
    assert_eq!(columns(&ended.says("Left out: NCCL 2.18.5 has no f8e4m3"), &[2]).len(), 10);
    run(&old.env(), "gather_perf -g 2 -d f8e4m3").expect(5).says("has no f8e4m3");
}

#[test]
fn the_flags_decide_what_the_library_is_called_with() {
    let calls = |args: &str, names: &[&str]| {
        let machine = Machine::nvidia(1);
        run(&machine.env(), &format!("broadcast_perf -b 1K -e 1K {args}")).expect(0);
        names.iter().map(|name| machine.calls(name).len()).collect::<Vec<_>>()
    };
    // Warming up, and then for each placement: two untimed ones, the timed ones, and the checks.
    assert_eq!(
        calls("--warmup_iters 2 --iters=3 -m4 -c 5", &["ncclBroadcast", "ncclGroupEnd"]),
        [2 + 2 * (2 + 12 + 5), 6]
    );
    assert_eq!(calls("-w 0 -n 3 -c 0 -G 7", &["ncclBroadcast", "cuGraphLaunch"]), [2 * (2 + 3), 2 * 7]);
    assert_eq!(calls("-R 1 -z 3", &["ncclCommRegister", "ncclCommWindowRegister"]), [2, 0]);
    assert_eq!(calls("-R 2 -z 2 -G 0", &["ncclCommRegister", "ncclCommWindowRegister"]), [0, 2]);

    let machine = Machine::amd(4);
    let env = machine.env();
    let ended = run(&env, "all_reduce_perf -t 2 -g 2 -b 0 -e 1K -i 0.5k -N 2 -c 0 -z 1 -a 3 -C 1 -S 1").expect(0);
    assert_eq!(columns(&ended, &[0, 8]), ["0 N/A", "512 N/A", "1024 N/A"].repeat(2));
    assert_eq!(imported(&env, &ended)[0].devices, ["hip:0", "hip:1", "hip:2", "hip:3"]);
    ended.says("warmup iters: 5").says("cputime algbw").says("timestamp");
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let machine = Machine::nvidia(2);
    let env = machine.env();
    for (args, words) in [
        ("-D 1", "--device_implementation"),
        ("-I 1", "--per_iter_timing"),
        ("-y 1", "null stream"),
        ("--cumask 1,2", "--cumask"),
        ("-Z csv", "-Z"),
        ("-d flaot", "bfloat16"),
        ("-b 2M -e 1M", "-b (minbytes) is above"),
        ("-b 0 -f 2", "never grow"),
        ("-b 1 -e 1M -i 1", "more than 100000 rows"),
        ("-G 1 -z 1", "-z 1 waits"),
        ("-g 2 -r 2", "-r 2 is not among"),
    ] {
        run(&env, &format!("reduce_perf {args}")).expect(255).says(words);
    }
    run(&env, "reduce_perf -g 3").expect(5).says("3 requested but only 2 were found");
    run(&TestEnv::default(), "reduce_perf -g 1").expect(5).says("no GPU");
}

#[test]
fn each_failure_has_the_exit_code_and_the_words_of_nccl_tests() {
    let with = |call, effect, args: &str, code| {
        let machine = Machine::nvidia(2).with(Fault::call(call, effect).on(1));
        let env = machine.env();
        let ended = run(&env, &format!("all_reduce_perf -g 2 -b 64 -e 256 -f 4 -J out.json {args}")).expect(code);
        env.write("run.log", &ended.stdout);
        for file in ["run.log", "out.json"] {
            assert_eq!(
                env.run(&format!("show {file} --format json")).document().verdict.to_string(),
                "fail",
                "{ended:?}"
            );
        }
        ended
    };
    let wrong = with("ncclAllReduce", Effect::WrongWord(100), "", 7).says("# Out of bounds values : 2 FAILED");
    assert_eq!(columns(&wrong, &[0, 8, 12]), ["64 0 0", "256 1 1"]);
    with("ncclAllReduce", Effect::Lost, "-G 2", 7).says("4 FAILED");
    assert!(!with("ncclAllReduce", Effect::Error(2), "", 3).says("Test NCCL failure").stdout.contains("Avg bus"));
    with("verify", Effect::Hang, "-T 1", 4).says("Test timeout").says("cuda:1");

    let machine = Machine::nvidia(2);
    let env = machine.env().with("NCCL_TESTS_MIN_BW", "5000");
    assert!(run(&env, "all_reduce_perf -g 2 -b 1K -e 1K").expect(7).stdout.contains(" FAILED\n"));
}

#[test]
fn the_json_file_replaces_none_and_holds_no_secret() {
    let machine = Machine::nvidia(1);
    let env = machine.env().with("NCCL_ALGO", "Ring").with("SERVICE_PASSWORD", "hunter2");
    let old = env.write("out.json", "old");
    run(&env, "all_reduce_perf -b 1K -e 1K -J out.json").expect(0).says("# Writing JSON output to out.json.0");
    assert_eq!(std::fs::read_to_string(old).unwrap(), "old");
    let text = std::fs::read_to_string(env.path("out.json.0")).unwrap();
    assert!(text.contains("NCCL_ALGO=Ring") && !text.contains("hunter2"), "{text}");
    let json: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((&json["results"][0]["root"], &json["out_of_bounds"]["okay"]), (&"    -1".into(), &"true".into()));
}

#[test]
fn tasks_of_a_launcher_join_unasked_each_with_several_gpus() {
    let machine = Machine::nvidia(4);
    let env = machine.env();
    let ended = job(&env, "all_gather_perf -g 2 -b 1K -e 1K", 2, 0);
    assert_eq!(columns(&ended, CASE_AND_WRONG), ["1024 64 float none -1 0 0"]);
    assert_eq!(imported(&env, &ended)[0].devices, ["cuda:0", "cuda:1", "cuda:2", "cuda:3"]);
    job(&env, "all_gather_perf -g 2", 3, 5).says("rank 2").says("6 requested but only 4 were found");
}

#[test]
fn a_batch_script_or_a_task_that_is_told_so_runs_alone() {
    let machine = Machine::nvidia(2);
    let env = machine.env().with("SLURM_PROCID", "0").with("SLURM_LOCALID", "0").with("SLURM_NTASKS", "16");
    let line = "all_gather_perf -g 2 -b 1K -e 1K";
    assert_eq!(columns(&run(&env, line).expect(0), &[1]), ["128"]);
    let env = env.with("SLURM_STEP_NUM_TASKS", "16");
    assert_eq!(columns(&run(&env, &format!("{line} --alone")).expect(0), &[1]), ["128"]);
}

#[test]
fn sweep_prints_the_librarys_times_under_the_programs_name() {
    let machine = Machine::nvidia(2);
    let line = "sweep -b 1K -e 1K -n 1 --samples 1 --op reduce -d double -o prod -r 1 --format nccl-tests";
    assert_eq!(columns(&machine.env().run(line).expect(0), CASE_AND_WRONG), ["1024 128 double prod 1 0 0"]);
    machine.env().run("sweep -b 1K -e 1K -n 1 --samples 1 --format nccl-tests").expect(0).says("NCCL 2.32.3");
}

#[test]
fn a_split_runs_every_group_and_wrong_data_in_any_fails_the_job() {
    let line = "all_gather_perf -b 1K -e 1K";
    let machine = Machine::nvidia(4);
    let env = machine.env().with("NCCL_TESTS_SPLIT", "MOD 2");
    let ended = job(&env, line, 4, 0).says("Rank 3 Group 1");
    assert_eq!(columns(&ended, &[0, 1]), ["1024 128"]);
    let row = imported(&env, &ended).remove(0);
    assert_eq!(row.devices, ["cuda:0", "cuda:2"]);
    assert_eq!(row.settings.method.as_deref(), Some("nccl-tests, 2 groups at once"));
    env.write("my.toml", "[[sweep]]\nsizes = '1K'\n");
    for args in ["sweep --sizes 1K", "run my.toml", "run my.toml --dry-run"] {
        env.run(args).expect(2).says("NCCL_TESTS_SPLIT asks for groups");
    }

    let machine = Machine::nvidia(3).with(Fault::call("ncclAllGather", Effect::WrongWord(8)).on(2));
    job(&machine.env().with("NCCL_TESTS_SPLIT_MASK", "2"), line, 3, 7).says("Rank 2 Group 2").says("2 FAILED");
}

#[test]
fn across_nodes_the_library_is_the_barrier() {
    let machine = Machine::nvidia(2);
    let env = machine.env();
    let start = |task: usize| {
        let place = [("RANK", task), ("LOCAL_RANK", task), ("WORLD_SIZE", 2), ("NCCL_HOSTID", task)];
        let mut command = command(&env, "broadcast_perf -b 1K -e 1K -z 1 --join meet");
        Running::start(command.envs(place.map(|(name, value)| (name, value.to_string()))))
    };
    let ended = [0, 1].map(start).map(|task| task.finish().expect(0));
    assert_eq!(columns(&ended[0], CASE_AND_WRONG), ["1024 256 float none 0 0 0"]);
    assert!(!machine.calls("ncclAllReduce").is_empty());
}
