//! `check --ccl`: whether the installed NCCL or RCCL keeps the promises that programs rely on.

mod trial;

use crate::error::Outcome;
use crate::measure::Rows;
use crate::rank::Rank;
use crate::record::{Measurement, Memory, Status};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use strum::VariantArray;
use trial::{LARGE, Trial};

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Promise {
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

impl Promise {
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
    /// One row for each promise, in their order.
    pub fn run(&self, rank: &Rank, rows: &mut Rows) -> Outcome {
        let mut trial = Trial::new(rank, self)?;
        for &promise in Promise::VARIANTS {
            rows.fill(|row| judge(rank, &mut trial, promise, row))?;
        }
        trial.close()
    }
}

/// A promise is kept only if every rank saw it kept.
fn judge(rank: &Rank, trial: &mut Trial, promise: Promise, row: Measurement) -> Outcome<Measurement> {
    // Any of them may be the first to need a connection.
    let finding = rank.slow_step(&format!("test {promise}"), || trial.test(promise, &row))?;
    let findings = rank.group.all_gather(&finding)?;
    let broken = findings.iter().enumerate().filter_map(|(index, finding)| Some((index, finding.as_ref().err()?)));
    let title = trial.title()?;
    let mut row = match broken.min_by_key(|(_, fault)| !fault.status.is_failure()) {
        Some((index, fault)) if fault.status.is_failure() => fault.clone().during(rank.group.name(index)).spoil(row),
        // An older library lacks the call, which breaks no promise.
        Some((_, fault)) => {
            Measurement { optional: fault.status == Status::Unsupported, ..fault.clone().during(&title).spoil(row) }
        }
        None => {
            let mut row = Measurement { verified: trial.verified_bytes > 0, ..row };
            row.details.note = findings[0].clone().ok();
            row.details.bytes_verified = row.verified.then_some(trial.verified_bytes * rank.count() as u64);
            row
        }
    };
    row.details.algorithm = Some(title);
    Ok(row)
}
