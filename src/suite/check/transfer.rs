//! Bulk data from the sender to the receiver. Each rank's work ends before the other's begins, so no kernel waits.

use super::task::{Passed, RECEIVER, SENDER, Trial, traffic};
use crate::backend::Address;
use crate::error::{Fault, Outcome};
use crate::model::Corruption;
use crate::rank::{POISON, Pattern, Rank};
use crate::units::{self, KIB};

/// A broken path is touched only this much.
const FIRST_BYTES: u64 = 4 * KIB;

#[derive(Clone, Copy)]
pub enum Mover {
    Engine,
    Kernel,
}

impl Mover {
    pub fn copy(self, rank: &Rank, to: Address, from: Address, bytes: u64) -> Outcome {
        match self {
            Self::Engine => rank.stream.copy(to, from, bytes),
            Self::Kernel => rank.copy_by_kernel(&*rank.stream, to, from, bytes, None),
        }
    }
}

/// One rank's part in moving the data.
struct Leg {
    mover_rank: usize,
    attempt: String,
    to: Address,
    from: Address,
}

/// The sender writes into the receiver's `inbox`.
pub fn push(rank: &Rank, mover: Mover, own: Address, inbox: Address, bytes: u64) -> Outcome<Trial> {
    let (noun, verb) = match mover {
        Mover::Engine => ("copies", "copy"),
        Mover::Kernel => ("writes", "write"),
    };
    let attempt = format!("{verb} to the memory of {}", rank.group.name(RECEIVER));
    let legs = [Leg { mover_rank: SENDER, attempt, to: inbox, from: own }];
    carry(rank, noun, mover, &legs, bytes)
}

/// A kernel of the receiver reads the sender's `outbox`.
pub fn pull(rank: &Rank, outbox: Address, own: Address, bytes: u64) -> Outcome<Trial> {
    let attempt = format!("read the memory of {}", rank.group.name(SENDER));
    carry(rank, "reads", Mover::Kernel, &[Leg { mover_rank: RECEIVER, attempt, to: own, from: outbox }], bytes)
}

/// The sender writes to `stage` in host memory, and the receiver reads it from there.
pub fn relay(rank: &Rank, mover: Mover, own: Address, stage: Address, bytes: u64) -> Outcome<Trial> {
    let legs = [
        Leg { mover_rank: SENDER, attempt: "write to host memory".into(), to: stage, from: own },
        Leg { mover_rank: RECEIVER, attempt: "read host memory".into(), to: own, from: stage },
    ];
    let noun = match mover {
        Mover::Engine => "copies through the host",
        Mover::Kernel => "kernels' transfers through the host",
    };
    carry(rank, noun, mover, &legs, bytes)
}

fn carry(rank: &Rank, noun: &str, mover: Mover, legs: &[Leg], most_bytes: u64) -> Outcome<Trial> {
    let source = legs[0].from;
    let target = legs[legs.len() - 1].to;
    for bytes in [FIRST_BYTES, most_bytes] {
        // Drawn afresh, so that nothing left by an earlier mechanism or run can pass for this data.
        let pattern = Pattern::words(bytes, SENDER, rank.group.broadcast(SENDER, fastrand::u32(..))?);
        rank.step("fill its own memory");
        if rank.index() == SENDER { rank.fill(source, &pattern) } else { rank.poison(target, bytes) }?;
        rank.finish()?;
        rank.group.barrier()?;
        for leg in legs {
            if rank.index() == leg.mover_rank {
                rank.step(&leg.attempt);
                mover.copy(rank, leg.to, leg.from, bytes)?;
                rank.finish()?;
            }
            rank.group.barrier()?;
        }
        rank.step("verify its own memory");
        let found = (rank.index() == RECEIVER).then(|| inspect(rank, target, &pattern)).transpose()?.flatten();
        if let Some(corruption) = rank.group.all_gather(&found)?[RECEIVER] {
            return Ok(Err(wrong_data(rank, noun, bytes, corruption)));
        }
    }
    Ok(Ok(Passed { bytes: FIRST_BYTES + most_bytes, note: None }))
}

fn inspect(rank: &Rank, target: Address, pattern: &Pattern) -> Outcome<Option<Corruption>> {
    rank.verify(target, pattern)?;
    rank.take_corruption()
}

fn wrong_data(rank: &Rank, noun: &str, bytes: u64, corruption: Corruption) -> Fault {
    let untouched = corruption.actual == u64::from(POISON);
    let what = match (untouched, corruption.count == bytes / 4) {
        (true, true) => "never arrived".into(),
        (true, false) => format!("arrived only in part: in {}, {corruption}", units::size(bytes)),
        (false, _) => format!("arrived wrong: in {}, {corruption}", units::size(bytes)),
    };
    let reason = format!("{} {what}", traffic(rank, noun));
    Fault::corrupt(reason, corruption)
}
