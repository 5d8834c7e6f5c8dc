//! What the ids in an operation refer to. An id indexes the block's list, whose entries index the rank's.

use super::format::{self, ChannelType, RankEntry};
use super::model::{Buffer, Plan};
use itertools::Itertools;

/// A memory or port channel, by its peer and by how many channels of its type to that peer come before it.
#[derive(Clone, Copy)]
pub struct Channel {
    pub peer: usize,
    pub ordinal: usize,
}

#[derive(Clone, Copy)]
pub struct SwitchChannel<'a> {
    pub buffer: Buffer,
    pub ranks: &'a [usize],
}

/// One rank's lists.
pub struct Tables<'a> {
    pub plan: &'a Plan,
    pub rank: usize,
    pub gpu: &'a RankEntry,
    memory_channels: Vec<Channel>,
    port_channels: Vec<Channel>,
    switch_channels: Vec<SwitchChannel<'a>>,
}

impl<'a> Tables<'a> {
    pub fn new(plan: &'a Plan, rank: usize, gpu: &'a RankEntry) -> Result<Self, String> {
        if gpu.id != rank {
            return Err(format!("its id is {}; ranks must be listed in order from 0", gpu.id));
        }
        let ranks = plan.rank_count();
        if let Some(remote) = gpu.remote_buffers.iter().find(|remote| remote.rank >= ranks) {
            return Err(format!("a remote buffer is on rank {} of {ranks}", remote.rank));
        }
        Ok(Self {
            plan,
            rank,
            gpu,
            memory_channels: channels(gpu, ChannelType::Memory, ranks)?,
            port_channels: channels(gpu, ChannelType::Port, ranks)?,
            switch_channels: switch_channels(gpu, ranks)?,
        })
    }
}

fn channels(gpu: &RankEntry, kind: ChannelType, ranks: usize) -> Result<Vec<Channel>, String> {
    let mut counts = vec![0; ranks];
    let channel = |&peer: &usize| {
        let count = counts.get_mut(peer).ok_or_else(|| format!("a channel goes to rank {peer} of {ranks}"))?;
        *count += 1;
        Ok(Channel { peer, ordinal: *count - 1 })
    };
    gpu.channels
        .iter()
        .filter(|list| list.channel_type == kind)
        .flat_map(|list| &list.connected_to)
        .map(channel)
        .collect()
}

fn switch_channels(gpu: &RankEntry, rank_count: usize) -> Result<Vec<SwitchChannel<'_>>, String> {
    let mut channels = Vec::new();
    for list in gpu.channels.iter().filter(|list| list.channel_type == ChannelType::Switch) {
        let buffer = list.buffer_type.ok_or("a switch channel has no buffer_type")?;
        for ranks in list.rank_groups.iter().map(|group| &group.ranks[..]) {
            if !ranks.iter().all_unique() || ranks.iter().any(|&rank| rank >= rank_count) {
                return Err(format!(
                    "a switch channel joins ranks {ranks:?}; they must differ and be below {rank_count}"
                ));
            }
            channels.push(SwitchChannel { buffer, ranks });
        }
    }
    Ok(channels)
}

/// One block's lists, with its rank's.
pub struct BlockTables<'a> {
    pub tables: &'a Tables<'a>,
    channel_ids: Vec<(ChannelType, Vec<usize>)>,
    buffer_ids: Vec<(ChannelType, Vec<usize>)>,
}

impl<'a> BlockTables<'a> {
    pub fn new(tables: &'a Tables<'a>, entry: &format::Block) -> Self {
        let kinds = [ChannelType::Memory, ChannelType::Port, ChannelType::Switch];
        let channels = |kind| {
            let lists = entry.channels.iter().filter(|list| list.channel_type == kind);
            (kind, lists.flat_map(|list| list.channel_ids.iter().copied()).collect())
        };
        let buffers = |kind| {
            let lists = entry.remote_buffer_refs.iter().filter(|list| list.access_channel_type == kind);
            (kind, lists.flat_map(|list| list.remote_buffer_ids.iter().copied()).collect())
        };
        Self { tables, channel_ids: kinds.map(channels).into(), buffer_ids: kinds.map(buffers).into() }
    }

    pub fn channel(&self, kind: ChannelType, id: usize) -> Result<Channel, String> {
        let Tables { memory_channels, port_channels, .. } = self.tables;
        let (of_rank, what) =
            if kind == ChannelType::Port { (port_channels, "port channel") } else { (memory_channels, "channel") };
        pick_twice(&self.channel_ids, kind, of_rank, id, what).copied()
    }

    pub fn switch_channel(&self, id: usize) -> Result<SwitchChannel<'a>, String> {
        let Tables { switch_channels, rank, .. } = self.tables;
        let channel = *pick_twice(&self.channel_ids, ChannelType::Switch, switch_channels, id, "switch channel")?;
        if !channel.ranks.contains(rank) {
            return Err(format!("switch channel {id} joins ranks {:?}, and not this one", channel.ranks));
        }
        Ok(channel)
    }

    /// Its rank, and which of that rank's buffers it is.
    pub fn remote_buffer(&self, kind: ChannelType, id: usize) -> Result<(usize, Buffer), String> {
        let what = if kind == ChannelType::Port { "remote buffer for ports" } else { "remote buffer" };
        let remote = pick_twice(&self.buffer_ids, kind, &self.tables.gpu.remote_buffers, id, what)?;
        Ok((remote.rank, remote.buffer))
    }
}

fn pick_twice<'a, T>(
    of_block: &[(ChannelType, Vec<usize>)],
    kind: ChannelType,
    of_rank: &'a [T],
    id: usize,
    what: &str,
) -> Result<&'a T, String> {
    let ids = of_block.iter().find(|list| list.0 == kind).map_or(&[][..], |list| &list.1);
    pick(of_rank, *pick(ids, id, what, "the block")?, what, "the rank")
}

pub fn pick<'a, T>(list: &'a [T], id: usize, what: &str, owner: &str) -> Result<&'a T, String> {
    list.get(id).ok_or_else(|| format!("there is no {what} {id}: {owner} lists {}", list.len()))
}
