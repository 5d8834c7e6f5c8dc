//! A process's place in a job, from the variables that `torchrun`, `mpirun` and `srun` set.

use crate::error::Error;

/// Rank 0 reads a file from every other rank at each step.
const MAX_RANKS: usize = 16_384;

/// Rank, size, rank on this node, and size on this node. The innermost launcher comes first, since `torchrun` and
/// `mpirun` are often started by Slurm.
const VARIABLES: [[&str; 4]; 5] = [
    ["RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"],
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"],
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"],
    // A batch script has these too, so they say nothing about other tasks on the node.
    ["SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", ""],
];

#[derive(Clone, Debug, PartialEq)]
pub struct Launched {
    pub rank: usize,
    pub ranks: usize,
    pub local_rank: usize,
    /// Whether the launcher started another task on this node.
    pub shares_node: bool,
    is_one_node: bool,
}

/// A plain count, or this node's in Slurm's list for all, such as `2(x3),1`.
fn tasks_on_node(counts: &str, node: usize) -> Option<usize> {
    let mut nodes_before = 0;
    counts.split(',').find_map(|item| {
        let (tasks, nodes) = item.trim_end_matches(')').split_once("(x").unwrap_or((item, "1"));
        nodes_before += nodes.parse::<u32>().ok()? as usize;
        (node < nodes_before).then(|| tasks.parse().ok())?
    })
}

impl Launched {
    /// `None` where no launcher started this process.
    pub fn detect() -> Result<Option<Self>, Error> {
        Self::read(|name| std::env::var(name).ok())
    }

    /// A name for the job, if all its ranks are on this node.
    pub(super) fn job_on_this_node(&self) -> Option<String> {
        let names = ["PMIX_NAMESPACE", "MASTER_PORT", "SLURM_JOB_ID", "SLURM_STEP_ID"];
        let name: String = names.iter().filter_map(|name| std::env::var(name).ok()).collect();
        self.is_one_node.then(|| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
    }

    fn read(variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, Error> {
        let is_set = |names: &&[&str; 4]| names[..3].iter().all(|name| variable(name).is_some());
        // Enroot's PyTorch hook sets RANK=0 and WORLD_SIZE=1 in every task that another launcher starts.
        let is_alone = |names: &&[&str; 4]| variable(names[1]).is_some_and(|size| size.trim() == "1");
        let is_placeholder =
            |names: &&[&str; 4]| names[0] == "RANK" && is_alone(names) && variable("TORCHELASTIC_RUN_ID").is_none();
        let innermost = VARIABLES.iter().filter(is_set).min_by_key(is_placeholder);
        let Some(&[rank, ranks, local_rank, local_ranks]) = innermost else { return Ok(None) };
        let number = |name: &str, limit: usize| {
            let text = variable(name).unwrap_or_default();
            let parsed = text.trim().parse().ok().filter(|&number| number < limit);
            parsed.ok_or_else(|| Error::Usage(format!("the launcher's {name}={text:?} is not a number below {limit}")))
        };
        let ranks = number(ranks, MAX_RANKS + 1)?;
        let rank = number(rank, ranks)?;
        let local_rank = number(local_rank, ranks)?;
        let node = if local_ranks.starts_with("SLURM") { number("SLURM_NODEID", ranks).unwrap_or(0) } else { 0 };
        let local_ranks = variable(local_ranks).and_then(|counts| tasks_on_node(&counts, node));
        Ok(Some(Self {
            rank,
            ranks,
            local_rank,
            shares_node: local_rank > 0 || local_ranks > Some(1),
            is_one_node: local_ranks == Some(ranks),
        }))
    }
}

/// Separate runs on one node would disturb each other.
pub fn refuse_shared_node() -> Result<(), Error> {
    if Launched::detect()?.is_some_and(|place| place.shares_node) {
        let advice = "try: start one task on each node, or give sweep or check --ccl a shared directory with --join";
        return Err(Error::Usage(format!("several tasks on this node would disturb each other's figures\n{advice}")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &str) -> Result<Option<(usize, usize, usize, bool)>, Error> {
        let find = |name: &str| {
            variables.split(' ').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).map(String::from)
        };
        Ok(Launched::read(find)?.map(|place| (place.rank, place.ranks, place.local_rank, place.shares_node)))
    }

    #[test]
    fn the_innermost_launcher_decides() {
        let slurm = "SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_LOCALID=0";
        assert_eq!(read(slurm), Ok(Some((1, 2, 0, false))));
        assert_eq!(
            read(&format!("{slurm} RANK=8 WORLD_SIZE=16 LOCAL_RANK=0 LOCAL_WORLD_SIZE=8")),
            Ok(Some((8, 16, 0, true)))
        );
        assert_eq!(read("RANK=0 WORLD_SIZE=4"), Ok(None));
        let mpi = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_RANK=1";
        assert_eq!(read(&format!("{mpi} RANK=0 WORLD_SIZE=1 LOCAL_RANK=0")), Ok(Some((3, 4, 1, true))));
    }

    #[test]
    fn slurm_counts_tasks_for_each_node() {
        let on = |node| {
            format!(
                "SLURM_PROCID=6 SLURM_STEP_NUM_TASKS=7 SLURM_LOCALID=0 SLURM_STEP_TASKS_PER_NODE=2(x3),1 SLURM_NODEID={node}"
            )
        };
        assert_eq!((read(&on(2)), read(&on(3))), (Ok(Some((6, 7, 0, true))), Ok(Some((6, 7, 0, false)))));
    }

    #[test]
    fn a_rank_outside_the_job_is_refused() {
        assert!(
            matches!(read("RANK=2 WORLD_SIZE=2 LOCAL_RANK=0"), Err(Error::Usage(message)) if message.contains("RANK"))
        );
    }
}
