//! Which node each file is from, and which expected nodes wrote none.

use super::NodeFile;
use crate::model::Problem;
use itertools::Itertools;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::Duration;

const MAX_NODES: usize = 100_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Expected {
    Count(usize),
    Hosts(Vec<String>),
}

impl Expected {
    pub fn count(count: usize) -> Result<Self, String> {
        (1..=MAX_NODES).contains(&count).then_some(Self::Count(count)).ok_or(format!("expect 1 to {MAX_NODES} nodes"))
    }

    /// A name on each line, as MPI's hostfiles have it: `slots=8`, `:8` and comments may follow.
    pub fn from_hostfile(text: &str) -> Result<Self, String> {
        let mut hosts = Vec::new();
        for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
            let line = line.split('#').next().unwrap_or_default();
            for word in line.split([' ', '\t', ',', '\u{a0}']).filter(|word| !word.is_empty() && !word.contains('=')) {
                let name = word
                    .split_once(':')
                    .filter(|(_, slots)| slots.parse::<u32>().is_ok())
                    .map_or(word, |parts| parts.0);
                let is_name = name.chars().all(|character| character.is_alphanumeric() || ".-_".contains(character));
                if !is_name || name.parse::<u32>().is_ok() {
                    let advice = if name.contains('[') { "; expand ranges with `scontrol show hostnames`" } else { "" };
                    return Err(format!(
                        "line {}: {:?} is not a host's name{advice}",
                        index + 1,
                        format!("{word:.40}")
                    ));
                }
                hosts.push(name.to_string());
            }
        }
        Self::count(hosts.len()).map_err(|limit| format!("it names {} hosts; {limit}", hosts.len()))?;
        Ok(Self::Hosts(hosts))
    }

    /// The expected nodes that no file is from. Two files from one node count as one.
    pub(super) fn absentees(
        &self,
        entries: &[NodeFile],
        names: &[String],
        problems: &mut [Vec<Problem>],
    ) -> Vec<String> {
        let mut first_of_node = HashMap::new();
        let mut present = Vec::new();
        for (at, entry) in entries.iter().enumerate() {
            let digest = entry.digest.as_ref().ok().filter(|digest| !digest.uuids.is_empty());
            match digest.map(|digest| *first_of_node.entry((&digest.host, &digest.uuids)).or_insert(at)) {
                Some(first) if first != at => {
                    problems[at].push(Problem::SameNodeAs { file: entries[first].file.clone() });
                }
                _ => present.push(at),
            }
        }
        match self {
            Self::Count(count) => {
                (present.len() + 1..=*count).map(|number| format!("node {number} of {count}")).collect()
            }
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
                    let known_as = [Some(&*names[at]), Some(stem(&entries[at])), host(&entries[at])];
                    known_as.into_iter().flatten().find_map(expected).map(|host| absent.remove(host));
                }
                absent.into_values().cloned().collect()
            }
        }
    }
}

/// For each file, how many days older than the others it is, if it is too old to be of the same round of tests.
pub fn staleness(entries: &[NodeFile]) -> Vec<Option<u64>> {
    const DAY: Duration = Duration::from_secs(24 * 3600);
    let started = |entry: &NodeFile| entry.digest.as_ref().ok()?.started;
    let mut times: Vec<_> = entries.iter().filter_map(started).collect();
    times.sort();
    let age = |entry| {
        let median = times.get(times.len() / 2)?;
        // A round may take days, and then its newer half shows how many.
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

fn stem(entry: &NodeFile) -> &str {
    Path::new(&entry.file).file_stem().and_then(|stem| stem.to_str()).unwrap_or(&entry.file)
}

/// Each node's host name. Where that is unknown or shared, as among containers, its file's name, or else its path.
pub fn names(entries: &[NodeFile]) -> Vec<String> {
    let mut uses = HashMap::new();
    for entry in entries {
        for name in [(true, host(entry)), (false, Some(stem(entry)))] {
            *uses.entry(name).or_insert(0) += 1;
        }
    }
    let name = |entry| {
        let choices = [(true, host(entry)), (false, Some(stem(entry)))];
        choices.into_iter().filter(|choice| uses[choice] == 1).find_map(|(_, name)| name).unwrap_or(&entry.file).into()
    };
    entries.iter().map(name).collect()
}
