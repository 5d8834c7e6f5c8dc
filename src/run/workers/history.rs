//! What earlier cases showed about paths and devices, so that what is dead is not waited for again and again.

use crate::error::Fault;
use crate::model::{Endpoint, Route, Sharing, Status};
use crate::suite::Case;
use itertools::Itertools;
use std::collections::{HashMap, HashSet};
use strum::VariantArray;

/// A device that has stalled with this many partners, and worked with none, is given up.
const STALLS_TO_GIVE_UP: usize = 2;

/// A route, and how memory is shared on it.
type Access = (Option<Route>, Sharing);
/// Two devices, in either order, and how they reach each other.
type Path = ([Endpoint; 2], Access);

#[derive(Default)]
pub struct History {
    /// The paths that failed, each with the title of the case that showed it.
    failed: HashMap<Path, String>,
    /// The failed paths that timed out.
    stalled: HashSet<Path>,
    /// The paths on which a case ran to its end.
    answered: HashSet<Path>,
}

fn paths(case: &Case, sharing: Sharing) -> impl Iterator<Item = Path> {
    let access = (case.template.route, sharing);
    let endpoints = case.slots.iter().map(|slot| slot.device.endpoint());
    endpoints.array_combinations().map(move |[one, other]| ([one.min(other).clone(), one.max(other).clone()], access))
}

/// Only wrong data and timeouts count. A process that was lost says nothing about the path that it was measuring.
fn blames_path(case: &Case, status: Status) -> bool {
    matches!(status, Status::Corrupt | Status::Timeout) && case.task.judges_path()
}

impl History {
    /// `statuses` are those of the rows that the ranks delivered, and `fault` is what ended the case early.
    pub fn note(&mut self, case: &Case, statuses: &[Status], fault: Option<&Fault>) {
        if case.slots.len() != 2 {
            return;
        }
        let ending = fault.map(|fault| fault.status);
        let is_blamed = statuses.iter().chain(&ending).any(|&status| blames_path(case, status));
        // A stall before the first row may be due to how memory is shared, so the other ways are still tried.
        let is_of_link = is_blamed && !(statuses.is_empty() && ending == Some(Status::Timeout));
        let sharings = Sharing::VARIANTS.iter().filter(|&&sharing| is_of_link || sharing == case.template.sharing);
        for path in sharings.flat_map(|&sharing| paths(case, sharing)) {
            if is_blamed {
                self.failed.entry(path.clone()).or_insert_with(|| case.title());
            }
            if ending.is_none() {
                self.answered.insert(path);
            } else if is_blamed && ending == Some(Status::Timeout) {
                self.stalled.insert(path);
            }
        }
    }

    /// Why `case` should not be tried.
    pub fn reason_to_skip(&self, case: &Case) -> Option<Fault> {
        if self.failed.is_empty() {
            return None;
        }
        let reason_to_skip = |path: Path| {
            let is_dead = self.stalled.contains(&path) || path.0.iter().any(|end| self.is_given_up(end, path.1));
            match self.failed.get(&path).filter(|_| !case.task.probes_path()) {
                Some(title) => Some(format!("this path failed earlier, in {title}")),
                None => is_dead.then(|| "not tried after the stalls of these devices on this route".into()),
            }
        };
        paths(case, case.template.sharing).find_map(reason_to_skip).map(Fault::not_tried)
    }

    fn is_given_up(&self, device: &Endpoint, access: Access) -> bool {
        let count =
            |paths: &HashSet<Path>| paths.iter().filter(|path| path.1 == access && path.0.contains(device)).count();
        count(&self.stalled) >= STALLS_TO_GIVE_UP && count(&self.answered) == 0
    }
}
