//! Sharing device memory by VMM and by fabric handles.

use crate::common::{Running, TestEnv};
use crate::standin::{Effect, Fault, Gpu, Machine};
use crate::{LATENCY, SIGNAL, SWEEP, assert_route, assert_spoiled, ping_pong};
use itertools::Itertools;
use p2pbench::model::wire::{Document, Measurement};
use p2pbench::model::{FlagMemory, Mechanism, Route, Sharing, Status};

const HIP_7_13: u32 = 71_300_000;

fn every_test() -> [String; 5] {
    [
        LATENCY.into(),
        SIGNAL.into(),
        "bandwidth --samples 1 --sizes 64K --engine copy,kernel".into(),
        format!("{SWEEP} --sizes 1K,64K --algo packet,direct,ring"),
        "check --route peer".into(),
    ]
}

#[track_caller]
fn assert_shared_by(rows: &[Measurement], sharing: Sharing) {
    assert!(!rows.is_empty() && rows.iter().all(|row| row.settings.sharing == Some(sharing)), "{rows:#?}");
}

#[test]
fn every_test_runs_over_vmm_and_fabric_handles_and_releases_all_that_it_made() {
    for (machine, prefix, sharing) in [
        (Machine::nvidia(2), "cu", Sharing::Vmm),
        (Machine::nvidia(2).imex(), "cu", Sharing::Fabric),
        (Machine::amd(2).hip_version(HIP_7_13), "hip", Sharing::Vmm),
    ] {
        for args in every_test() {
            let rows = machine.env().verified(&format!("{args} --sharing {sharing}"));
            assert_route(&rows, Route::Peer);
            assert_shared_by(&rows, sharing);
            assert!(
                rows.iter().all(|row| row.settings.flag_memory == (prefix == "hip").then_some(FlagMemory::Uncached))
            );
        }
        let log = machine.log();
        let count = |name: &str| log.iter().filter(|call| call.name == format!("{prefix}{name}")).count();
        let imported = count("MemImportFromShareableHandle");
        assert!(imported > 0 && count("IpcGetMemHandle") == 0);
        for name in ["MemRelease", "MemUnmap", "MemAddressFree"] {
            assert_eq!(count(name), count("MemCreate") + imported, "{name}");
        }
    }
}

#[test]
fn ipc_is_not_recorded_so_that_earlier_results_are_the_same_case() {
    let machine = Machine::nvidia(2);
    let env = machine.env();
    for sharing in ["ipc", "vmm"] {
        env.run(&format!("{LATENCY} --sharing {sharing} --output {sharing}.json")).expect(0);
    }
    env.run(&format!("{LATENCY} --output default.json")).expect(0);
    assert!(env.saved("ipc.json").unwrap().results.iter().all(|row| row.settings.sharing.is_none()));
    env.run("compare default.json ipc.json").expect(0);
    env.run("compare default.json vmm.json").says("sharing");
    env.run("show vmm.json").expect(0).says("shared by VMM");
}

#[test]
fn a_profile_names_it_for_a_step_and_for_a_limit() {
    let machine = Machine::nvidia(2);
    let env = machine.env();
    let step = |sharing| format!("[[latency]]\nsamples = 3\nsharing = \"{sharing}\"\n");
    let limit = "[[limit]]\ntest = \"latency\"\nsharing = \"ipc\"\nmax-p50 = \"1ns\"\n";
    env.write("both.toml", step("ipc") + &step("vmm") + limit);
    let rows = env.measure("run both.toml", 1).results;
    let missed = rows.iter().map(|row| (row.settings.sharing, row.details.missed_limit.is_some())).unique();
    assert_eq!(missed.collect_vec(), [(None, true), (Some(Sharing::Vmm), false)]);
}

#[test]
fn ping_and_pong_pass_the_descriptor_whatever_the_length_of_the_path() {
    let machine = Machine::nvidia(2);
    let parent = tempfile::Builder::new().prefix(&"long".repeat(30)).tempdir_in("/dev/shm").unwrap();
    let place = format!("--rendezvous {}", parent.path().display());
    let ended = ping_pong((machine.env(), &format!("--sharing vmm {place}")), (machine.env(), &place));
    assert_shared_by(&ended.expect(0).document().results, Sharing::Vmm);
    assert_eq!(std::fs::read_dir(parent.path()).unwrap().count(), 0);
}

#[test]
#[ignore = "needs root, for namespaces"]
fn containers_with_their_own_pids_share_memory_by_vmm_where_ipc_fails() {
    let machine = Machine::nvidia(2);
    let env = machine.env();
    let contained = |env: &TestEnv, args: String| {
        let mut command = env.program("unshare");
        command.args(["--pid", "--net", "--fork", "--kill-child", "--mount-proc", env!("CARGO_BIN_EXE_p2pbench")]);
        Running::start(command.args(args.split(' ')).args(["--session", &env.session()]))
    };
    let ping_by = |sharing| {
        let pong = contained(&env, "pong".into());
        let ping = contained(&env, format!("ping --samples 3 --window 2 --format json --sharing {sharing}")).finish();
        assert_eq!(pong.finish().code, ping.code);
        ping
    };
    assert_shared_by(&ping_by("vmm").expect(0).document().results, Sharing::Vmm);
    assert_eq!(machine.take_violations(), [""; 0]);
    ping_by("ipc").expect(1).says("or use --sharing vmm");
    // In separate namespaces the workers may have equal PIDs, which the stand-ins report as opening one's own handle.
    machine.take_violations();
}

#[test]
fn a_peer_that_dies_or_hangs_while_memory_is_shared_is_named_with_its_step() {
    for (call, effect, status, words) in [
        ("cuMemExportToShareableHandle", Effect::Crash, Status::Failed, "was lost trying to export its memory"),
        ("cuMemImportFromShareableHandle", Effect::Hang, Status::Timeout, "trying to open the memory of cuda:0"),
        ("cuMemSetAccess", Effect::Error(1), Status::Failed, "could not allocate"),
    ] {
        let machine = Machine::nvidia(2).with(Fault::call(call, effect).on(1));
        let document = machine.env().measure(&format!("{LATENCY} --sharing vmm --timeout 1s"), 1);
        assert_spoiled(&document.results[0], status, &["cuda:1", words]);
    }
}

#[test]
fn what_the_driver_lacks_is_refused_with_what_it_needs() {
    let volta = Gpu { architecture: "sm_70", ..Gpu::nvidia() };
    for (machine, args, words) in [
        (Machine::nvidia(2), "fabric", "cuMemCreate: operation not permitted (800); fabric handles need IMEX"),
        (Machine::of([volta; 2]), "fabric", "from Hopper on, CUDA 12.3 or later, and IMEX"),
        (Machine::nvidia(2).cuda_version(11080), "vmm", "needs CUDA 12.0 or later"),
        (Machine::amd(2), "vmm", "needs HIP 7.13 or later"),
        (Machine::amd(2).hip_version(HIP_7_13), "vmm --flag-memory fine-grained", "cannot be fine-grained"),
    ] {
        for test in [LATENCY, "check"] {
            let document = machine.env().measure(&format!("{test} --sharing {args}"), 3);
            assert_spoiled(&document.results[0], Status::Unsupported, &[words]);
        }
    }
    TestEnv::default().run("latency --sharing vmm").expect(2).says("--sharing is for GPUs");
}

#[test]
fn a_fabric_handle_opens_only_in_its_channel_and_its_clique() {
    let machine = Machine::nvidia(2).imex();
    for (variable, code, status) in
        [("STANDIN_IMEX_CHANNEL", 3, Status::Unsupported), ("STANDIN_CLIQUE", 1, Status::Failed)]
    {
        let ended = ping_pong((machine.env(), "--sharing fabric"), (machine.env().with(variable, "1"), ""));
        assert_spoiled(&ended.expect(code).document().results[0], status, &["cuMemImportFromShareableHandle", "IMEX"]);
    }
}

fn statuses(document: &Document, mechanism: Mechanism) -> Vec<Status> {
    document.results.iter().filter(|row| row.settings.mechanism == Some(mechanism)).map(|row| row.status).collect()
}

#[test]
fn check_tests_vmm_beside_ipc_only_where_the_driver_has_it_and_none_is_named() {
    for (machine, args, rows) in [
        (Machine::amd(2).hip_version(HIP_7_13), "check", 2),
        (Machine::amd(2), "check", 0),
        (Machine::nvidia(2).cuda_version(11080), "check", 0),
        (Machine::nvidia(2), "check --sharing ipc", 0),
    ] {
        assert_eq!(statuses(&machine.env().measure(args, 0), Mechanism::Vmm), vec![Status::Ok; rows]);
    }
}

#[test]
fn a_hang_in_vmm_alone_blames_neither_the_link_nor_acs_and_later_tests_go_on() {
    let machine = Machine::nvidia(2).with(Fault::call("cuMemImportFromShareableHandle", Effect::Hang));
    let env = machine.env();
    env.write("two.toml", "timeout = \"4s\"\n[[check]]\n[[latency]]\nsamples = 3\n");
    let document = env.measure("run two.toml", 1);
    assert_eq!(
        document.summary,
        "sharing memory by VMM from cuda:0 to cuda:1 timed out, while data arrives intact by IPC; \
         set NCCL_CUMEM_ENABLE=0, which keeps NCCL to IPC"
    );
    assert_eq!(statuses(&document, Mechanism::Vmm), [Status::Timeout, Status::Skipped]);
    assert!(document.results.iter().all(|row| row.verified || row.settings.mechanism == Some(Mechanism::Vmm)));
    assert!(document.findings.is_empty(), "{:#?}", document.findings);
}

#[test]
fn a_failure_of_ipc_alone_is_told_from_one_of_both() {
    let ipc = Fault::call("cuIpcOpenMemHandle_v2", Effect::Error(1));
    let summary = Machine::nvidia(2).with(ipc.clone()).env().measure("check", 1).summary;
    let expected =
        "sharing memory by IPC from cuda:0 to cuda:1 failed (2 ordered pairs fail), while data arrives intact by VMM";
    assert!(summary.starts_with(expected) && summary.ends_with("measure with --sharing vmm"), "{summary}");
    let machine = Machine::nvidia(2).with(ipc).with(Fault::call("cuMemImportFromShareableHandle", Effect::Error(1)));
    let summary = machine.env().measure("check", 1).summary;
    assert!(summary.starts_with("do not trust peer access: ipc from cuda:0 to cuda:1 failed"), "{summary}");
}
