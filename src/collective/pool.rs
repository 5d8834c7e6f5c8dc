//! The memory that holds a sweep's inputs and outputs.

use crate::backend::{Address, Purpose};
use crate::error::Outcome;
use crate::model::{Memory, Route};
use crate::rank::Rank;

#[derive(Clone, Copy)]
pub enum Pool {
    /// Only its own rank touches it.
    Private(Memory),
    /// Every rank maps every other's.
    Shared(Route),
    /// Every rank will bind its own to a multicast object.
    Multicast,
}

fn purpose(memory: Memory) -> Purpose {
    match memory {
        Memory::Device => Purpose::Private,
        Memory::Managed => Purpose::Managed,
        Memory::Host => Purpose::Host,
    }
}

impl Pool {
    pub fn room(self, rank: &Rank) -> Outcome<u64> {
        match self {
            Self::Private(memory) => rank.room(purpose(memory)),
            Self::Shared(Route::Host) => rank.shared_host_room(),
            Self::Shared(_) | Self::Multicast => rank.room(Purpose::Shared),
        }
    }

    /// Every rank's pool as this rank sees it; 0 for those that it cannot.
    pub fn allocate(self, rank: &Rank, bytes: u64) -> Outcome<Vec<Address>> {
        let purpose = match self {
            Self::Private(memory) => purpose(memory),
            Self::Multicast => Purpose::Shared,
            Self::Shared(route) => return rank.share(bytes, route),
        };
        let mut pools = vec![0; rank.count()];
        pools[rank.index()] = rank.allocate(bytes, purpose)?;
        Ok(pools)
    }
}
