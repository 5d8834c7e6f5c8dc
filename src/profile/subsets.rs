//! Running a collective on each set of a few GPUs. Links that are fast alone may share a switch, so only a measurement
//! of the set itself tells how good it is.

use crate::error::Error;
use crate::model::LinkClass;
use crate::select::{PathOptions, RankSlot, Selection};
use crate::suite::{Case, Request};
use itertools::Itertools;

pub const LARGEST: i64 = 4;
/// Enough for every set of 2 among 16 GPUs, and of 4 among 9.
const MOST_OF_ONE_SIZE: usize = 128;

/// The sets of `size` GPUs of one vendor. Of too many, it keeps those with the closest links, and then those whose GPUs
/// have the closest numbers.
fn candidates(selection: &Selection, size: usize) -> Vec<Vec<RankSlot>> {
    let gpus: Vec<RankSlot> = selection.devices().into_iter().filter(|slot| slot.device.is_gpu()).collect();
    let class = |from: &RankSlot, to: &RankSlot| {
        selection.machine.link(&from.device, &to.device).map_or(LinkClass::Unknown, |link| link.class)
    };
    let classes: Vec<Vec<_>> = gpus.iter().map(|from| gpus.iter().map(|to| class(from, to)).collect()).collect();
    let distance = |set: &Vec<usize>| {
        let farthest = set.iter().array_combinations().map(|[&from, &to]| classes[from][to]).max();
        (farthest, set[size - 1] - set[0])
    };
    let sets = (0..gpus.len()).combinations(size);
    let of_one_vendor = sets.filter(|set| set.iter().map(|&gpu| gpus[gpu].device.id.vendor).all_equal());
    let chosen = of_one_vendor.k_smallest_by_key(MOST_OF_ONE_SIZE, distance).sorted();
    chosen.map(|set| set.iter().map(|&gpu| gpus[gpu].clone()).collect()).collect()
}

pub fn cases(
    request: &dyn Request,
    selection: &Selection,
    sizes: &[u8],
    path: PathOptions,
) -> Result<Vec<Case>, Error> {
    if selection.spans_nodes {
        return Err(Error::Usage("subsets is for the GPUs of one node".into()));
    }
    let mut cases = Vec::new();
    for set in sizes.iter().unique().flat_map(|&size| candidates(selection, size.into())) {
        cases.extend(request.cases(&Selection::of(selection.machine, set, Vec::new(), path)?)?);
    }
    for case in &mut cases {
        case.template.is_subset = true;
        // Behind one NVSwitch all sets are alike, and a multicast object for each would take seconds.
        case.by_multicast = None;
    }
    Ok(cases)
}
