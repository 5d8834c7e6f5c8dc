//! The route that a set of ranks takes, and what is known about it beforehand.

use super::domains::span_nodes;
use super::{RankSlot, Selection};
use crate::backend::DeviceInfo;
use crate::collective::{Links, Ring, Way};
use crate::error::{Error, Fault};
use crate::model::{Algo, FlagMemory, KeyTemplate, Op, Route, Sharing, Vendor};
use itertools::Itertools;
use std::time::Duration;

/// Ranks, with the route between them.
#[derive(Clone)]
pub struct Routed {
    pub slots: Vec<RankSlot>,
    pub route: Route,
    pub links: Links,
    /// For a sweep that may use one.
    pub ring: Option<Ring>,
    /// Why that route cannot be taken.
    pub refusal: Option<Fault>,
    flag_memory: Option<FlagMemory>,
    sharing: Sharing,
}

fn device_pairs(slots: &[RankSlot]) -> impl Iterator<Item = (&DeviceInfo, &DeviceInfo)> {
    let devices = |first: usize| slots[first..].iter().map(|slot| &slot.device);
    devices(0).enumerate().flat_map(move |(index, one)| devices(index + 1).map(move |other| (one, other)))
}

impl Selection<'_> {
    /// Why these two cannot map each other's memory.
    fn obstacle(&self, one: &DeviceInfo, other: &DeviceInfo) -> Option<String> {
        let denied = |from, to| self.machine.link(from, to).is_some_and(|link| link.peer_access == Some(false));
        let both = format!("{} and {}", one.endpoint(), other.endpoint());
        // Nodes that are built alike have their GPUs at the same PCI addresses, and MIG slices are in no NVLink domain.
        let may_be_slices = one.record.nvlink_domain.is_none();
        if !one.is_gpu() || !other.is_gpu() {
            Some(format!("{both} are not two GPUs"))
        } else if one.id.vendor != other.id.vendor {
            Some(format!("{both} are from different vendors"))
        } else if one.id.vendor == Vendor::Cuda && one.shares_package(other) && !one.is(other) && may_be_slices {
            Some(format!("{both} are MIG slices"))
        } else {
            (denied(one, other) || denied(other, one)).then(|| format!("the driver denies peer access between {both}"))
        }
    }

    fn links(&self, slots: &[RankSlot], route: Route) -> Links {
        let on_fabric = |one, other| self.machine.link(one, other).is_some_and(|link| link.class.is_fabric());
        let on_bus: Vec<_> =
            device_pairs(slots).filter(|(one, other)| !one.is(other) && !on_fabric(one, other)).collect();
        let is_ordered = |device: &DeviceInfo| device.abilities.orders_pcie_writes;
        match route {
            Route::Host => Links::Bus,
            _ if on_bus.is_empty() => Links::Fabric,
            _ if on_bus.iter().all(|(one, other)| is_ordered(one) && is_ordered(other)) => Links::Bus,
            _ => Links::Unordered,
        }
    }

    /// By the route that the user forced, or else the best there is.
    pub fn route(&self, slots: &[RankSlot]) -> Routed {
        self.route_by(slots, self.route)
    }

    pub fn route_by(&self, slots: &[RankSlot], forced: Option<Route>) -> Routed {
        if let Some(why) = self.node_obstacle(slots, forced) {
            return Routed::apart(slots, Route::Host).refusing(Some(Fault::unsupported(why)));
        }
        let obstacle = device_pairs(slots).find_map(|(one, other)| self.obstacle(one, other));
        // If any two ranks share a GPU, the figure is not that of a link.
        let mapped = if device_pairs(slots).any(|(one, other)| one.is(other)) { Route::Local } else { Route::Peer };
        let route = forced.unwrap_or(if obstacle.is_some() && !span_nodes(slots) { Route::Host } else { mapped });
        log::debug!(
            "{}: {route} route{}",
            slots.iter().map(|slot| slot.device.endpoint()).join(" "),
            obstacle.as_ref().map(|why| format!("; {why}")).unwrap_or_default()
        );
        let refusal = match route {
            Route::Host => None,
            _ if obstacle.is_some() => obstacle,
            Route::Peer if mapped == Route::Local => Some("it needs every rank on a GPU of its own".into()),
            Route::Local if mapped == Route::Peer => Some("it needs two ranks on one GPU".into()),
            Route::Peer | Route::Local => None,
        };
        // GPUs of two architectures may each use their own kind, and then the row names none.
        let kinds = slots.iter().filter_map(|slot| slot.device.abilities.flag_memory);
        let flag_memory = kinds.map(|kind| self.flag_memory.unwrap_or(kind)).all_equal_value().ok();
        let routed = Routed {
            slots: slots.to_vec(),
            route,
            links: self.links(slots, route),
            ring: None,
            refusal: refusal.map(|why| Fault::unsupported(format!("no {route} route: {why}"))),
            flag_memory: flag_memory.filter(|_| route != Route::Host),
            sharing: Sharing::Ipc,
        };
        if route == Route::Host { routed } else { self.shared_by(routed, self.sharing_for(slots)) }
    }

    /// The same ranks, opening each other's device memory in this way.
    pub fn shared_by(&self, routed: Routed, sharing: Sharing) -> Routed {
        let mut gpus = routed.slots.iter().map(|slot| &slot.device).filter(|device| device.is_gpu());
        let mut refusal = gpus.find_map(|gpu| gpu.lacks(sharing));
        if sharing != Sharing::Fabric && span_nodes(&routed.slots) {
            refusal = Some("between nodes, memory is shared only by fabric handles".into());
        }
        let mut flag_memory = routed.flag_memory;
        if sharing != Sharing::Ipc && routed.slots.iter().any(|slot| slot.device.abilities.flag_memory.is_some()) {
            let is_other_kind = self.flag_memory == Some(FlagMemory::FineGrained);
            refusal = refusal.or(is_other_kind.then(|| "AMD's virtual memory cannot be fine-grained".into()));
            flag_memory = Some(FlagMemory::Uncached).filter(|_| routed.route != Route::Host);
        }
        Routed { sharing, flag_memory, ..routed }.refusing(refusal.map(Fault::unsupported))
    }

    /// Adds a ring through the ranks, where `algo` may use one. Each hop takes the best route between its two ranks.
    pub fn with_ring(&self, routed: &Routed, algo: Algo, op: Op) -> Routed {
        let is_wanted = algo == Algo::Ring || algo == Algo::Auto && routed.links == Links::Bus;
        if !is_wanted || routed.refusal.is_some() {
            return routed.clone();
        }
        let way = |one: usize, other: usize| {
            let pair = [routed.slots[one].clone(), routed.slots[other].clone()];
            let hop = self.route_by(&pair, self.route.filter(|&forced| forced == Route::Host));
            // Through host memory, data and its flag stay in order.
            let route = if hop.links == Links::Unordered { Route::Host } else { hop.route };
            let link = self.machine.link(&pair[0].device, &pair[1].device);
            Way { route, class: link.map(|link| link.class) }
        };
        let ranks = routed.slots.len();
        let ring = if op == Op::Sendrecv { Ring::in_rank_order(ranks, way) } else { Ring::shortest(ranks, way) };
        let route = match (algo, ring.crosses_host()) {
            (Algo::Ring, true) if self.route.is_some_and(|forced| forced != Route::Host) => return routed.clone(),
            (Algo::Ring, true) => Route::Host,
            (Algo::Ring, false) if ring.hops().any(|hop| hop.route == Route::Local) => Route::Local,
            (Algo::Ring, false) => Route::Peer,
            _ => routed.route,
        };
        let maps_peers = ring.hops().any(|hop| hop.route != Route::Host);
        let routed = Routed { route, ring: Some(ring), ..routed.clone() };
        let sharing = self.sharing_for(&routed.slots);
        if maps_peers { self.shared_by(routed, sharing) } else { routed }
    }

    /// The pairs for a test that times their messages.
    pub fn timed_pairs(&self) -> Result<Vec<Routed>, Error> {
        let route = |pair: &[RankSlot; 2]| {
            let on_one_core = !pair[0].device.is_gpu() && pair[0].device.is(&pair[1].device);
            let why = "both ranks are on one core, which would measure the scheduler; this needs two cores";
            self.route(pair).refusing(on_one_core.then(|| Fault::unsupported(why)))
        };
        Ok(self.pairs()?.iter().map(route).collect())
    }

    /// How long to sample each pair, so that many pairs still take only seconds.
    pub fn pair_time_budget(&self, longest: Duration) -> Duration {
        (longest * 12 / self.pairs.as_ref().map_or(0, Vec::len).max(1) as u32).clamp(longest / 5, longest)
    }
}

impl Routed {
    /// Ranks that run side by side and exchange nothing.
    pub fn apart(slots: &[RankSlot], route: Route) -> Self {
        Self {
            slots: slots.to_vec(),
            route,
            links: Links::Bus,
            ring: None,
            refusal: None,
            flag_memory: None,
            sharing: Sharing::Ipc,
        }
    }

    /// Marks these ranks as unable to run, unless they already have a reason.
    pub fn refusing(self, refusal: Option<Fault>) -> Self {
        Self { refusal: self.refusal.or(refusal), ..self }
    }

    pub fn key_template(&self) -> KeyTemplate {
        let ranks = self.slots.iter().map(|slot| slot.device.endpoint().clone()).collect();
        KeyTemplate {
            ranks,
            route: Some(self.route),
            flag_memory: self.flag_memory,
            sharing: self.sharing,
            is_subset: false,
        }
    }
}
