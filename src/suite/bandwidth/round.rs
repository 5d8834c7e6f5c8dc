//! Which transfers run at the same time.

use crate::error::Fault;
use crate::model::{Access, BandwidthSpec, CaseKey, Corruption, Endpoint, Engine, KeyTemplate, Pattern, Spec};
use crate::rank::Rank;
use itertools::{Itertools, iproduct};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub rank: usize,
    /// In the rank's pinned host memory, and not on its device.
    pub on_host: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Flow {
    pub from: End,
    pub to: End,
    /// The rank whose device copies.
    pub mover: usize,
}

/// Flows that run at once. It gives a row for each and, if there are several, one for their sum.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Round {
    pub flows: Vec<Flow>,
    pub pattern: Pattern,
    pub engine: Engine,
    pub access: Option<Access>,
    pub both_ways: Option<bool>,
    pub size: u64,
}

fn device(rank: usize) -> End {
    End { rank, on_host: false }
}

fn host(rank: usize) -> End {
    End { rank, on_host: true }
}

/// The transfers that run together, for each set of them that the pattern has among `ranks`.
fn transfers(pattern: Pattern, ranks: usize, both_ways: bool) -> Vec<Vec<(End, End)>> {
    // Each rank starts at a different peer.
    let others = |rank: usize| (1..ranks).map(move |distance| device((rank + distance) % ranks));
    let with_host = || (0..ranks).map(|rank| (host(rank), device(rank)));
    let one_way: Vec<Vec<_>> = match pattern {
        Pattern::Within => return vec![vec![(device(0), device(0))]],
        Pattern::AllToAll => {
            return vec![
                iproduct!(1..ranks, 0..ranks)
                    .map(|(distance, from)| (device(from), device((from + distance) % ranks)))
                    .collect(),
            ];
        }
        Pattern::Pairs => vec![vec![(device(0), device(1))], vec![(device(1), device(0))]],
        Pattern::Host | Pattern::HostAll => {
            vec![with_host().collect(), with_host().map(|(from, to)| (to, from)).collect()]
        }
        Pattern::OneToAll => (0..ranks).map(|from| others(from).map(|to| (device(from), to)).collect()).collect(),
        Pattern::AllToOne => (0..ranks).map(|to| others(to).map(|from| (from, device(to))).collect()).collect(),
    };
    match pattern {
        _ if !both_ways => one_way,
        Pattern::Pairs | Pattern::Host | Pattern::HostAll => vec![one_way.concat()],
        _ => one_way
            .iter()
            .map(|set| set.iter().copied().chain(set.iter().map(|&(from, to)| (to, from))).collect())
            .collect(),
    }
}

impl Round {
    /// The rounds in which `ranks` go through a pattern once.
    pub fn all(
        pattern: Pattern,
        ranks: usize,
        engine: Engine,
        access: Option<Access>,
        both_ways: Option<bool>,
        size: u64,
    ) -> Vec<Self> {
        let flow = |(from, to): (End, End)| Flow {
            from,
            to,
            mover: if access == Some(Access::Read) { to } else { from }.rank,
        };
        let round =
            |set: Vec<_>| Self { flows: set.into_iter().map(flow).collect(), pattern, engine, access, both_ways, size };
        transfers(pattern, ranks, both_ways == Some(true)).into_iter().map(round).collect()
    }

    /// One for each flow and then, if there are several, one for their sum, which lists senders before receivers.
    pub fn keys(&self, template: &KeyTemplate) -> Vec<CaseKey> {
        let Self { pattern, engine, access, both_ways, size, .. } = *self;
        let endpoint = |end: End| if end.on_host { Endpoint::HostMemory } else { template.ranks[end.rank].clone() };
        let key = |endpoints, summed| {
            let spec = BandwidthSpec { engine: Some(engine), access, pattern: Some(pattern), both_ways, summed };
            template.key_between(endpoints, Spec::Bandwidth(spec), Some(size))
        };
        let ends = self.flows.iter().map(|flow| flow.from).chain(self.flows.iter().map(|flow| flow.to));
        let sum = (self.flows.len() > 1).then(|| key(ends.map(endpoint).unique().collect(), true));
        self.flows.iter().map(|flow| key(vec![endpoint(flow.from), endpoint(flow.to)], false)).chain(sum).collect()
    }

    /// Whether each rank moves its data to and from the host in one kernel.
    pub fn has_two_way_kernel(&self) -> bool {
        let flows = || self.flows.iter();
        self.engine == Engine::Kernel && flows().any(|flow| flow.from.on_host) && flows().any(|flow| flow.to.on_host)
    }
}

impl Flow {
    pub fn arrived_wrong(&self, rank: &Rank, corruption: Corruption) -> Fault {
        let name = |end: End| if end.on_host { "host memory" } else { rank.group.name(end.rank) };
        let reason = format!("{} got wrong data from {}: {corruption}", name(self.to), name(self.from));
        Fault::corrupt(reason, corruption)
    }

    pub fn joins_ranks(&self) -> bool {
        self.from.rank != self.to.rank
    }
}
