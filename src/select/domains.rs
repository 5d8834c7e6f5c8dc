//! Ranks that a launcher started, perhaps on several nodes: which of them our kernels can join.

use super::{PathOptions, RankSlot, Selection};
use crate::error::Error;
use crate::machine::Machine;
use crate::model::{Facts, Finding, Route, Severity, Sharing};
use itertools::Itertools;

/// In a larger job, the rows of all pairs would be too many to hold or to read.
pub const MAX_PAIRED_RANKS: usize = 256;

pub fn span_nodes(slots: &[RankSlot]) -> bool {
    !slots.iter().map(|slot| slot.node).all_equal()
}

impl<'a> Selection<'a> {
    /// For a launcher's ranks. Its pairs are all those within a domain.
    pub fn joined(machine: &'a Machine, ranks: Vec<RankSlot>, path: PathOptions) -> Result<Self, Error> {
        let selection = Self::of(machine, ranks, Vec::new(), path)?;
        let pairs_in = |domain: &Vec<RankSlot>| {
            let pairs = domain.iter().cartesian_product(domain).filter(|(from, to)| from.number != to.number);
            pairs.map(|(from, to)| [from.clone(), to.clone()]).collect_vec()
        };
        let pairs = (selection.ranks.len() <= MAX_PAIRED_RANKS)
            .then(|| selection.domains(&selection.ranks).iter().flat_map(pairs_in).collect());
        Ok(Self { pairs, is_joined: true, ..selection })
    }

    /// `slots` in groups that can open each other's memory: those of one NVLink domain, or else of one node.
    pub fn domains(&self, slots: &[RankSlot]) -> Vec<Vec<RankSlot>> {
        let by_domain = slots.iter().enumerate().into_group_map_by(|(_, slot)| {
            slot.device.record.nvlink_domain.as_ref().filter(|_| self.spans_nodes).ok_or(slot.node)
        });
        let in_order = by_domain.into_values().sorted_by_key(|members| members[0].0);
        in_order.map(|members| members.into_iter().map(|(_, slot)| slot.clone()).collect()).collect()
    }

    /// The finding for a job of several domains, between which no pair can be measured.
    pub fn separate_domains(&self) -> Option<Finding> {
        let domains = self.domains(&self.ranks);
        let smallest = domains.iter().rev().min_by_key(|domain| domain.len()).filter(|_| domains.len() > 1)?;
        let facts = Facts::SeparateDomains { gpus: domains.iter().map(Vec::len).collect() };
        Some(Finding::new(Severity::Unmeasured, facts).about(smallest.iter().map(|slot| slot.device.endpoint())))
    }

    /// Why our kernels cannot join these ranks, if some are on different nodes.
    pub(super) fn node_obstacle(&self, slots: &[RankSlot], forced: Option<Route>) -> Option<&'static str> {
        if !span_nodes(slots) {
            None
        } else if self.pairs.is_none() || self.domains(slots).len() > 1 {
            Some("between nodes that are not in one NVLink domain, only NCCL or RCCL carries the data; use --algo ccl")
        } else {
            (forced == Some(Route::Host)).then_some("between nodes there is no host route")
        }
    }

    /// Unless the user says otherwise, a domain that spans nodes uses fabric handles throughout, as NCCL does.
    pub(super) fn sharing_for(&self, slots: &[RankSlot]) -> Sharing {
        let is_elsewhere_in_domain = |other: &RankSlot| {
            let domain = &other.device.record.nvlink_domain;
            domain.is_some()
                && slots.iter().any(|slot| slot.node != other.node && slot.device.record.nvlink_domain == *domain)
        };
        let usual = || if self.ranks.iter().any(is_elsewhere_in_domain) { Sharing::Fabric } else { Sharing::Ipc };
        self.sharing.unwrap_or_else(usual)
    }
}
