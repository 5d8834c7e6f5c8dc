//! `check --ccl`, against the stand-in for NCCL and RCCL.

use crate::standin::{Effect, Fault, Gpu, MIB, Machine};
use p2pbench::model::wire::Document;
use p2pbench::model::{CclCheck, Status};

/// Too small for the 256 MiB allreduce, which is then skipped.
fn small() -> Machine {
    Machine::of([Gpu { memory_bytes: 64 * MIB, ..Gpu::nvidia() }; 2])
}

fn not_ok(document: &Document) -> Vec<(CclCheck, Status)> {
    let rows = document.results.iter().filter(|row| row.status != Status::Ok);
    let rows = rows.map(|row| (row.settings.contract.unwrap(), row.status));
    rows.filter(|&row| row != (CclCheck::ReturnsBeforeDone, Status::Skipped)).collect()
}

#[test]
fn a_sound_library_passes_every_check_and_each_row_says_what_was_seen() {
    let amd = Machine::of([Gpu { memory_bytes: 64 * MIB, ..Gpu::amd() }; 3]);
    for (machine, args, library) in [(small(), "--memory managed", "NCCL"), (amd, "", "RCCL")] {
        let document = machine.env().measure(&format!("check --ccl {args}"), 3);
        assert_eq!((document.results.len(), not_ok(&document)), (9, vec![]));
        assert!(document.results.iter().all(|row| row.details.note.is_some() != row.reason.is_some()));
        assert!(document.summary.starts_with("check returns-before-done, "), "{}", document.summary);
        let coverage = &document.coverage;
        assert!(coverage.contains(library) && coverage.ends_with(" was tested"), "{coverage}");
    }
}

#[test]
#[ignore = "moves gigabytes through the stand-ins"]
fn a_call_that_waits_for_the_device_is_caught_and_logged() {
    let roomy = || Machine::of([Gpu { memory_bytes: 1024 * MIB, ..Gpu::nvidia() }; 2]);
    for (machine, code, logged) in
        [(roomy(), 0, ",false,true"), (roomy().with(Fault::call("ncclAllReduce", Effect::Blocks)), 1, ",true,true")]
    {
        let env = machine.env();
        let document = env.measure("check --ccl --per-rank logs", code);
        assert_eq!(not_ok(&document).contains(&(CclCheck::ReturnsBeforeDone, Status::Failed)), code == 1);
        let log = std::fs::read_to_string(env.path("logs/rank1.csv")).unwrap();
        assert!(log.lines().count() > 1 && log.lines().skip(1).all(|line| line.ends_with(logged)), "{log}");
    }
}

#[test]
fn a_failed_check_fails_its_own_row_and_the_rest_go_on() {
    for (fault, broken) in [
        (Fault::call("ncclAllGather", Effect::WrongWord(64)).on(1), (CclCheck::RegisteredAllgather, Status::Corrupt)),
        (Fault::call("ncclGroupEnd", Effect::Error(3)).once(), (CclCheck::UnmatchedGroupEnd, Status::Failed)),
        (Fault::call("ncclBroadcast", Effect::Error(3)), (CclCheck::InvalidRoot, Status::Failed)),
    ] {
        assert_eq!(not_ok(&small().with(fault).env().measure("check --ccl", 1)), [broken]);
    }
}

#[test]
fn a_library_that_swallows_the_errors_of_a_group_is_caught() {
    let machine = small().with(Fault::call("ncclGroupEnd", Effect::Lost));
    let document = machine.env().measure("check --ccl", 1);
    assert_eq!(
        not_ok(&document),
        [CclCheck::UnmatchedGroupEnd, CclCheck::InvalidRoot].map(|row| (row, Status::Failed))
    );
    assert!(!document.summary.contains("suspect"), "{}", document.summary);
}

#[test]
#[ignore = "waits for the whole set-up timeout"]
fn a_communicator_that_stays_in_progress_is_caught() {
    let machine = small().with(Fault::call("ncclCommGetAsyncError", Effect::Lost));
    assert_eq!(
        not_ok(&machine.env().measure("check --ccl", 1))[..2],
        [(CclCheck::NoAsyncError, Status::Failed), (CclCheck::NonBlocking, Status::Timeout)]
    );
}

#[test]
fn a_set_up_that_blocks_although_it_was_told_not_to_is_caught() {
    let machine = small().with(Fault::call("ncclCommInitRankConfig", Effect::Blocks));
    let document = machine.env().measure("check --ccl --timeout 2s", 1);
    assert_eq!(not_ok(&document)[0], (CclCheck::NonBlocking, Status::Timeout));
}

#[test]
fn what_an_older_library_lacks_is_said_and_is_no_failure() {
    let document = small().ccl_version(21805).env().measure("check --ccl", 3);
    assert_eq!(
        not_ok(&document),
        [CclCheck::RegisteredAllreduce, CclCheck::RegisteredAllgather].map(|row| (row, Status::Unsupported))
    );
    assert!(document.results[8].optional && document.results[8].reason.as_ref().unwrap().contains("2.18.5"));
}

#[test]
fn a_missing_library_is_exit_3_with_how_to_get_it_and_a_hung_one_has_a_deadline() {
    small().without_ccl().env().run("check --ccl").expect(3).says("pip install").says("P2PBENCH_CCL_LIBRARY");
    let hanging = small().with(Fault::call("ncclCommInitRank", Effect::Hang).on(0));
    hanging.env().run("check --ccl --timeout 300ms").expect(1).says("set up NCCL");
    small().env().run("check --ccl --join job").expect(2).says("at least two ranks");
}
