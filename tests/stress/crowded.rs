//! Too many processes, too few cores, and readers that have gone.

use crate::common::{Running, TestEnv, cores, eventually};
use crate::{SWEEP, names_in};
use p2pbench::model::Verdict;
use std::process::Stdio;

#[test]
fn twenty_sessions_at_once_each_find_their_own_peer() {
    let env = TestEnv::default();
    let start = |role: &str, pair: u64| env.start(&format!("{role} --session {}-{pair} --format json", env.session()));
    let pair = |pair| (pair, start(&format!("ping --window 1 --samples {pair}"), pair), start("pong", pair));
    for (pair, ping, pong) in (1..=20).map(pair).collect::<Vec<_>>() {
        let document = pong.finish().expect(0).document();
        assert_eq!(document.results[0].time_ns.unwrap().samples, Some(pair));
        assert_eq!(ping.finish().expect(0).document(), document);
    }
    eventually("/dev/shm is cleared", || {
        names_in("/dev/shm").iter().all(|name| !name.contains(&env.session())).then_some(())
    });
}

#[test]
fn on_one_core_collectives_finish_and_no_latency_is_made_up() {
    let env = TestEnv::default();
    let on_one_core = |args: &str| {
        let mut command = env.program("taskset");
        command.args(["-c", &cores()[0].to_string(), env!("CARGO_BIN_EXE_p2pbench")]);
        Running::start(command.args(args.split_whitespace()))
    };
    let rows = on_one_core(&format!("{SWEEP} --ranks 4 --format json")).finish().expect(0).document().results;
    assert!(rows.len() == 2 && rows.iter().all(|row| row.verified));
    for side in ["ping", "pong"].map(|role| on_one_core(&format!("{role} --rendezvous meet"))) {
        side.finish().expect(3).says("one core");
    }
}

fn closed_pipe() -> Stdio {
    std::io::pipe().unwrap().1.into()
}

#[test]
fn closed_pipes_change_neither_the_exit_code_nor_the_saved_result() {
    let env = TestEnv::default();
    let start = |args: &str| env.command(args).stdout(closed_pipe()).stderr(closed_pipe()).spawn().unwrap();
    let sweep = format!("{SWEEP} --output sweep.json");
    let commands = [
        (&*sweep, 0),
        ("ping --samples 3 --rendezvous meet --output ping.json", 0),
        ("pong --rendezvous meet", 0),
        ("pong --rendezvous alone --wait 200ms", 1),
        ("sweep --sizes nonsense", 2),
        ("run --list", 0),
        ("--help", 0),
    ];
    for (mut child, args, code) in commands.map(|(args, code)| (start(args), args, code)) {
        assert_eq!(eventually(args, || child.try_wait().unwrap()).code(), Some(code), "{args}");
    }
    assert!(["sweep.json", "ping.json"].iter().all(|name| env.saved(name).unwrap().verdict == Verdict::Pass));
}

#[test]
fn a_result_that_stdout_cannot_take_is_no_pass() {
    let full = std::fs::File::create("/dev/full").unwrap();
    let env = TestEnv::default();
    let ended = env.command(SWEEP).stdout(full).output().unwrap();
    assert_eq!(ended.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("cannot write to stdout"));
}
