//! `run`: reading profiles, limits, advice and long runs.

mod advice;
#[path = "../common/mod.rs"]
mod common;
mod endurance;
mod limits;
#[allow(dead_code, reason = "other tests use the rest")]
#[path = "../import/machines.rs"]
mod machines;
mod nvbandwidth;
mod reading;
#[path = "../standin/mod.rs"]
mod standin;

use common::{Ended, TestEnv};
use p2pbench::model::wire::{Document, Finding};

const LATENCY: &str = "[[latency]]\nsamples = 3\n";
const PAIRS: &str = "[[bandwidth]]\npattern = 'pairs'\nsizes = '64K'\nsamples = 1\n";

fn run(env: &TestEnv, profile: &str, flags: &str) -> Ended {
    env.write("my.toml", profile);
    env.run(&format!("run my.toml {flags}"))
}

#[track_caller]
fn measure(env: &TestEnv, profile: &str, flags: &str, code: i32) -> Document {
    run(env, profile, &format!("{flags} --format json")).expect(code).document()
}

#[track_caller]
fn finding<'a>(document: &'a Document, kind: &str) -> &'a Finding {
    let found = document.findings.iter().find(|finding| finding.kind == kind);
    found.unwrap_or_else(|| panic!("no {kind} among {:#?}", document.findings))
}
