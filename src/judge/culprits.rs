//! Finds the hosts at fault, from trials that each span some of the hosts. Both `cluster` and `compare` use it.

use std::collections::BTreeSet;

pub struct Standings<Host> {
    /// The hosts that took part in a good trial.
    pub cleared: BTreeSet<Host>,
    /// The hosts that took part in no good trial, and in a bad one whose other hosts are all cleared.
    pub culprits: BTreeSet<Host>,
}

impl<Host: Clone + Ord> Standings<Host> {
    /// Each trial is its hosts, and whether its result was good.
    pub fn of(trials: &[(&[Host], bool)]) -> Self {
        let sound = trials.iter().filter(|(_, is_sound)| *is_sound);
        let cleared = sound.flat_map(|(hosts, _)| hosts.iter().cloned()).collect();
        let standings = Self { cleared, culprits: BTreeSet::new() };
        let culprits = trials.iter().filter_map(|(hosts, _)| standings.lone_suspect(hosts)).cloned().collect();
        Self { culprits, ..standings }
    }

    /// The one of a trial's hosts that is not cleared, if all the others are.
    pub fn lone_suspect<'a>(&self, hosts: &'a [Host]) -> Option<&'a Host> {
        let mut suspects = hosts.iter().filter(|host| !self.cleared.contains(host));
        suspects.next().filter(|_| suspects.next().is_none())
    }

    pub fn has_culprit(&self, hosts: &[Host]) -> bool {
        hosts.iter().any(|host| self.culprits.contains(host))
    }
}
