//! What a plan's switch operations need of real multicast. Without it they run as the plain moves that the model holds.

use super::model::{Buffer, Operand, Plan, Transfer};
use crate::model::{Dtype, Reduce};
use std::collections::BTreeSet;

/// Memory that needs a multicast address: the scratch memory of some ranks, or their inputs and outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SwitchGroup {
    /// A bit for each.
    ranks: u32,
    pub is_scratch: bool,
}

impl SwitchGroup {
    /// That of one side of a transfer which `rank` makes.
    pub(super) fn of(rank: usize, side: &[Operand]) -> Self {
        let ranks = side.iter().fold(1 << rank, |ranks, operand| ranks | 1 << operand.rank);
        Self { ranks, is_scratch: side.iter().any(|operand| operand.buffer == Buffer::Scratch) }
    }

    pub fn has(self, rank: usize) -> bool {
        self.ranks >> rank & 1 == 1
    }
}

impl Transfer {
    fn switched_sides(&self) -> impl Iterator<Item = &[Operand]> {
        let sides = [(self.sources.len() > 1).then_some(&self.sources[..]), Some(&self.destinations[..])];
        sides.into_iter().flatten().filter(|_| self.by_switch)
    }
}

impl Plan {
    pub fn has_switches(&self) -> bool {
        self.switched_sides().next().is_some()
    }

    fn switched_sides(&self) -> impl Iterator<Item = (usize, &[Operand])> {
        self.operations().flat_map(|operation| {
            let sides = operation.action.transfers().iter().flat_map(Transfer::switched_sides);
            sides.map(|side| (operation.position.rank, side))
        })
    }

    pub fn switch_groups(&self) -> BTreeSet<SwitchGroup> {
        self.switched_sides().map(|(rank, side)| SwitchGroup::of(rank, side)).collect()
    }

    /// Whether an NVSwitch can do all that the switch operations ask.
    pub fn suits_multicast(&self, dtype: Dtype) -> bool {
        let reduces = self.transfers().any(|transfer| transfer.by_switch && transfer.sources.len() > 1);
        let lacks_reduction = reduces && dtype == Dtype::F32 && self.reduce != Some(Reduce::Sum);
        // In place, the smaller buffer lies at another offset on each rank.
        let is_uneven = |operand: &Operand| self.in_place && self.divisor(operand.buffer) > 1;
        !lacks_reduction
            && !self.switched_sides().flat_map(|(_, side)| side).any(is_uneven)
            && self.switch_groups().iter().all(|group| group.ranks.count_ones() > 1)
    }
}
