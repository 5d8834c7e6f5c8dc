//! The argument blocks of kernels/include/{team,direct,exchange}.h.

use crate::backend::Address;
use crate::rank::Watch;
use bytemuck::{Pod, Zeroable};

pub const MAX_RANKS: usize = 16;
/// One block's row of counters.
pub const COUNTER_ROW_BYTES: u64 = 8 * MAX_RANKS as u64;

pub fn padded<T: Zeroable + Copy>(items: impl IntoIterator<Item = T>) -> [T; MAX_RANKS] {
    let mut array = [T::zeroed(); MAX_RANKS];
    array.iter_mut().zip(items).for_each(|(place, item)| *place = item);
    array
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Team {
    pub watch: Watch,
    pub steps: Address,
    pub rank: u32,
    pub ranks: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct DirectArgs {
    pub team: Team,
    pub bytes: u64,
    pub source_count: u32,
    pub target_count: u32,
    pub reduce: u32,
    pub tile_bytes: u32,
    pub claims: Address,
    pub counters: [Address; MAX_RANKS],
    pub sources: [Address; MAX_RANKS],
    pub targets: [Address; MAX_RANKS],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Lane {
    pub send: Address,
    pub outbox: Address,
    pub send_bytes: u64,
    pub receive: Address,
    pub inbox: Address,
    pub receive_bytes: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct ExchangeArgs {
    pub team: Team,
    pub longest: u64,
    pub half_bytes: u32,
    pub reduce: u32,
    pub lanes: [Lane; MAX_RANKS],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct StagedArgs {
    pub exchange: ExchangeArgs,
    pub chunk_bytes: u64,
    pub counters: [Address; MAX_RANKS],
}
