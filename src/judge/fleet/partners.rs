//! Results that each span several hosts, such as nccl-tests' logs of every pair: which host is at fault.

use crate::judge::culprits::Standings;
use crate::model::{FleetNode, Problem};
use itertools::Itertools;
use std::collections::BTreeMap;

/// One result, judged as if it were a node's.
pub struct Trial<'a> {
    pub hosts: &'a [String],
    pub judged: FleetNode,
}

impl Trial<'_> {
    fn is_good(&self) -> bool {
        self.judged.problems.is_empty()
    }

    fn partners_of<'a>(&'a self, host: &'a String) -> impl Iterator<Item = &'a String> {
        self.hosts.iter().filter(move |other| *other != host)
    }
}

/// Whether some host ran with different partners. Only then can a bad result be traced to one host.
pub fn overlap<'a>(groups: impl Iterator<Item = &'a [String]>) -> bool {
    !groups.unique().flatten().all_unique()
}

/// One entry for each host. A bad trial counts against its culprits if it has any, and otherwise against all of its
/// hosts.
pub fn by_host(trials: &[Trial]) -> Vec<FleetNode> {
    let mut of_host: BTreeMap<&String, Vec<&Trial>> = BTreeMap::new();
    for trial in trials {
        trial.hosts.iter().for_each(|host| of_host.entry(host).or_default().push(trial));
    }
    let standings = Standings::of(&trials.iter().map(|trial| (trial.hosts, trial.is_good())).collect_vec());
    let culprits = &standings.culprits;

    let node = |(&host, own): (&&String, &Vec<&Trial>)| {
        let is_its_fault = |trial: &&Trial| culprits.contains(host) || !standings.has_culprit(trial.hosts);
        let counted: Vec<_> = own.iter().copied().filter(is_its_fault).collect();
        let bad: Vec<_> = counted.iter().copied().filter(|trial| !trial.is_good()).collect();
        let partners =
            |trials: &[&Trial]| trials.iter().flat_map(|it| it.partners_of(host)).unique().cloned().collect();
        let worst = bad.iter().rev().max_by_key(|trial| trial.judged.verdict);
        let problem = match worst {
            Some(trial) => Some(Problem::WithPartners {
                partners: partners(&bad),
                is_culprit: culprits.contains(host),
                worst: trial.judged.problems[0].clone().into(),
            }),
            None => counted.is_empty().then(|| Problem::OnlyWithCulprits(partners(own))),
        };
        FleetNode {
            file: worst.or(counted.first()).unwrap_or(&own[0]).judged.file.clone(),
            least_share: counted.iter().filter_map(|trial| trial.judged.least_share).reduce(f64::min),
            ..super::node(host.clone(), problem.into_iter().collect())
        }
    };
    of_host.iter().map(node).collect()
}
