//! Which cases of a joined job run at the same time.

use super::Job;
use crate::model::{Endpoint, LinkTable, Route};
use crate::rounds::{pack, round_of};
use crate::select::RankSlot;
use crate::suite::Case;
use itertools::Itertools;
use std::collections::HashSet;
use std::mem::discriminant;

/// The GPUs that no other case may use meanwhile. A figure that crosses PCIe or host memory takes its whole nodes,
/// since other pairs there would share that path. NVLink and xGMI are each pair's own.
fn needs<'a>(case: &Case, ranks: &'a [RankSlot], links: &LinkTable) -> Vec<(usize, &'a Endpoint)> {
    let is_on_fabric = |[one, other]: [&RankSlot; 2]| {
        links.between(one.device.endpoint(), other.device.endpoint()).is_some_and(|link| link.class.is_fabric())
    };
    let is_pair = case.slots.len() == 2 && case.template.route == Some(Route::Peer);
    let has_dedicated_link = is_pair && is_on_fabric([&case.slots[0], &case.slots[1]]);
    let place = |slot: &'a RankSlot| (slot.node, slot.device.endpoint());
    if has_dedicated_link || case.task.probes_path() {
        return case.slots.iter().map(|slot| place(&ranks[slot.number])).collect();
    }
    let nodes: HashSet<_> = case.slots.iter().map(|slot| slot.node).collect();
    ranks.iter().filter(|slot| nodes.contains(&slot.node)).map(place).collect()
}

/// Orders the job's cases into rounds. Tests keep their order, since one may depend on what an earlier one found.
/// Within a test, pairs are ordered as in a round-robin.
pub fn arrange(job: &mut Job, ranks: &[RankSlot]) {
    let round_robin_order = |case: &Case| match &case.slots[..] {
        [one, other] => round_of(one.number, other.number, ranks.len()),
        _ => usize::MAX,
    };
    job.rounds.clear();
    for (_, cases) in &std::mem::take(&mut job.cases).into_iter().chunk_by(|case| discriminant(&case.task)) {
        for round in pack(cases.sorted_by_key(round_robin_order), |case| needs(case, ranks, &job.document.links)) {
            job.rounds.push(job.cases.len()..job.cases.len() + round.len());
            job.cases.extend(round);
        }
    }
}
