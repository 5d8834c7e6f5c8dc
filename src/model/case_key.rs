//! What identifies a result. Two figures are of the same case exactly where their keys are equal.

use super::{Endpoint, FlagMemory, Mechanism, Pattern, Route, Setting, Sharing, Spec, Test};
use serde::{Deserialize, Serialize};
use std::ops::Deref;

/// `E` names a device. It differs from `Endpoint` where results of different runs or machines are matched; see
/// `renamed`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CaseKey<E = Endpoint> {
    pub spec: Spec,
    pub parties: Parties<E>,
    /// `None` where it is unknown, as for a library that picks its own.
    pub route: Option<Route>,
    pub size_bytes: Option<u64>,
    pub flag_memory: Option<FlagMemory>,
    /// IPC is the default, also where no device memory is shared, and is not listed among the settings.
    pub sharing: Sharing,
    /// Whether its GPUs are one of many sets that ran in turn, to find the best.
    pub is_subset: bool,
    /// Another tool's way of measuring; `None` for our own.
    pub method: Option<String>,
    /// From 1, where another tool's file holds several runs of the case.
    pub run: Option<u32>,
}

/// Who took part. It dereferences to the endpoints, senders first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Parties<E = Endpoint> {
    /// In the direction of the data; for latency, the initiator first.
    Pair([E; 2]),
    /// The first sends to all the others.
    FanOut(Vec<E>),
    /// All the others send to the last.
    FanIn(Vec<E>),
    /// The ranks of a collective, or others with no sender or receiver, in rank order.
    Ranks(Vec<E>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AnyDevice;

impl Parties {
    /// Works out from the test which endpoints send and which receive.
    pub fn new(spec: &Spec, endpoints: Vec<Endpoint>) -> Self {
        let is_among_equals = matches!(spec, Spec::Collective(_) | Spec::CclCheck(_))
            || spec.mechanism() == Some(Mechanism::Multicast)
            || spec.is_sum() && spec.pattern() == Some(Pattern::AllToAll);
        match (&endpoints[..], spec.pattern()) {
            _ if is_among_equals || endpoints.len() < 2 => Self::Ranks(endpoints),
            ([from, to], _) => Self::Pair([from.clone(), to.clone()]),
            ([Endpoint::HostMemory, ..], _) | (_, Some(Pattern::OneToAll)) => Self::FanOut(endpoints),
            ([.., Endpoint::HostMemory], _) | (_, Some(Pattern::AllToOne)) => Self::FanIn(endpoints),
            _ => Self::Ranks(endpoints),
        }
    }

    /// `None` where another tool's log does not tell how many ranks ran.
    pub fn known_count(&self) -> Option<usize> {
        (**self != [Endpoint::UncountedRanks]).then_some(self.len())
    }
}

impl<E> Deref for Parties<E> {
    type Target = [E];

    fn deref(&self) -> &[E] {
        match self {
            Self::Pair(pair) => pair,
            Self::FanOut(all) | Self::FanIn(all) | Self::Ranks(all) => all,
        }
    }
}

impl CaseKey {
    pub fn new(spec: Spec, endpoints: Vec<Endpoint>, route: Option<Route>, size_bytes: Option<u64>) -> Self {
        let parties = Parties::new(&spec, endpoints);
        Self {
            spec,
            parties,
            route,
            size_bytes,
            flag_memory: None,
            sharing: Sharing::Ipc,
            is_subset: false,
            method: None,
            run: None,
        }
    }

    pub fn involves_a_core(&self) -> bool {
        self.parties.iter().any(Endpoint::is_core)
    }

    /// The same case at any size.
    pub fn without_size(&self) -> Self {
        Self { size_bytes: None, ..self.clone() }
    }

    /// The key with each endpoint replaced by `name`. Endpoints with the same role are sorted, so that renumbering the
    /// GPUs does not make it another case.
    pub fn renamed<'a, E: Ord>(&'a self, name: impl FnMut(&'a Endpoint) -> E) -> CaseKey<E> {
        let mut parties = match &self.parties {
            Parties::Pair(pair) => Parties::Pair(pair.each_ref().map(name)),
            Parties::FanOut(all) => Parties::FanOut(all.iter().map(name).collect()),
            Parties::FanIn(all) => Parties::FanIn(all.iter().map(name).collect()),
            Parties::Ranks(all) => Parties::Ranks(all.iter().map(name).collect()),
        };
        let last = parties.len().saturating_sub(1);
        match &mut parties {
            Parties::Pair(pair) if self.spec.is_sum() && self.spec.is_both_ways() => pair.sort(),
            Parties::Pair(_) => {}
            Parties::FanOut(all) => all[1..].sort(),
            Parties::FanIn(all) => all[..last].sort(),
            Parties::Ranks(all) => all.sort(),
        }
        let Self { route, size_bytes, flag_memory, sharing, is_subset, run, .. } = *self;
        CaseKey {
            spec: self.spec.clone(),
            parties,
            route,
            size_bytes,
            flag_memory,
            sharing,
            is_subset,
            method: self.method.clone(),
            run,
        }
    }

    /// A key that is equal for all repeats of a case within one result.
    pub fn canonical(&self) -> CaseKey<&Endpoint> {
        self.renamed(|endpoint| endpoint)
    }

    /// A key that is equal for the same case on any devices.
    pub fn anonymous(&self) -> CaseKey<AnyDevice> {
        self.renamed(|_| AnyDevice)
    }
}

impl<E> CaseKey<E> {
    pub fn test(&self) -> Test {
        self.spec.test()
    }

    /// How the figure was taken, in the order of the settings' names.
    pub fn settings(&self) -> Vec<Setting> {
        let of_any_test = [
            self.flag_memory.map(Setting::FlagMemory),
            (self.sharing != Sharing::Ipc).then_some(Setting::Sharing(self.sharing)),
            self.is_subset.then_some(Setting::Subset(true)),
            self.method.clone().map(Setting::Method),
            self.run.map(Setting::Run),
        ];
        let mut settings: Vec<_> = self.spec.settings().into_iter().chain(of_any_test).flatten().collect();
        settings.sort_by_key(|setting| setting.axis().name());
        settings
    }
}

/// What all the keys of one case share. Planning and the ranks make their keys from the same one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyTemplate {
    /// Each rank's device.
    pub ranks: Vec<Endpoint>,
    pub route: Option<Route>,
    pub flag_memory: Option<FlagMemory>,
    pub sharing: Sharing,
    pub is_subset: bool,
}

impl KeyTemplate {
    /// For a result of all the ranks.
    pub fn key(&self, spec: Spec, size_bytes: Option<u64>) -> CaseKey {
        self.key_between(self.ranks.clone(), spec, size_bytes)
    }

    pub fn key_between(&self, endpoints: Vec<Endpoint>, spec: Spec, size_bytes: Option<u64>) -> CaseKey {
        let Self { route, flag_memory, sharing, is_subset, .. } = *self;
        CaseKey { flag_memory, sharing, is_subset, ..CaseKey::new(spec, endpoints, route, size_bytes) }
    }
}
