//! Execution plans: validation, running them on CPU ranks, and their traces.

#[path = "../common/mod.rs"]
mod common;
mod gpus;
mod notation;
mod running;
mod samples;
#[path = "../standin/mod.rs"]
mod standin;
mod validation;
