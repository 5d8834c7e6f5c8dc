//! Host memory that devices and other processes write while this one looks at it.

use memmap2::{MmapMut, MmapRaw};
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

/// Clones share the one mapping.
#[derive(Clone)]
pub struct HostMemory(Arc<MmapRaw>);

impl HostMemory {
    /// Zeroed, and private to this process.
    pub fn anonymous(bytes: u64) -> io::Result<Self> {
        Ok(Self(Arc::new(MmapMut::map_anon(bytes as usize)?.into())))
    }

    pub fn of_file(file: &File) -> io::Result<Self> {
        Ok(Self(Arc::new(MmapRaw::map_raw(file)?)))
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned and outlives the borrow, and atomics allow others to write meanwhile.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }

    pub(super) fn address(&self) -> u64 {
        self.0.as_mut_ptr() as u64
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.len()
    }
}
