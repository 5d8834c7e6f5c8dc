//! Multicast as a candidate of `--algo auto`. It needs memory of its own, so it is a second case; see
//! `run/runner/multicast.rs`.

use super::SweepTask;
use crate::collective::{Method, multicast_could_win};
use crate::model::Algo;
use crate::select::{Routed, Selection};
use crate::suite::{Case, Task};

fn by_multicast(selection: &Selection, routed: &Routed, mut task: SweepTask) -> Option<Case> {
    let SweepTask { spec, sweep } = &mut task;
    let Method::Own(choice) = &mut sweep.method else { return None };
    if choice.algo != Algo::Auto {
        return None;
    }
    choice.algo = Algo::Multicast;
    spec.algo = Some(Algo::Multicast);
    sweep.shapes.retain(|shape| multicast_could_win(shape, sweep.memory));
    let routed = selection.for_multicast(routed);
    (!sweep.shapes.is_empty() && routed.refusal.is_none()).then(|| Case::new(&routed, Task::Sweep(task)))
}

/// Leaves a case as it is unless it is by `auto`, and multicast could win at one of its sizes.
pub fn with_candidate(selection: &Selection, routed: &Routed, case: Case) -> Case {
    let (Task::Sweep(task), None) = (&case.task, &case.refusal) else { return case };
    Case { by_multicast: by_multicast(selection, routed, task.clone()).map(Box::new), ..case }
}
