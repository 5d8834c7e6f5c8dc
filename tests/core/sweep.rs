use crate::common::TestEnv;
use p2pbench::model::{Algo, Dtype, Op, Status, Test};

const OPS: &str = "--op allreduce,allgather,reduce-scatter,alltoall,broadcast,sendrecv";
/// One element, less than a vector, a ragged tail, and enough for two shots.
const AWKWARD: &str = "--sizes 4,44,1004,70004 --samples 1 --batch 3 --warm-up 0";

const EVERY_ALGO: &str = "--algo packet,sentinel,pull,direct,staged,ring";

/// Every row is verified, but for what the manual says that an algorithm cannot do.
fn assert_right_where_supported(args: &str, rows: usize) {
    let results = TestEnv::default().measure(args, 3).results;
    assert_eq!(results.len(), rows);
    for row in results {
        let Test::Collective(op) = row.test else { panic!("{row:?}") };
        let algo = row.settings.algo.unwrap();
        let in_place = row.settings.in_place == Some(true);
        let is_supported = match algo {
            Algo::Sentinel => op.reduces() && row.settings.dtype != Some(Dtype::I32),
            Algo::Pull => !in_place || !matches!(op, Op::Allreduce | Op::Alltoall | Op::Sendrecv),
            Algo::Direct => !in_place || !matches!(op, Op::Alltoall | Op::Sendrecv),
            Algo::Ring => op != Op::Alltoall,
            _ => true,
        };
        assert_eq!(row.status, if is_supported { Status::Ok } else { Status::Unsupported }, "{row:?}");
        assert_eq!(row.details.algorithm, is_supported.then(|| algo.to_string()));
        assert_eq!(row.verified, is_supported);
    }
}

#[test]
fn every_operation_is_right_by_every_algorithm() {
    for ranks in [2, 3] {
        assert_right_where_supported(&format!("sweep --ranks {ranks} {OPS} {EVERY_ALGO} {AWKWARD}"), 6 * 6 * 4);
    }
}

#[test]
fn every_operation_is_right_in_place() {
    let args = format!("sweep --ranks 5 {OPS} {EVERY_ALGO} --in-place --dtype f16 {AWKWARD}");
    assert_right_where_supported(&args, 6 * 6 * 4);
}

#[test]
fn every_type_and_reduction_is_exact() {
    let axes = format!("--dtype f32,f16,bf16,i32 --reduce sum,min,max {EVERY_ALGO}");
    assert_right_where_supported(&format!("sweep --ranks 3 {axes} --sizes 1004 --samples 1 --batch 2"), 4 * 3 * 6);
}

#[test]
fn every_rank_count_is_right_by_every_algorithm() {
    for ranks in 4..=16 {
        let args = format!("sweep --ranks {ranks} {EVERY_ALGO} --sizes 1004 --samples 1 --batch 2 --warm-up 0");
        assert_eq!(TestEnv::default().verified(&args).len(), 6);
    }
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
    TestEnv::default().verified("sweep --algo packet,sentinel,staged,ring --sizes 9437188 --samples 1 --warm-up 0");
}

#[test]
fn rates_follow_from_the_median() {
    let rows = TestEnv::default().verified("sweep --ranks 4 --sizes 1K,1M --samples 3 --batch 2");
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
fn the_short_flags_of_nccl_tests_work() {
    let args = "sweep -b 8 -e 1K -f 4 -g 3 -n 20 -w 5 -d float -o max --samples 1";
    let rows = TestEnv::default().verified(args);
    assert_eq!(rows.iter().map(|row| row.size_bytes.unwrap()).collect::<Vec<_>>(), [8, 32, 128, 512]);
    assert!(rows.iter().all(|row| row.devices.len() == 3 && row.time_ns.unwrap().batch == Some(20)));
}

#[test]
fn nccl_tests_columns_hold_both_placements() {
    let text =
        TestEnv::default().run("sweep -b 1K -e 1K -n 2 --samples 1 --algo auto --format nccl-tests").expect(0).stdout;
    let row: Vec<_> = text.lines().find(|line| line.trim().starts_with("1024 ")).unwrap().split_whitespace().collect();
    assert_eq!((row.len(), row[8], row[12]), (13, "0", "0"), "{text}");
}
