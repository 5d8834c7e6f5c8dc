use crate::common::TestEnv;
use p2pbench::model::{Op, Status, Test};

const OPS: &str = "--op allreduce,allgather,reduce-scatter,alltoall,broadcast,sendrecv";
/// One element, less than a vector, a ragged tail, and enough for two steps.
const AWKWARD: &str = "--sizes 4,44,1004,70004 --samples 1 --batch 3 --warm-up 0";

#[test]
fn every_operation_is_right_by_every_algorithm() {
    for ranks in [2, 3] {
        let rows =
            TestEnv::default().verified(&format!("sweep --ranks {ranks} {OPS} --algo packet,direct,staged {AWKWARD}"));
        assert_eq!(rows.len(), 6 * 3 * 4);
        assert!(rows.iter().all(|row| row.details.algorithm == row.settings.algo.map(|algo| algo.to_string())));
    }
}

#[test]
fn every_operation_is_right_in_place() {
    let env = TestEnv::default();
    env.verified(&format!("sweep --ranks 3 {OPS} --algo packet,staged --in-place --dtype f16 {AWKWARD}"));
    let rows = env.measure(&format!("sweep --ranks 3 {OPS} --algo direct --in-place {AWKWARD}"), 3).results;
    for row in rows {
        let would_clobber = matches!(row.test, Test::Collective(Op::Alltoall | Op::Sendrecv));
        assert_eq!(row.status, if would_clobber { Status::Unsupported } else { Status::Ok }, "{row:?}");
    }
}

#[test]
fn every_type_and_reduction_is_exact() {
    let axes = "--dtype f32,f16,bf16,i32 --reduce sum,min,max --algo packet,direct,staged";
    assert_eq!(
        TestEnv::default().verified(&format!("sweep --ranks 3 {axes} --sizes 1004 --samples 1 --batch 2")).len(),
        36
    );
}

#[test]
fn eight_and_sixteen_ranks_finish_on_few_cores() {
    for ranks in [8, 16] {
        let rows =
            TestEnv::default().verified(&format!("sweep --ranks {ranks} --dtype bf16 --launch stream {AWKWARD}"));
        assert!(rows.iter().all(|row| row.devices.len() == ranks));
    }
}

#[test]
fn data_larger_than_the_mailboxes_passes_in_chunks() {
    TestEnv::default().verified("sweep --algo packet,staged --sizes 9437188 --samples 1 --warm-up 0");
}

#[test]
fn rates_follow_from_the_median_and_the_algorithm_from_the_size() {
    let rows = TestEnv::default().verified("sweep --ranks 4 --sizes 1K,1M --samples 3 --batch 2");
    assert_eq!(
        rows.iter().map(|row| row.details.algorithm.as_deref().unwrap()).collect::<Vec<_>>(),
        ["packet", "staged"]
    );
    for row in rows {
        let time = row.time_ns.unwrap();
        let size = row.size_bytes.unwrap();
        assert_eq!((time.samples, time.batch, row.details.footprint_bytes), (Some(3), Some(2), Some(4 * size)));
        assert_eq!(row.gb_per_s, Some(size as f64 / time.p50.unwrap()));
        assert_eq!(row.bus_gb_per_s, row.gb_per_s.map(|rate| rate * 1.5));
    }
}

#[test]
fn a_size_that_does_not_fit_is_skipped_and_is_no_pass() {
    let rows = TestEnv::default().measure("sweep --sizes 1K,1T --samples 2", 3).results;
    assert_eq!((rows[0].status, rows[1].status), (Status::Ok, Status::Skipped));
    assert!(rows[1].reason.as_ref().unwrap().contains("needs 2 TiB"));
}

#[test]
fn the_library_is_unsupported_on_cpu_cores_and_the_rest_still_runs() {
    let rows = TestEnv::default().measure("sweep --sizes 1K --samples 2 --algo auto,ccl", 3).results;
    assert_eq!((rows[0].status, rows[1].status), (Status::Ok, Status::Unsupported));
}

#[test]
fn each_rank_logs_each_of_its_samples() {
    let env = TestEnv::default();
    for _ in 0..2 {
        env.verified("sweep --ranks 3 --sizes 1K,2K --samples 4 --batch 2 --per-rank logs");
    }
    for rank in 0..3 {
        let text = std::fs::read_to_string(env.path(&format!("logs/rank{rank}.csv"))).unwrap();
        let lines: Vec<_> = text.lines().collect();
        assert_eq!(lines.len(), 1 + 2 * 4);
        assert!(lines[8].starts_with("allreduce,auto,2048,2,3,") && lines[8].ends_with(",true"), "{text}");
    }
}

#[test]
fn the_habits_of_nccl_tests_work() {
    let args = "sweep -b 8 -e 1K -f 4 -g 3 -n 20 -w 5 -d float -o max --samples 1";
    let rows = TestEnv::default().verified(args);
    assert_eq!(rows.iter().map(|row| row.size_bytes.unwrap()).collect::<Vec<_>>(), [8, 32, 128, 512]);
    assert!(rows.iter().all(|row| row.devices.len() == 3 && row.time_ns.unwrap().batch == Some(20)));
}

#[test]
fn nccl_tests_columns_hold_both_placements() {
    let text = TestEnv::default().run("sweep -b 1K -e 1K -n 2 --samples 1 --format nccl-tests").expect(0).stdout;
    let row: Vec<_> = text.lines().find(|line| line.trim().starts_with("1024 ")).unwrap().split_whitespace().collect();
    assert_eq!((row.len(), row[8], row[12]), (13, "0", "0"), "{text}");
}
