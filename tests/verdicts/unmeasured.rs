//! Neither a pass nor the machine's fault: exit 3, with the cause.

use crate::common::Running;
use crate::standin::{Effect, Fault};
use crate::{assert_ends, default_run, on_nvswitch, on_pcie, slowed_gpu, with_links};

#[test]
fn a_slow_figure_on_a_gpu_that_others_use_judges_nothing() {
    let busy = with_links(&[("switch", 18)]).replacen("0 0", "0 2", 1);
    let machine = slowed_gpu(on_nvswitch(3), 1, 100.0).nvml(1, &busy);
    assert_ends(&default_run(&machine, "", 3), "other processes are using the GPU");
    assert_eq!(on_nvswitch(2).nvml(1, &busy).env().run("bandwidth --samples 2").code, Some(0));
}

#[test]
fn a_gpu_that_the_driver_lacks_is_named_by_every_profile() {
    let machine = on_pcie(2);
    machine.sysfs().nvidia(&["00:07.1", "40:00.0"]);
    assert_ends(&default_run(&machine, "", 3), "the PCI bus has NVIDIA GPUs that the driver lacks: 0000:40:00.0");
    let env = machine.env();
    env.write("my.toml", "[[check]]");
    env.run("run my.toml").expect(3);
    env.run("run my.toml --allow missing-gpu").expect(0);
    env.run("run my.toml --devices 0,1").expect(0);
}

#[test]
fn too_few_files_are_our_own_trouble_and_a_low_soft_limit_is_raised() {
    let machine = on_pcie(2);
    let limited = |limit: &str| {
        let script = format!("ulimit {limit} 20; exec \"$0\" check");
        let env = machine.env();
        Running::start(env.program("sh").args(["-c", &script, env!("CARGO_BIN_EXE_p2pbench")])).finish()
    };
    limited("-n").expect(3).says("`ulimit -n` allows fewer");
    limited("-Sn").expect(0);
}

#[test]
fn confidential_computing_is_named() {
    let machine =
        on_pcie(1).nvml(0, "0 0 confidential=1").with(Fault::call("cuMemHostRegister_v2", Effect::Error(801)));
    assert_ends(&default_run(&machine, "", 3), "Confidential Computing is on for cuda:0");
}

#[test]
fn an_optional_step_may_not_fit_but_may_not_give_an_error() {
    let optional = |machine: crate::standin::Machine, step: &str| {
        let env = machine.env();
        env.write("my.toml", format!("[[check]]\n[[sweep]]\noptional = true\nsamples = 1\n{step}"));
        env.run("run my.toml")
    };
    optional(on_pcie(2), "sizes = '1G'").expect(0);
    optional(on_pcie(2).with(Fault::call("cuGraphUpload", Effect::Error(801))), "sizes = '1K'")
        .expect(3)
        .says("cuGraphUpload");
}

#[test]
fn a_library_may_be_absent_unless_the_user_named_it() {
    let machine = on_pcie(2).without_ccl();
    assert!(default_run(&machine, "", 0).coverage.ends_with("; NCCL was not tested"));
    let named = machine.env().with("P2PBENCH_CCL_LIBRARY", "/absent/libnccl.so.2").measure("--samples 2", 3);
    assert_ends(&named, "cannot load NCCL: /absent/libnccl.so.2");
}
