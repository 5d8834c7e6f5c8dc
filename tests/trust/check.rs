//! `check` on machines that are healthy, or limited by design.

use crate::common::{TestEnv, cores};
use crate::standin::{Effect, Fault, Gpu, MIB, Machine};
use crate::{finding, not_ok, row, workers};
use itertools::Itertools;
use p2pbench::model::{Mechanism, Packet, Route, Status};

#[test]
fn every_ordered_pair_gets_eight_verdicts_from_one_worker_on_each_gpu() {
    let machine = Machine::of([Gpu { block_width: 4, ..Gpu::nvidia() }; 3]);
    let ended = machine.env().run("check --format json").expect(0);
    let document = ended.document();
    let verdicts = document.results.iter().map(|row| (&row.devices, row.settings.mechanism));
    assert_eq!((verdicts.unique().count(), document.results.len()), (48, 48));
    assert!(document.results.iter().all(|row| row.verified));
    assert_eq!(document.summary, "peer access and host route verified for all 6 ordered pairs");
    assert_eq!(workers(&machine), 3);
    assert_eq!(ended.stderr.lines().take(2).collect_vec(), ["check cuda:0 to cuda:1", "check cuda:0 to cuda:2"]);
}

#[test]
fn one_gpu_is_checked_between_two_processes_and_against_the_host() {
    let machine = Machine::nvidia(1);
    let document = machine.env().measure("check", 0);
    assert_eq!(row(&document, "cuda:0", "cuda:0", Mechanism::KernelWrite).route, Some(Route::Local));
    assert_eq!(document.results.iter().map(|row| &row.devices).unique().count(), 3);
    assert_eq!(workers(&machine), 2);
    assert_eq!(document.summary, "IPC and VMM on one GPU and host route verified");
    assert_eq!(document.coverage, "1 of 1 GPUs visible; no GPU-to-GPU link tested");
}

#[test]
fn consumer_cards_without_peer_access_pass_by_the_host_route_unless_it_is_asked_for() {
    let machine = Machine::nvidia(2).without_peer_access();
    let document = machine.env().measure("check", 0);
    assert_eq!(document.summary, "no peer access; host route verified");
    let write = row(&document, "cuda:1", "cuda:0", Mechanism::KernelWrite);
    assert_eq!(write.status, Status::Unsupported);
    assert!(write.reason.as_ref().unwrap().contains("the driver denies peer access"));
    machine.env().run("check --route peer").expect(3);
}

#[test]
fn peer_access_denied_across_xgmi_fails_unless_only_the_host_route_is_asked_for() {
    let machine = Machine::amd(2).without_peer_access();
    machine.env().run("check").expect(1).says("although xgmi joins them");
    assert_eq!(machine.env().measure("check --route host", 0).summary, "host route verified");
}

#[test]
fn amd_cards_that_order_only_packets_are_not_blamed_for_it() {
    let machine = Machine::of([Gpu::amd_on_pcie("gfx1100"); 2]);
    let document = machine.env().measure("check", 0);
    assert_eq!(row(&document, "hip:0", "hip:1", Mechanism::Ordering).settings.packet, Some(Packet::Ll8));
    assert_eq!(not_ok(&document), [""; 0]);
}

#[test]
fn gpus_of_two_vendors_meet_through_the_host() {
    let document = Machine::of([Gpu::nvidia(), Gpu::amd()]).env().measure("check", 0);
    assert_eq!(row(&document, "hip:0", "cuda:0", Mechanism::HostRoute).status, Status::Ok);
    assert!(row(&document, "hip:0", "cuda:0", Mechanism::Ipc).reason.as_ref().unwrap().contains("different vendors"));
}

#[test]
fn a_mig_slice_is_checked_as_a_slice_and_what_it_lacks_is_said() {
    let machine = Machine::of([Gpu { part_of: Some(0), ..Gpu::nvidia() }; 2]);
    let document = machine.env().measure("check", 0);
    assert_eq!(document.devices[0].partition.as_deref(), Some("MIG 1g.10gb"));
    assert!(document.coverage.ends_with("no GPU-to-GPU link tested"));
    assert!(finding(&machine.env().measure("topo", 0), "mig-slice").message.contains("no peer access"));
}

#[test]
fn buffers_shrink_to_the_free_memory_of_the_fuller_gpu() {
    let large = Gpu { multiprocessors: 128, ..Gpu::nvidia() };
    let machine = Machine::of([large, Gpu { memory_bytes: 8 * MIB, ..large }]);
    assert_eq!(not_ok(&machine.env().measure("check", 0)), [""; 0]);
}

#[test]
fn a_gpu_that_refuses_its_free_memory_is_asked_for_less() {
    let machine = Machine::amd(2);
    let whole = row(&machine.env().measure("check", 0), "hip:1", "hip:0", Mechanism::AllMemory).details.footprint_bytes;
    assert_eq!(whole, Some(252 * MIB));
    let before = machine.calls("hipExtMallocWithFlags").iter().filter(|call| call.gpu == Some(0)).count() as u64 - 1;
    let refusal = Fault::call("hipExtMallocWithFlags", Effect::Error(2)).on(0).after(before).once();
    let document = Machine::amd(2).with(refusal).env().measure("check", 0);
    assert_eq!(row(&document, "hip:1", "hip:0", Mechanism::AllMemory).details.footprint_bytes, Some(228 * MIB));
}

#[test]
fn hidden_gpus_are_no_pass_unless_the_devices_are_named() {
    let machine = Machine::nvidia(3);
    let env = machine.env().with("CUDA_VISIBLE_DEVICES", "0,2");
    env.run("check").expect(3).says("only 2 of this machine's 3 GPUs can be seen");
    env.run("check --devices 0,1").expect(0).says("2 of 3 GPUs visible");
    env.with("CUDA_VISIBLE_DEVICES", "").run("check").expect(3).says("3 NVIDIA GPUs cannot be used");
}

#[test]
fn cpu_cores_are_really_checked_and_pass_for_no_gpu() {
    let document = TestEnv::default().measure("check", 3);
    assert!(!document.results.is_empty() && document.results.iter().all(|row| row.verified));
    assert_eq!(document.summary, "no GPU was tested, since this machine has none");
    TestEnv::default().verified(&format!("check --devices cpu:{}", cores()[0]));
}
