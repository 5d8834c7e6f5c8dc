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
        ("port_sendrecv", port_sendrecv()),
        ("port_alltoall", port_alltoall()),
        ("port_packet_allgather", port_packet_allgather()),
        ("port_reduce_scatter", port_reduce_scatter()),
        ("switch_allreduce", switch_allreduce()),
        ("switch_allgather", switch_allgather()),
        ("switch_packet_allgather", switch_packet_allgather()),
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

/// Nothing flushes, so a launch can end while its copy is still on the way.
pub fn port_sendrecv() -> Value {
    trio("sendrecv", [1, 1, 0], &["port signal B.1; port wait A.1; nop; port pws i0 > Ao0; port wait B"])
}

/// A flush frees the scratch chunk for the next step. One block's copy and another's signal share a channel.
pub fn port_alltoall() -> Value {
    let send = "port rlxsignal P.1; port rlxwait P.1; \
                pipeline 1040 1: nop, copy iP > s0, nop, port put s0 > PoR, port flush P, sem_release 0";
    pair("alltoall", [2, 2, 1], &[send, "copy iR > oR; pipeline 1040 1: sem_acquire 0, port signal P, port wait P"])
}

/// The first chunk is forwarded to both peers once another block has packed it, and the second is sent to each.
pub fn port_packet_allgather() -> Value {
    let pack = "cpkt i0 > s3; cpkt i1 > s4; copy i0+2 > oD+2; nop; port ppkt s4 s4 > As1R Bs1R";
    let unpack = "port rppkt s3 > AsR BsR; upkt sA > oE; upkt sB > oG; upkt s1A > oF; upkt s1B > oH";
    let rank = |me: usize| {
        let (next, last) = ((me + 1) % 3, (me + 2) % 3);
        let numbers = [me, next, last, 2 * me, 2 * next, 2 * next + 1, 2 * last, 2 * last + 1];
        let name = |text: String, (letter, number): (char, usize)| text.replace(letter, &number.to_string());
        [pack, unpack].map(|block| "RABDEFGH".chars().zip(numbers).fold(block.to_string(), name)).to_vec()
    };
    plan("allgather", [2, 6, 13], &[rank(0), rank(1), rank(2)])
}

pub fn port_reduce_scatter() -> Value {
    let block = "port signal A.1 B.1; port wait A.1 B.1; nop; port pwsf iA iB > AsR BsR; port wait A B; nop; \
                 re iR sA sB > o0";
    trio("reducescatter", [3, 1, 3], &[block])
}

pub fn switch_allreduce() -> Value {
    let share = |index| {
        format!(
            "rlxsignal A.{index} B.{index}; rlxwait A.{index} B.{index}; nop; \
                 pipeline 1040 1: glres *iR > *oR @{index}/2; nop; signal A.{index} B.{index}; wait A.{index} B.{index}"
        )
    };
    trio("allreduce", [3, 3, 0], &[&share(0), &share(1)])
}

pub fn switch_allgather() -> Value {
    let block = "rlxsignal A B; rlxwait A B; nop; gstore oR > *oR; nop; rlxsignal A B; rlxwait A B";
    in_place(trio("allgather", [1, 3, 0], &[block]))
}

/// The switch writes each rank's packets over their source too.
pub fn switch_packet_allgather() -> Value {
    trio("allgather", [1, 3, 3], &["cpkt i0 > sR; gstorepkt sR > *sR", "upkt s0+3 > o0+3"])
}
