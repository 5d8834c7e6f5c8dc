//! Signals at the moments that chance seldom finds.

use crate::common::{Running, TestEnv, await_gone, eventually, send};
use crate::standin::{Effect, Fault, Machine};
use crate::{SWEEP, names_in};
use rustix::process::Signal;
use std::time::Duration;

#[test]
fn a_run_under_nohup_outlives_its_terminal() {
    let env = TestEnv::default();
    let mut nohup = env.program("nohup");
    nohup.arg(env!("CARGO_BIN_EXE_p2pbench")).args(["ping", "--samples", "3", "--rendezvous", "meet"]);
    let ping = Running::start(&mut nohup);
    ping.await_stderr("waiting");
    ping.signal(Signal::HUP);
    let pong = env.start("pong --rendezvous meet");
    ping.finish().expect(0);
    pong.finish().expect(0);
}

#[test]
fn time_spent_stopped_is_not_time_spent_waiting() {
    let env = TestEnv::default();
    let ping = env.start("ping --samples 3 --rendezvous meet --wait 3s");
    ping.await_stderr("waiting");
    ping.signal(Signal::STOP);
    std::thread::sleep(Duration::from_secs(3));
    ping.signal(Signal::CONT);
    let pong = env.start("pong --rendezvous meet");
    ping.finish().expect(0);
    pong.finish().expect(0);
}

#[test]
fn a_short_stop_during_the_first_message_is_not_a_dead_link() {
    let late = Fault::call("bounce_relaxed", Effect::Latency(Duration::from_millis(100))).on(1).once();
    let machine = Machine::nvidia(2).with(late);
    let env = machine.env();
    let run = env.start("latency --samples 3");
    let worker = eventually("the first kernel starts", || {
        machine.calls("bounce_relaxed").into_iter().find(|call| call.gpu == Some(1)).map(|call| call.pid)
    });
    send(worker, Signal::STOP);
    std::thread::sleep(Duration::from_secs(1));
    send(worker, Signal::CONT);
    run.finish().expect(0);
}

#[test]
fn the_next_run_clears_a_named_rendezvous_and_a_half_saved_file() {
    let env = TestEnv::default();
    let killed = env.start("sweep --sizes 1K --samples 100000000 --rendezvous meet");
    let workers = killed.await_workers(2);
    drop(killed);
    await_gone(&workers);
    // The limit on the size of a file kills it in the middle of its first save.
    let mut limited = env.program("sh");
    limited.args(["-c", &format!("ulimit -c 0; ulimit -f 1; exec \"$0\" {SWEEP} --output out/r.html")]);
    env.write("out/r.html", "older");
    assert_eq!(Running::start(limited.arg(env!("CARGO_BIN_EXE_p2pbench"))).finish().code, None);
    assert_eq!(std::fs::read_to_string(env.path("out/r.html")).unwrap(), "older");
    assert_eq!((names_in(env.path("meet")).len(), names_in(env.path("out")).len()), (1, 2));

    env.run(&format!("{SWEEP} --rendezvous meet --output out/r.html")).expect(0);
    assert_eq!((names_in(env.path("meet")), names_in(env.path("out"))), (vec![], vec!["r.html".into()]));
}

#[test]
fn a_rank_that_fails_after_the_last_row_fails_the_run_for_all() {
    let machine = Machine::nvidia(2).with(Fault::call("cuStreamDestroy_v2", Effect::Crash).on(1));
    let env = machine.env();
    let ranks = [0, 1].map(|rank| Running::start(&mut env.task(&format!("{SWEEP} --join job"), rank, 2)));
    for rank in ranks {
        rank.finish().expect(1).says("was lost trying to release its memory");
    }
}

#[test]
fn a_rank_that_cannot_begin_tells_the_others_why() {
    let env = TestEnv::default();
    std::fs::create_dir_all(env.path("logs/rank1.csv")).unwrap();
    let args = format!("{SWEEP} --join job --per-rank logs");
    let [first, second] = [0, 1].map(|rank| Running::start(&mut env.task(&args, rank, 2)));
    first.finish().expect(1).says("rank 1: --per-rank: cannot write");
    second.finish().expect(2);
}

#[test]
fn a_stop_that_outlasts_the_timeout_is_no_timeout() {
    let env = TestEnv::default();
    let run = env.start("latency --delay 20ms --samples 20 --timeout 300ms --format json -v");
    run.await_stderr("exchange messages");
    let job: Vec<_> = run.workers().into_iter().chain([run.pid()]).collect();
    job.iter().for_each(|&pid| send(pid, Signal::STOP));
    std::thread::sleep(Duration::from_secs(2));
    job.iter().rev().for_each(|&pid| send(pid, Signal::CONT));
    let rows = run.finish().expect(0).document().results;
    assert!(rows.len() == 2 && rows.iter().all(|row| row.verified), "{rows:#?}");
}
