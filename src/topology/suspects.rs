//! Which findings may explain a failed measurement.

use super::findings::{bus, cards, environment};
use crate::model::{Finding, Link, LinkClass, Measurement, Route};

/// The ways on which a setting can break a transfer.
#[derive(Clone, Copy)]
enum Reach {
    /// To host memory or to a peer, unless NVLink carries it.
    Bus,
    /// To a peer over PCIe.
    PeerOverPcie,
    Peer,
    /// To any memory opened through an IPC handle.
    Mapped,
    Any,
}

/// What can explain wrong data, a stall or a refusal, likeliest first. Other findings only cost speed.
const CAUSES: [(&str, Reach, &str); 9] = [
    (cards::MIG, Reach::Peer, "MIG"),
    (bus::IOMMU, Reach::Bus, "a translating IOMMU"),
    (bus::ACS, Reach::PeerOverPcie, "ACS"),
    (bus::SMALL_BAR, Reach::PeerOverPcie, "a small BAR"),
    (cards::MISSING_NVLINK, Reach::Peer, "a missing NVLink"),
    (cards::MISSING_XGMI, Reach::Peer, "a missing xGMI link"),
    (environment::BREAKING, Reach::Mapped, "an environment variable"),
    (cards::EXCLUSIVE, Reach::Any, "the exclusive compute mode"),
    (bus::ACS_UNKNOWN, Reach::PeerOverPcie, "ACS (unreadable without root)"),
];

/// The findings that bear on `row`, likeliest first, each with a few words that name it.
pub fn suspects<'a>(findings: &'a [Finding], row: &Measurement, links: &[Link]) -> Vec<(&'a Finding, &'static str)> {
    let crossed = || links.iter().filter(|link| row.devices.contains(&link.from) && row.devices.contains(&link.to));
    let all_are = |test: fn(LinkClass) -> bool| crossed().next().is_some() && crossed().all(|link| test(link.class));
    // A library picks its own route, which is the peers' where it can be.
    let route = row.route.unwrap_or(Route::Peer);
    let in_scope = |scope| match (scope, route) {
        (Reach::Any, _) | (Reach::Peer, Route::Peer) | (Reach::Bus, Route::Host) => true,
        (Reach::Mapped, _) => route != Route::Host,
        (Reach::Bus, Route::Peer) => !all_are(|class| class == LinkClass::Nvlink),
        (Reach::PeerOverPcie, Route::Peer) => !all_are(LinkClass::is_fabric),
        _ => false,
    };
    let bears =
        |finding: &&Finding| finding.devices.is_empty() || finding.devices.iter().any(|id| row.devices.contains(id));
    let causes = CAUSES.into_iter().filter(|&(_, scope, _)| in_scope(scope));
    let of_cause = |(kind, _, name)| {
        findings.iter().filter(move |finding| finding.kind == kind).filter(bears).map(move |finding| (finding, name))
    };
    causes.flat_map(of_cause).collect()
}

/// Whether only one process at a time may use the GPU.
pub fn is_exclusive(findings: &[Finding], id: &str) -> bool {
    findings.iter().any(|finding| finding.kind == cards::EXCLUSIVE && finding.devices.iter().any(|device| device == id))
}
