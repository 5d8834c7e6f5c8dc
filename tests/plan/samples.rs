//! Correct plans that, between them, use every operation and every feature of the format.

use crate::notation::{pair, plan, with};
use serde_json::{Value, json};

pub fn all() -> Vec<(&'static str, Value)> {
    vec![
        ("direct_allreduce", direct_allreduce()),
        ("grouped_allreduce", grouped_allreduce()),
        ("packet_allreduce", packet_allreduce()),
        ("forwarded_allreduce", forwarded_allreduce()),
        ("packet_reduce_scatter", packet_reduce_scatter()),
        ("pulled_reduce_scatter", pulled_reduce_scatter()),
        ("ring_allgather", ring_allgather()),
        ("pipelined_alltoall", pipelined_alltoall()),
        ("shared_counter_allgather", shared_counter_allgather()),
    ]
}

fn in_place(plan: Value) -> Value {
    with(plan, [("/inplace", json!(true))])
}

/// Three ranks with the same blocks, in which `R` is the rank, and `A` and `B` are the next two.
fn trio(collective: &str, chunks: [usize; 3], blocks: &[&str]) -> Value {
    let rank = |me: usize| {
        let name = |text: String, (step, letter): (usize, char)| text.replace(letter, &((me + step) % 3).to_string());
        blocks.iter().map(|block| "RAB".chars().enumerate().fold(block.to_string(), name)).collect::<Vec<_>>()
    };
    plan(collective, chunks, &[rank(0), rank(1), rank(2)])
}

/// The two `signal`s list their channels in different orders, so different threads raise the same counter.
pub fn direct_allreduce() -> Value {
    let block = "rlxsignal A B; rlxwait A B; nop; rres iR AiR BiR > iR AiR BiR; nop; signal B A; wait A B";
    in_place(trio("allreduce", [3, 3, 0], &[block]))
}

/// Three blocks share each operation, in slices that are uneven, at times empty, and aligned to only 4 bytes.
pub fn grouped_allreduce() -> Value {
    let work = |index| format!("barrier 0 3; get PiR > s0 @{index}/3; nop; res iR s0 > oR PoR @{index}/3; barrier 0 3");
    let first = format!("rlxsignal P; rlxwait P; {}; signal P; wait P", work(0));
    with(pair("allreduce", [2, 2, 1], &[&first, &work(1), &work(2)]), [("/buffer_alignment", json!(4))])
}

pub fn packet_allreduce() -> Value {
    let reduce = "ppkt iA iB > AsR BsR; respkt iR sA sB > iR As1R Bs1R";
    in_place(trio("allreduce", [3, 3, 13], &[reduce, "upkt s1A > iA; upkt s1B > iB"]))
}

/// Rank 0 hands the sum on through a second block, and rank 1 sends it as it makes it.
pub fn forwarded_allreduce() -> Value {
    let first = vec!["ppkt i1 > 1s0; recpkt i0 s0 > o0 s1; upkt s2 > o1", "rppkt s1 > 1s2"];
    let second = vec!["cpkt i0 > s3; rppkt s3 > 0s0", "recspkt i1 s0 > o1 s1 0s2; upkt s2 > o0; upkt s1 > o1"];
    plan("allreduce", [2, 2, 4], &[first, second])
}

pub fn packet_reduce_scatter() -> Value {
    let share = |index| format!("ppkt iA iB > AsR BsR @{index}/2; repkt iR sA sB > o0 @{index}/2");
    in_place(trio("reducescatter", [3, 1, 3], &[&share(0), &share(1)]))
}

/// Gives no output_chunks, as some generators do.
pub fn pulled_reduce_scatter() -> Value {
    let block = "rlxsignal A B; rlxwait A B; nop; rre iR AiR > s0; get BiR > s1; nop; re s0 s1 > o0; \
                 nop; signal A B; wait A B";
    trio("reducescatter", [3, 0, 2], &[block])
}

pub fn ring_allgather() -> Value {
    let block = "rlxsignal B; rlxwait A; nop; put i0 > AoR; nop; signal A.1; wait B.1; nop; \
                 put oB > AoB; nop; signal A.1; wait B.1";
    in_place(trio("allgather", [1, 3, 0], &[block]))
}

/// Semaphore 2 starts at 2, which lets the sender run two steps ahead of the receiver.
pub fn pipelined_alltoall() -> Value {
    let send =
        "rlxsignal P; rlxwait P; pipeline 1040 1: sem_acquire 2, nop, put iP > Ps0, nop, signal P.1, sem_release 0";
    let receive = "pipeline 1040 1: sem_acquire 0, wait P.1, nop, copy s0 > iP, nop, sem_release 2";
    in_place(pair("alltoall", [2, 2, 1], &[send, receive]))
}

/// Two blocks signal on one channel and wait on it, and a third needs a release from each.
pub fn shared_counter_allgather() -> Value {
    let share = |index| {
        format!("rlxsignal P; rlxwait P; nop; put i0 > Ps0 @{index}/2; nop; signal P.1; wait P.1; sem_release 0")
    };
    pair("allgather", [1, 2, 1], &[&share(0), &share(1), "copy i0 > oR; sem_acquire 0 0; nop; copy s0 > oP"])
}
