//! The binary on machines with several GPUs, through the stand-in runtimes, and the evidence for what they cannot show.

mod code;
#[path = "../common/mod.rs"]
mod common;
mod real_hip;
#[path = "../standin/mod.rs"]
mod standin;
mod strictness;
