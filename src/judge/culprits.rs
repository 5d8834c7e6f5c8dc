//! Which hosts are at fault, from trials that each span some of them. `cluster` and `compare` both reason so.

use std::collections::BTreeSet;

pub struct Standings<Host> {
    /// Those that took part in a sound trial.
    pub cleared: BTreeSet<Host>,
    /// Those that took part in none, although one of their trials had only cleared partners.
    pub culprits: BTreeSet<Host>,
}

impl<Host: Clone + Ord> Standings<Host> {
    /// Each trial is its hosts, and whether it was sound.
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
