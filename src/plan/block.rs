//! From one thread block's entry to its model. An id in an operation indexes the block's list, whose entries
//! index the rank's.

use super::format::{self, ChannelType, Chunks, MAX_BARRIERS, MAX_OPERATIONS, RankEntry};
use super::model::{
    Action, Barrier, Block, Buffer, Counter, Operand, Operation, Plan, Position, Slice, Stage, Transfer,
};
use super::operations::{self, Meaning, OperandList, Role, require_memory};
use crate::model::Reduce;

/// What one rank's blocks refer to.
pub struct Tables<'a> {
    plan: &'a Plan,
    rank: usize,
    gpu: &'a RankEntry,
    /// Each memory channel's peer, and how many channels to that peer come before it.
    channels: Vec<(usize, usize)>,
}

impl<'a> Tables<'a> {
    pub fn new(plan: &'a Plan, rank: usize, gpu: &'a RankEntry) -> Result<Self, String> {
        if gpu.id != rank {
            return Err(format!("its id is {}; ranks must be listed in order from 0", gpu.id));
        }
        let ranks = plan.rank_count();
        let memory = gpu.channels.iter().filter(|channels| channels.channel_type == ChannelType::Memory);
        let mut counts = vec![0; ranks];
        let mut channels = Vec::new();
        for &peer in memory.flat_map(|channels| &channels.connected_to) {
            let count = counts.get_mut(peer).ok_or_else(|| format!("a channel goes to rank {peer} of {ranks}"))?;
            channels.push((peer, *count));
            *count += 1;
        }
        if let Some(remote) = gpu.remote_buffers.iter().find(|remote| remote.rank >= ranks) {
            return Err(format!("a remote buffer is on rank {} of {ranks}", remote.rank));
        }
        Ok(Self { plan, rank, gpu, channels })
    }

    pub fn block(&self, index: usize, entry: &format::Block) -> Result<Block, String> {
        let error = |message: String| format!("rank {}, block {index}: {message}", self.rank);
        if entry.id != index {
            return Err(error(format!("its id is {}; blocks must be listed in order from 0", entry.id)));
        }
        let count: usize = entry.ops.iter().map(|op| 1 + op.ops.as_ref().map_or(0, |nested| nested.len())).sum();
        if count > MAX_OPERATIONS {
            return Err(error(format!("it has {count} operations; the limit is {MAX_OPERATIONS}")));
        }
        let channels = entry.channels.iter().filter(|list| list.channel_type == ChannelType::Memory);
        let buffers = entry.remote_buffer_refs.iter().filter(|list| list.access_channel_type == ChannelType::Memory);
        let scope = BlockTables {
            tables: self,
            channel_ids: channels.flat_map(|list| list.channel_ids.iter().copied()).collect(),
            buffer_ids: buffers.flat_map(|list| list.remote_buffer_ids.iter().copied()).collect(),
        };
        let position = |op| Position { rank: self.rank, block: index, index: op, nested: None, name: "" };
        let stages = entry.ops.iter().enumerate().map(|(op, entry)| scope.stage(position(op), entry));
        Ok(Block { stages: stages.collect::<Result<_, _>>()? })
    }
}

struct BlockTables<'a> {
    tables: &'a Tables<'a>,
    channel_ids: Vec<usize>,
    buffer_ids: Vec<usize>,
}

impl BlockTables<'_> {
    fn stage(&self, position: Position, entry: &format::Operation) -> Result<Stage, String> {
        let (position, Meaning::Pipeline) = identify(position, entry)? else {
            return Ok(Stage { pipeline: None, operations: vec![self.operation(position, entry)?] });
        };
        let pipeline = *required(&entry.iter_context, "iter_context").map_err(|error| position.error(error))?;
        if pipeline.unit_size == 0 || !pipeline.unit_size.is_multiple_of(4) {
            return Err(
                position.error(format!("unit_size is {}; it must be a positive multiple of 4", pipeline.unit_size))
            );
        }
        let nested = required(&entry.ops, "ops").map_err(|error| position.error(error))?.iter().enumerate();
        let operations =
            nested.map(|(index, entry)| self.operation(Position { nested: Some(index), ..position }, entry));
        Ok(Stage { pipeline: Some(pipeline), operations: operations.collect::<Result<_, _>>()? })
    }

    fn operation(&self, position: Position, entry: &format::Operation) -> Result<Operation, String> {
        let (position, meaning) = identify(position, entry)?;
        let action = self.action(meaning, entry).map_err(|error| position.error(error))?;
        let transfers = action.transfers();
        if position.nested.is_some() && transfers.iter().any(Transfer::has_packets) {
            return Err(position.error("a pipeline cannot hold packet operations, since a launch has only one flag"));
        }
        let reduces = transfers.iter().any(|transfer| transfer.sources.len() > 1);
        Ok(Operation { position, action, reduce: reduces.then(|| entry.reduce_op.unwrap_or(Reduce::Sum)) })
    }

    fn action(&self, meaning: Meaning, entry: &format::Operation) -> Result<Action, String> {
        entry.channel_type.map_or(Ok(()), require_memory)?;
        let rank = self.tables.rank;
        Ok(match meaning {
            Meaning::SyncBlock => Action::SyncBlock,
            Meaning::Barrier => Action::Barrier(self.barrier(entry)?),
            Meaning::Signal { relaxed } => {
                let outbound = |(to, ordinal)| Counter::Channel { from: rank, to, ordinal };
                Action::Raise { counters: self.channels(entry, outbound)?, relaxed }
            }
            Meaning::Wait { relaxed } => {
                let inbound = |(from, ordinal)| Counter::Channel { from, to: rank, ordinal };
                Action::Await { counters: self.channels(entry, inbound)?, relaxed }
            }
            Meaning::Release => Action::Raise { counters: self.semaphores(entry)?, relaxed: false },
            Meaning::Acquire => Action::Await { counters: self.semaphores(entry)?, relaxed: false },
            Meaning::Pairs(source, destination) => Action::Move(self.pairs(entry, source, destination)?),
            Meaning::Combine(sources, destinations) => {
                let sources = self.operands("src_buff", &entry.src_buff, sources)?;
                let destinations = self.operands("dst_buff", &entry.dst_buff, destinations)?;
                Action::Move(vec![self.transfer(entry, sources, destinations)?])
            }
            Meaning::Pipeline => return Err("a pipeline cannot hold another pipeline".into()),
            Meaning::Needs(channel_type) => return Err(operations::unsupported(channel_type)),
        })
    }

    fn barrier(&self, entry: &format::Operation) -> Result<Barrier, String> {
        let id = *required(&entry.barrier_id, "barrier_id")?;
        let blocks = *required(&entry.num_threadblocks, "num_threadblocks")?;
        let available = self.tables.gpu.threadblocks.len();
        if id >= MAX_BARRIERS {
            return Err(format!("barrier_id is {id}; it must be below {MAX_BARRIERS}"));
        }
        if !(1..=available).contains(&(blocks as usize)) {
            return Err(format!("num_threadblocks is {blocks}; it must be from 1 to the rank's {available}"));
        }
        Ok(Barrier { rank: self.tables.rank, id, blocks })
    }

    fn channels(
        &self,
        entry: &format::Operation,
        direction: impl Fn((usize, usize)) -> Counter,
    ) -> Result<Vec<Counter>, String> {
        let counter = |&id| {
            let id = *pick(&self.channel_ids, id, "channel", "the block")?;
            Ok(direction(*pick(&self.tables.channels, id, "channel", "the rank")?))
        };
        required(&entry.channel_ids, "channel_ids")?.iter().map(counter).collect()
    }

    fn semaphores(&self, entry: &format::Operation) -> Result<Vec<Counter>, String> {
        let counter = |&id| {
            let initial = pick(&self.tables.gpu.semaphores, id, "semaphore", "the rank")?.init_value;
            if i32::try_from(initial).is_err() {
                return Err(format!("semaphore {id} starts at {initial}; the limit is {}", i32::MAX));
            }
            Ok(Counter::Semaphore { rank: self.tables.rank, id, initial })
        };
        required(&entry.semaphore_ids, "semaphore_ids")?.iter().map(counter).collect()
    }

    fn pairs(&self, entry: &format::Operation, source: Role, destination: Role) -> Result<Vec<Transfer>, String> {
        let sources = self.operands("src_buff", &entry.src_buff, OperandList { first: &[], rest: Some(source) })?;
        let destinations =
            self.operands("dst_buff", &entry.dst_buff, OperandList { first: &[], rest: Some(destination) })?;
        let sizes = |operands: &[Operand]| operands.iter().map(|operand| operand.size).collect::<Vec<_>>();
        let from = sizes(&sources);
        let to = sizes(&destinations);
        if from != to || from.is_empty() {
            return Err(format!("src_buff and dst_buff must pair up, but their sizes are {from:?} and {to:?}"));
        }
        sources.into_iter().zip(destinations).map(|(from, to)| self.transfer(entry, vec![from], vec![to])).collect()
    }

    fn transfer(
        &self,
        entry: &format::Operation,
        sources: Vec<Operand>,
        destinations: Vec<Operand>,
    ) -> Result<Transfer, String> {
        let slice = entry.tbg_info.unwrap_or(Slice { index: 0, count: 1 });
        if slice.index >= slice.count {
            return Err(format!("tb_id is {}; it must be below tbg_size, which is {}", slice.index, slice.count));
        }
        let transfer = Transfer { sources, destinations, slice };
        for &Operand { rank, buffer, index, size, .. } in transfer.operands() {
            // The first source's length counts for all.
            let end = index + size.max(transfer.sources[0].size);
            let chunks = self.tables.plan.chunks_in(rank, buffer);
            if end > chunks {
                return Err(format!("chunks {index}..{end} are outside rank {rank}'s {buffer}, which has {chunks}"));
            }
        }
        Ok(transfer)
    }

    fn operands(&self, field: &str, entries: &[Chunks], side: OperandList) -> Result<Vec<Operand>, String> {
        let count = entries.len();
        let least = side.first.len();
        if count < least || (count > least && side.rest.is_none()) {
            let bound = if side.rest.is_some() { "at least" } else { "exactly" };
            return Err(format!("{field} must list {bound} {least}, not {count}"));
        }
        let roles = side.first.iter().chain(side.rest.iter().cycle());
        let operand =
            |(index, (entry, &role))| self.operand(entry, role).map_err(|error| format!("{field} {index}: {error}"));
        entries.iter().zip(roles).enumerate().map(operand).collect()
    }

    fn operand(&self, entry: &Chunks, Role { remote, packets }: Role) -> Result<Operand, String> {
        let (rank, buffer) = match (remote, entry.local, entry.buffer_id) {
            (false, Some(buffer), None) => (self.tables.rank, buffer),
            (true, None, Some(id)) => {
                let id = *pick(&self.buffer_ids, id, "remote buffer", "the block")?;
                let remote = pick(&self.tables.gpu.remote_buffers, id, "remote buffer", "the rank")?;
                (remote.rank, remote.buffer)
            }
            (false, ..) => return Err("it must be local, with a type and no buffer_id".into()),
            (true, ..) => return Err("it must be remote, with a buffer_id and no type".into()),
        };
        if packets && buffer != Buffer::Scratch {
            return Err(format!("packets live in scratch memory, not in the {buffer}"));
        }
        if packets && !self.tables.plan.packets {
            return Err("packets need \"protocol\": \"LL\"".into());
        }
        Ok(Operand { rank, buffer, index: entry.index.into(), size: entry.size.into(), packets })
    }
}

fn identify(position: Position, entry: &format::Operation) -> Result<(Position, Meaning), String> {
    let unknown = || Position { name: "", ..position }.error(format!("there is no operation named {:?}", entry.name));
    let (name, meaning) = operations::look_up(&entry.name).ok_or_else(unknown)?;
    Ok((Position { name, ..position }, meaning))
}

fn required<'a, T>(field: &'a Option<T>, name: &str) -> Result<&'a T, String> {
    field.as_ref().ok_or_else(|| format!("{name} is missing"))
}

fn pick<'a, T>(list: &'a [T], id: usize, what: &str, owner: &str) -> Result<&'a T, String> {
    list.get(id).ok_or_else(|| format!("there is no {what} {id}: {owner} lists {}", list.len()))
}
