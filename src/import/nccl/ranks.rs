//! The "Rank" lines of a run. People often shorten this list, and `nGpus` only counts the GPUs of one thread.

use crate::import::gpus;
use crate::model::{Device, DeviceId, Document, Endpoint, Location, Route, Vendor};
use itertools::Itertools;
use std::collections::{HashMap, HashSet};

/// The most ranks that a run may have.
const MAX_RANKS: usize = 1_000_000;

#[derive(Clone)]
pub struct ListedRank {
    pub number: usize,
    pub group: u64,
    pub host: String,
    pub index: u32,
    pub address: Option<String>,
    pub name: String,
}

#[derive(Default)]
pub struct RankList {
    /// In rising order.
    pub listed: Vec<ListedRank>,
    /// The list may be truncated: an ellipsis or the end of the file follows its last rank.
    pub may_go_on: bool,
}

pub struct Ranks {
    /// The device of each rank in the group that the figures are of.
    pub ids: Vec<Endpoint>,
    pub route: Option<Route>,
    /// How many groups ran at the same time.
    pub groups: usize,
    pub unlisted: usize,
    host: Option<String>,
    devices: Vec<Device>,
}

impl RankList {
    pub fn push(&mut self, rank: ListedRank) -> Result<(), String> {
        if rank.number >= MAX_RANKS {
            return Err(format!("more than the limit of {MAX_RANKS} ranks"));
        }
        if let Some(last) = self.listed.last().filter(|last| last.number >= rank.number) {
            return Err(format!("rank {} follows rank {}; the list is out of order", rank.number, last.number));
        }
        self.listed.push(rank);
        self.may_go_on = false;
        Ok(())
    }

    fn groups(&self) -> usize {
        self.listed.iter().map(|rank| rank.group).unique().count().max(1)
    }

    /// The least number of ranks that the list allows, in the group whose figures are printed.
    pub fn least_count(&self) -> usize {
        match &self.listed[..] {
            [first, ..] if self.groups() > 1 => self.listed.iter().filter(|rank| rank.group == first.group).count(),
            listed => listed.last().map_or(1, |last| last.number + 1),
        }
    }

    /// Whether the list looks complete, so that [`Self::least_count`] is the real count.
    pub fn is_closed(&self) -> bool {
        let is_known = |last: &ListedRank| self.groups() == 1 || last.number + 1 == self.listed.len();
        !self.may_go_on && self.listed.last().is_some_and(is_known)
    }

    /// The devices of a run with `count` ranks. A rank that is not listed is named by its number.
    pub fn of_count(&self, count: Option<usize>, vendor: Vendor) -> Ranks {
        let groups = self.groups();
        let Some(count) = count else {
            let all = Endpoint::UncountedRanks;
            let devices = vec![Device::new(all.clone())];
            return Ranks { ids: vec![all], route: None, groups, unlisted: 0, host: None, devices };
        };
        let listed = &self.listed;
        let has_both_ends = listed.first().is_some_and(|first| first.number == 0) && self.least_count() == count;
        let host = listed.iter().map(|rank| &rank.host).all_equal_value().ok().filter(|_| has_both_ends).cloned();
        let mut devices = devices(listed, vendor, host.is_none());
        let in_first_group = devices.iter().zip(listed).filter(|(_, rank)| rank.group == listed[0].group);
        let place = |(position, (device, rank)): (usize, (&Device, &ListedRank))| {
            (if groups > 1 { position } else { rank.number }, device.id.clone())
        };
        let known: HashMap<_, _> = in_first_group.enumerate().map(place).collect();
        let id =
            |rank| known.get(&rank).cloned().unwrap_or_else(|| Endpoint::Unidentified(format!("rank:{rank}").into()));
        let ids: Vec<_> = (0..count).map(id).collect();
        if groups == 1 {
            let mut described: HashMap<_, _> = devices.into_iter().map(|device| (device.id.clone(), device)).collect();
            devices = ids.iter().map(|id| described.remove(id).unwrap_or_else(|| Device::new(id.clone()))).collect();
        } else {
            devices.extend(ids[known.len()..].iter().cloned().map(Device::new));
        }
        let mut seen = HashSet::new();
        devices.retain(|device| seen.insert(device.id.clone()));
        if host.is_some() {
            gpus::forget_repeated_addresses(&mut devices);
        }
        let route = ids.iter().all_equal().then_some(Route::Local);
        Ranks { unlisted: count - known.len(), ids, route, groups, host, devices }
    }
}

impl Ranks {
    pub fn add_to(&self, document: &mut Document) {
        document.devices.clone_from(&self.devices);
        document.host.name.clone_from(&self.host);
    }
}

/// Names each rank's device. A launcher that shows each process one GPU makes them all "device 0", so two ranks share a
/// device only if their PCI addresses match.
fn devices(ranks: &[ListedRank], vendor: Vendor, is_multinode: bool) -> Vec<Device> {
    let places = ranks.iter().map(|rank| rank.address.clone().unwrap_or(format!("rank{}", rank.number)));
    let places: Vec<_> = places.collect();
    let mut places_of_index: HashMap<_, HashSet<_>> = HashMap::new();
    for (rank, place) in ranks.iter().zip(&places) {
        places_of_index.entry((&rank.host, rank.index)).or_default().insert(place);
    }
    let device = |(rank, place): (&ListedRank, &String)| {
        let is_ambiguous = places_of_index[&(&rank.host, rank.index)].len() > 1;
        let node = is_multinode.then(|| rank.host.clone());
        let location = Location { node, tag: is_ambiguous.then(|| place.clone()), duplicate: None };
        let id = Endpoint::located(DeviceId { vendor, index: rank.index }, location);
        Device { name: rank.name.clone(), pci: rank.address.clone(), ..Device::new(id) }
    };
    ranks.iter().zip(&places).map(device).collect()
}
