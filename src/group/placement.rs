//! Which node each rank of a session runs on.

use super::handshake::{Hello, Members};
use crate::alike::first_equals;
use itertools::Itertools;

/// Each list has an item for each rank. A rank that never came is on a node of its own, which is named after its role.
pub struct Placement {
    /// The node, as the number of the first rank on it. The ranks of one node can share memory.
    pub nodes: Vec<usize>,
    pub hosts: Vec<String>,
    /// What the scheduler calls the node, or else the host name.
    pub node_names: Vec<String>,
}

impl Placement {
    pub(super) fn of(members: &Members, roles: &[String]) -> Self {
        let hellos = || members.iter().zip(roles).map(|(member, role)| member.as_ref().ok_or(role));
        let hosts = hellos().map(|hello| hello.map_or_else(Clone::clone, |hello| hello.host.clone())).collect_vec();
        let node_names = hellos()
            .zip(&hosts)
            .map(|(hello, host)| hello.ok().and_then(|hello| hello.node_name.as_ref()).unwrap_or(host).clone());
        Self {
            nodes: first_equals(hellos().map(|hello| hello.map(|hello| &hello.node))),
            node_names: node_names.collect(),
            hosts,
        }
    }

    /// Of a process that is in no session.
    pub fn alone() -> Self {
        Self::of(&vec![Some(Hello::new(1))], &[String::new()])
    }

    pub fn spans_nodes(&self) -> bool {
        !self.nodes.iter().all_equal()
    }
}
