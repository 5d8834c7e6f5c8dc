//! Containers, as far as namespaces and small file systems make one. Every mount is private to its test.

use crate::common::{Ended, Running, TestEnv, await_gone, eventually, free_address, send};
use crate::processes::{MARK, Role, marked};
use crate::standin::{Effect, Fault, Machine};
use crate::{SWEEP, names_in};
use p2pbench::model::{Route, Status};
use rustix::process::Signal;
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

const NOBODY: u32 = 65534;

/// Runs a shell script with PIDs and mounts of its own. `$p2pbench` is the binary.
fn contained(env: &TestEnv, script: &str) -> Running {
    let mut command = env.program("unshare");
    command.args(["--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", script]);
    Running::start(command.env("p2pbench", env!("CARGO_BIN_EXE_p2pbench")))
}

/// The script must leave nothing in the file system that it gets.
fn with_tmpfs(env: &TestEnv, folder: &str, size: &str, script: &str) -> Ended {
    let mount = format!("mkdir -p {folder}; mount -t tmpfs -o size={size} none {folder}");
    let ended = contained(env, &format!("{mount}; trap 'ls -A {folder} >left' EXIT; {script}")).finish();
    let left = fs::read_to_string(env.path("left")).unwrap();
    assert!(!left.contains("p2pbench") && !ended.stderr.contains("panicked"), "{left} {ended:#?}");
    ended
}

/// Each side sees the shared directory under a name of its own, and both are process 1.
fn side(env: &TestEnv, role: &str, args: &str) -> Running {
    let mount = format!("mkdir -p meet {role}; mount --bind meet {role}");
    contained(env, &format!("{mount}; exec \"$p2pbench\" {role} {args} --rendezvous {role} --format json"))
}

#[test]
#[ignore = "needs root, for namespaces"]
fn sides_in_different_containers_measure_together() {
    let env = TestEnv::default();
    let sides = [side(&env, "ping", "--samples 20"), side(&env, "pong", "")];
    let [ping, pong] = sides.map(|side| side.finish().expect(0).document());
    assert!(ping == pong && ping.results.iter().all(|row| row.verified && row.route == Some(Route::Host)));
    assert!(names_in(env.path("meet")).is_empty());
}

#[test]
#[ignore = "needs root, for namespaces"]
fn memory_that_cannot_be_opened_from_another_container_is_blamed_on_that() {
    let refusal = Fault::call("cuIpcOpenMemHandle", Effect::Error(400));
    let machine = Machine::nvidia(2).with(refusal);
    let env = machine.env();
    let pong = side(&env, "pong", "");
    let ping = env.run("ping --samples 3 --rendezvous meet");
    ping.expect(1).says("different namespaces (PID, mount)").says("--pid=host");
    pong.finish().expect(1);
}

#[test]
#[ignore = "needs root, for namespaces"]
fn a_rate_that_a_small_dev_shm_limits_says_so() {
    let machine = Machine::nvidia(2).without_peer_access();
    let env = machine.env();
    let script = "\"$p2pbench\" bandwidth --pattern pairs --sizes 64K,1M --samples 1 --format json";
    let rows = with_tmpfs(&env, "/dev/shm", "4m", script).expect(0).document().results;
    for row in &rows {
        let is_noted = row.details.note.as_ref().is_some_and(|note| note.contains("chunks of 128 KiB"));
        assert_eq!(is_noted, row.size_bytes == Some(1 << 20), "{row:#?}");
    }
    assert_eq!(rows.len(), 4);
}

#[test]
#[ignore = "needs root, for namespaces"]
fn a_death_in_another_container_is_noticed() {
    let env = TestEnv::default();
    let run = env.session();
    let ping = side(&env, "ping", "--samples 100000000");
    let env = env.with(MARK, &run);
    let _pong = side(&env, "pong", "");
    let pids = eventually("pong's worker starts", || {
        let all = marked(&run);
        all.iter().any(|&(_, role)| role == Role::Worker).then(|| all.iter().map(|&(pid, _)| pid).collect::<Vec<_>>())
    });
    pids.iter().for_each(|&pid| send(pid, Signal::STOP));
    pids.iter().for_each(|&pid| send(pid, Signal::KILL));
    await_gone(&pids);
    ping.finish().expect(1).says("pong is gone");
    assert!(names_in(env.path("meet")).is_empty());
}

#[test]
#[ignore = "needs root, for namespaces"]
fn sides_that_do_not_share_dev_shm_are_told_so() {
    let env = TestEnv::default();
    let apart =
        |role| contained(&env, &format!("mount -t tmpfs none /dev/shm; \"$p2pbench\" {role} --rendezvous meet"));
    // A rendezvous on a tmpfs would hold the memory itself.
    let needs_shared_memory = rustix::fs::statfs(env.path("")).unwrap().f_type != 0x0102_1994;
    for side in ["ping --samples 3", "pong"].map(apart) {
        match side.finish() {
            ended if needs_shared_memory => ended.expect(1).says("must share one /dev/shm"),
            ended => ended.expect(0),
        };
    }
}

/// The test's folder must hold a copy of the binary.
fn as_nobody(env: &TestEnv, args: &str) -> Command {
    // A shell tries again where a thread of the tests has forked with the copy still open.
    let script = format!("until ./p2pbench --version; do :; done; exec ./p2pbench {args}");
    let mut command = env.program("sh");
    command.args(["-c", &script]).uid(NOBODY).gid(NOBODY);
    command
}

fn open_to_nobody() -> TestEnv {
    let env = TestEnv::default();
    fs::copy(env!("CARGO_BIN_EXE_p2pbench"), env.path("p2pbench")).unwrap();
    std::os::unix::fs::chown(env.path(""), Some(NOBODY), None).unwrap();
    env
}

#[test]
#[ignore = "needs root, to become another user"]
fn a_job_without_a_token_is_closed_to_other_users() {
    let env = open_to_nobody().with("WORLD_SIZE", "2").with("LOCAL_RANK", "1").with("RANK", "1");
    let args = format!("{SWEEP} --join {}", free_address());
    let first = Running::start(&mut env.task(&args, 0, 2));
    Running::start(&mut as_nobody(&env, &args)).finish().expect(2).says("all ranks must be one user's");
    env.run(&args).expect(0);
    first.finish().expect(0);
}

#[test]
#[ignore = "needs root, for namespaces"]
fn ranks_meet_on_the_loopback_of_ipv6() {
    let rank = |rank| format!("RANK={rank} LOCAL_RANK={rank} WORLD_SIZE=2 \"$p2pbench\" {SWEEP} --join [::1]:7000");
    let script = format!("unshare --net sh -efc 'ip link set lo up; {} & {}; wait $!'", rank(1), rank(0));
    contained(&TestEnv::default(), &script).finish().expect(0).says("every byte verified");
}

#[test]
#[ignore = "needs root, to become another user"]
fn an_unprivileged_user_needs_nothing_and_is_not_in_the_way_of_root() {
    let env = open_to_nobody();
    let session = format!("--session {}", env.session());
    let of_root = env.start(&format!("ping --samples 3 {session}"));
    of_root.await_stderr("waiting");
    let start = |args: &str| Running::start(&mut as_nobody(&env, args));
    for run in [&format!("ping --samples 3 {session}"), &format!("pong {session}"), SWEEP].map(start) {
        run.finish().expect(0);
    }
    env.run(&format!("pong {session}")).expect(0);
    of_root.finish().expect(0);
}

#[test]
#[ignore = "needs root, to mount"]
fn the_64_mib_of_a_container_are_enough_for_eight_ranks_and_for_gpus_without_peer_access() {
    let sweep = "\"$p2pbench\" sweep --samples 1 --warm-up 0 --batch 1 --format json";
    let machine = Machine::nvidia(2).without_peer_access();
    for (env, args) in [(TestEnv::default(), "--ranks 8 --sizes 1K,9M"), (machine.env(), "--sizes 1K,1M")] {
        let rows = with_tmpfs(&env, "/dev/shm", "64m", &format!("{sweep} {args}")).expect(0).document().results;
        assert!(rows.iter().all(|row| row.verified && row.route == Some(Route::Host)));
    }
}

#[test]
#[ignore = "needs root, to mount"]
fn a_nearly_full_dev_shm_is_named_and_blames_no_link() {
    let env = TestEnv::default();
    for free in ["0", "4K", "12K", "512K"] {
        let fill = format!("head -c 2M /dev/zero >/dev/shm/filler; truncate -s -{free} /dev/shm/filler");
        with_tmpfs(&env, "/dev/shm", "2m", &format!("{fill}; \"$p2pbench\" {SWEEP}")).expect(3).says("/dev/shm");
        let sides =
            "\"$p2pbench\" pong --wait 3s & \"$p2pbench\" ping --wait 3s || echo ping $?; wait $! || echo pong $?";
        let ended = with_tmpfs(&env, "/dev/shm", "2m", &format!("{fill}; {sides}"));
        ended.says("ping 3").says("pong 3").says("/dev/shm").says("--shm-size");
    }
}

#[test]
#[ignore = "needs root, to mount"]
fn a_full_disk_is_refused_before_measuring_and_spares_the_older_result() {
    let script = format!(
        "echo older >disk/r.json; trap 'ls -A disk >left; cat disk/r.json' EXIT; \"$p2pbench\" {SWEEP} --output disk/r.json"
    );
    let ended = with_tmpfs(&TestEnv::default(), "disk", "4k", &script).expect(2).says("No space left");
    assert_eq!(ended.stdout, "older\n");
}

#[test]
#[ignore = "needs root, to mount"]
fn a_disk_that_fills_during_the_run_fails_it_and_the_result_is_still_printed() {
    let env = TestEnv::default();
    let sweep = "\"$p2pbench\" sweep --sizes 4..16K --batch 1 --format json";
    let saving = with_tmpfs(&env, "disk", "8k", &format!("{sweep} --samples 2 --output disk/r.json"));
    let rows = saving.expect(1).says("No space left").document().results;
    assert!(rows.len() == 13 && rows.iter().all(|row| row.verified));
    let logging = with_tmpfs(&env, "disk", "8k", &format!("{sweep} --samples 20 --per-rank disk"));
    let rows = logging.expect(1).says("No space left").document().results;
    assert!(rows[0].verified && rows.iter().any(|row| row.status == Status::Failed));
}
