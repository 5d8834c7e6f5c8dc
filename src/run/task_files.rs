//! The files that ranks write themselves. Each is emptied first, so that an earlier run's cannot pass for this one's.

use super::Claims;
use crate::collective::trace;
use crate::error::Error;
use crate::sampling::per_rank;
use crate::suite::{Case, TaskFile};
use itertools::Itertools;

/// Each file once, with the most ranks that any case has for it.
fn files(cases: &[Case]) -> Vec<(TaskFile<'_>, usize)> {
    let all = cases.iter().flat_map(|case| case.task.files().into_iter().map(|file| (file, case.slots.len())));
    all.into_grouping_map().max().into_iter().sorted().collect()
}

/// `own_rank` is this process's, where each process runs only one. Nothing is written unless all may be.
pub fn begin(cases: &[Case], own_rank: Option<usize>, claims: &mut Claims) -> Result<(), Error> {
    let files = files(cases);
    let mut claim = |&(file, ranks): &(TaskFile, usize)| match file {
        TaskFile::PerRank(folder) => {
            (0..ranks).try_for_each(|rank| claims.claim("--per-rank", &per_rank::path(folder, rank)))
        }
        TaskFile::Trace(path) => claims.claim("--trace", path),
    };
    files.iter().try_for_each(&mut claim).map_err(Error::Usage)?;

    let is_ours = |rank: &usize| own_rank.is_none_or(|own| own == *rank);
    let begin = |(file, ranks)| match file {
        TaskFile::PerRank(folder) => (0..ranks)
            .filter(is_ours)
            .try_for_each(|rank| per_rank::begin(folder, rank))
            .map(|()| per_rank::remove_stale(folder, ranks))
            .map_err(|error| format!("--per-rank: cannot write in {}: {error}", folder.display())),
        TaskFile::Trace(path) if is_ours(&0) => {
            trace::begin_file(path).map_err(|error| format!("--trace: cannot write {}: {error}", path.display()))
        }
        TaskFile::Trace(_) => Ok(()),
    };
    files.into_iter().try_for_each(begin).map_err(Error::Usage)
}
