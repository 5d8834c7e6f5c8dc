use crate::common::{TestEnv, await_gone, eventually, send};
use p2pbench::model::{Status, Verdict};
use rustix::process::Signal;
use std::fs;

const ENDLESS: &str = "sweep --sizes 1K,2K --samples 100000000 --rendezvous meet --format json";

#[test]
fn a_killed_or_stopped_worker_is_named_and_replaced() {
    for (signal, status, cause) in [(Signal::KILL, Status::Failed, "was lost"), (Signal::STOP, Status::Timeout, "")] {
        let env = TestEnv::default();
        let run = env.start(&format!("{ENDLESS} --algo packet,staged --timeout 1s --per-rank logs"));
        let has_sampled =
            |algo: &str| fs::read_to_string(env.path("logs/rank1.csv")).ok().filter(|log| log.contains(algo));
        eventually("the first case runs", || has_sampled("packet"));
        let victim = run.await_workers(2)[1];
        send(victim, signal);
        eventually("the next case runs in a fresh worker", || has_sampled("staged"));
        await_gone(&[victim]);
        run.signal(Signal::TERM);
        let document = run.finish().expect(143).document();
        let statuses: Vec<_> = document.results.iter().map(|row| row.status).collect();
        assert_eq!((statuses, document.verdict), (vec![status, Status::Skipped], Verdict::Fail));
        let reason = document.results[0].reason.as_ref().unwrap();
        assert!(reason.contains("cpu:") && reason.contains(cause), "{reason}");
    }
}

#[test]
fn ctrl_c_saves_the_finished_results_and_leaves_nothing() {
    let env = TestEnv::default();
    let run = env.start("sweep --sizes 4..64M --samples 300 --batch 1 --rendezvous meet --output saved.json");
    let workers = run.await_workers(2);
    let before = eventually("a result is saved", || env.saved("saved.json").filter(|saved| !saved.results.is_empty()));
    run.signal(Signal::INT);
    run.finish().expect(130).says("interrupted");
    let after = env.saved("saved.json").unwrap();
    assert!(after.results.starts_with(&before.results) && after.results.iter().all(|row| row.verified));
    assert_eq!((after.complete, before.verdict, after.verdict), (false, Verdict::Unmeasured, Verdict::Unmeasured));
    await_gone(&workers);
    assert_eq!(fs::read_dir(env.path("meet")).unwrap().count(), 0);
}

#[test]
fn workers_die_with_their_supervisor() {
    let env = TestEnv::default();
    let run = env.start(ENDLESS);
    let workers = run.await_workers(2);
    run.signal(Signal::KILL);
    assert_eq!(run.finish().code, None);
    await_gone(&workers);
}
