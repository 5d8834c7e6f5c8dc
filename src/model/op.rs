//! The collective operations, with all that depends on which one it is.

use super::settings::axis;

axis! {
    /// A collective operation. p2pbench's own kernels have the first six. NCCL and RCCL have all.
    #[derive(strum::VariantArray)]
    Op {
        Allreduce,
        Allgather,
        ReduceScatter,
        Alltoall,
        Broadcast,
        Sendrecv,
        Reduce,
        Gather,
        Scatter,
    }
}

/// How much each link carries, in multiples of the size.
#[derive(Clone, Copy, PartialEq)]
enum Traffic {
    Whole,
    /// The buffer has a piece for each rank, and a rank's own piece does not travel.
    OthersPieces,
    /// A reduce-scatter and then an allgather.
    OthersPiecesTwice,
}

struct OpFacts {
    program: &'static str,
    traffic: Traffic,
    reduces: bool,
    has_root: bool,
}

impl Op {
    fn facts(self) -> OpFacts {
        use Traffic::*;
        let (program, traffic, reduces, has_root) = match self {
            Self::Allreduce => ("all_reduce_perf", OthersPiecesTwice, true, false),
            Self::Allgather => ("all_gather_perf", OthersPieces, false, false),
            Self::ReduceScatter => ("reduce_scatter_perf", OthersPieces, true, false),
            Self::Alltoall => ("alltoall_perf", OthersPieces, false, false),
            Self::Broadcast => ("broadcast_perf", Whole, false, true),
            Self::Sendrecv => ("sendrecv_perf", Whole, false, false),
            Self::Reduce => ("reduce_perf", Whole, true, true),
            Self::Gather => ("gather_perf", OthersPieces, false, true),
            Self::Scatter => ("scatter_perf", OthersPieces, false, true),
        };
        OpFacts { program, traffic, reduces, has_root }
    }

    /// The program of nccl-tests that measures it.
    pub fn program(self) -> &'static str {
        self.facts().program
    }

    /// What turns algbw into busbw.
    pub fn bus_factor(self, ranks: usize) -> f64 {
        let remote_share = (ranks as f64 - 1.0) / ranks as f64;
        match self.facts().traffic {
            Traffic::Whole => 1.0,
            Traffic::OthersPieces => remote_share,
            Traffic::OthersPiecesTwice => 2.0 * remote_share,
        }
    }

    /// Whether its size is divided into one piece for each rank.
    pub fn has_pieces(self) -> bool {
        self.facts().traffic == Traffic::OthersPieces
    }

    pub fn reduces(self) -> bool {
        self.facts().reduces
    }

    /// Whether its program in nccl-tests takes `-o` and prints it. That of sendrecv does, to no effect.
    pub fn lists_a_reduction(self) -> bool {
        self.reduces() || self == Self::Sendrecv
    }

    pub fn has_root(self) -> bool {
        self.facts().has_root
    }

    /// NCCL builds these two from sends and receives, which may not share a buffer.
    pub fn has_in_place_form_in_ccl(self) -> bool {
        !matches!(self, Self::Alltoall | Self::Sendrecv)
    }
}

/// A program of nccl-tests.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Program {
    Of(Op),
    /// An allgather by sends and receives, on a power of two of ranks.
    Hypercube,
    /// An alltoall whose pieces differ in length.
    Alltoallv,
}

impl Program {
    pub fn all() -> impl Iterator<Item = Self> {
        <Op as strum::VariantArray>::VARIANTS.iter().copied().map(Self::Of).chain([Self::Hypercube, Self::Alltoallv])
    }

    /// Builds add a suffix, as in `all_reduce_perf_mpi`.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|program| name.starts_with(program.name()))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Of(op) => op.program(),
            Self::Hypercube => "hypercube_perf",
            Self::Alltoallv => "alltoallv_perf",
        }
    }

    pub fn op(self) -> Op {
        match self {
            Self::Of(op) => op,
            Self::Hypercube => Op::Allgather,
            Self::Alltoallv => Op::Alltoall,
        }
    }
}
