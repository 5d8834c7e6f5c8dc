//! Results that differ only in their route.

use crate::model::{CaseKey, Route, Row, Sharing, Spec};
use std::collections::HashMap;

/// The rows that took the peer route, by their key without the route.
pub struct PeerRouteRows<'a>(HashMap<CaseKey, &'a Row>);

fn without_route(key: &CaseKey) -> CaseKey {
    let mut key = CaseKey { route: None, flag_memory: None, sharing: Sharing::Ipc, ..key.clone() };
    // A copy through the host is both written and read, so it names no access.
    if let Spec::Bandwidth(spec) = &mut key.spec {
        spec.access = None;
    }
    key
}

impl<'a> PeerRouteRows<'a> {
    pub fn among(rows: &'a [Row]) -> Self {
        let by_peer = rows.iter().filter(|row| row.key.route == Some(Route::Peer));
        Self(by_peer.map(|row| (without_route(&row.key), row)).collect())
    }

    /// The same case by the peer route.
    pub fn twin_of(&self, key: &CaseKey) -> Option<&'a Row> {
        self.0.get(&without_route(key)).copied()
    }
}
