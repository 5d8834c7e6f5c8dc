//! The files that ranks write themselves. Each is emptied first, so that an earlier run's cannot pass for this one's.

use crate::collective::plan::begin_trace;
use crate::error::Error;
use crate::sampling::per_rank;
use crate::suite::{Case, TaskFile};

/// `own_rank` is this process's, where each process runs only one.
pub fn begin(cases: &[Case], own_rank: Option<usize>) -> Result<(), Error> {
    let is_ours = |rank: &usize| own_rank.is_none_or(|own| own == *rank);
    for case in cases {
        for file in case.task.files() {
            let begun = match file {
                TaskFile::PerRank(folder) => (0..case.slots.len())
                    .filter(is_ours)
                    .try_for_each(|rank| per_rank::begin(folder, rank))
                    .map_err(|error| format!("--per-rank: cannot write in {}: {error}", folder.display())),
                TaskFile::Trace(path) if is_ours(&0) => {
                    begin_trace(path).map_err(|error| format!("--trace: cannot write {}: {error}", path.display()))
                }
                TaskFile::Trace(_) => Ok(()),
            };
            begun.map_err(Error::Usage)?;
        }
    }
    Ok(())
}
