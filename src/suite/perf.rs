//! A program of nccl-tests as the task of a case. It has no command of its own: see `crate::command::perf`.

use super::Measure;
use crate::collective::perf::{Operation, Perf};
use crate::error::Outcome;
use crate::model::{CaseKey, CollectiveSpec, KeyTemplate, Spec};
use crate::rank::{Rank, Rows};

/// These rows are only ever printed in nccl-tests' columns. So the key does not list the ranks, which a long run on
/// many would repeat millions of times.
fn key(operation: &Operation) -> CaseKey {
    let spec = CollectiveSpec::from(&operation.shape);
    CaseKey::new(Spec::Collective(spec), Vec::new(), None, Some(operation.bytes))
}

impl Measure for Perf {
    fn keys(&self, _: &KeyTemplate) -> Vec<CaseKey> {
        self.reported().map(|operation| key(&operation)).collect()
    }

    fn run(&self, rank: &Rank, rows: &Rows) -> Outcome {
        self.measure(rank, key, rows)
    }

    fn judges_path(&self) -> bool {
        false
    }

    fn needs_processes(&self) -> bool {
        true
    }
}
