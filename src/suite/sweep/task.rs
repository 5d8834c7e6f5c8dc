//! A sweep as the task of a case.

use crate::collective::Sweep;
use crate::error::Outcome;
use crate::model::{CaseKey, CollectiveSpec, KeyTemplate, Spec};
use crate::rank::{Rank, Rows};
use crate::suite::{Measure, TaskFile};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SweepTask {
    pub spec: CollectiveSpec,
    pub sweep: Sweep,
}

impl Measure for SweepTask {
    fn keys(&self, template: &KeyTemplate) -> Vec<CaseKey> {
        self.sweep
            .shapes
            .iter()
            .map(|shape| template.key(Spec::Collective(self.spec.clone()), Some(shape.size)))
            .collect()
    }

    fn run(&self, rank: &Rank, rows: &Rows) -> Outcome {
        self.sweep.run(rank, &Spec::Collective(self.spec.clone()), rows)
    }

    fn files(&self) -> Vec<TaskFile<'_>> {
        let trace = self.sweep.trace.as_ref().map(|file| file.path.as_path());
        self.sweep.per_rank.as_deref().map(TaskFile::PerRank).into_iter().chain(trace.map(TaskFile::Trace)).collect()
    }

    /// The fault may be the algorithm's or the library's.
    fn judges_path(&self) -> bool {
        false
    }
}
