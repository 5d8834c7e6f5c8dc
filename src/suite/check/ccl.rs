//! `check --ccl`: whether the installed NCCL or RCCL behaves as programs expect.

use crate::collective::ccl_check::{CclChecker, timed_size};
use crate::error::{Error, Outcome};
use crate::model::{CaseKey, CclCheck, CclCheckSpec, Figures, KeyTemplate, Memory, Route, Row, Spec, Status};
use crate::rank::{Rank, Rows};
use crate::select::{Routed, Selection};
use crate::suite::{Case, Measure, Request, Task, TaskFile};
use clap::Args;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use strum::VariantArray;

#[derive(Args, Clone, Debug, Default)]
pub struct CclOptions {
    /// Check that the installed NCCL or RCCL behaves as documented, instead of checking the links
    #[arg(long)]
    pub ccl: bool,

    /// With --ccl, where the library's buffers live [default: device]
    #[arg(long, requires = "ccl")]
    pub memory: Option<Memory>,

    /// With --ccl, write each rank's timed calls to DIR/rankN.csv
    #[arg(long, value_name = "DIR", requires = "ccl")]
    pub per_rank: Option<PathBuf>,
}

impl Request for CclOptions {
    fn cases(&self, selection: &Selection) -> Result<Vec<Case>, Error> {
        if selection.ranks.is_empty() {
            return Ok(Vec::new());
        }
        let task = CclChecks { memory: self.memory.unwrap_or(Memory::Device), per_rank: self.per_rank.clone() };
        Ok(vec![Case::by_library(&Routed::apart(&selection.ranks, Route::Peer), Task::CclCheck(task))])
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CclChecks {
    memory: Memory,
    per_rank: Option<PathBuf>,
}

impl CclChecks {
    fn key(&self, template: &KeyTemplate, check: CclCheck) -> CaseKey {
        template.key(Spec::CclCheck(CclCheckSpec { check, memory: Some(self.memory) }), timed_size(check))
    }
}

impl Measure for CclChecks {
    fn keys(&self, template: &KeyTemplate) -> Vec<CaseKey> {
        CclCheck::VARIANTS.iter().map(|&check| self.key(template, check)).collect()
    }

    fn run(&self, rank: &Rank, rows: &Rows) -> Outcome {
        let mut checker = CclChecker::new(rank, self.memory, self.per_rank.as_deref())?;
        for &check in CclCheck::VARIANTS {
            rows.deliver(run_on_all_ranks(rank, &mut checker, check, self.key(rows.template, check))?);
        }
        checker.close()
    }

    fn files(&self) -> Vec<TaskFile<'_>> {
        self.per_rank.as_deref().map(TaskFile::PerRank).into_iter().collect()
    }

    fn judges_path(&self) -> bool {
        false
    }
}

/// A check passes only if it passed on every rank.
fn run_on_all_ranks(rank: &Rank, checker: &mut CclChecker, check: CclCheck, key: CaseKey) -> Outcome<Row> {
    // Any check may be the first to need a connection, which takes long.
    let own = rank.slow_step(&format!("test {check}"), || checker.test(check, &key))?;
    let observations = rank.group.all_gather(&own)?;
    let faults = observations.iter().enumerate().filter_map(|(index, seen)| Some((index, seen.as_ref().err()?)));
    let title = checker.title();
    let mut row = match faults.min_by_key(|(_, fault)| !fault.status.is_failure()) {
        Some((index, fault)) if fault.status.is_failure() => {
            Row::failed(key, fault.clone().during(rank.group.name(index)))
        }
        // An older library lacks the call, which is no failure.
        Some((_, fault)) => {
            Row { optional: fault.status == Status::Unsupported, ..Row::failed(key, fault.clone().during(&title)) }
        }
        None => {
            let verified = checker.verified_bytes > 0;
            let mut row = Row::new(key, Ok(Figures { verified, ..Figures::default() }));
            row.details.note = observations[0].clone().ok();
            row.details.bytes_verified = verified.then_some(checker.verified_bytes * rank.count() as u64);
            row
        }
    };
    row.details.algorithm = Some(title);
    Ok(row)
}
