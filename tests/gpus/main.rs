//! The binary on machines with several GPUs, through the stand-in runtimes, and the evidence for what they cannot show.

mod amd;
mod bandwidth;
mod ccl_check;
mod clock;
mod cluster;
mod code;
mod collectives;
#[path = "../common/mod.rs"]
mod common;
mod devices;
mod domain;
mod example;
mod faults;
mod joined;
mod library;
mod loaded;
mod logging;
mod multicast;
mod pairs;
mod perf;
mod real_hip;
mod ring;
mod selection;
mod sharing;
#[path = "../standin/mod.rs"]
mod standin;
mod strictness;

use common::{Ended, TestEnv};
use p2pbench::model::wire::Measurement;
use p2pbench::model::{Route, Status};
use standin::Gpu;

const LATENCY: &str = "latency --samples 3";
const SIGNAL: &str = "signal --samples 2 --window 4";
const SWEEP: &str = "sweep --samples 1 --batch 2 --warm-up 0";
const OPS: &str = "allreduce,allgather,reduce-scatter,alltoall,broadcast,sendrecv";

/// With four threads to a block, which exercises block barriers more than the default two.
fn wide(gpu: Gpu) -> Gpu {
    Gpu { block_width: 4, ..gpu }
}

#[track_caller]
fn assert_route(rows: &[Measurement], route: Route) {
    assert!(!rows.is_empty() && rows.iter().all(|row| row.route == Some(route)), "{rows:#?}");
}

/// The row has that status, no figure, and a reason with all of `words` in it.
#[track_caller]
fn assert_spoiled(row: &Measurement, status: Status, words: &[&str]) {
    let reason = row.reason.as_deref().unwrap_or_default();
    assert!(row.status == status && words.iter().all(|words| reason.contains(words)), "{row:#?}");
    assert!(row.time_ns.is_none() && !row.verified, "{row:#?}");
}

/// There is at least one row, and `assert_spoiled` holds for each.
#[track_caller]
fn assert_all_spoiled(rows: &[Measurement], status: Status, words: &[&str]) {
    assert!(!rows.is_empty(), "no rows");
    rows.iter().for_each(|row| assert_spoiled(row, status, words));
}

/// Runs `ping` and `pong`, each in its own environment, and returns how ping ended. Their exit codes must agree.
fn ping_pong((ping_env, ping): (TestEnv, &str), (pong_env, pong): (TestEnv, &str)) -> Ended {
    let shared = format!("--session {} --format json", ping_env.session());
    let pong = pong_env.start(&format!("pong {pong} {shared}"));
    let ping = ping_env.run(&format!("ping --samples 3 --window 2 {ping} {shared}"));
    assert_eq!(pong.finish().code, ping.code, "{ping:?}");
    ping
}
