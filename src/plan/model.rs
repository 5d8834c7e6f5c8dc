//! A plan with every id resolved. Its 30 operations come down to six actions.

use crate::model::{Op, Reduce};
use itertools::Itertools;
use serde::Deserialize;
use std::fmt;
use std::ops::RangeInclusive;

#[derive(Clone, Debug)]
pub struct Plan {
    pub name: String,
    pub op: Op,
    /// What its reductions do; none if it has none.
    pub reduce: Option<Reduce>,
    pub in_place: bool,
    /// Whether scratch memory has room for packets.
    pub packets: bool,
    pub threads: u32,
    pub(super) alignment: u64,
    pub(super) double_scratch: bool,
    pub(super) reuse_scratch: bool,
    pub(super) sizes: RangeInclusive<u64>,
    /// How many chunks the larger of input and output has.
    pub(super) chunks: u64,
    pub(super) ranks: Vec<Rank>,
}

impl Plan {
    pub fn rank_count(&self) -> usize {
        self.ranks.len()
    }

    pub fn block_count(&self, rank: usize) -> u32 {
        self.ranks[rank].blocks.len() as u32
    }

    /// Whether ranks reach into each other's input or output, and not only their scratch memory.
    pub fn touches_peers_data(&self) -> bool {
        self.remote_operands().any(|operand| operand.buffer != Buffer::Scratch)
    }

    /// Whether some data passes between ranks outside packets, and so must arrive before a later flag.
    pub fn needs_ordered_writes(&self) -> bool {
        self.remote_operands().any(|operand| !operand.packets)
    }

    /// How many ranks further on a sendrecv goes. MSCCL++ can split the ranks into equal groups of 2, 4 or 8, each of
    /// which sends to the next group. The file does not say so, and it shows only in where all the data goes.
    pub fn distance(&self) -> usize {
        let ranks = self.rank_count();
        let hops =
            self.transfers().flat_map(|transfer| transfer.sources.iter().cartesian_product(&transfer.destinations));
        let distances = hops.map(|(from, to)| (to.rank + ranks - from.rank) % ranks).filter(|&distance| distance > 0);
        let is_split = |distance: &usize| distance.is_power_of_two() && ranks.is_multiple_of(*distance);
        distances.dedup().exactly_one().ok().filter(is_split).unwrap_or(1)
    }

    /// Whether it needs a proxy thread.
    pub fn has_ports(&self) -> bool {
        self.operations().any(|operation| matches!(operation.action, Action::Post(_)))
    }

    /// Whether some plain data is copied to several places at once.
    pub fn fans_out(&self) -> bool {
        self.transfers().any(|one| one.sources.len() == 1 && one.destinations.len() > 1 && !one.has_packets())
    }

    pub(super) fn transfers(&self) -> impl Iterator<Item = &Transfer> {
        self.operations().flat_map(|operation| operation.action.transfers())
    }

    fn remote_operands(&self) -> impl Iterator<Item = &Operand> {
        self.operations().flat_map(|operation| {
            let operands = operation.action.transfers().iter().flat_map(Transfer::operands);
            operands.filter(|operand| operand.rank != operation.position.rank)
        })
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.ranks.iter().flat_map(|rank| &rank.blocks)
    }

    pub(super) fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.blocks().flat_map(|block| &block.stages)
    }

    pub(super) fn operations(&self) -> impl Iterator<Item = &Operation> {
        self.stages().flat_map(|stage| &stage.operations)
    }

    /// How many times smaller than the collective's size an input or output is.
    pub(super) fn divisor(&self, buffer: Buffer) -> u64 {
        match (self.op, buffer) {
            (Op::Allgather, Buffer::Input) | (Op::ReduceScatter, Buffer::Output) => self.ranks.len() as u64,
            _ => 1,
        }
    }

    pub(super) fn chunks_in(&self, rank: usize, buffer: Buffer) -> u64 {
        match buffer {
            Buffer::Scratch => self.ranks[rank].scratch_chunks,
            _ => self.chunks / self.divisor(buffer),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Rank {
    pub scratch_chunks: u64,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug)]
pub struct Block {
    pub stages: Vec<Stage>,
}

/// One operation that runs once, or a pipeline's operations.
#[derive(Clone, Debug)]
pub struct Stage {
    pub pipeline: Option<Pipeline>,
    pub operations: Vec<Operation>,
}

impl Stage {
    /// How many of an operation's `bytes` it moves at a time.
    pub fn step(&self, bytes: u64) -> u64 {
        self.pipeline.map_or(bytes, |pipeline| pipeline.unit_size.min(bytes))
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Pipeline {
    /// The most bytes that an operation moves in one iteration.
    pub unit_size: u64,
    pub num_chunks: u32,
}

#[derive(Clone, Debug)]
pub struct Operation {
    pub position: Position,
    pub action: Action,
    /// Set where it combines several sources.
    pub reduce: Option<Reduce>,
}

#[derive(Clone, Debug)]
pub enum Action {
    SyncBlock,
    Barrier(Barrier),
    Raise { counters: Vec<Counter>, relaxed: bool },
    Await { counters: Vec<Counter>, relaxed: bool },
    Move(Vec<Transfer>),
    Post(Post),
}

impl Action {
    pub fn transfers(&self) -> &[Transfer] {
        match self {
            Self::Move(transfers) | Self::Post(Post { transfers, .. }) => transfers,
            _ => &[],
        }
    }

    /// The counters that it raises, after any transfers.
    pub fn raised(&self) -> &[Counter] {
        match self {
            Self::Raise { counters, .. } | Self::Post(Post { channels: counters, signal: true, .. }) => counters,
            _ => &[],
        }
    }
}

/// A request to the rank's proxy for each of some port channels: copy, then signal, then report back.
#[derive(Clone, Debug)]
pub struct Post {
    pub channels: Vec<Counter>,
    /// One for each channel, or none.
    pub transfers: Vec<Transfer>,
    pub signal: bool,
    pub flush: bool,
    /// Whether the block first waits for the packets that all the transfers send.
    pub awaits_packets: bool,
}

/// Reduces the sources, or takes the only one, and writes the result to every destination.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub sources: Vec<Operand>,
    pub destinations: Vec<Operand>,
    pub slice: Slice,
    /// The destinations are the same place on each rank of a switch channel, and so are the sources if it reduces.
    pub by_switch: bool,
}

impl Transfer {
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.sources.iter().chain(&self.destinations)
    }

    pub fn has_packets(&self) -> bool {
        self.operands().any(|operand| operand.packets)
    }
}

/// A run of chunks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Operand {
    pub rank: usize,
    pub buffer: Buffer,
    pub index: u64,
    pub size: u64,
    pub packets: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Buffer {
    #[serde(rename = "i")]
    Input,
    #[serde(rename = "o")]
    Output,
    #[serde(rename = "s")]
    Scratch,
}

/// The share of each operand that one block of a group takes.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Slice {
    #[serde(rename = "tb_id")]
    pub index: u32,
    #[serde(rename = "tbg_size")]
    pub count: u32,
}

/// Something that blocks raise and wait for. It never goes down: a wait asks for one more than the wait before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Counter {
    /// One direction of the `ordinal`-th memory or port channel between two ranks.
    Channel {
        from: usize,
        to: usize,
        ordinal: usize,
        port: bool,
    },
    Semaphore {
        rank: usize,
        id: usize,
        initial: u32,
    },
}

impl Counter {
    /// The rank that waits on it, and whose memory holds it.
    pub fn home(self) -> usize {
        match self {
            Self::Channel { to: rank, .. } | Self::Semaphore { rank, .. } => rank,
        }
    }

    pub fn initial(self) -> u32 {
        match self {
            Self::Channel { .. } => 0,
            Self::Semaphore { initial, .. } => initial,
        }
    }
}

impl fmt::Display for Counter {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Channel { from, to, ordinal, port } => {
                write!(out, "{}channel {ordinal} from rank {from} to rank {to}", if *port { "port " } else { "" })
            }
            Self::Semaphore { id, .. } => write!(out, "semaphore {id}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Barrier {
    pub rank: usize,
    pub id: u32,
    pub blocks: u32,
}

/// Where an operation stands in the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub rank: usize,
    pub block: usize,
    pub index: usize,
    /// Its index within the pipeline at `index`.
    pub nested: Option<usize>,
    pub name: &'static str,
}

impl Position {
    pub fn error(self, message: impl fmt::Display) -> String {
        format!("{self}: {message}")
    }

    /// `5`, or `5.2` in a pipeline.
    pub fn number(self) -> String {
        self.nested.map_or(self.index.to_string(), |nested| format!("{}.{nested}", self.index))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "rank {}, block {}, operation {}", self.rank, self.block, self.number())?;
        if self.name.is_empty() { Ok(()) } else { write!(out, " ({})", self.name) }
    }
}
