//! From one thread block's entry to its model.

use super::format::{self, ChannelType, Chunks, MAX_BARRIERS, MAX_OPERATIONS};
use super::model::{
    Action, Barrier, Block, Buffer, Counter, Operand, Operation, Position, Post, Slice, Stage, Transfer,
};
use super::operations::{self, Copies, FORWARDED, Meaning, OperandList, Place, Role};
use super::tables::{BlockTables, Channel, Tables, pick};
use crate::model::Reduce;
use itertools::Itertools;

impl Tables<'_> {
    pub fn block(&self, index: usize, entry: &format::Block) -> Result<Block, String> {
        let error = |message: String| format!("rank {}, block {index}: {message}", self.rank);
        if entry.id != index {
            return Err(error(format!("its id is {}; blocks must be listed in order from 0", entry.id)));
        }
        let count: usize = entry.ops.iter().map(|op| 1 + op.ops.as_ref().map_or(0, |nested| nested.len())).sum();
        if count > MAX_OPERATIONS {
            return Err(error(format!("it has {count} operations; the limit is {MAX_OPERATIONS}")));
        }
        let scope = BlockTables::new(self, entry);
        let position = |op| Position { rank: self.rank, block: index, index: op, nested: None, name: "" };
        let stages = entry.ops.iter().enumerate().map(|(op, entry)| scope.stage(position(op), entry));
        Ok(Block { stages: stages.collect::<Result<_, _>>()? })
    }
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
        if let Some(reduce) = entry.reduce_op.filter(|reduce| !reduce.is_in_own_kernels()) {
            return Err(position.error(format!("reduce_op is {reduce}; a plan has sum, min or max")));
        }
        let reduces = transfers.iter().any(|transfer| transfer.sources.len() > 1);
        Ok(Operation { position, action, reduce: reduces.then(|| entry.reduce_op.unwrap_or(Reduce::Sum)) })
    }

    fn action(&self, meaning: Meaning, entry: &format::Operation) -> Result<Action, String> {
        let inbound = |kind| self.counters(entry, kind, false);
        Ok(match meaning {
            Meaning::SyncBlock => Action::SyncBlock,
            Meaning::Barrier => Action::Barrier(self.barrier(entry)?),
            Meaning::Signal { relaxed } => {
                Action::Raise { counters: self.counters(entry, ChannelType::Memory, true)?, relaxed }
            }
            Meaning::Wait { relaxed } => Action::Await { counters: inbound(ChannelType::Memory)?, relaxed },
            Meaning::PortWait => Action::Await { counters: inbound(ChannelType::Port)?, relaxed: false },
            Meaning::Post { copies, signal, flush } => Action::Post(self.post(entry, copies, signal, flush)?),
            Meaning::Release => Action::Raise { counters: self.semaphores(entry)?, relaxed: false },
            Meaning::Acquire => Action::Await { counters: self.semaphores(entry)?, relaxed: false },
            Meaning::Pairs(source, destination) => Action::Move(self.pairs(entry, source, destination)?),
            Meaning::Combine(sources, destinations) => {
                Action::Move(vec![self.combination(entry, sources, destinations)?])
            }
            Meaning::Pipeline => return Err("a pipeline cannot hold another pipeline".into()),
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

    /// The counters of the operation's channels: those at the peers if it `sends`, and otherwise this rank's own.
    fn counters(&self, entry: &format::Operation, kind: ChannelType, sends: bool) -> Result<Vec<Counter>, String> {
        let rank = self.tables.rank;
        let counter = |&id| {
            let Channel { peer, ordinal } = self.channel(kind, id)?;
            let (from, to) = if sends { (rank, peer) } else { (peer, rank) };
            Ok(Counter::Channel { from, to, ordinal, port: kind == ChannelType::Port })
        };
        required(&entry.channel_ids, "channel_ids")?.iter().map(counter).collect()
    }

    fn post(&self, entry: &format::Operation, copies: Copies, signal: bool, flush: bool) -> Result<Post, String> {
        let channels = self.counters(entry, ChannelType::Port, true)?;
        let transfers = match copies {
            Copies::Nothing => Vec::new(),
            Copies::Pairs(source, destination) => self.pairs(entry, source, destination)?,
            Copies::Forwarded => {
                let all = self.combination(entry, FORWARDED.0, FORWARDED.1)?;
                all.destinations.iter().map(|&to| Transfer { destinations: vec![to], ..all.clone() }).collect()
            }
        };
        let peers = channels.iter().map(|channel| channel.home()).collect_vec();
        let receivers = transfers.iter().map(|transfer| transfer.destinations[0].rank).collect_vec();
        if !transfers.is_empty() && peers != receivers {
            return Err(format!("its channels go to ranks {peers:?}, but its destinations are on ranks {receivers:?}"));
        }
        Ok(Post { channels, transfers, signal, flush, awaits_packets: matches!(copies, Copies::Forwarded) })
    }

    fn combination(&self, entry: &format::Operation, from: OperandList, to: OperandList) -> Result<Transfer, String> {
        let sources = self.operands("src_buff", &entry.src_buff, from)?;
        let mut destinations = self.operands("dst_buff", &entry.dst_buff, to)?;
        let by_switch = to.first[0].place == Place::Group;
        // A switch also writes a rank's packets back to it. Where they came from, that changes nothing.
        destinations.retain(|to| !(by_switch && to.packets && *to == sources[0]));
        Ok(Transfer { by_switch, ..self.transfer(entry, sources, destinations)? })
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
        let transfer = Transfer { sources, destinations, slice, by_switch: false };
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
        entries.iter().zip(roles).enumerate().map(operand).flatten_ok().collect()
    }

    /// A switch channel stands for an operand on each of its ranks.
    fn operand(&self, entry: &Chunks, Role { place, packets }: Role) -> Result<Vec<Operand>, String> {
        let (ranks, buffer) = match (place, entry.local, entry.buffer_id, entry.switch_channel_id) {
            (Place::Local, Some(buffer), None, None) => (vec![self.tables.rank], buffer),
            (Place::Remote(kind), None, Some(id), None) => {
                self.remote_buffer(kind, id).map(|(rank, buffer)| (vec![rank], buffer))?
            }
            (Place::Group, None, None, Some(id)) => {
                self.switch_channel(id).map(|channel| (channel.ranks.to_vec(), channel.buffer))?
            }
            (Place::Local, ..) => return Err("it must be local, with a type and no buffer_id".into()),
            (Place::Remote(_), ..) => return Err("it must be remote, with a buffer_id and no type".into()),
            (Place::Group, ..) => return Err("it must have a switch_channel_id, and no type or buffer_id".into()),
        };
        if packets && buffer != Buffer::Scratch {
            return Err(format!("packets live in scratch memory, not in the {buffer}"));
        }
        if packets && !self.tables.plan.packets {
            return Err("packets need \"protocol\": \"LL\"".into());
        }
        let on = |rank| Operand { rank, buffer, index: entry.index.into(), size: entry.size.into(), packets };
        Ok(ranks.into_iter().map(on).collect())
    }
}

fn identify(position: Position, entry: &format::Operation) -> Result<(Position, Meaning), String> {
    let unknown = || Position { name: "", ..position }.error(format!("there is no operation named {:?}", entry.name));
    let (name, meaning) = operations::look_up(&entry.name, entry.channel_type).ok_or_else(unknown)?;
    let position = Position { name, ..position };
    Ok((position, meaning.map_err(|error| position.error(error))?))
}

fn required<'a, T>(field: &'a Option<T>, name: &str) -> Result<&'a T, String> {
    field.as_ref().ok_or_else(|| format!("{name} is missing"))
}
