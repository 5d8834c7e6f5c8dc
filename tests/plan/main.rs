//! Execution plans: validation, running them on CPU cores and stand-in GPUs, and their traces.

#[path = "../common/mod.rs"]
mod common;
mod gpus;
mod harness;
mod mutation;
mod notation;
mod ports;
mod running;
mod samples;
mod showing;
#[path = "../standin/mod.rs"]
mod standin;
mod switches;
mod tracing;
mod validation;
