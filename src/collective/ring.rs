//! The order in which a ring visits the ranks, and the route of each hop.

use crate::model::{Hop, LinkClass, Route};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// The way between two ranks, which is the same in both directions.
#[derive(Clone, Copy)]
pub struct Way {
    pub route: Route,
    /// `None` for two ranks on one device.
    pub class: Option<LinkClass>,
}

impl Way {
    /// One hop of a worse kind costs more than a whole ring of better ones.
    fn cost(self) -> u64 {
        let class = match self.class {
            None => 0,
            Some(LinkClass::Nvlink | LinkClass::Xgmi) => 1,
            Some(LinkClass::PcieSwitch) => 2,
            Some(LinkClass::PcieHost | LinkClass::Unknown) => 3,
            Some(LinkClass::CrossSocket) => 4,
        };
        32_u64.pow(class) + if self.route == Route::Host { 32_u64.pow(5) } else { 0 }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ring {
    /// Begins with rank 0.
    order: Vec<usize>,
    /// The route from each rank of `order` to the next.
    routes: Vec<Route>,
}

impl Ring {
    /// The ring with the fewest hops through host memory, then the fewest across sockets, and so on.
    pub fn shortest(ranks: usize, way: impl Fn(usize, usize) -> Way) -> Self {
        let costs = (0..ranks).map(|from| (0..ranks).map(|to| way(from, to).cost()).collect_vec()).collect_vec();
        Self::along(shortest_tour(&costs), way)
    }

    pub fn in_rank_order(ranks: usize, way: impl Fn(usize, usize) -> Way) -> Self {
        Self::along((0..ranks).collect(), way)
    }

    fn along(order: Vec<usize>, way: impl Fn(usize, usize) -> Way) -> Self {
        let routes = order.iter().circular_tuple_windows().map(|(&from, &to)| way(from, to).route).collect();
        Self { order, routes }
    }

    pub fn hops(&self) -> impl Iterator<Item = Hop> {
        self.order.iter().map(|&from| Hop { from, to: self.next(from), route: self.route_from(from) })
    }

    pub fn crosses_host(&self) -> bool {
        self.routes.contains(&Route::Host)
    }

    /// How many hops `rank` is from rank 0.
    pub(super) fn position(&self, rank: usize) -> usize {
        self.order.iter().position(|&other| other == rank).expect("the ring has every rank")
    }

    /// The rank `hops` before `rank`.
    pub(super) fn before(&self, rank: usize, hops: usize) -> usize {
        let ranks = self.order.len();
        self.order[(self.position(rank) + ranks - hops % ranks) % ranks]
    }

    pub(super) fn next(&self, rank: usize) -> usize {
        self.before(rank, self.order.len() - 1)
    }

    pub(super) fn route_from(&self, rank: usize) -> Route {
        self.routes[self.position(rank)]
    }
}

/// Held and Karp's exact method, which 16 ranks can afford. Rank order wins a tie.
fn shortest_tour(costs: &[Vec<u64>]) -> Vec<usize> {
    let ranks = costs.len();
    let in_rank_order = (0..ranks).collect_vec();
    if (0..ranks).permutations(2).map(|pair| costs[pair[0]][pair[1]]).all_equal() {
        return in_rank_order;
    }
    // The least cost from a rank through a set of others and back to rank 0. Bit r - 1 of the set is rank r.
    let mut rest = vec![0; ranks << (ranks - 1)];
    let best_step = |rest: &[u64], set: usize, from: usize| {
        let through = |to: usize| (costs[from][to] + rest[(set ^ 1 << (to - 1)) * ranks + to], to);
        (1..ranks).filter(|to| set >> (to - 1) & 1 != 0).map(through).min()
    };
    for (set, from) in (0..1 << (ranks - 1)).cartesian_product(0..ranks) {
        rest[set * ranks + from] = best_step(&rest, set, from).map_or(costs[from][0], |(cost, _)| cost);
    }
    let mut order = vec![0];
    let mut unvisited = (1 << (ranks - 1)) - 1;
    while let Some((_, next)) = best_step(&rest, unvisited, order[order.len() - 1]) {
        order.push(next);
        unvisited ^= 1 << (next - 1);
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Even ranks hang from one socket, and odd ranks from the other.
    fn way(denied: &[(usize, usize)]) -> impl Fn(usize, usize) -> Way {
        move |one, other| Way {
            route: if denied.contains(&(one.min(other), one.max(other))) { Route::Host } else { Route::Peer },
            class: Some(if one % 2 == other % 2 { LinkClass::PcieHost } else { LinkClass::CrossSocket }),
        }
    }

    #[test]
    fn a_ring_crosses_between_sockets_once_in_each_direction() {
        assert_eq!(Ring::shortest(8, way(&[])).hops().filter(|hop| hop.from % 2 != hop.to % 2).count(), 2);
    }

    #[test]
    fn a_ring_avoids_denied_pairs_where_it_can() {
        assert!(!Ring::shortest(4, way(&[(0, 2)])).crosses_host());
        let host_hops = Ring::shortest(3, way(&[(0, 2)])).hops().filter(|hop| hop.route == Route::Host).collect_vec();
        assert_eq!(host_hops, [Hop { from: 2, to: 0, route: Route::Host }]);
    }
}
