use crate::common::{Desk, Running, await_gone, eventually};
use p2pbench::record::{Status, Test, Verdict};
use rustix::process::Signal;
use serde_json::{Value, json};
use std::fs;
use std::path::PathBuf;

const ENDLESS: &str = "ping --samples 100000000";

fn side(desk: &Desk, args: &str) -> Running {
    desk.start(&format!("{args} --rendezvous meet --format json"))
}

fn session_folder(desk: &Desk) -> PathBuf {
    eventually("the session's folder appears", || Some(fs::read_dir(desk.path("meet")).ok()?.next()?.ok()?.path()))
}

fn assert_nothing_left(desk: &Desk) {
    assert_eq!(fs::read_dir(desk.path("meet")).unwrap().count(), 0);
}

#[test]
fn ping_and_pong_meet_in_either_order_and_report_the_same() {
    let desk = Desk::default();
    for (first, second) in [("ping --samples 30", "pong"), ("pong", "ping --samples 30")] {
        let waiting = side(&desk, first);
        waiting.await_stderr(&format!("run: p2pbench {} --rendezvous", &second[..4]));
        let (one, other) = (side(&desk, second).finish().expect(0).document(), waiting.finish().expect(0).document());
        assert_eq!(one, other);
        assert_eq!(one.results.iter().map(|row| row.test).collect::<Vec<_>>(), [Test::Latency, Test::Signal]);
        assert_nothing_left(&desk);
    }
}

#[test]
fn sessions_keep_pairs_apart_in_shared_memory() {
    let desk = Desk::default();
    let start =
        |role: &str, samples: u64| desk.start(&format!("{role} --session {}-{samples} --format json", desk.session()));
    let pings = [11, 12].map(|samples| start(&format!("ping --samples {samples}"), samples));
    for samples in [12, 11] {
        let document = start("pong", samples).finish().expect(0).document();
        assert_eq!(document.results[0].time_ns.unwrap().samples, Some(samples));
    }
    for ping in pings {
        ping.finish().expect(0);
    }
    let names = fs::read_dir("/dev/shm").unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().contains(&desk.session())).count(), 0);
}

#[test]
fn a_side_that_waits_in_vain_names_the_other() {
    let desk = Desk::default();
    side(&desk, "ping --wait 200ms").finish().expect(1).says("pong did not come");
    side(&desk, "pong --wait 200ms").finish().expect(1).says("ping did not come");
    assert_nothing_left(&desk);
}

#[test]
fn a_second_ping_is_turned_away_and_the_first_goes_on() {
    let desk = Desk::default();
    let first = side(&desk, "ping --samples 10");
    first.await_stderr("waiting");
    side(&desk, "ping").finish().expect(2).says("another ping is already running");
    side(&desk, "pong").finish().expect(0);
    first.finish().expect(0);
}

#[test]
fn a_peer_of_another_protocol_is_refused() {
    let desk = Desk::default();
    let ping = side(&desk, "ping");
    let folder = session_folder(&desk);
    let call: Value = eventually("ping calls", || serde_json::from_slice(&fs::read(folder.join("call")).ok()?).ok());
    let answer = json!({
        "nonce": call["nonce"], "token": "t", "protocol": 999, "version": "9.0.0", "ranks": 2, "node": "n", "host": "h"
    });
    fs::write(folder.join("answer.1"), answer.to_string()).unwrap();
    ping.finish().expect(2).says("pong speaks protocol 999");
}

#[test]
fn files_left_by_a_crash_are_harmless() {
    let desk = Desk::default();
    let crashed = [side(&desk, ENDLESS), side(&desk, "pong")];
    let workers: Vec<_> = crashed.iter().flat_map(|side| side.await_workers(1)).collect();
    crashed.iter().for_each(|side| side.signal(Signal::STOP));
    drop(crashed);
    await_gone(&workers);
    fs::write(session_folder(&desk).join("call"), "{\"nonce\": \"stale\"}").unwrap();
    fs::write(session_folder(&desk).join("answer.1"), "rubbish").unwrap();

    let pong = side(&desk, "pong");
    pong.await_stderr("waiting");
    side(&desk, "ping --samples 10").finish().expect(0);
    pong.finish().expect(0);
    assert_nothing_left(&desk);
}

#[test]
fn a_killed_stopped_or_interrupted_peer_is_named() {
    for (victim, signal, cause) in [
        (1, Signal::KILL, "pong is gone"),
        (0, Signal::KILL, "ping is gone"),
        (1, Signal::STOP, "pong stalled"),
        (0, Signal::INT, "ping was interrupted"),
    ] {
        let desk = Desk::default();
        let mut sides = vec![side(&desk, &format!("{ENDLESS} --timeout 2s")), side(&desk, "pong --timeout 2s")];
        let workers: Vec<_> = sides.iter().flat_map(|side| side.await_workers(1)).collect();
        let victim = sides.remove(victim);
        victim.signal(signal);
        let document = sides.remove(0).finish().expect(1).says(cause).document();
        assert_eq!((document.complete, document.verdict), (false, Verdict::Fail));
        assert!(document.results.iter().all(|row| row.status != Status::Ok));
        victim.signal(Signal::CONT);
        assert_eq!(
            victim.finish().code,
            [(Signal::STOP, 1), (Signal::INT, 130)].iter().find(|(s, _)| *s == signal).map(|(_, code)| *code)
        );
        await_gone(&workers);
        assert_nothing_left(&desk);
    }
}

#[test]
fn ctrl_c_while_waiting_leaves_nothing() {
    let desk = Desk::default();
    let ping = side(&desk, "ping");
    ping.await_stderr("waiting");
    ping.signal(Signal::INT);
    ping.finish().expect(130).says("interrupted");
    assert_nothing_left(&desk);
}

#[test]
#[ignore = "needs root, to give a directory away"]
fn a_rendezvous_of_another_user_is_refused() {
    let desk = Desk::default();
    fs::create_dir(desk.path("meet")).unwrap();
    std::os::unix::fs::chown(desk.path("meet"), Some(65534), None).unwrap();
    side(&desk, "ping").finish().expect(2).says("owned by user 65534");
}
