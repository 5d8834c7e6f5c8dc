//! `sweep --trace`: which cases get a timeline, and what the file calls each.

use super::SweepTask;
use crate::collective::trace::TraceFile;
use crate::collective::{Method, can_trace};
use crate::error::Error;
use crate::model::{Algo, Setting};
use crate::suite::{Case, Task};
use itertools::Itertools;
use std::path::Path;

/// Gives each case that can be traced its part of the file. There must be one.
pub fn assign(cases: &mut [Case], path: &Path) -> Result<(), Error> {
    let obstacles = cases.iter().map(obstacle).collect_vec();
    if let (false, Some(&Some(why))) = (obstacles.contains(&None), obstacles.first()) {
        return Err(Error::Usage(format!("--trace: {why}")));
    }
    let traced = cases.iter_mut().filter(|case| obstacle(case).is_none()).collect_vec();
    let all = traced.iter().map(|case| describe(case)).collect_vec();
    for (index, (case, words)) in traced.into_iter().zip(&all).enumerate() {
        let label = words.iter().filter(|word| !all.iter().all(|others| others.contains(word))).join(", ");
        let Task::Sweep(SweepTask { sweep, .. }) = &mut case.task else { unreachable!("a sweep's case") };
        sweep.trace = Some(TraceFile { path: path.into(), case: index, label });
        // A timeline must be that of the algorithm which its row names.
        case.by_multicast = None;
    }
    Ok(())
}

fn obstacle(case: &Case) -> Option<&'static str> {
    let Task::Sweep(SweepTask { sweep, .. }) = &case.task else { unreachable!("a sweep's case") };
    match &sweep.method {
        Method::Library { .. } => Some("NCCL and RCCL have no timeline; it is for plans and for our own algorithms"),
        Method::Own(choice) if choice.algo == Algo::Multicast => Some("--algo multicast has no timeline"),
        Method::Own(_) if !can_trace(&sweep.shapes[0]) => Some("our reductions have a timeline only for sums of f32"),
        Method::Own(_) | Method::Plan(_) => None,
    }
}

fn describe(case: &Case) -> Vec<String> {
    let key = &case.keys()[0];
    let word = |setting: &Setting| format!("{} {setting}", setting.axis());
    [key.test().to_string()].into_iter().chain(key.settings().iter().map(word)).collect()
}
