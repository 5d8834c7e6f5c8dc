//! ROCm's own runtime, on a machine with no AMD GPU. Every symbol is resolved before the runtime is started.

use crate::common::TestEnv;

#[test]
#[ignore = "needs ROCm 6 or later in $P2PBENCH_TEST_ROCM"]
fn the_real_runtime_has_every_function_and_finds_no_gpu() {
    let rocm = std::env::var_os("P2PBENCH_TEST_ROCM").expect("P2PBENCH_TEST_ROCM names a ROCm installation");
    // The mask hides any GPU that the machine does have.
    let env =
        TestEnv::default().with("P2PBENCH_HIP_LIBRARY", "").with("ROCM_PATH", rocm).with("HIP_VISIBLE_DEVICES", "-1");
    env.run("latency --devices hip:0").expect(3).says("the runtime finds no AMD GPU");
}

#[test]
#[ignore = "needs libamdhip64-5"]
fn rocm_5_is_called_too_old() {
    let env = TestEnv::default().with("P2PBENCH_HIP_LIBRARY", "libamdhip64.so.5");
    env.run("latency --devices hip:0").expect(3).says("ROCm 6.0 or later is needed").says("too old");
}
