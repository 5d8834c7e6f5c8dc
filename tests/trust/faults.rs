//! `check` on machines whose driver grants peer access, and then lets it down.

use crate::standin::tree::Tree;
use crate::standin::{ANY, Effect, Fault, Gpu, HOST, Machine, Via};
use crate::{finding, kinds, not_ok, row, workers};
use p2pbench::model::wire::Document;
use p2pbench::model::{Mechanism, Severity, Status};

fn check_two(fault: Fault) -> Document {
    Machine::nvidia(2).with(fault).env().measure("check", 1)
}

#[track_caller]
fn assert_reason(document: &Document, mechanism: Mechanism, words: &str) {
    let reason = row(document, "cuda:0", "cuda:1", mechanism).reason.as_deref().unwrap_or_default();
    assert!(reason.contains(words), "no {words:?} in {reason:?}");
}

#[test]
fn copies_that_succeed_and_arrive_wrong_are_corrupt_while_the_host_route_works() {
    let document = check_two(Fault::link(0, 1, Via::CopyEngine, Effect::WrongData));
    assert_eq!(not_ok(&document), ["cuda:0 cuda:1 copy-engine corrupt"]);
    let expected = "do not trust peer access: copy-engine from cuda:0 to cuda:1 is corrupt; \
                    the host route works; set NCCL_P2P_DISABLE=1 for now (not tried with NCCL)";
    assert!(document.summary.starts_with(expected), "{}", document.summary);
}

#[test]
fn a_kernels_reads_and_writes_are_judged_apart_from_copies() {
    let document = check_two(Fault::link(0, 1, Via::KernelWrite, Effect::WrongData));
    assert_eq!(not_ok(&document), ["cuda:0 cuda:1 kernel-write corrupt", "cuda:0 cuda:1 ordering corrupt"]);
    let document = check_two(Fault::link(1, 0, Via::KernelRead, Effect::Lost));
    assert_eq!(not_ok(&document), ["cuda:1 cuda:0 kernel-read corrupt"]);
}

#[test]
fn one_wrong_word_is_named_by_pair_offset_and_values_and_the_rest_goes_on() {
    let machine = Machine::nvidia(3).with(Fault::link(1, 2, Via::CopyEngine, Effect::WrongWord(200_000)));
    let document = machine.env().measure("check", 1);
    assert_eq!((not_ok(&document), document.results.len()), (vec!["cuda:1 cuda:2 copy-engine corrupt".into()], 48));
    let found = row(&document, "cuda:1", "cuda:2", Mechanism::CopyEngine).details.corruption.unwrap();
    let corrupted = (found.expected as u32).to_le_bytes();
    let corrupted = [corrupted[0], corrupted[1].wrapping_add(2), corrupted[2], corrupted[3].wrapping_add(2)];
    assert_eq!((found.offset, found.count, found.actual), (200_000, 1, u32::from_le_bytes(corrupted).into()));
}

#[test]
fn a_flag_that_overtakes_its_data_is_caught_by_ordering_alone() {
    let document = check_two(Fault::link(0, 1, Via::KernelWrite, Effect::Overtaken));
    assert_eq!(not_ok(&document), ["cuda:0 cuda:1 ordering corrupt"]);
    assert_reason(&document, Mechanism::Ordering, "overtaken by their flag");
}

#[test]
fn a_damaged_flag_is_corruption() {
    let document = check_two(Fault::link(0, 1, Via::KernelWrite, Effect::WrongFlags));
    assert_eq!(not_ok(&document), ["cuda:0 cuda:1 ordering corrupt"]);
}

/// The sysfs of a stand-in machine's first two GPUs, behind an IOMMU that translates for the first.
fn behind_an_iommu() -> Tree {
    let tree = Tree::new();
    tree.nvidia(&["00:01.0", "0a:00.0"]).nvidia(&["00:02.0", "0e:00.0"]).iommu("0a:00.0", "DMA");
    tree
}

#[test]
fn dropped_writes_time_out_and_the_iommu_is_the_suspect() {
    let machine = Machine::nvidia(2).with(Fault::link(0, 1, Via::KernelWrite, Effect::Lost));
    let tree = behind_an_iommu();
    let document = machine.env().with("P2PBENCH_SYSFS", tree.root()).measure("check", 1);
    assert_eq!(not_ok(&document), ["cuda:0 cuda:1 kernel-write corrupt", "cuda:0 cuda:1 ordering timeout"]);
    for mechanism in [Mechanism::KernelWrite, Mechanism::Ordering] {
        assert_reason(&document, mechanism, "writes from cuda:0 to cuda:1 never arrived");
    }
    assert!(document.summary.contains("suspect a translating IOMMU: boot with iommu=pt"), "{}", document.summary);
    assert!(finding(&document, "translating-iommu").message.contains("mode DMA"));
}

#[test]
fn a_failed_ping_quotes_what_bears_on_it_and_a_good_run_does_not() {
    let machine = Machine::nvidia(2).with(Fault::link(0, 1, Via::KernelWrite, Effect::Lost));
    let env = machine.env();
    let pong = env.start(&format!("pong --session {}", env.session()));
    let document = env.measure(&format!("ping --session {}", env.session()), 1);
    pong.finish().expect(1).says("suspect ACS (unreadable without root): run `p2pbench topo` as root");
    assert_eq!(finding(&document, "acs-unknown").severity, Severity::Suspicion);
    assert_eq!(kinds(&env.measure("check --route host", 0)), [""; 0]);
}

#[test]
fn a_broken_host_route_is_not_recommended() {
    let faults = [(0, 1), (0, HOST)].map(|(from, to)| Fault::link(from, to, Via::CopyEngine, Effect::WrongWord(8192)));
    let document = faults.into_iter().fold(Machine::nvidia(2), Machine::with).env().measure("check", 1);
    assert_eq!(not_ok(&document), ["cuda:0 cuda:1 copy-engine corrupt", "cuda:0 cuda:1 host-route corrupt"]);
    assert!(document.summary.contains("the host route fails too"), "{}", document.summary);
}

#[test]
fn broken_ipc_names_the_step_and_the_variable_to_change() {
    let machine = Machine::amd(2).with(Fault::call("hipIpcGetMemHandle", Effect::Error(1)));
    let document = machine.env().with("HSA_ENABLE_IPC_MODE_LEGACY", "1").measure("check", 1);
    let ipc = row(&document, "hip:0", "hip:1", Mechanism::Ipc);
    assert!(ipc.reason.as_ref().unwrap().starts_with("hip:1 (0000:0e:00.0) could not export its memory"), "{ipc:?}");
    assert!(crate::finding(&document, "ipc-mode").message.ends_with("neither value of HSA_ENABLE_IPC_MODE_LEGACY"));
    assert!(document.results.iter().all(|row| row.status == Status::Ok || row.reason.is_some()));
}

#[test]
fn a_crashed_worker_is_replaced() {
    let document = check_two(Fault::link(0, 1, Via::KernelRead, Effect::Crash));
    let expected = [
        "cuda:0 cuda:1 kernel-read failed",
        "cuda:0 cuda:1 ordering skipped",
        "cuda:0 cuda:1 vmm failed",
        "cuda:1 cuda:0 all-memory failed",
    ];
    assert_eq!(not_ok(&document), expected);
    assert_reason(&document, Mechanism::KernelRead, "was lost trying to read the memory of cuda:0");
}

#[test]
fn an_import_that_never_returns_has_a_deadline_and_is_not_waited_for_twice() {
    let machine = Machine::nvidia(2).with(Fault::link(ANY, ANY, Via::Import, Effect::Hang));
    let document = machine.env().measure("check --timeout 4s", 1);
    assert_reason(&document, Mechanism::Ipc, "stalled for 1s trying to open the memory of cuda:1");
    assert_eq!(row(&document, "cuda:1", "cuda:0", Mechanism::Ipc).status, Status::Skipped);
    assert_eq!(row(&document, "cuda:1", "cuda:0", Mechanism::HostRoute).status, Status::Ok);
}

#[test]
fn a_gpu_that_stalls_with_two_partners_is_given_up_and_the_others_are_checked() {
    let document =
        Machine::nvidia(4).with(Fault::link(0, ANY, Via::CopyEngine, Effect::Hang)).env().measure("check", 1);
    let copy = |from, to| row(&document, from, to, Mechanism::CopyEngine).status;
    let from_first = ["cuda:1", "cuda:2", "cuda:3"].map(|to| copy("cuda:0", to));
    assert_eq!(from_first, [Status::Timeout, Status::Timeout, Status::Skipped]);
    assert_eq!([copy("cuda:1", "cuda:2"), copy("cuda:3", "cuda:1")], [Status::Ok; 2]);
    assert!(
        document.summary.contains("(2 ordered pairs fail, all with cuda:0; 4 were not tried)"),
        "{}",
        document.summary
    );
}

#[test]
fn a_flag_that_is_lost_in_mid_run_ends_the_wait_inside_the_kernel() {
    let machine = Machine::of([Gpu::amd(); 2]).with(Fault::call("ordering_write", Effect::Lost).after(1).once());
    let document = machine.env().measure("check", 1);
    let ordering = row(&document, "hip:0", "hip:1", Mechanism::Ordering);
    assert!(ordering.status == Status::Timeout && ordering.reason.as_ref().unwrap().contains("stopped arriving"));
    assert_eq!(workers(&machine), 2, "no worker had to be killed");
}

#[test]
fn a_peer_that_reaches_only_part_of_the_memory_is_found_by_each_mechanism() {
    const GIB: u64 = 1 << 30;
    let gpu = Gpu { memory_bytes: 48 * GIB, ..Gpu::nvidia() };
    for (from, to, via, noun) in
        [(2, 1, Via::CopyEngine, "copies"), (2, 1, Via::KernelWrite, "writes"), (1, 2, Via::KernelRead, "reads")]
    {
        let machine = Machine::of([gpu; 3]).with(Fault::link(from, to, via, Effect::LostFrom(46 * GIB)));
        let document = machine.env().measure("check", 1);
        let failed = row(&document, "cuda:2", "cuda:1", Mechanism::AllMemory);
        assert!(failed.reason.as_ref().unwrap().starts_with(&format!("{noun} by cuda:2 do not reach all")));
        assert_eq!(failed.details.corruption.unwrap().offset / GIB, 46);
        assert_eq!(document.results.iter().filter(|row| !row.verified).count(), 1);
        assert!(document.summary.starts_with("do not trust peer access: all-memory from cuda:2 to cuda:1"));
    }
}
