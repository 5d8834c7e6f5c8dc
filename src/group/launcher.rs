//! A process's place in a job, from the variables that `torchrun`, `mpirun`, `srun` and Kubernetes set.

use crate::error::Error;
use std::collections::HashMap;

/// Bounded because rank 0 hears from every other rank at each step.
pub const MAX_RANKS: usize = 16_384;
pub(super) const POD_INDEX: &str = "JOB_COMPLETION_INDEX";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Launcher {
    Torchrun,
    OpenMpi,
    /// Of MPICH and Intel MPI.
    Hydra,
    Slurm,
    Kubernetes,
}

/// Rank, size, rank on this node, and size on this node; empty where the launcher has none. The innermost launcher
/// comes first, since `torchrun` and `mpirun` are often started by Slurm or in a pod.
const VARIABLES: [(Launcher, [&str; 4]); 6] = [
    (Launcher::Torchrun, ["RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"]),
    (
        Launcher::OpenMpi,
        ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"],
    ),
    (Launcher::Hydra, ["PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"]),
    (Launcher::Slurm, ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"]),
    // A batch script has these too, so they say nothing about other tasks on the node.
    (Launcher::Slurm, ["SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", ""]),
    // Kubernetes does not tell a pod how many there are, so the manifest must.
    (Launcher::Kubernetes, [POD_INDEX, "WORLD_SIZE", "", ""]),
];

pub(super) type Variables = HashMap<String, String>;

pub(super) fn own_variables() -> Variables {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}

/// This process's place in a launcher's job.
#[derive(Clone, Debug, PartialEq)]
pub struct Launched {
    pub rank: usize,
    pub ranks: usize,
    pub local_rank: usize,
    /// Whether the launcher started another task on this node.
    pub shares_node: bool,
    /// Whether this may be a Slurm batch script, which has the variables of a first task though no other was started.
    pub is_batch_script: bool,
    /// Whether the launcher says that all tasks are on this node.
    pub(super) is_one_node: bool,
    pub(super) launcher: Launcher,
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

/// Enroot's PyTorch hook sets `torchrun`'s variables, for a job of one rank, in every task that another launcher
/// starts.
pub(super) fn has_placeholders(variables: &Variables) -> bool {
    variables.get("WORLD_SIZE").is_some_and(|size| size.trim() == "1") && !variables.contains_key("TORCHELASTIC_RUN_ID")
}

impl Launched {
    /// `None` where no launcher started this process.
    pub fn detect() -> Result<Option<Self>, Error> {
        Self::read(&own_variables())
    }

    /// The place of a process that was told to join a job.
    pub fn in_job() -> Result<Self, Error> {
        Self::detect()?.filter(|launched| launched.ranks > 1).ok_or_else(|| {
            let advice = match std::env::var_os(POD_INDEX) {
                Some(_) => "set WORLD_SIZE to the Job's completions",
                None => "without a launcher, set RANK, WORLD_SIZE and LOCAL_RANK",
            };
            Error::Usage(format!("a joined job needs at least two ranks from srun, mpirun or torchrun\ntry: {advice}"))
        })
    }

    pub(super) fn read(variables: &Variables) -> Result<Option<Self>, Error> {
        let variable = |name: &str| variables.get(name).cloned();
        let is_set = |(_, names): &&(Launcher, [&str; 4])| {
            names[..3].iter().all(|name| name.is_empty() || variables.contains_key(*name))
        };
        let is_placeholder =
            |(_, names): &&(Launcher, [&str; 4])| names[1] == "WORLD_SIZE" && has_placeholders(variables);
        let innermost = VARIABLES.iter().filter(is_set).min_by_key(is_placeholder);
        let Some(&(launcher, [rank, ranks, local_rank, local_ranks])) = innermost else { return Ok(None) };
        let number = |name: &str, limit: usize| {
            let text = variable(name).unwrap_or_default();
            let parsed = text.trim().parse().ok().filter(|&number| number < limit);
            parsed.ok_or_else(|| Error::Usage(format!("the launcher's {name}={text:?} is not a number below {limit}")))
        };
        let is_batch_script = ranks == "SLURM_NTASKS" && !variables.contains_key("SLURM_STEP_ID");
        let ranks = number(ranks, MAX_RANKS + 1)?;
        let rank = number(rank, ranks)?;
        let local_rank = if local_rank.is_empty() { 0 } else { number(local_rank, ranks)? };
        let node = if local_ranks.starts_with("SLURM") { number("SLURM_NODEID", ranks).unwrap_or(0) } else { 0 };
        let local_ranks = variable(local_ranks).and_then(|counts| tasks_on_node(&counts, node));
        Ok(Some(Self {
            rank,
            ranks,
            local_rank,
            shares_node: local_rank > 0 || local_ranks > Some(1),
            is_batch_script,
            is_one_node: local_ranks == Some(ranks),
            launcher,
        }))
    }
}

/// Refuses to be one of several separate runs on a node, since they would disturb each other.
pub fn refuse_shared_node() -> Result<(), Error> {
    if Launched::detect()?.is_some_and(|place| place.shares_node) {
        let advice = "try: start one task on each node, or make them one job with --join";
        return Err(Error::Usage(format!("several tasks on this node would disturb each other's figures\n{advice}")));
    }
    Ok(())
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// From `A=1 B=2`.
    pub fn parse(variables: &str) -> Variables {
        variables
            .split(' ')
            .filter_map(|pair| pair.split_once('='))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    fn read(variables: &str) -> Result<Option<(usize, usize, usize, bool)>, Error> {
        Ok(Launched::read(&parse(variables))?
            .map(|place| (place.rank, place.ranks, place.local_rank, place.shares_node)))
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
        let hydra = "PMI_RANK=5 PMI_SIZE=8 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=4";
        assert_eq!(read(&format!("{slurm} {hydra}")), Ok(Some((5, 8, 1, true))));
        let mpi = "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_RANK=1";
        assert_eq!(read(&format!("{mpi} RANK=0 WORLD_SIZE=1 LOCAL_RANK=0")), Ok(Some((3, 4, 1, true))));
    }

    #[test]
    fn a_pod_is_a_rank_once_it_is_told_the_size_of_its_job() {
        assert_eq!(read("JOB_COMPLETION_INDEX=3"), Ok(None));
        assert_eq!(read("JOB_COMPLETION_INDEX=3 WORLD_SIZE=4"), Ok(Some((3, 4, 0, false))));
        assert_eq!(read("JOB_COMPLETION_INDEX=1 WORLD_SIZE=16 RANK=9 LOCAL_RANK=1"), Ok(Some((9, 16, 1, true))));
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
