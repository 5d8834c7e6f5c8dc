//! `check --ccl`.

use super::routes::Routed;
use super::sweep::by_library;
use super::{Request, Selection};
use crate::collective::ccl_check::{CclCheck, Contract};
use crate::error::Error;
use crate::measure::Task;
use crate::model::{Algo, Memory, Route, Settings, Test};
use crate::supervise::Case;
use clap::Args;
use std::path::PathBuf;
use strum::VariantArray;

#[derive(Args, Clone, Debug, Default)]
pub struct ContractOptions {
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

impl Request for ContractOptions {
    fn cases(&self, selection: &Selection) -> Result<Vec<Case>, Error> {
        if selection.ranks.is_empty() {
            return Ok(Vec::new());
        }
        let ranks = Routed::apart(&selection.ranks, Route::Peer);
        let memory = self.memory.unwrap_or(Memory::Device);
        let row = |promise: &CclCheck| {
            let settings = Settings {
                contract: Some(promise.to_string()),
                algo: Some(Algo::Ccl),
                memory: Some(memory),
                ..Default::default()
            };
            ranks.row(Test::Check, promise.size(), settings)
        };
        let task = Task::Contract(Contract { memory, per_rank: self.per_rank.clone() });
        Ok(vec![by_library(ranks.case(task, CclCheck::VARIANTS.iter().map(row).collect()))])
    }
}
