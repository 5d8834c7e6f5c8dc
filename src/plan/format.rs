//! A plan as its file spells it, with the format's limits on the length of each list.

use super::model::{Buffer, Pipeline, Slice};
use crate::model::Reduce;
use serde::Deserialize;
use serde::de::{Deserializer, Error, SeqAccess, Visitor};
use serde_path_to_error::{Path, Segment};
use std::fmt;
use std::ops::Deref;

pub const MAX_RANKS: usize = 16;
pub const MAX_BLOCKS: usize = 1024;
/// Per block, counting a pipeline and each operation in it.
pub const MAX_OPERATIONS: usize = 64;
pub const MAX_OPERANDS: usize = 10;
pub const MAX_BARRIERS: u32 = 16;

#[derive(Deserialize)]
#[serde(expecting = "a plan")]
pub struct File {
    pub name: String,
    pub collective: String,
    pub protocol: String,
    pub inplace: bool,
    pub gpus: AtMost<RankEntry, MAX_RANKS>,
    pub num_threads_per_block: Option<u32>,
    pub buffer_alignment: Option<u32>,
    #[serde(default)]
    pub use_double_scratch_buffer: bool,
    #[serde(default)]
    pub reuse_resources: bool,
    #[serde(default)]
    pub min_message_size: u64,
    pub max_message_size: Option<u64>,
}

#[derive(Deserialize)]
#[serde(expecting = "a rank")]
pub struct RankEntry {
    pub id: usize,
    pub input_chunks: u32,
    pub output_chunks: u32,
    pub scratch_chunks: u32,
    #[serde(default)]
    pub channels: Vec<Channels>,
    #[serde(default)]
    pub remote_buffers: Vec<RemoteBuffer>,
    #[serde(default)]
    pub semaphores: Vec<Semaphore>,
    pub threadblocks: AtMost<Block, MAX_BLOCKS>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ChannelType {
    Memory,
    Port,
    Switch,
    None,
}

#[derive(Deserialize)]
pub struct Channels {
    pub channel_type: ChannelType,
    #[serde(default)]
    pub connected_to: Vec<usize>,
    /// Of switch channels, of which each rank group is one.
    #[serde(alias = "buff")]
    pub buffer_type: Option<Buffer>,
    #[serde(default)]
    pub rank_groups: Vec<RankGroup>,
}

#[derive(Deserialize)]
pub struct RankGroup {
    pub ranks: AtMost<usize, MAX_RANKS>,
}

#[derive(Deserialize)]
pub struct RemoteBuffer {
    pub rank: usize,
    #[serde(rename = "type")]
    pub buffer: Buffer,
}

#[derive(Deserialize)]
pub struct Semaphore {
    pub init_value: u32,
}

#[derive(Deserialize)]
#[serde(expecting = "a thread block")]
pub struct Block {
    pub id: usize,
    pub ops: AtMost<Operation, MAX_OPERATIONS>,
    #[serde(default)]
    pub channels: Vec<BlockChannels>,
    #[serde(default)]
    pub remote_buffer_refs: Vec<BlockBuffers>,
}

#[derive(Deserialize)]
pub struct BlockChannels {
    pub channel_type: ChannelType,
    pub channel_ids: AtMost<usize, 16>,
}

#[derive(Deserialize)]
pub struct BlockBuffers {
    pub access_channel_type: ChannelType,
    pub remote_buffer_ids: AtMost<usize, 16>,
}

#[derive(Deserialize)]
#[serde(expecting = "an operation")]
pub struct Operation {
    pub name: String,
    #[serde(default)]
    pub src_buff: AtMost<Chunks, MAX_OPERANDS>,
    #[serde(default)]
    pub dst_buff: AtMost<Chunks, MAX_OPERANDS>,
    pub channel_type: Option<ChannelType>,
    pub channel_ids: Option<AtMost<usize, 8>>,
    pub semaphore_ids: Option<AtMost<usize, 16>>,
    pub tbg_info: Option<Slice>,
    pub barrier_id: Option<u32>,
    pub num_threadblocks: Option<u32>,
    pub reduce_op: Option<Reduce>,
    pub iter_context: Option<Pipeline>,
    pub ops: Option<AtMost<Operation, MAX_OPERATIONS>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a buffer reference")]
pub struct Chunks {
    pub index: u32,
    pub size: u32,
    #[serde(rename = "type")]
    pub local: Option<Buffer>,
    pub buffer_id: Option<usize>,
    pub switch_channel_id: Option<usize>,
}

pub fn parse(text: &str) -> Result<File, String> {
    let mut json = serde_json::Deserializer::from_str(text);
    let file = serde_path_to_error::deserialize(&mut json).map_err(|error| {
        if text.contains("\"inputChunks\"") {
            return "this is the old camelCase format of MSCCL++ 0.7 and earlier; generate the plan again with 0.8 or later"
                .into();
        }
        format!("{}{}", describe(error.path()), error.inner().to_string().replace(char::is_control, " "))
    })?;
    json.end().map_err(|error| error.to_string())?;
    Ok(file)
}

/// `gpus[0].threadblocks[1].ops[2].name` as `rank 0, block 1, operation 2, name: `.
fn describe(path: &Path) -> String {
    const LONGEST: usize = 12;
    let mut words = String::new();
    for segment in path.iter().take(LONGEST) {
        words += &match segment {
            Segment::Seq { index } => format!(" {index}"),
            Segment::Map { key } => match key.as_str() {
                "gpus" => ", rank".into(),
                "threadblocks" => ", block".into(),
                "ops" => ", operation".into(),
                key => format!(", {}", key.escape_debug()),
            },
            Segment::Enum { .. } | Segment::Unknown => continue,
        };
    }
    words.strip_prefix(", ").map_or(String::new(), |words| format!("{words}: "))
}

/// A list that is refused as soon as it has more than `N` entries, before the rest costs any memory.
pub struct AtMost<T, const N: usize>(Vec<T>);

impl<T, const N: usize> Default for AtMost<T, N> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T, const N: usize> Deref for AtMost<T, N> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>, const N: usize> Deserialize<'de> for AtMost<T, N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

impl<'de, T: Deserialize<'de>, const N: usize> Visitor<'de> for AtMost<T, N> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some(entry) = entries.next_element()? {
            if self.0.len() == N {
                return Err(A::Error::custom(format!("more than the limit of {N} entries")));
            }
            self.0.push(entry);
        }
        Ok(self)
    }
}
