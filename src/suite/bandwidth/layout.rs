//! Where a round's buffers lie in the two pools that each rank has: one on its device, and one on the host.

use super::round::{End, Flow, Round};
use crate::model::Route;
use crate::units::{GIB, KIB, MIB};

const ALIGNMENT: u64 = 4096;
const SHIFTS: u64 = 7;
const MOST_SLOTS: u64 = 64;
/// What one flow rotates through, which bounds a sample: some milliseconds over PCIe, between GPUs, and within one.
const FOOTPRINT_ON_HOST: u64 = 256 * MIB;
const FOOTPRINT_BETWEEN: u64 = 2 * GIB;
const FOOTPRINT_WITHIN: u64 = 8 * GIB;
const LARGEST_WARM_UP: u64 = 256 * KIB;
/// Enough to cover a transfer that is 17 times as slow as another.
const SPARE_SLOTS: u64 = 16;
/// Pinning is slow, and the two directions of a host link differ far less.
const SPARE_SLOTS_ON_HOST: u64 = 2;

#[derive(Clone, Copy, Default)]
pub struct Room {
    pub device: u64,
    pub host: u64,
}

impl Room {
    fn of(&mut self, end: End) -> &mut u64 {
        if end.on_host { &mut self.host } else { &mut self.device }
    }
}

/// Offsets into the pools of a flow's two ends.
#[derive(Clone, Copy)]
pub struct Buffers {
    pub source: u64,
    pub target: u64,
}

pub struct Layout {
    /// How many transfers each buffer holds.
    pub slots: u64,
    pub stride: u64,
    /// How many more each target holds. Cover traffic takes those that a batch leaves, so no copy overwrites another.
    pub spare_slots: u64,
    /// Follows a target's slots, and takes the warm-up.
    pub warm_up_bytes: u64,
    pub flows: Vec<Buffers>,
    pub needs: Vec<Room>,
}

impl Layout {
    /// With as many slots as are useful and fit. `None` if not even one does.
    pub fn new(round: &Round, route: Route, ranks: usize, room: Room) -> Option<Self> {
        let footprint = if round.flows.iter().all(|flow| flow.from == flow.to) {
            FOOTPRINT_WITHIN
        } else if route != Route::Host && round.flows.iter().all(|flow| !flow.from.on_host && !flow.to.on_host) {
            FOOTPRINT_BETWEEN
        } else {
            FOOTPRINT_ON_HOST
        };
        let wanted = (footprint / round.size).clamp(1, MOST_SLOTS);
        let wanted_spare = match &round.flows[..] {
            [_] => 0,
            flows if flows.iter().any(|flow| flow.to.on_host) => SPARE_SLOTS_ON_HOST,
            _ => SPARE_SLOTS,
        };
        let fits = |layout: &Self| {
            // More than one slot is optional, so those layouts may take only a part of the free memory.
            let part = match (layout.slots, layout.spare_slots) {
                (1, 0 | 1) => 1,
                (_, 0) => 4,
                _ => 2,
            };
            layout.needs.iter().all(|need| need.device <= room.device / part && need.host <= room.host / part)
        };
        let with_at_most = |most: u64| Self::with_slots(round, ranks, most.clamp(1, wanted), most.min(wanted_spare));
        (0..=wanted.max(wanted_spare)).rev().map(with_at_most).find(fits)
    }

    fn with_slots(round: &Round, ranks: usize, slots: u64, spare_slots: u64) -> Self {
        let stride = round.size.next_multiple_of(ALIGNMENT) + SHIFTS * ALIGNMENT;
        let mut needs = vec![Room::default(); ranks];
        let warm_up_bytes = round.size.min(LARGEST_WARM_UP);
        let mut take = |end: End, bytes: u64| {
            let used = needs[end.rank].of(end);
            std::mem::replace(used, *used + bytes.next_multiple_of(ALIGNMENT))
        };
        let buffers = |flow: &Flow| Buffers {
            source: take(flow.from, slots * stride),
            target: take(flow.to, (slots + spare_slots) * stride + warm_up_bytes),
        };
        let flows = round.flows.iter().map(buffers).collect();
        Self { slots, stride, spare_slots, warm_up_bytes, flows, needs }
    }

    pub fn target_slots(&self) -> u64 {
        self.slots + self.spare_slots
    }

    /// Where in each source slot a pass begins, so that its data is new without being written anew.
    pub fn shift(pass: u64) -> u64 {
        pass % SHIFTS * ALIGNMENT
    }

    /// Of the rank with the most buffers.
    pub fn footprint(&self, round: &Round, batch: u64) -> u64 {
        let ends_on =
            |rank| round.flows.iter().flat_map(|flow| [flow.from, flow.to]).filter(|end| end.rank == rank).count();
        (0..self.needs.len()).map(ends_on).max().unwrap_or(0) as u64 * batch * round.size
    }
}
