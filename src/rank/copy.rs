//! Copying by a kernel. The arguments mirror kernels/modules/data.cpp.

use super::{Kernel, Rank, THREADS};
use crate::backend::{Address, Device, Stream};
use crate::error::Outcome;
use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct CopyArgs {
    to: Address,
    from: Address,
    bytes: u64,
}

pub(super) struct CopyKernels {
    copy: Kernel<CopyArgs>,
    copy_deep: Kernel<CopyArgs>,
    copy_both: Kernel<[CopyArgs; 2]>,
}

impl CopyKernels {
    pub fn load(device: &dyn Device) -> Outcome<Self> {
        Ok(Self {
            copy: Kernel::load(device, "data", "copy")?,
            copy_deep: Kernel::load(device, "data", "copy_deep")?,
            copy_both: Kernel::load(device, "data", "copy_both")?,
        })
    }
}

impl Rank<'_> {
    /// Both addresses are multiples of 16. With `blocks`, the copy leaves the rest of the device to others, and each
    /// thread keeps several loads in flight, as a link's round trip needs.
    pub fn copy_by_kernel(
        &self,
        stream: &dyn Stream,
        to: Address,
        from: Address,
        bytes: u64,
        blocks: Option<u32>,
    ) -> Outcome {
        let whole = self.free_grid(bytes.div_ceil(16 * u64::from(THREADS)));
        let args = CopyArgs { to, from, bytes };
        match blocks {
            Some(blocks) => {
                self.copy_kernels.copy_deep.launch(stream, self.grid(blocks.min(whole.blocks), 1024), &args)
            }
            None => self.copy_kernels.copy.launch(stream, whole, &args),
        }
    }

    /// Two copies of `bytes` in one kernel, each given as target and source. With `blocks`, it leaves the rest of the
    /// device to others.
    pub fn copy_both(
        &self,
        stream: &dyn Stream,
        copies: [(Address, Address); 2],
        bytes: u64,
        blocks: Option<u32>,
    ) -> Outcome {
        let whole = self.free_grid((2 * bytes).div_ceil(16 * u64::from(THREADS)));
        let grid = blocks.map_or(whole, |blocks| self.grid(blocks.min(whole.blocks), 1024));
        self.copy_kernels.copy_both.launch(stream, grid, &copies.map(|(to, from)| CopyArgs { to, from, bytes }))
    }
}
