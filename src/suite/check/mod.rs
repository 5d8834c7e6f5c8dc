//! `check`: its flags, and the cases that they make.

mod all_memory;
mod ccl;
mod multicast;
mod ordering;
mod task;
mod transfer;

pub use all_memory::AllMemory;
pub use ccl::CclChecks;
pub use multicast::MulticastCheck;
pub use task::Check;

use super::{Case, Request, Task, TestCommand};
use crate::collective::Links;
use crate::error::{Error, Fault};
use crate::model::{Route, Sharing};
use crate::select::{RankSlot, Routed, Selection};
use ccl::CclOptions;
use clap::Args;
use itertools::Itertools;
use std::collections::HashSet;

pub const COMMAND: TestCommand = TestCommand {
    covers_the_machine: true,
    ..TestCommand::new::<CheckOptions>(
        "check",
        "Whether data arrives intact, for every ordered pair and mechanism",
        &["p2pbench check --devices 0,1", "p2pbench check --ccl"],
    )
};

/// Every mechanism between every ordered pair.
#[derive(Args, Clone, Debug, Default)]
pub struct CheckOptions {
    #[command(flatten)]
    pub library: CclOptions,
}

impl Request for CheckOptions {
    fn covers_pairs(&self) -> bool {
        !self.library.ccl
    }

    fn cases(&self, selection: &Selection) -> Result<Vec<Case>, Error> {
        if self.library.ccl {
            return self.library.cases(selection);
        }
        let mut pairs = selection.pairs()?.to_vec();
        // A lone GPU is paired with a core in one direction only.
        let known: HashSet<_> = pairs.iter().map(|pair| pair.each_ref().map(|slot| slot.device.endpoint())).collect();
        let is_one_way = |[from, to]: &&[RankSlot; 2]| !known.contains(&[to.device.endpoint(), from.device.endpoint()]);
        let reversed = pairs.iter().filter(is_one_way).map(|[from, to]| [to.clone(), from.clone()]).collect_vec();
        pairs.extend(reversed);
        let mut cases: Vec<_> = pairs.iter().flat_map(|pair| cases_of(selection, pair)).collect();
        cases.extend(all_memory_cases(selection, &cases));
        cases.extend(multicast::cases(selection));
        Ok(cases)
    }
}

/// For each GPU, with the peers that map its memory in `of_pairs`. Within one GPU there is no link, so that is left out
/// unless `--route local` asks for it.
fn all_memory_cases(selection: &Selection, of_pairs: &[Case]) -> Vec<Case> {
    let route = selection.route.filter(|&route| route == Route::Local).unwrap_or(Route::Peer);
    let mapped = of_pairs.iter().filter(|case| case.template.route == Some(route) && case.refusal.is_none());
    let mapped = mapped.filter(|case| matches!(case.task, Task::Check(Check::Direct { .. })));
    let mut cases = Vec::new();
    for owner in mapped.clone().map(|case| &case.slots[task::RECEIVER]).unique_by(|slot| (slot.device.id, slot.number))
    {
        let pairs: Vec<_> = mapped.clone().filter(|case| case.slots[task::RECEIVER] == *owner).collect();
        for pairs in pairs.chunks(all_memory::MOST_PEERS) {
            let peers = pairs.iter().map(|case| case.slots[task::SENDER].clone());
            let slots: Vec<_> = std::iter::once(owner.clone()).chain(peers).collect();
            let ranks = selection.route_by(&slots, Some(route));
            // The peers need not reach each other. A driver that declines to map this much fails no job.
            cases.push(Case { refusal: None, optional: true, ..Case::new(&ranks, Task::AllMemory(AllMemory)) });
        }
    }
    cases
}

/// With a CPU core at one end, the direct route already goes through host memory, and needs no control.
fn cases_of(selection: &Selection, pair: &[RankSlot; 2]) -> Vec<Case> {
    if pair.iter().any(|slot| !slot.device.is_gpu()) {
        return vec![direct(selection, selection.route(pair))];
    }
    let same_gpu = pair[0].device.is(&pair[1].device);
    let is_exclusive = selection.machine.is_exclusive(pair[0].device.endpoint());
    let refusal = (same_gpu && is_exclusive && !pair[0].device.abilities.processes_overlap)
        .then(|| Fault::unsupported("the GPU's compute mode admits only one process"));
    let by = |route| selection.route_by(pair, Some(route)).refusing(refusal.clone());
    match selection.route {
        Some(Route::Host) => vec![control(selection, by(Route::Host))],
        Some(forced) => by_each_sharing(selection, by(forced)),
        None => {
            let mapped = if same_gpu { Route::Local } else { Route::Peer };
            let control = (pair[0].node == pair[1].node).then(|| control(selection, by(Route::Host)));
            by_each_sharing(selection, by(mapped)).into_iter().chain(control).collect()
        }
    }
}

/// NCCL shares memory by VMM and other programs by IPC, and either can fail alone. So unless `--sharing` names one,
/// VMM is checked too wherever the driver has it.
fn by_each_sharing(selection: &Selection, pair: Routed) -> Vec<Case> {
    let by_vmm = selection.shared_by(pair.clone(), Sharing::Vmm);
    let check = Check::SecondSharing { route: pair.route, in_packets: pair.links == Links::Unordered };
    let second = (selection.sharing.is_none() && by_vmm.refusal.is_none()).then(|| case(selection, &by_vmm, check));
    std::iter::once(direct(selection, pair)).chain(second).collect()
}

/// A route that is known beforehand not to exist leaves the verdict alone, unless `--route` or `--sharing` asked for it.
fn case(selection: &Selection, pair: &Routed, check: Check) -> Case {
    let is_named = selection.route.is_some() || selection.sharing.is_some();
    Case { optional: pair.refusal.is_some() && !is_named, ..Case::new(pair, Task::Check(check)) }
}

fn direct(selection: &Selection, pair: Routed) -> Case {
    case(selection, &pair, Check::Direct { route: pair.route, in_packets: pair.links == Links::Unordered })
}

fn control(selection: &Selection, pair: Routed) -> Case {
    case(selection, &pair, Check::ThroughHost)
}
