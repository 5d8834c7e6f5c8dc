use crate::notation::{pair, plan, with};
use crate::samples;
use p2pbench::model::Packet;
use p2pbench::plan::Plan;
use serde_json::{Value, json};

const FIRST_OP: &str = "/gpus/0/threadblocks/0/ops/0";

#[track_caller]
fn assert_refused(plan: Value, expected: &str) {
    let error = Plan::parse(&plan.to_string()).expect_err("the plan is invalid");
    assert!(error.contains(expected), "{error}\nlacks\n{expected}");
}

fn allreduce(blocks: &[&str]) -> Value {
    pair("allreduce", [2, 2, 2], blocks)
}

fn rule(plan: Value, size: u64, packet: Packet) -> Option<String> {
    Plan::parse(&plan.to_string()).unwrap().at(size, packet).err()
}

#[test]
fn the_samples_are_valid_and_use_all_30_operations() {
    let mut names = std::collections::BTreeSet::new();
    for (name, plan) in samples::all() {
        let plan = Plan::parse(&plan.to_string()).unwrap_or_else(|error| panic!("{name}: {error}"));
        names.extend(plan.summary().operations.into_keys());
    }
    assert_eq!(names.len(), 30, "{names:?}");
}

#[test]
fn a_wrong_operand_is_named_with_its_rank_block_and_operation() {
    for (operation, expected) in [
        ("copy i1+2 > o0+2", "(copy): chunks 1..3 are outside rank 0's input, which has 2"),
        ("put i0 > Ps2", "(put): chunks 2..3 are outside rank 1's scratch, which has 2"),
        ("re i0+2 s1 > o0+2", "(re): chunks 1..3 are outside rank 0's scratch"),
        ("put i0 > o0", "(put): dst_buff 0: it must be remote"),
        ("re i0 Pi0 > o0", "(re): src_buff 1: it must be local"),
        ("put i0 i1 > Po0", "(put): src_buff and dst_buff must pair up"),
        ("copy i0 i1 > o0", "(copy): src_buff must list exactly 1, not 2"),
        ("recspkt i0 s0 > o0", "(recspkt): dst_buff must list at least 2, not 1"),
        ("ppkt i0 > Po0", "(ppkt): dst_buff 0: packets live in scratch memory"),
        ("copy i0 > o0 @2/2", "(copy): tb_id is 2"),
        ("sem_acquire 3", "(sem_acquire): there is no semaphore 3: the rank lists 3"),
        ("signal 1.3", "(signal): there is no channel 7: the rank lists 6"),
        ("barrier 16 2", "(barrier): barrier_id is 16"),
        ("barrier 0 3", "(barrier): num_threadblocks is 3"),
        ("pipeline 0 1: nop", "(pipeline): unit_size is 0"),
    ] {
        assert_refused(
            allreduce(&["nop", &format!("nop; nop; {operation}")]),
            &format!("rank 0, block 1, operation 2 {expected}"),
        );
    }
}

#[test]
fn a_wrong_field_is_named_with_its_place() {
    let valid = || allreduce(&["put i0 > Po0; signal P; wait P"]);
    for (pointer, value, expected) in [
        ("/name", json!("jump"), "rank 0, block 0, operation 0: there is no operation named \"jump\""),
        ("/src_buff/0/index", json!(-1), "rank 0, block 0, operation 0, src_buff 0, index: invalid value"),
        (
            "/dst_buff/0/buffer_id",
            json!(1),
            "operation 0 (put): dst_buff 0: there is no remote buffer 1: the block lists 1",
        ),
    ] {
        assert_refused(with(valid(), [(&format!("{FIRST_OP}{pointer}"), value)]), expected);
    }
    for (pointer, value, expected) in [
        ("/gpus/1/id", json!(0), "rank 1: its id is 0"),
        ("/gpus/1/threadblocks/0/id", json!(4), "rank 1, block 0: its id is 4"),
        ("/gpus/0/channels/0/connected_to/0", json!(2), "rank 0: a channel goes to rank 2 of 2"),
        ("/gpus/0/remote_buffers/0/rank", json!(9), "rank 0: a remote buffer is on rank 9 of 2"),
        ("/gpus/1/output_chunks", json!(4), "rank 1: output_chunks is 4 and rank 0's input_chunks is 2"),
        ("/collective", json!("test"), "the collective \"test\" has no definition"),
        ("/num_threads_per_block", json!(2048), "num_threads_per_block is 2048"),
        ("/buffer_alignment", json!(0), "buffer_alignment is 0"),
        ("/max_message_size", json!(16), "no size fits: the plan's max_message_size is 16"),
    ] {
        assert_refused(with(valid(), [(pointer, value)]), expected);
    }
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    assert_refused(
        allreduce(&["port get Pi0 > 0o0"]),
        "operation 0 (get): its channel_type is port; it must be memory",
    );
    let on_memory = [(&*format!("{FIRST_OP}/channel_type"), json!("memory"))];
    assert_refused(
        with(allreduce(&["port pws i0 > Po0"]), on_memory),
        "(pws): its channel_type is memory; it must be port",
    );
    assert_refused(json!({"name": "old", "gpus": [{"id": 0, "inputChunks": 4}]}), "old camelCase format");
    assert_refused(allreduce(&["pipeline 16 1: cpkt i0 > s0"]), "operation 0.0 (cpkt): a pipeline cannot hold packet");
    assert_refused(
        allreduce(&["pipeline 16 1: nop, pipeline 16 1"]),
        "operation 0.1 (pipeline): a pipeline cannot hold",
    );
    assert_refused(with(allreduce(&["cpkt i0 > s0"]), [("/protocol", json!("Simple"))]), "packets need \"protocol\"");
    let mixed = with(allreduce(&["re i0 i1 > o0"]), [(&format!("{FIRST_OP}/reduce_op"), json!("max"))]);
    assert_refused(mixed, "rank 1, block 0, operation 0 (re): reduce_op is sum, but it is max at rank 0");
    let product = with(allreduce(&["re i0 i1 > o0"]), [(&format!("{FIRST_OP}/reduce_op"), json!("prod"))]);
    assert_refused(product, "reduce_op is prod; a plan has sum, min or max");
}

#[test]
fn port_and_switch_operations_are_validated_like_the_rest() {
    for (block, expected) in [
        ("port pws i0 > Po2", "(pws): chunks 2..3 are outside rank 1's output"),
        ("port signal P; wait P", "(wait): it waits for channel 0 from rank 1 to rank 0, but nothing signals it"),
        ("port put i0 > Po0; port wait P", "it waits for port channel 0 from rank 1 to rank 0, but nothing signals it"),
        ("port pwsf i0 > Po0; port signal P; port wait P", "one launch has 2 signals and 1 waits"),
        ("port wait P; port pws i0 > Po0", "(wait): deadlock"),
        ("port rppkt s0 > Ps1", "(rppkt): it waits for packets in scratch chunk 0, but nothing writes them"),
        ("port ppkt i0 > Ps1", "(ppkt): src_buff 0: packets live in scratch memory"),
        ("glres i0 > *o0", "(glres): src_buff 0: it must have a switch_channel_id"),
        ("gstore i0 > *o2", "(gstore): chunks 2..3 are outside rank 0's output"),
        ("copy i0 > *o0", "(copy): dst_buff 0: it must be local"),
        ("cpkt i0 > s0; gstorepkt s0 > *s1", "both carry the same flag"),
    ] {
        assert_refused(allreduce(&[block]), expected);
    }
    let group = "/gpus/0/channels/3/rank_groups/0/ranks";
    for (block, pointer, value, expected) in [
        ("port put i0 > Po0", "/gpus/0/channels/1/connected_to/1", json!(0), "go to ranks [0], but its destinations"),
        ("gstore i0 > *o0", group, json!([1]), "switch channel 0 joins ranks [1], and not this one"),
        ("gstore i0 > *o0", group, json!([0, 2]), "they must differ and be below 2"),
        ("gstore i0 > *o0", group, json!([0, 0]), "they must differ and be below 2"),
    ] {
        assert_refused(with(allreduce(&[block]), [(pointer, value)]), expected);
    }
}

#[test]
fn the_formats_limits_are_kept() {
    assert!(Plan::parse(&allreduce(&[&"nop;".repeat(64)]).to_string()).is_ok());
    assert_refused(allreduce(&[&"nop;".repeat(65)]), "rank 0, block 0, operation: more than the limit of 64");
    assert_refused(allreduce(&[&format!("pipeline 16 1: {}", "nop,".repeat(64))]), "it has 65 operations");
    assert_refused(allreduce(&[&format!("re {} > o0", "i0 ".repeat(11))]), "src_buff: more than the limit of 10");
    assert_refused(plan("allreduce", [1, 1, 0], &vec![vec!["nop"]; 17]), "more than the limit of 16");
}

#[test]
fn a_wait_that_nothing_serves_is_named_rather_than_those_behind_it() {
    let unsignalled =
        plan("allreduce", [1, 1, 0], &[vec!["wait 1"], vec!["nop; wait 0.1; signal 0"], vec!["signal 1.1"]]);
    assert_refused(
        unsignalled,
        "rank 1, block 0, operation 1 (wait): it waits for channel 1 from rank 0 to rank 1, but nothing signals it",
    );
    for (blocks, expected) in [
        (
            &["signal P; wait P; wait P"][..],
            "operation 2 (wait): it waits for channel 0 from rank 1 to rank 0, but earlier",
        ),
        (&["sem_acquire 0"], "(sem_acquire): it waits for semaphore 0, but nothing releases it"),
        (&["barrier 0 2", "barrier 1 2"], "(barrier): it waits for 2 blocks at barrier 0, but arrivals there total 1"),
        (
            &["ppkt i0 > Ps0; upkt s0+2 > o0+2"],
            "(upkt): it waits for packets in scratch chunk 1, but nothing writes them",
        ),
    ] {
        assert_refused(allreduce(blocks), expected);
    }
}

#[test]
fn circular_waits_are_deadlocks() {
    assert_refused(allreduce(&["wait P; signal P"]), "rank 0, block 0, operation 0 (wait): deadlock");
    assert_refused(allreduce(&["upkt s0 > o0; ppkt i0 > Ps0"]), "also stuck: rank 1, block 0, operation 0 (upkt)");
    assert_refused(allreduce(&["barrier 0 2; barrier 1 2", "barrier 1 2; barrier 0 2"]), "deadlock");
    assert_refused(allreduce(&["sem_acquire 0; signal P", "wait P; sem_release 0"]), "deadlock");
}

#[test]
fn a_read_and_a_write_of_different_blocks_must_be_ordered() {
    let race = "rank 0, block 1, operation 0 (copy): data race: it reads byte 0 of rank 0's scratch, which \
                rank 0, block 0, operation 0 (copy) writes";
    assert_refused(allreduce(&["copy i0 > s0", "copy s0 > o0"]), race);
    // Each block waits for its own counterpart, and reads half of what the other one wrote.
    let share =
        |index| format!("copy i0+2 > s0+2 @{index}/2; signal P.{index}; wait P.{index}; get Ps1 > o1 @{index}/2");
    assert_refused(allreduce(&[&share(0), &share(1)]), "data race");
    let aliased = with(pair("allgather", [1, 2, 1], &["copy s0 > oR", "copy i0 > oP"]), [("/inplace", json!(true))]);
    assert_refused(aliased, "data race");

    for blocks in [
        ["copy i0 > s0; sem_release 0", "sem_acquire 0; copy s0 > o0"],
        ["barrier 0 2; copy s0 > o0", "copy i0 > s0; barrier 0 2"],
        ["put i0 > Ps0; rlxsignal P", "rlxwait P; copy s0 > o0"],
        ["copy i0 > s0 @0/2", "copy s0 > o0 @1/2"],
        ["copy i0 > o0", "copy i0 > o0"],
    ] {
        Plan::parse(&allreduce(&blocks).to_string()).unwrap();
    }
}

#[test]
fn faults_that_only_a_later_launch_or_a_larger_size_would_show_are_found() {
    assert_refused(
        allreduce(&["signal P; signal P; wait P"]),
        "2 signals and 1 waits, so later launches would pass it",
    );
    assert_refused(allreduce(&["sem_acquire 2"]), "0 releases and 1 acquires, so later launches would wait for ever");
    assert_refused(allreduce(&["signal P; pipeline 4096 1: wait P"]), "operation 1.0 (wait): it waits for channel 0");
    assert_refused(allreduce(&["ppkt i0 > Ps0 @0/2; upkt s0 > o0"]), "nothing writes them");
    assert_refused(allreduce(&["ppkt i0+2 > Ps0+2; cpkt i1 > s1"]), "both carry the same flag");
}

#[test]
fn a_size_that_does_not_fit_gets_the_rule() {
    let bounded =
        || with(samples::direct_allreduce(), [("/min_message_size", json!(96)), ("/max_message_size", json!(960))]);
    assert_eq!(rule(bounded(), 96, Packet::Ll16), None);
    assert_eq!(rule(bounded(), 48, Packet::Ll16).unwrap(), "the plan's min_message_size is 96 bytes");
    assert_eq!(rule(bounded(), 1008, Packet::Ll16).unwrap(), "the plan's max_message_size is 960 bytes");
    assert_eq!(
        rule(bounded(), 128, Packet::Ll16).unwrap(),
        "the plan needs a multiple of 48 bytes (chunks × alignment: 3 × 16)"
    );

    let narrow = || with(samples::forwarded_allreduce(), [("/buffer_alignment", json!(4))]);
    assert_eq!(rule(narrow(), 24, Packet::Ll8), None);
    assert!(rule(narrow(), 24, Packet::Ll16).unwrap().contains("multiples of 8 bytes"));

    assert!(rule(samples::pipelined_alltoall(), 1 << 30, Packet::Ll16).unwrap().contains("the limit is 65535"));
}

#[test]
fn reused_scratch_is_bounded_and_only_a_pipeline_may_pass_more_through_it() {
    let reusing = |block| with(allreduce(&[block]), [("/reuse_resources", json!(true))]);
    let pipelined = Plan::parse(&reusing("pipeline 1048576 1: copy i0 > s1").to_string()).unwrap();
    assert_eq!(pipelined.at(1 << 30, Packet::Ll16).unwrap().scratch_bytes(), 64 << 20);
    assert_eq!(rule(reusing("copy i0 > s0"), 64 << 20, Packet::Ll16), None);
    for block in ["copy i0 > s0", "pipeline 3145728 1: copy i0 > s0"] {
        assert!(rule(reusing(block), 128 << 20, Packet::Ll16).unwrap().contains("leaves 32 MiB for a scratch chunk"));
    }
}
