//! The values that settings can take. Each has one spelling, shared by flags, profiles and saved results.

macro_rules! axis {
    ($(#[$doc:meta])* $name:ident { $($variants:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema, strum::Display, clap::ValueEnum)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        pub enum $name { $($variants)* }
    };
}
pub(super) use axis;

axis! {
    Route {
        /// Another GPU's memory, opened as --sharing says
        Peer,
        /// Host memory
        Host,
        /// Ranks on the same GPU: not a link
        Local,
    }
}

axis! {
    /// How one process opens another's device memory.
    #[derive(Default, strum::VariantArray)]
    Sharing {
        /// Legacy IPC handles
        #[default]
        Ipc,
        /// Virtual memory (cuMem) as a file descriptor, as NCCL shares it; also works between containers
        #[value(alias = "cumem")]
        Vmm,
        /// Virtual memory as a fabric handle, which reaches other nodes of an NVLink domain; needs IMEX
        Fabric,
    }
}

impl Sharing {
    /// Its name in a sentence.
    pub fn title(self) -> &'static str {
        match self {
            Self::Ipc => "IPC",
            Self::Vmm => "VMM",
            Self::Fabric => "fabric handles",
        }
    }
}

axis! {
    /// What a row of `check --ccl` expects of NCCL or RCCL.
    #[derive(strum::VariantArray)]
    CclCheck {
        UnmatchedGroupEnd,
        NestedGroups,
        GroupOverTwoStreams,
        NoAsyncError,
        ReturnsBeforeDone,
        InvalidRoot,
        NonBlocking,
        RegisteredAllreduce,
        RegisteredAllgather,
    }
}

axis! {
    /// What a row of `check` exercises.
    Mechanism { Ipc, Vmm, Fabric, CopyEngine, KernelRead, KernelWrite, Ordering, AllMemory, HostRoute, Multicast }
}

impl Mechanism {
    /// The mechanism of the check that opens a peer's memory in this way.
    pub fn opening(sharing: Sharing) -> Self {
        match sharing {
            Sharing::Ipc => Self::Ipc,
            Sharing::Vmm => Self::Vmm,
            Sharing::Fabric => Self::Fabric,
        }
    }
}

axis! {
    /// The memory order of flag stores and loads, always at system scope.
    Order { Relaxed, AcqRel }
}

axis! {
    /// How a payload announces itself.
    Packet {
        /// 8 bytes: 4 of data and a flag
        Ll8,
        /// 16 bytes: 8 of data and two flags
        Ll16,
        /// Plain data, and then a flag with release order
        #[value(alias = "flag")]
        None,
    }
}

impl Packet {
    /// The payload that one thread sends at once.
    pub fn unit_bytes(self) -> u64 {
        match self {
            Self::Ll8 => 4,
            Self::Ll16 => 8,
            Self::None => 16,
        }
    }
}

axis! {
    /// What moves the data.
    Engine { Copy, Kernel }
}

axis! {
    /// Whether the receiver reads or the sender writes.
    Access { Write, Read }
}

axis! {
    /// Which transfers run at the same time.
    Pattern {
        /// One pair of GPUs at a time
        Pairs,
        /// One GPU to every other
        OneToAll,
        /// Every other GPU to one
        AllToOne,
        /// Every ordered pair at once
        AllToAll,
        /// Host memory to and from one GPU at a time
        Host,
        /// Host memory to and from every GPU at once
        HostAll,
        /// Within each device
        Within,
    }
}

impl Pattern {
    /// Whether several transfers share the links, which they do unevenly even when all is well.
    pub fn is_contended(self) -> bool {
        !matches!(self, Self::Pairs | Self::Host | Self::Within)
    }
}

axis! {
    Algo {
        /// Times those of ours that suit the size and the links, and takes the fastest
        Auto,
        /// Flags inside the data, for small sizes
        Packet,
        /// Like packet, with a reserved NaN in place of flags: floating-point reductions only
        Sentinel,
        /// Each rank reads all that it needs from its peers' buffers
        Pull,
        /// Reads and writes the peers' buffers in place
        Direct,
        /// Only writes, in chunks through bounded mailboxes
        Staged,
        /// Only writes to the next rank, in topology order, with a route for each hop
        Ring,
        /// The NVSwitch reduces and broadcasts, by multimem
        #[value(alias = "nvls")]
        Multicast,
        /// NCCL or RCCL
        #[value(alias = "nccl", alias = "rccl")]
        Ccl,
        /// The execution plan given with --plan
        #[value(hide = true)]
        Plan,
    }
}

axis! {
    /// Where a collective's input and output live.
    Memory { Device, Managed, Host }
}

axis! {
    /// The kind of AMD device memory that peers touch.
    FlagMemory { Uncached, FineGrained }
}

axis! {
    /// How buffers are made known to NCCL or RCCL.
    Register {
        /// ncclCommRegister
        Local,
        /// ncclCommWindowRegister
        Symmetric,
    }
}

axis! {
    /// How a batch of operations is queued.
    Launch { Graph, Stream }
}
