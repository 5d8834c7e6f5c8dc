use crate::common::{TestEnv, corpus};
use crate::harness::{BRIEFLY, on_cores, sweep};
use crate::notation::{pair, plan, with};
use crate::samples;
use p2pbench::model::wire::Measurement;
use p2pbench::model::{Algo, Dtype, Launch, Op, Packet, Reduce, Status, Test};
use serde_json::json;

fn statuses(rows: &[Measurement]) -> Vec<Status> {
    rows.iter().map(|row| row.status).collect()
}

#[test]
fn every_operation_gives_the_collectives_result() {
    for (name, plan) in samples::all() {
        let rows = on_cores(&plan).verified(&sweep("--sizes 96,9696 --packet ll8,ll16"));
        assert_eq!(rows.len(), if plan["protocol"] == "LL" { 4 } else { 2 }, "{name}");
        assert_eq!(rows[0].devices.len(), plan["gpus"].as_array().unwrap().len(), "{name}");
    }
}

#[test]
fn every_dtype_is_reduced_in_vectors_in_words_and_in_packets() {
    for plan in [samples::direct_allreduce(), samples::grouped_allreduce(), samples::packet_allreduce()] {
        let rows = on_cores(&plan).verified(&sweep("--sizes 1056 --dtype f16,bf16,i32"));
        let dtypes: Vec<_> = rows.iter().flat_map(|row| row.settings.dtype).collect();
        assert_eq!(dtypes, [Dtype::F16, Dtype::Bf16, Dtype::I32]);
    }
}

#[test]
fn the_plans_reduce_op_is_what_runs_and_what_is_verified() {
    let plan = samples::packet_allreduce()
        .to_string()
        .replace("\"name\":\"respkt\"", "\"name\":\"respkt\",\"reduce_op\":\"max\"");
    let env = on_cores(&plan.parse().unwrap());
    assert_eq!(env.verified(&sweep("--sizes 960"))[0].settings.reduce, Some(Reduce::Max));
    env.run(&sweep("--reduce sum")).expect(2).says("the plan's reduce_op is max, not --reduce sum");
}

#[test]
fn other_algorithms_run_beside_a_plan_with_its_settings() {
    let rows = on_cores(&samples::packet_reduce_scatter()).verified(&sweep("--sizes 960 --algo auto"));
    let labels: Vec<_> =
        rows.iter().map(|row| (row.settings.algo, row.settings.plan.as_deref(), row.settings.packet)).collect();
    assert_eq!(labels, [(Some(Algo::Plan), Some("test"), Some(Packet::Ll16)), (Some(Algo::Auto), None, None)]);
    for row in rows {
        assert_eq!(
            (row.test, row.settings.in_place, row.devices.len()),
            (Test::Collective(Op::ReduceScatter), Some(true), 3)
        );
        assert!(row.histogram.is_some());
    }
}

#[test]
fn a_plan_that_computes_the_wrong_thing_is_corrupt_and_gets_no_figure() {
    for plan in [
        pair("allreduce", [1, 1, 1], &["ppkt i0 > Ps0; upkt s0 > o0"]),
        pair("allreduce", [2, 2, 2], &["ppkt i0+2 > Ps0+2; repkt i0 s0 > o1; repkt i1 s1 > o0"]),
        pair("allgather", [1, 2, 1], &["ppkt i0 > Ps0; upkt s0 > oP"]),
        with(pair("alltoall", [2, 2, 0], &["nop"]), [("/inplace", json!(true))]),
    ] {
        let rows = on_cores(&plan).measure(&sweep("--sizes 1K"), 1).results;
        assert_eq!((rows[0].status, &rows[0].time_ns), (Status::Corrupt, &None), "{plan}");
    }
}

#[test]
fn sizes_that_the_plan_cannot_take_are_skipped_with_the_rule() {
    let env = on_cores(&with(samples::direct_allreduce(), [("/max_message_size", json!(5000))]));
    let rows = env.measure(&sweep("--sizes 1K,3K,6K"), 3).results;
    assert_eq!(statuses(&rows), [Status::Skipped, Status::Ok, Status::Skipped]);
    assert!(rows[0].reason.as_ref().unwrap().contains("a multiple of 48 bytes"));
    assert!(rows[2].reason.as_ref().unwrap().contains("max_message_size is 5000"));

    let by_default: Vec<_> = env.verified(&sweep("")).iter().flat_map(|row| row.size_bytes).collect();
    assert_eq!(by_default, [1008, 2016, 4080, 4992]);
}

#[test]
fn scratch_memory_that_does_not_fit_skips_only_that_size() {
    let plan = pair("allreduce", [1, 1, 1 << 16], &["ppkt i0 > Ps0; repkt i0 s0 > o0"]);
    let rows = on_cores(&plan).measure(&sweep("--sizes 16,64M"), 3).results;
    assert_eq!(statuses(&rows), [Status::Ok, Status::Skipped]);
    assert!(rows[1].reason.as_ref().unwrap().contains("16 TiB of scratch memory"));
}

#[test]
fn a_pipeline_passes_more_through_reused_scratch_than_it_holds() {
    // 1,024 scratch chunks leave 64 KiB to each. The last is used, so that an offset that failed to wrap would escape.
    let block = "copy i0 > oR; pipeline 32768 1: signal P, wait P, nop, put i0 > Ps1023, nop, signal P, wait P, nop, \
                 copy s1023 > oP, nop";
    let plan = with(pair("allgather", [1, 2, 1024], &[block]), [("/reuse_resources", json!(true))]);
    let rows = on_cores(&plan).measure(&sweep("--sizes 400K"), 0).results;
    assert!(rows[0].verified);
}

#[test]
fn what_contradicts_the_plan_or_cannot_run_is_refused_before_any_launch() {
    let env = on_cores(&samples::pulled_reduce_scatter());
    for (options, expected) in [
        ("--ranks 2", "plan.json: it is for 3 ranks, not 2"),
        ("--op allgather", "the plan is for reduce-scatter, not --op allgather"),
        ("--in-place", "the plan works out of place"),
        ("--packet none", "--packet is ll8 or ll16"),
        ("--trace plan.json", "--trace would replace plan.json, which is an input"),
        ("--trace absent/t.json", "--trace: cannot write absent/t.json"),
        ("--plan absent.json", "absent.json: No such file"),
    ] {
        env.run(&sweep(options)).expect(2).says(expected);
    }
    env.run("sweep --trace t.json --algo ccl").expect(2).says("NCCL and RCCL have no timeline");
    env.run("sweep --trace t.json --dtype f16").expect(2).says("our reductions have a timeline only for sums of f32");
    env.run("sweep --plan absent.json").expect(2).says("absent.json: No such file");
}

#[test]
fn a_deadlock_at_one_requested_size_is_refused_before_any_launch() {
    // The two pipelines repeat equally often at the sizes that every plan is checked at, but not at all sizes.
    let env = on_cores(&pair("allreduce", [1, 1, 0], &["pipeline 1028 1: signal P", "pipeline 1024 1: wait P"]));
    env.run(&sweep("--sizes 1K,16400")).expect(2).says("rank 0, block 1, operation 0.0 (wait)").says("16400 bytes");
}

#[test]
fn the_examples_run_verified() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/plans")).unwrap() {
        let plan = serde_json::from_slice(&std::fs::read(entry.unwrap().path()).unwrap()).unwrap();
        on_cores(&plan).verified(&sweep("--sizes 1K,600K"));
    }
}

#[test]
#[ignore = "needs the corpus"]
fn every_plan_of_the_corpus_runs_verified() {
    let env = TestEnv::default();
    let mut ran = 0;
    for path in std::fs::read_dir(corpus().join("plans")).unwrap().map(|entry| entry.unwrap().path()) {
        let command = |sizes| format!("sweep --plan '{}' {BRIEFLY} --sizes {sizes}", path.display());
        match path.file_stem().unwrap().to_str().unwrap() {
            "old_format_v0.7" => drop(env.run(&command("1K")).expect(2).says("old camelCase format")),
            "alltoall_pipeline_2" => ran += env.verified(&command("5M")).len(),
            _ => ran += env.verified(&command("33K")).len(),
        }
    }
    assert!(ran >= 14);
}

#[test]
fn a_stall_that_validation_cannot_foresee_ends_at_the_deadline() {
    // Plain data overwrites the packets before they are read.
    let plan = pair("allreduce", [1, 1, 1], &["cpkt i0 > s0; nop; copy i0 > s0; nop; upkt s0 > o0"]);
    let rows = on_cores(&plan).measure(&sweep("--sizes 1K,2K --timeout 1s"), 1).results;
    assert_eq!(statuses(&rows), [Status::Timeout, Status::Skipped]);
}

#[test]
fn a_lone_source_reaches_every_destination() {
    let block = "rlxsignal P; rlxwait P; nop; res i0 > oR PoR; nop; signal P; wait P";
    on_cores(&pair("allgather", [1, 2, 0], &[block])).verified(&sweep("--sizes 1K"));
}

#[test]
fn several_plans_run_side_by_side_and_share_the_rows_beside_them() {
    let env = on_cores(&samples::direct_allreduce());
    env.write("same.json", samples::packet_allreduce().to_string());
    env.write("other.json", with(samples::port_sendrecv(), [("/name", json!("ring"))]).to_string());
    let rows = env.verified(&sweep("--plan same.json other.json --plan plan.json --sizes 960 --algo packet"));
    let label = |row: &Measurement| format!("{} {}", row.test, row.settings.plan.as_deref().unwrap_or("ours"));
    assert_eq!(
        rows.iter().map(label).collect::<Vec<_>>(),
        ["allreduce plan.json", "allreduce same.json", "sendrecv ring", "allreduce ours", "sendrecv ours"]
    );
    env.run(&sweep("--plan same.json --output same.json")).expect(2).says("same.json");
}

#[test]
fn launches_multiply_every_case_and_block_limits_only_those_of_our_algorithms() {
    let env = on_cores(&samples::forwarded_allreduce());
    let rows = env.verified(&sweep("--sizes 1K --algo staged --launch stream,graph --blocks 1,2,1"));
    let ways: Vec<_> = rows.iter().map(|row| (row.settings.launch.unwrap(), row.settings.max_blocks)).collect();
    let (stream, graph) = (Launch::Stream, Launch::Graph);
    assert_eq!(
        ways,
        [(stream, None), (graph, None), (stream, Some(1)), (stream, Some(2)), (graph, Some(1)), (graph, Some(2))]
    );
    assert_eq!(
        env.verified(&format!("sweep {BRIEFLY} --sizes 1K --algo staged --blocks 2"))[0].settings.max_blocks,
        None
    );
}

#[test]
fn a_sendrecv_goes_to_the_next_rank_or_the_next_group_and_nowhere_else() {
    let by = |distance: usize| {
        let block = |me: usize| {
            let (to, from) = ((me + distance) % 4, (me + 4 - distance) % 4);
            vec![format!("signal {from}.1; wait {to}.1; nop; put i0 > {to}o0; nop; signal {to}; wait {from}")]
        };
        on_cores(&plan("sendrecv", [1, 1, 0], &[0, 1, 2, 3].map(block)))
    };
    by(2).verified(&sweep("--sizes 1K"));
    by(3).run(&sweep("--sizes 1K")).expect(1).says("wrong data");
}
