//! What the rows of `check` show about peer access and the host route.

use super::sharing;
use crate::model::{BrokenPeerAccess, Document, Endpoint, Mechanism, Parties, Route, Row, Status, VerifiedPaths};
use itertools::Itertools;

/// Those of pairs.
fn checks(document: &Document) -> impl Iterator<Item = &Row> + Clone {
    document.results.iter().filter(|row| row.key.spec.mechanism().is_some_and(|it| it != Mechanism::Multicast))
}

fn by_mechanism(document: &Document, mechanism: Mechanism) -> impl Iterator<Item = &Row> + Clone {
    document.results.iter().filter(move |row| row.key.spec.mechanism() == Some(mechanism))
}

/// For a run in which nothing failed. `None` if it checked nothing.
pub fn verified(document: &Document) -> Option<VerifiedPaths> {
    let pairs = |route, status| {
        let rows = checks(document).filter(|row| row.key.route == Some(route) && row.status() == status);
        rows.map(|row| &row.key.parties).unique().count()
    };
    let on_one_gpu = checks(document).filter(|row| row.key.route == Some(Route::Local) && row.status() == Status::Ok);
    let paths = VerifiedPaths {
        granted: pairs(Route::Peer, Status::Ok),
        denied: pairs(Route::Peer, Status::Unsupported),
        local: on_one_gpu.map(|row| row.key.sharing).unique().collect(),
        // Between nodes there is none.
        host: pairs(Route::Host, Status::Ok) >= pairs(Route::Peer, Status::Ok).max(1),
        multicast: by_mechanism(document, Mechanism::Multicast).map(Row::status).all_equal_value() == Ok(Status::Ok),
    };
    (paths.granted + paths.denied > 0 || !paths.local.is_empty() || paths.host).then_some(paths)
}

/// Whether `row` failed by the peer route, and not only in one way of sharing memory.
pub fn blames_peer_access(document: &Document, row: &Row) -> bool {
    row.is_failure() && row.key.route == Some(Route::Peer) && !sharing::explains(document, row)
}

/// `None` unless `row` is a check between two GPUs that failed.
pub fn broken_peer_access(document: &Document, row: &Row) -> Option<BrokenPeerAccess> {
    let is_broken = |row: &&Row| blames_peer_access(document, row);
    let mechanism = row.key.spec.mechanism().filter(|_| is_broken(&row))?;
    let Parties::Pair(pair) = &row.key.parties else { return None };
    let pairs: Vec<_> = checks(document).filter(is_broken).map(|row| &row.key.parties).unique().collect();
    let is_in_all = |device: &&Endpoint| pairs.iter().all(|pair| pair.contains(device));
    let controls = || by_mechanism(document, Mechanism::HostRoute);
    let host_route_works = if controls().any(Row::is_failure) {
        Some(false)
    } else {
        (controls().map(Row::status).all_equal_value() == Ok(Status::Ok)).then_some(true)
    };
    Some(BrokenPeerAccess {
        mechanism,
        pair: pair.clone(),
        status: row.status(),
        failing_pairs: pairs.len(),
        untried_pairs: by_mechanism(document, Mechanism::opening(row.key.sharing))
            .filter(|row| row.status() == Status::Skipped)
            .count(),
        common_device: pair.iter().filter(is_in_all).exactly_one().ok().cloned(),
        host_route_works,
        remedy: super::suspects::remedy(document),
    })
}
