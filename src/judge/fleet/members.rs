//! Which node each file is from, and which expected nodes wrote none.

use super::NodeFile;
use super::hostlist::{self, MAX_NODES};
use crate::model::{FleetNode, Problem};
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub enum Expected {
    Count(usize),
    Hosts(Vec<String>),
}

impl Expected {
    pub fn count(count: usize) -> Result<Self, String> {
        (1..=MAX_NODES).contains(&count).then_some(Self::Count(count)).ok_or(format!("expect 1 to {MAX_NODES} nodes"))
    }

    pub fn hosts(list: &str) -> Result<Self, String> {
        hostlist::parse(list).map(Self::Hosts)
    }

    /// The expected nodes that no file is from. Two files from one node count as one. With `by_host`, a file that
    /// spans several hosts stands for each of them.
    pub(super) fn absent_nodes(&self, entries: &[NodeFile], nodes: &mut [FleetNode], by_host: bool) -> Vec<String> {
        let is_group = |entry: &NodeFile| by_host && !entry.hosts().is_empty();
        let in_groups = entries.iter().filter(|entry| is_group(entry)).flat_map(NodeFile::hosts).unique().collect_vec();
        let mut first_of_node = HashMap::new();
        let mut present = Vec::new();
        for (at, entry) in entries.iter().enumerate().filter(|(_, entry)| !is_group(entry)) {
            let digest = entry.digest.as_ref().ok().filter(|digest| !digest.uuids.is_empty());
            match digest.map(|digest| *first_of_node.entry((&digest.host, &digest.uuids)).or_insert(at)) {
                Some(first) if first != at => {
                    nodes[at].problems.push(Problem::SameNodeAs { file: entries[first].place() });
                }
                _ => present.push(at),
            }
        }
        match self {
            Self::Count(count) => (present.len() + in_groups.len() + 1..=*count)
                .map(|number| format!("node {number} of {count}"))
                .collect(),
            Self::Hosts(hosts) => {
                let mut absent: BTreeMap<_, _> = hosts.iter().map(|host| (host.to_lowercase(), host)).collect();
                let by_short_name = absent.keys().cloned().into_group_map_by(|host| short(host));
                // A name without its domain stands for a host only if no other has that name.
                let expected = |name: &str| {
                    let name = name.to_lowercase();
                    let alike = by_short_name.get(&short(&name))?;
                    let may_be = |host: &&String| **host == name || **host == short(&name) || name == short(host);
                    alike.iter().find(|&host| *host == name).or_else(|| alike.iter().filter(may_be).exactly_one().ok())
                };
                for at in present {
                    let known_as = [Some(&*nodes[at].name), stem(&entries[at]), host(&entries[at])];
                    known_as.into_iter().flatten().find_map(expected).map(|host| absent.remove(host));
                }
                for host in in_groups.into_iter().filter_map(|host| expected(host)) {
                    absent.remove(host);
                }
                absent.into_values().cloned().collect()
            }
        }
    }
}

/// For each file that is too old to belong to this round of tests, how many days older than the median it is.
pub fn staleness(entries: &[NodeFile]) -> Vec<Option<u64>> {
    const DAY: Duration = Duration::from_secs(24 * 3600);
    let started = |entry: &NodeFile| entry.digest.as_ref().ok()?.started;
    let mut times: Vec<_> = entries.iter().filter_map(started).collect();
    times.sort();
    let age = |entry| {
        let median = times.get(times.len() / 2)?;
        // A round of tests may take days. Estimate its length from its newer half, which has no stale files.
        let round = 2 * times.last()?.duration_since(*median).ok()?;
        let age = median.duration_since(started(entry)?).ok().filter(|&age| age > DAY.max(2 * round))?;
        Some(age.as_secs() / DAY.as_secs())
    };
    entries.iter().map(age).collect()
}

/// Without its domain, unless it is an address.
fn short(name: &str) -> String {
    let is_address = name.parse::<std::net::Ipv4Addr>().is_ok();
    name.split('.').next().filter(|_| !is_address).unwrap_or(name).to_lowercase()
}

fn host(entry: &NodeFile) -> Option<&str> {
    entry.digest.as_ref().ok()?.host.as_deref()
}

/// The file's name without its extension, or the result's label in a stream.
fn stem(entry: &NodeFile) -> Option<&str> {
    match &entry.part {
        Some(part) => part.label.as_deref(),
        None => Path::new(&entry.file).file_stem()?.to_str(),
    }
}

/// Names each node by its host. If that is unknown or not unique, as in containers, uses its file's name or else its
/// path.
pub fn names(entries: &[NodeFile]) -> Vec<String> {
    let mut uses = HashMap::new();
    for entry in entries {
        for name in [(true, host(entry)), (false, stem(entry))] {
            *uses.entry(name).or_insert(0) += 1;
        }
    }
    let name = |entry| {
        let choices = [(true, host(entry)), (false, stem(entry))];
        choices
            .into_iter()
            .filter(|choice| uses[choice] == 1)
            .find_map(|(_, name)| name)
            .map_or_else(|| entry.place(), String::from)
    };
    entries.iter().map(name).collect()
}
