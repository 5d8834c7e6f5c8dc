//! Running a plan with the real binary.

use crate::common::TestEnv;
use crate::standin::{Gpu, Machine};
use serde_json::Value;

/// Several launches to a graph, and the graph replayed, so that stale packets or counts would show.
pub const BRIEFLY: &str = "--samples 2 --batch 3 --warm-up 0";

/// The arguments that run `plan.json`.
pub fn sweep(options: &str) -> String {
    format!("sweep --plan plan.json {BRIEFLY} {options}")
}

/// A folder with the plan as `plan.json`, and no GPU.
pub fn on_cores(plan: &Value) -> TestEnv {
    with_plan(TestEnv::default(), plan)
}

/// The same, on stand-in GPUs.
pub fn on_gpus(machine: &Machine, plan: &Value) -> TestEnv {
    with_plan(machine.env(), plan)
}

fn with_plan(env: TestEnv, plan: &Value) -> TestEnv {
    env.write("plan.json", plan.to_string());
    env
}

/// With room for four resident blocks, each of three threads.
pub fn roomy(gpu: Gpu) -> Gpu {
    Gpu { multiprocessors: 4, block_width: 3, ..gpu }
}
