//! The instructions that the plan kernel runs. Mirrors kernels/include/plan_program.h.
//!
//! A block's program is a `Preamble`, then instructions, each followed by its operands or counters, up to an `End`.

use super::format::{MAX_OPERANDS, MAX_OPERATIONS};
use bytemuck::NoUninit;

/// The longest program: every operation a `put` of as many pairs as it may have.
pub const MAX_PROGRAM_BYTES: usize = size_of::<Preamble>()
    + MAX_OPERATIONS * MAX_OPERANDS * (size_of::<Move>() + 2 * size_of::<Operand>())
    + size_of::<Bare>();

#[derive(Clone, Copy, Default, NoUninit)]
#[repr(C)]
pub struct Preamble {
    pub launches: u64,
    pub unused: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, NoUninit)]
#[repr(u16)]
pub enum Kind {
    End,
    SyncBlock,
    Barrier,
    Raise,
    Await,
    Repeat,
    MoveVectors,
    MoveWords,
    MoveLl8,
    MoveLl16,
    Post,
    SwitchReduce,
    SwitchStore,
    SwitchPackets,
}

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub struct Head {
    pub kind: Kind,
    /// 1 on the last instruction of an operation.
    pub ends_operation: u16,
    /// Bytes to the next instruction.
    pub length: u32,
}

/// `End` and `SyncBlock`.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub struct Bare {
    pub head: Head,
    pub unused: u64,
}

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub struct Barrier {
    pub head: Head,
    pub arrivals: u64,
    pub blocks: u64,
    pub unused: u64,
}

#[derive(Clone, Copy, NoUninit)]
#[repr(u32)]
pub enum FenceScope {
    /// Orders no data of this launch.
    Relaxed,
    Device,
    System,
}

/// `Raise` and `Await`.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub struct Signals {
    pub head: Head,
    pub counters: u32,
    pub scope: FenceScope,
}

/// The value to store or await is `first + iteration × per_iteration + launches × per_launch`, plus any ticket.
#[derive(Clone, Copy, Default, NoUninit)]
#[repr(C)]
pub struct Counter {
    pub address: u64,
    /// Where blocks that share a counter draw their turns, or 0.
    pub tickets: u64,
    pub slots: u16,
    pub peer: u16,
    pub first: i32,
    pub per_iteration: u32,
    pub per_launch: u32,
}

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub struct Repeat {
    pub head: Head,
    pub iterations: u32,
    /// Where the pipeline's first instruction is.
    pub start: u32,
    /// Each iteration moves this far in scratch memory, modulo `scratch_wrap`, which is greater.
    pub scratch_step: u64,
    pub scratch_wrap: u64,
}

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub struct Move {
    pub head: Head,
    pub sources: u32,
    pub destinations: u32,
    pub bytes: u64,
    /// The most bytes of one iteration.
    pub step: u64,
}

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub struct Operand {
    pub address: u64,
    /// 0 for an input, 1 for an output, 2 for scratch memory: which of a launch's shifts applies.
    pub region: u16,
    pub packets: u16,
    /// Whom to blame if the packets never come.
    pub peer: u32,
}

#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub struct Post {
    pub head: Head,
    pub requests: u32,
    /// 1 if the poster waits until its request has been carried out.
    pub flush: u32,
    pub queue: u64,
    pub tickets: u64,
}

/// A copy, which may be empty, and then a signal, unless its address is 0.
#[derive(Clone, Copy, Default, NoUninit)]
#[repr(C)]
pub struct Request {
    pub from: u64,
    pub to: u64,
    pub bytes: u64,
    /// The most 4-byte words of one iteration.
    pub step_words: u32,
    pub from_region: u16,
    pub to_region: u16,
    pub signal: Counter,
}
