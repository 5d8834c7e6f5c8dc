//! `check --ccl`: whether the installed NCCL or RCCL behaves as programs expect.

mod trial;

use crate::error::Outcome;
use crate::model::{Measurement, Memory, Status};
use crate::rank::Rank;
use crate::rank::Rows;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use strum::VariantArray;
use trial::{LARGE, Trial};

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum CclCheck {
    UnmatchedGroupEnd,
    NestedGroups,
    GroupOverTwoStreams,
    NoAsyncError,
    ReturnsBeforeDone,
    InvalidRoot,
    NonBlocking,
    RegisteredAllreduce,
    RegisteredAllgather,
}

impl CclCheck {
    /// Of the collective whose time it logs.
    pub fn size(self) -> Option<u64> {
        (self == Self::ReturnsBeforeDone).then_some(LARGE)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contract {
    pub memory: Memory,
    pub per_rank: Option<PathBuf>,
}

impl Contract {
    /// One row for each check, in their order.
    pub fn run(&self, rank: &Rank, rows: &mut Rows) -> Outcome {
        let mut trial = Trial::new(rank, self)?;
        for &check in CclCheck::VARIANTS {
            rows.fill(|row| judge(rank, &mut trial, check, row))?;
        }
        trial.close()
    }
}

/// A check passes only if it passed on every rank.
fn judge(rank: &Rank, trial: &mut Trial, check: CclCheck, row: Measurement) -> Outcome<Measurement> {
    // Any of them may be the first to need a connection.
    let observation = rank.slow_step(&format!("test {check}"), || trial.test(check, &row))?;
    let observations = rank.group.all_gather(&observation)?;
    let broken =
        observations.iter().enumerate().filter_map(|(index, observation)| Some((index, observation.as_ref().err()?)));
    let title = trial.title()?;
    let mut row = match broken.min_by_key(|(_, fault)| !fault.status.is_failure()) {
        Some((index, fault)) if fault.status.is_failure() => fault.clone().during(rank.group.name(index)).fail_row(row),
        // An older library lacks the call, which is no failure.
        Some((_, fault)) => {
            Measurement { optional: fault.status == Status::Unsupported, ..fault.clone().during(&title).fail_row(row) }
        }
        None => {
            let mut row = Measurement { verified: trial.verified_bytes > 0, ..row };
            row.details.note = observations[0].clone().ok();
            row.details.bytes_verified = row.verified.then_some(trial.verified_bytes * rank.count() as u64);
            row
        }
    };
    row.details.algorithm = Some(title);
    Ok(row)
}
