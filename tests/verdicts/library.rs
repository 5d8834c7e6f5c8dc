//! NCCL or RCCL in the default run, and the settings that are tried when something fails.

use crate::common::Running;
use crate::standin::{Effect, Fabric, Fault, Gpu, Machine, Via, built};
use crate::{assert_ends, default_run, on_nvswitch, on_pcie, small};
use p2pbench::model::wire::Document;
use std::time::Duration;

fn finding(document: &Document, kind: &str) -> (String, Option<String>) {
    let found = document.findings.iter().find(|finding| finding.kind == kind).expect(kind).clone();
    (found.message, found.advice)
}

#[test]
fn wrong_sums_above_a_size_fail_and_the_narrowest_cure_is_found() {
    let wrong = Fault::call("ncclAllReduce", Effect::WrongWord(100_000));
    let document =
        default_run(&on_nvswitch(2).with(wrong.unless("NCCL_NVLS_ENABLE", "0").unless("NCCL_P2P_DISABLE", "1")), "", 1);
    assert_ends(&document, "allreduce of 256 KiB");
    assert_ends(&document, "NCCL ran again and was right with NCCL_NVLS_ENABLE=0");
    assert_eq!(finding(&document, "remedy").1.as_deref(), Some("export NCCL_NVLS_ENABLE=0"));
}

#[test]
fn a_set_up_that_hangs_is_cured_and_the_machine_is_not_blamed() {
    let machine = on_pcie(2).with(Fault::call("ncclCommInitRank", Effect::Hang).unless("NCCL_CUMEM_ENABLE", "0"));
    machine.sysfs().iommu("0a:00.0", "DMA");
    let document = default_run(&machine, "--timeout 1s", 1);
    let expected = "NCCL ran again and was right with NCCL_CUMEM_ENABLE=0; did not help: NCCL_NVLS_ENABLE=0";
    assert_eq!((finding(&document, "remedy").0, crate::raised(&document)), (expected.into(), vec!["remedy"]));
}

#[test]
fn a_library_that_nothing_cures_says_what_was_tried() {
    let machine = Machine::of([small(Gpu::amd()); 2]).with(Fault::call("ncclAllReduce", Effect::Error(3)));
    let document = default_run(&machine, "", 1);
    let tried = "NCCL_PROTO=Simple, NCCL_P2P_DISABLE=1, NCCL_P2P_DISABLE=1 NCCL_PROTO=Simple";
    assert_eq!(
        finding(&document, "remedy"),
        (format!("RCCL failed under all 3 settings that were tried; did not help: {tried}"), None)
    );
    assert_eq!(document.host.environment["HSA_NO_SCRATCH_RECLAIM"], "1");
}

#[test]
fn a_bad_pcie_pair_leaves_sound_nvlinks_on() {
    let machine = on_pcie(4).fabric(Fabric::Bridges).with(Fault::link(0, 2, Via::KernelWrite, Effect::WrongData));
    let document = default_run(&machine, "", 1);
    assert_ends(&document, "the host route works; NCCL ran again and was right with NCCL_P2P_LEVEL=NVL");
    assert!(finding(&document, "remedy").0.ends_with("do not pair cuda:0 with cuda:2"));
    assert_ends(&machine.env().measure("check", 1), "set NCCL_P2P_LEVEL=NVL for now (not tried with NCCL)");
}

#[test]
fn rdna4_without_peer_access_needs_the_simple_protocol_too() {
    let machine = Machine::of([small(Gpu::amd_on_pcie("gfx1201")); 2]).with(Fault::link(
        0,
        1,
        Via::CopyEngine,
        Effect::WrongData,
    ));
    assert_ends(
        &machine.env().measure("check", 1),
        "set NCCL_P2P_DISABLE=1 NCCL_PROTO=Simple for now (not tried with RCCL)",
    );
}

#[test]
fn the_ipc_mode_that_works_is_found_used_and_named() {
    let refusal = Fault::call("hipIpcGetMemHandle", Effect::Error(1));
    let amd = || Machine::of([small(Gpu::amd()); 2]);
    let document = default_run(&amd().with(refusal.clone().unless("HSA_ENABLE_IPC_MODE_LEGACY", "1")), "", 0);
    assert_ends(
        &document,
        "HIP shares memory only with HSA_ENABLE_IPC_MODE_LEGACY=1, which this run used; it was unset",
    );
    assert!(document.results.iter().all(|row| row.verified || row.optional));
    amd().with(refusal).env().run("check").expect(1).says("with neither value of HSA_ENABLE_IPC_MODE_LEGACY");
}

#[test]
fn advice_on_the_librarys_speed_comes_from_timing_it() {
    let slow = Fault::call("ncclAllReduce", Effect::Latency(Duration::from_micros(50))).unless("NCCL_P2P_LEVEL", "SYS");
    let (message, advice) = finding(&default_run(&on_pcie(2).with(slow), "--advise", 0), "library-speed");
    assert!(
        message.starts_with("NCCL can be faster: at NCCL_P2P_LEVEL=LOC, allreduce runs at 1.00 times"),
        "{message}"
    );
    assert_eq!(advice.as_deref(), Some("export NCCL_P2P_LEVEL=SYS"));
    let untimed = finding(&default_run(&on_pcie(2).without_ccl(), "--advise", 0), "library-speed");
    assert_eq!(untimed, ("NCCL did not run, so no setting of it was tried".into(), None));
}

#[test]
fn the_library_of_the_active_python_environment_is_found() {
    for (variable, folder) in
        [("VIRTUAL_ENV", "env/lib/python3.12/site-packages/nvidia/nccl/lib"), ("CONDA_PREFIX", "env/lib")]
    {
        let machine = on_pcie(2);
        let env = machine.env().with("P2PBENCH_CCL_LIBRARY", "");
        std::fs::create_dir_all(env.path(folder)).unwrap();
        std::os::unix::fs::symlink(built("libccl.so"), env.path(folder).join("libnccl.so.2")).unwrap();
        let prefix = env.path("env");
        env.with(variable, prefix).verified("sweep --algo ccl --sizes 1K --samples 1");
    }
}

#[test]
fn a_failure_that_does_not_recur_still_fails_and_is_given_no_cure() {
    let machine = on_pcie(2).with(Fault::call("ncclAllReduce", Effect::WrongData).once());
    let document = machine.env().measure("sweep --algo ccl --sizes 1K --samples 1", 1);
    assert_ends(&document, "NCCL did not fail a second time");
}

#[test]
fn a_failure_between_nodes_on_one_fabric_names_imex_and_says_that_nothing_was_tried() {
    let machine = on_pcie(2).nvml(0, "0 0 fabric=3").with(Fault::call("ncclAllReduce", Effect::Error(1)));
    let env = machine.env();
    let start = |rank: usize| {
        let mut task = env.task("sweep --join meet --sizes 1K --samples 1", rank, 2);
        task.env("NCCL_HOSTID", format!("node{rank}")).env("CUDA_VISIBLE_DEVICES", rank.to_string());
        Running::start(task.env("LOCAL_RANK", "0").env("LOCAL_WORLD_SIZE", "1"))
    };
    let [first, second] = [0, 1].map(start).map(Running::finish);
    second.expect(1);
    first
        .expect(1)
        .says("no setting was tried; see that IMEX runs and has a channel, or try in turn NCCL_MNNVL_ENABLE=0,");
}
