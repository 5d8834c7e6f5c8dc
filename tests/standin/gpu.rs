//! One GPU of a stand-in machine.

pub const MIB: u64 = 1 << 20;

/// Small by default, so that tests are quick. Any field can be set: `Gpu { memory_bytes: 8 * MIB, ..Gpu::nvidia() }`.
#[derive(Clone, Copy, Debug)]
pub struct Gpu {
    /// `sm_90` or `gfx942`, say, which also tells the vendor.
    pub architecture: &'static str,
    pub memory_bytes: u64,
    /// The L2 cache. Keep it tiny: batches of small collectives grow with it, and each operation takes milliseconds.
    pub cache_bytes: u64,
    pub multiprocessors: u32,
    /// The most threads in a block. A launch has at most `multiprocessors * block_width` threads resident.
    pub block_width: u32,
    pub integrated: bool,
    /// An AMD GPU in the machine's xGMI hive.
    pub xgmi: bool,
    /// False for the AMD cards that all give the UUID `GPU-XX`.
    pub has_serial: bool,
    /// A MIG slice, or an AMD partition, of the package with this number. The first such GPU has that number itself.
    pub part_of: Option<usize>,
    /// The CPU socket that it is attached to, on a machine with several.
    pub socket: Option<u32>,
    /// An RDMA NIC shares its root port, and is called `mlx5_` and the GPU's number.
    pub has_nic: bool,
}

impl Gpu {
    pub fn nvidia() -> Self {
        Self {
            architecture: "sm_90",
            memory_bytes: 256 * MIB,
            cache_bytes: 4096,
            multiprocessors: 2,
            block_width: 2,
            integrated: false,
            xgmi: false,
            has_serial: true,
            part_of: None,
            socket: None,
            has_nic: false,
        }
    }

    /// A data-centre GPU on xGMI.
    pub fn amd() -> Self {
        Self { architecture: "gfx90a", xgmi: true, ..Self::nvidia() }
    }

    /// A card that has only PCIe. On all but gfx90a, gfx942 and gfx950, a peer's flag overtakes its data.
    pub fn amd_on_pcie(architecture: &'static str) -> Self {
        Self { architecture, ..Self::nvidia() }
    }

    pub(super) fn is_amd(&self) -> bool {
        self.architecture.starts_with("gfx")
    }

    pub(super) fn bus(&self, number: usize) -> usize {
        0x0a + 4 * self.part_of.unwrap_or(number)
    }

    pub(super) fn function(&self, number: usize) -> usize {
        self.part_of.filter(|_| self.is_amd()).map_or(0, |first| number - first)
    }

    pub(super) fn pci(&self, number: usize) -> String {
        format!("0000:{:02x}:00.{}", self.bus(number), self.function(number))
    }

    /// The partitions of an AMD GPU share theirs.
    pub(super) fn serial(&self, number: usize) -> u64 {
        let number = self.part_of.filter(|_| self.is_amd()).unwrap_or(number);
        0x0101_0101_0101_0101 * (0xa0 + number as u64)
    }

    /// Its line in the description that core/machine.cpp reads.
    pub(super) fn line(&self, number: usize) -> String {
        let Self { architecture, memory_bytes, cache_bytes, multiprocessors, block_width, .. } = self;
        let serial = format!("{:016x}", self.serial(number));
        let slice = self.part_of.is_some() && !self.is_amd();
        let (vendor, uuid, name) = match (self.is_amd(), slice) {
            (true, _) => ("hip", if self.has_serial { serial } else { "XX".into() }, "AMD Stand-in"),
            (false, true) => ("cuda", serial.repeat(2), "NVIDIA Stand-in MIG 1g.10gb"),
            (false, false) => ("cuda", serial.repeat(2), "NVIDIA Stand-in"),
        };
        let [integrated, slice, xgmi] = [self.integrated, slice, self.xgmi].map(u8::from);
        format!(
            "gpu {vendor} {architecture} {} {uuid} {memory_bytes} {cache_bytes} {multiprocessors} {block_width} \
             {integrated} {slice} {xgmi} {name}\n",
            self.pci(number)
        )
    }
}
