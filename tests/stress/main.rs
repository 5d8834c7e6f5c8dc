//! The binary under rough treatment: signals at random moments, crowds, containers and full file systems.

mod chaos;
#[path = "../common/mod.rs"]
mod common;
mod confined;
mod crowded;
mod launchers;
#[allow(dead_code, reason = "only one plan is needed here")]
#[path = "../plan/notation.rs"]
mod notation;
mod processes;
mod signals;
#[path = "../standin/mod.rs"]
mod standin;

use std::path::Path;

const SWEEP: &str = "sweep --sizes 1K,4K --samples 2 --batch 2";

/// Sorted. A folder that is not there has none.
fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}
