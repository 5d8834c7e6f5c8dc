//! What the rows of `check` show about peer access and the host route.

use super::sharing::SharingFailures;
use crate::alike::in_all;
use crate::model::{BrokenPeerAccess, Document, Mechanism, Parties, Route, Row, Status, VerifiedPaths};
use itertools::Itertools;

fn is_pair_check(row: &Row) -> bool {
    row.key.spec.mechanism().is_some_and(|mechanism| mechanism != Mechanism::Multicast)
}

fn checks(document: &Document) -> impl Iterator<Item = &Row> {
    document.results.iter().filter(|row| is_pair_check(row))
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
        // Pairs on different nodes have no host route, so it may cover fewer pairs than the peer route.
        host: pairs(Route::Host, Status::Ok) >= pairs(Route::Peer, Status::Ok).max(1),
        multicast: by_mechanism(document, Mechanism::Multicast).map(Row::status).all_equal_value() == Ok(Status::Ok),
    };
    (paths.granted + paths.denied > 0 || !paths.local.is_empty() || paths.host).then_some(paths)
}

/// The rows that failed on the peer route, except those that only a way of sharing memory is to blame for.
pub fn peer_access_failures(document: &Document) -> impl Iterator<Item = &Row> {
    let sharing = SharingFailures::of(document);
    let failed = document.results.iter().filter(|row| row.is_failure() && row.key.route == Some(Route::Peer));
    failed.filter(move |row| !sharing.explain(row))
}

/// `None` unless `row` is a check between two GPUs that is among the [`peer_access_failures`].
pub fn broken_peer_access(document: &Document, row: &Row) -> Option<BrokenPeerAccess> {
    let broken = peer_access_failures(document).filter(|row| is_pair_check(row)).collect_vec();
    let mechanism = row.key.spec.mechanism().filter(|_| broken.contains(&row))?;
    let Parties::Pair(pair) = &row.key.parties else { return None };
    let pairs = broken.iter().map(|row| &row.key.parties[..]).unique().collect_vec();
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
        common_device: in_all(pairs).into_iter().exactly_one().ok().cloned(),
        host_route_works,
        remedy: super::suspects::remedy(document),
    })
}
