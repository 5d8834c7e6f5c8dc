//! The `Rank` lines, which alone say how many GPUs took part: `nGpus` is the count for one thread.

use crate::import::paste::Line;
use crate::import::{gpus, pattern};
use crate::model::{Device, DeviceId, Document, Endpoint, Location, Route, Vendor};
use std::collections::{BTreeSet, HashMap, HashSet};

pub struct Ranks<'a> {
    /// The device of each rank in the group that the figures are of.
    pub ids: Vec<Endpoint>,
    pub route: Option<Route>,
    /// How many groups ran at the same time.
    pub groups: usize,
    pub hosts: BTreeSet<&'a str>,
    devices: Vec<Device>,
    first_line: Option<&'a Line>,
}

struct RankLine<'a> {
    line: &'a Line,
    group: &'a str,
    host: &'a str,
    index: u32,
    address: Option<String>,
    name: &'a str,
}

impl<'a> Ranks<'a> {
    pub fn read(lines: &'a [Line], vendor: Vendor) -> Result<Self, String> {
        let ranks = read_lines(lines)?;
        let hosts: BTreeSet<_> = ranks.iter().map(|rank| rank.host).collect();
        let mut devices = devices(&ranks, vendor, hosts.len() > 1);
        let in_first_group = devices.iter().zip(&ranks).filter(|(_, rank)| rank.group == ranks[0].group);
        let ids: Vec<_> = in_first_group.map(|(device, _)| device.id.clone()).collect();
        let mut seen = HashSet::new();
        devices.retain(|device| seen.insert(device.id.clone()));
        if hosts.len() == 1 {
            gpus::forget_repeated_addresses(&mut devices);
        }
        let route = ids.iter().all(|id| *id == ids[0]).then_some(Route::Local);
        let groups = ranks.iter().map(|rank| rank.group).collect::<HashSet<_>>().len();
        Ok(Self { ids, route, groups, hosts, devices, first_line: ranks.first().map(|rank| rank.line) })
    }

    /// For a table that was pasted without its `Rank` lines.
    pub fn nameless(count: usize, line: &'a Line) -> Self {
        let devices: Vec<_> =
            (0..count).map(|rank| Device::new(Endpoint::Unidentified(format!("rank:{rank}").into()))).collect();
        let ids = devices.iter().map(|device| device.id.clone()).collect();
        Self { ids, route: None, groups: 1, hosts: BTreeSet::new(), devices, first_line: Some(line) }
    }

    pub fn add_to(&self, document: &mut Document) -> Result<(), String> {
        let Some(line) = self.first_line else { return Ok(()) };
        let host = self.hosts.first().filter(|_| self.hosts.len() == 1).map(|host| host.to_string());
        if document.devices.is_empty() {
            document.devices.clone_from(&self.devices);
            document.host.name = host;
        } else if document.devices != self.devices || document.host.name != host {
            return Err(line.error("this run is on other GPUs than the one above; give each a file of its own"));
        }
        Ok(())
    }
}

fn read_lines(lines: &[Line]) -> Result<Vec<RankLine<'_>>, String> {
    let rank = pattern!(r"^# Rank (\d+) (?:Group (\d+) )?(?:Pid \d+ )?on (\S+) device (\d+) \[([^\]]*)\] ?(.*)");
    let mut ranks = Vec::new();
    for line in lines {
        let Some(found) = rank.captures(&line.text) else { continue };
        let part = |index| found.get(index).map_or("", |part| part.as_str());
        if line.integer::<usize>(part(1))? != ranks.len() {
            return Err(line.error(format!("expected rank {}; the list of ranks has a gap", ranks.len())));
        }
        let index = line.integer(part(4))?;
        let address = gpus::pci_address(part(5));
        ranks.push(RankLine { line, group: part(2), host: part(3), index, address, name: part(6) });
    }
    Ok(ranks)
}

/// A launcher that shows each process one GPU makes every rank's "device 0"; only a full address proves two the same.
fn devices(ranks: &[RankLine], vendor: Vendor, is_multinode: bool) -> Vec<Device> {
    let places = ranks.iter().enumerate().map(|(number, rank)| rank.address.clone().unwrap_or(format!("rank{number}")));
    let places: Vec<_> = places.collect();
    let mut places_of_index: HashMap<_, HashSet<_>> = HashMap::new();
    for (rank, place) in ranks.iter().zip(&places) {
        places_of_index.entry((rank.host, rank.index)).or_default().insert(place);
    }
    let device = |(rank, place): (&RankLine, &String)| {
        let is_ambiguous = places_of_index[&(rank.host, rank.index)].len() > 1;
        let node = is_multinode.then(|| rank.host.into());
        let location = Location { node, tag: is_ambiguous.then(|| place.clone()), duplicate: None };
        let id = Endpoint::located(DeviceId { vendor, index: rank.index }, location);
        Device { name: rank.name.into(), pci: rank.address.clone(), ..Device::new(id) }
    };
    ranks.iter().zip(&places).map(device).collect()
}
