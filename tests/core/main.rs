//! The main job on CPU cores, across real processes.

#[path = "../common/mod.rs"]
mod common;

mod arguments;
mod faults;
mod files;
mod join;
mod kernels;
mod latency;
mod layout;
mod manual;
mod pair;
mod sweep;
mod tcp;
