//! Why an AMD GPU is throttled, from its `gpu_metrics` table. The kernel's kgd_pp_interface.h has the layouts.

use crate::model::Throttle;
use bytemuck::{Pod, try_pod_read_unaligned};
use std::collections::BTreeSet;

/// Format 1.3 has a word with a bit for each throttler that is active.
const STATUS_AT: usize = 112;
const STATUS_BITS: [(u64, Throttle); 3] =
    [(0x00ff_00ff, Throttle::PowerCap), (0x3fff << 32, Throttle::Thermal), (0x3 << 46, Throttle::HardwareSlowdown)];
/// RDNA 3 cards set the hotspot's bit even when cool, so it is believed only at this temperature.
const HOTSPOT_BIT: u64 = 1 << 36;
const HOTSPOT_AT: usize = 6;
const HOT_C: u16 = 90;

/// Later formats count the time spent throttled: by the PROCHOT pin, power, and the heat of three parts.
const RESIDENCIES: [Throttle; 5] =
    [Throttle::HardwareSlowdown, Throttle::PowerCap, Throttle::Thermal, Throttle::Thermal, Throttle::Thermal];
/// In format 1.9 they are attributes with consecutive numbers.
const FIRST_RESIDENCY_ID: u64 = 10;

#[derive(Debug, PartialEq)]
pub enum Throttlers {
    Active(u64),
    Residencies([u32; RESIDENCIES.len()]),
}

fn field<T: Pod>(table: &[u8], at: usize) -> Option<T> {
    try_pod_read_unaligned(table.get(at..at + size_of::<T>())?).ok()
}

/// Format 1.9 is a list. Each attribute is a word with its type, number and count, followed by its values.
fn listed_residencies(table: &[u8]) -> Option<[u32; RESIDENCIES.len()]> {
    let mut found = Vec::new();
    let mut at = 8;
    for _ in 0..field::<u32>(table, 4)? {
        let encoding: u64 = field(table, at)?;
        let value_bytes = 1 << (encoding >> 21 & 0x7);
        if encoding >> 10 & 0x3ff == FIRST_RESIDENCY_ID + found.len() as u64 && found.len() < RESIDENCIES.len() {
            found.push(field(table, at + 8)?);
        }
        at += 8 + value_bytes * (encoding & 0x3ff) as usize;
    }
    found.try_into().ok()
}

impl Throttlers {
    /// `None` for a format without them. The driver fills what a GPU does not report with ones.
    pub fn parse(table: &[u8]) -> Option<Self> {
        let residencies = match field::<[u8; 2]>(table, 2)? {
            [1, 3] => {
                let status = field(table, STATUS_AT).filter(|&status| status != u64::MAX)?;
                let is_hot = (HOT_C..u16::MAX).contains(&field(table, HOTSPOT_AT)?);
                return Some(Self::Active(if is_hot { status } else { status & !HOTSPOT_BIT }));
            }
            [1, 6] => field(table, 36)?,
            [1, 7 | 8] => field(table, 44)?,
            [1, 9] => listed_residencies(table)?,
            _ => return None,
        };
        (residencies != [u32::MAX; _]).then_some(Self::Residencies(residencies))
    }

    /// The reasons now, or since the `earlier` reading. Residencies tell nothing without one.
    pub fn reasons(&self, earlier: Option<&Self>) -> Option<BTreeSet<Throttle>> {
        match (self, earlier) {
            (Self::Active(status), _) => {
                Some(STATUS_BITS.iter().filter(|(bits, _)| status & bits != 0).map(|&(_, reason)| reason).collect())
            }
            (Self::Residencies(now), Some(Self::Residencies(before))) => {
                Some((0..now.len()).filter(|&at| now[at] != before[at]).map(|at| RESIDENCIES[at]).collect())
            }
            (Self::Residencies(_), _) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A table of format 1.`revision` in which nothing is reported but `fields`, each at its offset.
    fn table(revision: u8, fields: &[(usize, &[u8])]) -> Option<Throttlers> {
        let mut table = vec![0xff; 200];
        table[2..4].copy_from_slice(&[1, revision]);
        fields.iter().for_each(|(at, bytes)| table[*at..][..bytes.len()].copy_from_slice(bytes));
        Throttlers::parse(&table)
    }

    #[test]
    fn a_status_word_gives_its_reasons_and_a_cool_hotspot_is_not_believed() {
        let reasons = |status: u64, hotspot: u16| {
            table(3, &[(112, &status.to_le_bytes()), (6, &hotspot.to_le_bytes())])?.reasons(None)
        };
        assert_eq!(reasons(1 << 36 | 1, 60), Some([Throttle::PowerCap].into()));
        assert_eq!(reasons(1 << 36 | 1 << 47, 110), Some([Throttle::Thermal, Throttle::HardwareSlowdown].into()));
        assert_eq!(reasons(u64::MAX, 60), None);
    }

    #[test]
    fn residencies_count_where_they_rose() {
        for (revision, at) in [(6, 36), (8, 44)] {
            let read = |counts: [u32; 5]| table(revision, &[(at, bytemuck::bytes_of(&counts))]).unwrap();
            let later = read([0, 500, 0, 0, 9]);
            assert_eq!(later.reasons(Some(&read([0, 500, 0, 0, 7]))), Some([Throttle::Thermal].into()));
            assert_eq!(later.reasons(None), None);
            assert_eq!(table(revision, &[]), None);
        }
    }

    #[test]
    fn a_list_of_attributes_is_walked_by_their_sizes() {
        let attribute = |kind: u64, id: u64, count: u64, values: &[u8]| {
            [&(kind << 20 | id << 10 | count).to_le_bytes()[..], values].concat()
        };
        let mut list = [attribute(2, 0, 3, &[0; 6]), attribute(6, 7, 1, &[0; 8])].concat();
        list.extend((10..15).flat_map(|id| attribute(4, id, 1, &(id as u32).to_le_bytes())));
        let with_count = |count: u32| table(9, &[(4, &count.to_le_bytes()), (8, &list)]);
        assert_eq!(with_count(7), Some(Throttlers::Residencies([10, 11, 12, 13, 14])));
        assert_eq!([with_count(6), with_count(u32::MAX), table(5, &[])], [None, None, None]);
    }
}
