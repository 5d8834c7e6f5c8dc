//! Where a round's buffers lie in the two pools that each rank has: one on its device, and one on the host.

use super::round::{End, Flow, Round};
use crate::units::{GIB, MIB};

const ALIGNMENT: u64 = 4096;
const SHIFTS: u64 = 7;
const MOST_SLOTS: u64 = 64;
/// What one flow rotates through. A copy within a device is so quick that it needs more.
const FOOTPRINT: u64 = 256 * MIB;
const FOOTPRINT_WITHIN: u64 = 8 * GIB;
const LARGEST_SPARE: u64 = 32 * MIB;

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
    /// Follows each target, and takes the cover traffic, which would otherwise hide a fault in the timed data.
    pub spare_bytes: u64,
    pub flows: Vec<Buffers>,
    pub needs: Vec<Room>,
}

impl Layout {
    /// With as many slots as are useful and fit. `None` if not even one does.
    pub fn new(round: &Round, ranks: usize, room: Room) -> Option<Self> {
        let is_within = round.flows.iter().all(|flow| flow.from == flow.to);
        let wanted = (if is_within { FOOTPRINT_WITHIN } else { FOOTPRINT } / round.size).clamp(1, MOST_SLOTS);
        let fits = |layout: &Self| {
            // More than one slot is optional, so those layouts may take only half of the free memory.
            let part = if layout.slots > 1 { 2 } else { 1 };
            layout.needs.iter().all(|need| need.device <= room.device / part && need.host <= room.host / part)
        };
        (1..=wanted).rev().map(|slots| Self::with_slots(round, ranks, slots)).find(fits)
    }

    fn with_slots(round: &Round, ranks: usize, slots: u64) -> Self {
        let stride = round.size.next_multiple_of(ALIGNMENT) + SHIFTS * ALIGNMENT;
        let mut needs = vec![Room::default(); ranks];
        let spare_bytes = if round.flows.len() > 1 { (round.size / 16 * 16).min(LARGEST_SPARE) } else { 0 };
        let mut take = |end: End, bytes: u64| {
            let used = needs[end.rank].of(end);
            std::mem::replace(used, *used + bytes.next_multiple_of(ALIGNMENT))
        };
        let buffers = |flow: &Flow| Buffers {
            source: take(flow.from, slots * stride),
            target: take(flow.to, slots * stride + spare_bytes),
        };
        let flows = round.flows.iter().map(buffers).collect();
        Self { slots, stride, spare_bytes, flows, needs }
    }

    /// Where in each source slot a pass begins, so that its data differs from the last one's without being written anew.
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
