use crate::common::TestEnv;
use crate::harness::{BRIEFLY, on_cores, roomy, sweep};
use crate::notation::pair;
use crate::samples;
use crate::standin::{Effect, Fault, Gpu, Machine, Via};
use itertools::Itertools;
use serde_json::Value;
use std::time::Duration;

fn events(env: &TestEnv, phase: &str) -> Vec<Value> {
    let trace: Value = serde_json::from_slice(&std::fs::read(env.path("t.json")).unwrap()).unwrap();
    trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == phase).cloned().collect()
}

/// The spans of one block at one size, found by the names that a viewer shows.
fn track(env: &TestEnv, rank: usize, block: usize, size: u64) -> Vec<Value> {
    let names = events(env, "M");
    let name = |event: &Value| event["args"]["name"].as_str().unwrap().to_owned();
    let pid = &names.iter().find(|event| name(event).starts_with(&format!("rank {rank} ("))).unwrap()["pid"];
    let tid =
        &names.iter().find(|event| event["pid"] == *pid && name(event) == format!("block {block}")).unwrap()["tid"];
    events(env, "X").into_iter().filter(|span| span["tid"] == *tid && span["args"]["size_bytes"] == size).collect()
}

fn start_ns(span: &Value) -> f64 {
    (span["ts"].as_f64().unwrap() * 1000.0).round()
}

fn end_ns(span: &Value) -> f64 {
    start_ns(span) + (span["dur"].as_f64().unwrap() * 1000.0).round()
}

#[test]
fn each_block_has_a_track_with_a_span_for_each_operation_that_it_ran() {
    let env = on_cores(&samples::pipelined_alltoall());
    env.verified(&sweep("--sizes 64,4800 --trace t.json"));
    let small = track(&env, 1, 1, 64);
    let large = track(&env, 1, 1, 4800);
    let names: Vec<_> = small.iter().map(|span| span["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["sem_acquire", "wait", "nop", "copy", "nop", "sem_release"]);

    let copies = large.iter().filter(|span| span["name"] == "copy").map(|span| &span["args"]);
    let copies: Vec<_> =
        copies.map(|args| format!("{} {} {}", args["operation"], args["iteration"], args["bytes"])).collect();
    assert_eq!(copies, ["\"0.3\" 0 1040", "\"0.3\" 1 1040", "\"0.3\" 2 320"]);
    assert!(large.windows(2).all(|pair| end_ns(&pair[0]) == start_ns(&pair[1])));
    assert!(end_ns(&small[5]) < start_ns(&large[0]));
    assert_eq!(events(&env, "i").iter().map(|mark| &mark["name"]).collect::<Vec<_>>(), ["64 B", "4.69 KiB"]);
}

#[test]
fn no_wait_ends_before_its_signal_began_on_another_rank() {
    let env = on_cores(&samples::ring_allgather());
    env.verified(&sweep("--sizes 96K --trace t.json"));
    let last = |rank, name| track(&env, rank, 0, 96 << 10).into_iter().rfind(|span| span["name"] == name).unwrap();
    for rank in 0..3 {
        let signal = last(rank, "signal");
        let wait = last((rank + 1) % 3, "wait");
        let slack: f64 = [&signal, &wait].map(|span| span["args"]["clock_error_ns"].as_f64().unwrap()).iter().sum();
        assert!(start_ns(&signal) <= end_ns(&wait) + slack, "{signal}\n{wait}");
    }
}

#[test]
fn a_size_with_too_many_spans_is_measured_and_says_that_it_was_not_traced() {
    let block = "pipeline 4 1: nop, nop, nop, nop; copy i0 > oR; ppkt i0 > Ps0; upkt s0 > oP";
    let env = on_cores(&pair("allgather", [1, 2, 1], &[block]));
    let rows = env.verified(&sweep("--sizes 32,400K --trace t.json"));
    assert_eq!((rows[0].details.note.as_ref(), events(&env, "i").len()), (None, 1));
    assert!(rows[1].details.note.as_ref().unwrap().starts_with("not traced"));
}

fn process_names(env: &TestEnv) -> Vec<String> {
    let names = events(env, "M").into_iter().filter(|event| event["name"] == "process_name");
    names.map(|event| event["args"]["name"].as_str().unwrap().to_owned()).unique().collect()
}

#[test]
fn each_of_our_algorithms_has_a_timeline_of_its_work_and_its_waits() {
    let machine = Machine::of([roomy(Gpu::nvidia()); 2]);
    let env = machine.env();
    for (options, cases) in
        [("--algo packet,sentinel,direct,pull,staged,ring", 6), ("--op allgather -d f16 --algo packet,direct,ring", 3)]
    {
        let rows = env.verified(&format!("sweep {BRIEFLY} --sizes 256 --trace t.json {options}"));
        assert_eq!((rows.len(), process_names(&env).len()), (cases, 2 * cases));
        let tracks = events(&env, "X").into_iter().into_group_map_by(|span| span["tid"].as_u64());
        assert_eq!(tracks.len() as u32, rows.iter().map(|row| 2 * row.details.blocks.unwrap()).sum::<u32>());
        for spans in tracks.values() {
            let names = spans.iter().map(|span| span["name"].as_str().unwrap()).join(" ");
            assert!(names.starts_with("work wait") && names.ends_with("wait finish"), "{names}");
            assert!(spans.windows(2).all(|pair| end_ns(&pair[0]) <= start_ns(&pair[1])));
        }
    }
}

#[test]
fn a_slow_link_shows_as_a_long_wait_of_the_rank_behind_it() {
    let slow = Fault::link(0, 1, Via::KernelWrite, Effect::Latency(Duration::from_micros(200)));
    let machine = Machine::of([roomy(Gpu::nvidia()); 2]).with(slow);
    let env = machine.env();
    env.verified(&format!("sweep {BRIEFLY} --sizes 256 --algo pull --blocks 1 --trace t.json"));
    let spans = track(&env, 1, 0, 256);
    let total_us =
        |name| spans.iter().filter(|span| span["name"] == name).map(|span| span["dur"].as_f64().unwrap()).sum::<f64>();
    assert!(total_us("wait") > 150.0 && total_us("work") < 50.0, "{spans:?}");
}

#[test]
fn cases_share_the_file_and_are_named_by_what_tells_them_apart() {
    let env = on_cores(&samples::forwarded_allreduce());
    env.verified(&sweep("--sizes 64 --packet ll8,ll16 --trace t.json"));
    let names = process_names(&env);
    assert_eq!(
        names.iter().map(|name| name.split_once(") ").unwrap().1).dedup().collect_vec(),
        ["packet ll8", "packet ll16"]
    );
    assert_eq!(names.len(), 4);
}
