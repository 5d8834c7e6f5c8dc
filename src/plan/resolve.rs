//! From a plan's file to its model: the settings, the chunk counts, and each rank's tables.

use super::format::{File, RankEntry};
use super::model::{Block, Buffer, Plan, Rank};
use super::tables::Tables;
use crate::model::{Op, Reduce};

const MAX_CHUNKS: u32 = 1 << 20;
const MAX_ALIGNMENT: u32 = 1 << 20;
const MAX_THREADS: u32 = 1024;

pub fn resolve(file: &File) -> Result<Plan, String> {
    let mut plan = outline(file)?;
    plan.chunks = chunk_count(file, &plan)?;
    for (rank, gpu) in file.gpus.iter().enumerate() {
        let tables = Tables::new(&plan, rank, gpu).map_err(|error| format!("rank {rank}: {error}"))?;
        let blocks = gpu.threadblocks.iter().enumerate().map(|(index, block)| tables.block(index, block));
        plan.ranks[rank].blocks = blocks.collect::<Result<_, _>>()?;
        if gpu.threadblocks.is_empty() {
            // A launch needs a block.
            plan.ranks[rank].blocks.push(Block { stages: Vec::new() });
        }
    }
    plan.reduce = reduction(&plan)?;
    Ok(plan)
}

/// The plan without its blocks.
fn outline(file: &File) -> Result<Plan, String> {
    let threads = file.num_threads_per_block.unwrap_or(MAX_THREADS);
    if !(1..=MAX_THREADS).contains(&threads) {
        return Err(format!("num_threads_per_block is {threads}; it must be from 1 to {MAX_THREADS}"));
    }
    let alignment = file.buffer_alignment.unwrap_or(16);
    if !(4..=MAX_ALIGNMENT).contains(&alignment) || !alignment.is_multiple_of(4) {
        return Err(format!("buffer_alignment is {alignment}; it must be a multiple of 4, up to {MAX_ALIGNMENT}"));
    }
    if file.gpus.len() < 2 {
        return Err(format!("a collective needs at least 2 ranks, and gpus lists {}", file.gpus.len()));
    }
    let rank = |gpu: &RankEntry| Rank { scratch_chunks: gpu.scratch_chunks.into(), blocks: Vec::new() };
    Ok(Plan {
        name: file.name.replace(char::is_control, " "),
        op: collective(&file.collective)?,
        reduce: None,
        in_place: file.inplace,
        packets: file.protocol == "LL",
        threads,
        alignment: alignment.into(),
        double_scratch: file.use_double_scratch_buffer,
        reuse_scratch: file.reuse_resources,
        sizes: file.min_message_size..=file.max_message_size.unwrap_or(u64::MAX),
        chunks: 0,
        ranks: file.gpus.iter().map(rank).collect(),
    })
}

fn collective(name: &str) -> Result<Op, String> {
    match name {
        "allreduce" => Ok(Op::Allreduce),
        "allgather" => Ok(Op::Allgather),
        "reducescatter" => Ok(Op::ReduceScatter),
        "alltoall" => Ok(Op::Alltoall),
        "sendrecv" => Ok(Op::Sendrecv),
        _ => Err(format!(
            "the collective {name:?} has no definition to verify against; \
             it must be allreduce, allgather, reducescatter, alltoall or sendrecv"
        )),
    }
}

/// The chunks in the larger of input and output. Every count that is not 0 must imply the same.
fn chunk_count(file: &File, plan: &Plan) -> Result<u64, String> {
    let mut agreed = None;
    for (rank, gpu) in file.gpus.iter().enumerate() {
        if gpu.input_chunks.max(gpu.output_chunks).max(gpu.scratch_chunks) > MAX_CHUNKS {
            return Err(format!("rank {rank}: a buffer has more than the limit of {MAX_CHUNKS} chunks"));
        }
        for (buffer, count) in [(Buffer::Input, gpu.input_chunks), (Buffer::Output, gpu.output_chunks)] {
            let implied = u64::from(count) * plan.divisor(buffer);
            if count == 0 {
                continue;
            }
            let (chunks, by_rank, by_buffer, by_count) = *agreed.get_or_insert((implied, rank, buffer, count));
            if implied != chunks {
                return Err(format!(
                    "rank {rank}: {buffer}_chunks is {count} and rank {by_rank}'s {by_buffer}_chunks is {by_count}, \
                     which makes chunks of different sizes in this {} of {} ranks",
                    plan.op,
                    plan.rank_count()
                ));
            }
        }
    }
    agreed.map(|(chunks, ..)| chunks).ok_or("input_chunks and output_chunks are both 0".into())
}

/// The one `reduce_op` that all reductions share.
fn reduction(plan: &Plan) -> Result<Option<Reduce>, String> {
    let mut reductions = plan.operations().filter_map(|operation| Some((operation.position, operation.reduce?)));
    let Some((first, reduce)) = reductions.next() else { return Ok(None) };
    match reductions.find(|&(_, other)| other != reduce) {
        Some((position, other)) => Err(position.error(format!("reduce_op is {other}, but it is {reduce} at {first}"))),
        None => Ok(Some(reduce)),
    }
}
