//! Whether peer access is faster than going through the host.

use super::NOTICEABLE;
use crate::judge::paths::peer_access_failures;
use crate::judge::routes::PeerRouteRows;
use crate::model::{Document, Facts, Finding, Gain, NotCompared, PeerAccessEffect, Route, Row, Severity};

/// The peer route's speed over the host route's, for each test that used both and keeps all ranks busy at once.
fn gains(document: &Document) -> Vec<Gain> {
    let by_peer = PeerRouteRows::among(&document.results);
    let is_joint = |row: &&Row| row.test().is_collective() || row.key.spec.is_sum();
    let ratio = |row: &Row| Some((row.test(), row.median_ns()? / by_peer.twin_of(&row.key)?.median_ns()?));
    let by_host = document.results.iter().filter(|row| row.key.route == Some(Route::Host));
    let ratios: Vec<_> = by_host.filter(is_joint).filter_map(ratio).collect();
    super::gains(&ratios)
}

fn effect(document: &Document) -> PeerAccessEffect {
    if let Some(row) = peer_access_failures(document).next() {
        return PeerAccessEffect::Broken { case: row.key.clone(), status: row.status() };
    }
    let gains = gains(document);
    let helps = gains.iter().any(|gain| gain.most > NOTICEABLE);
    let hurts = gains.iter().any(|gain| gain.least < 1.0 / NOTICEABLE);
    match (helps, hurts) {
        _ if gains.is_empty() => PeerAccessEffect::Unknown { why: why_not_compared(document) },
        (true, false) => PeerAccessEffect::Helps { gains },
        (false, false) => PeerAccessEffect::Negligible { gains },
        (false, true) => PeerAccessEffect::Hurts { gains },
        (true, true) => PeerAccessEffect::Mixed { gains },
    }
}

fn why_not_compared(document: &Document) -> NotCompared {
    match document.links.iter().filter(|link| link.peer_access == Some(false)).count() {
        _ if document.gpus().len() < 2 => NotCompared::OneGpu,
        0 => NotCompared::OneRoute,
        denied if denied == document.links.len() => NotCompared::AllDenied,
        _ => NotCompared::SomeDenied,
    }
}

pub fn finding(document: &Document) -> Finding {
    Finding::new(Severity::Note, Facts::PeerAccessAdvice(effect(document)))
}
