use crate::common::{Running, TestEnv, await_gone, eventually};
use p2pbench::model::{Status, Test, Verdict};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::fs;
use std::path::PathBuf;

const ENDLESS: &str = "ping --samples 100000000";

fn side(env: &TestEnv, args: &str) -> Running {
    env.start(&format!("{args} --rendezvous meet --format json"))
}

fn session_folder(env: &TestEnv) -> PathBuf {
    eventually("the session's folder appears", || Some(fs::read_dir(env.path("meet")).ok()?.next()?.ok()?.path()))
}

fn assert_nothing_left(env: &TestEnv) {
    assert_eq!(fs::read_dir(env.path("meet")).unwrap().count(), 0);
}

#[test]
fn ping_and_pong_meet_in_either_order_and_report_the_same() {
    let env = TestEnv::default();
    for (first, second) in [("ping --samples 30", "pong"), ("pong", "ping --samples 30")] {
        let waiting = side(&env, first);
        waiting.await_stderr(&format!("run: p2pbench {} --rendezvous", &second[..4]));
        let one = side(&env, second).finish().expect(0).document();
        let other = waiting.finish().expect(0).document();
        assert_eq!(one, other);
        assert_eq!(one.results.iter().map(|row| row.test).collect::<Vec<_>>(), [Test::Latency, Test::Signal]);
        assert_nothing_left(&env);
    }
}

#[test]
fn ping_takes_the_flags_of_latency() {
    let env = TestEnv::default();
    let pong = side(&env, "pong");
    let document = side(&env, "ping --samples 30 --under-load").finish().expect(3).document();
    pong.finish().expect(3);
    let statuses: Vec<_> = document.results.iter().map(|row| row.status).collect();
    assert_eq!(statuses, [Status::Ok, Status::Unsupported, Status::Ok], "no CPU core can load a link");
}

#[test]
fn sessions_keep_pairs_apart_in_shared_memory() {
    let env = TestEnv::default();
    let start =
        |role: &str, samples: u64| env.start(&format!("{role} --session {}-{samples} --format json", env.session()));
    let pings = [11, 12].map(|samples| start(&format!("ping --samples {samples}"), samples));
    for samples in [12, 11] {
        let document = start("pong", samples).finish().expect(0).document();
        assert_eq!(document.results[0].time_ns.unwrap().samples, Some(samples));
    }
    for ping in pings {
        ping.finish().expect(0);
    }
    let names = fs::read_dir("/dev/shm").unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().contains(&env.session())).count(), 0);
}

#[test]
fn a_side_that_times_out_waiting_names_the_other() {
    let env = TestEnv::default();
    side(&env, "ping --wait 200ms").finish().expect(1).says("pong did not come");
    side(&env, "pong --wait 200ms").finish().expect(1).says("ping did not come");
    assert_nothing_left(&env);
}

#[test]
fn a_second_ping_is_turned_away_and_the_first_goes_on() {
    let env = TestEnv::default();
    let first = side(&env, "ping --samples 10");
    first.await_stderr("waiting");
    side(&env, "ping").finish().expect(2).says("another ping is already running");
    side(&env, "pong").finish().expect(0);
    first.finish().expect(0);
}

#[test]
fn a_peer_of_another_protocol_is_refused() {
    let env = TestEnv::default();
    let ping = side(&env, "ping");
    let folder = session_folder(&env);
    let call: Value = eventually("ping calls", || serde_json::from_slice(&fs::read(folder.join("call")).ok()?).ok());
    let answer = json!({
        "nonce": call["nonce"], "token": "t", "protocol": 999, "version": "9.0.0", "ranks": 2, "node": "n", "host": "h"
    });
    fs::write(folder.join("answer.1"), answer.to_string()).unwrap();
    ping.finish().expect(2).says("pong speaks protocol 999");
}

#[test]
fn files_left_by_a_crash_are_harmless() {
    let env = TestEnv::default();
    let crashed = [side(&env, ENDLESS), side(&env, "pong")];
    let workers: Vec<_> = crashed.iter().flat_map(|side| side.await_workers(1)).collect();
    crashed.iter().for_each(|side| side.signal(Signal::STOP));
    drop(crashed);
    await_gone(&workers);
    fs::write(session_folder(&env).join("call"), "{\"nonce\": \"stale\"}").unwrap();
    fs::write(session_folder(&env).join("answer.1"), "rubbish").unwrap();

    let pong = side(&env, "pong");
    pong.await_stderr("waiting");
    side(&env, "ping --samples 10").finish().expect(0);
    pong.finish().expect(0);
    assert_nothing_left(&env);
}

#[test]
fn a_killed_stopped_or_interrupted_peer_is_named() {
    for (victim, signal, cause, victims_code) in [
        (1, Signal::KILL, "pong is gone", None),
        (0, Signal::KILL, "ping is gone", None),
        (1, Signal::STOP, "pong stalled", Some(1)),
        (0, Signal::INT, "ping was interrupted", Some(130)),
    ] {
        let env = TestEnv::default();
        let mut sides = vec![side(&env, &format!("{ENDLESS} --timeout 2s")), side(&env, "pong --timeout 2s")];
        let workers: Vec<_> = sides.iter().flat_map(|side| side.await_workers(1)).collect();
        let victim = sides.remove(victim);
        victim.signal(signal);
        let document = sides.remove(0).finish().expect(1).says(cause).document();
        assert_eq!((document.complete, document.verdict), (false, Verdict::Fail));
        assert!(document.results.iter().all(|row| row.status != Status::Ok));
        victim.signal(Signal::CONT);
        assert_eq!(victim.finish().code, victims_code);
        await_gone(&workers);
        assert_nothing_left(&env);
    }
}

#[test]
fn ctrl_c_while_waiting_leaves_nothing() {
    let env = TestEnv::default();
    let ping = side(&env, "ping");
    ping.await_stderr("waiting");
    ping.signal(Signal::INT);
    ping.finish().expect(130).says("interrupted");
    assert_nothing_left(&env);
}

#[test]
#[ignore = "needs root, to give a directory away"]
fn a_rendezvous_of_another_user_is_refused() {
    let env = TestEnv::default();
    fs::create_dir(env.path("meet")).unwrap();
    std::os::unix::fs::chown(env.path("meet"), Some(65534), None).unwrap();
    side(&env, "ping").finish().expect(2).says("owned by user 65534");
}
