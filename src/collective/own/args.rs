//! What the argument blocks of all our collective kernels have in common. Mirrors kernels/include/launch.h.

use crate::backend::Address;
use crate::rank::Watchdog;
use bytemuck::{Pod, Zeroable};

pub const MAX_RANKS: usize = 16;

/// The start of every argument block.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct CommonArgs {
    pub watchdog: Watchdog,
    pub steps: Address,
    pub stamp: Address,
    pub ranks: u32,
    pub next_launch_fits: u32,
}

/// The rest of one launch's argument block.
pub struct Args(pub Vec<u8>);

impl Args {
    pub fn new(fields: impl Pod) -> Self {
        Self(bytemuck::bytes_of(&fields).into())
    }

    /// Appends an array of `length`, filled up with zeros.
    pub fn array<T: Pod>(mut self, length: usize, items: impl IntoIterator<Item = T>) -> Self {
        let mut items: Vec<_> = items.into_iter().collect();
        assert!(items.len() <= length);
        items.resize(length, T::zeroed());
        self.0.extend(bytemuck::cast_slice(&items));
        self
    }
}

/// A kernel by its module and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KernelName {
    pub module: String,
    pub name: String,
}

/// The most ranks of the smallest kernel that takes this many: 2, 4, 8 or, for the general kernel, `MAX_RANKS`.
pub fn kernel_ranks(ranks: usize) -> usize {
    ranks.next_power_of_two()
}
