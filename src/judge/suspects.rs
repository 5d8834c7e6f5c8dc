//! Which findings may explain a failed measurement.

use super::sharing::SharingFailures;
use crate::model::{
    Cause, Document, Facts, Finding, FindingKind, Hint, LinkClass, Remedy, Route, Row, Severity, Spec, Status,
};
use itertools::Itertools;

/// Which transfers a setting can break.
#[derive(Clone, Copy)]
enum Reach {
    /// To host memory or to a peer, unless NVLink carries it.
    Bus,
    /// To a peer over PCIe.
    PeerOverPcie,
    Peer,
    /// To any device memory that another process has shared.
    Mapped,
    Any,
}

/// What can explain wrong data, a stall or a refusal, likeliest first. Other findings only cost speed.
const CAUSES: [(FindingKind, Reach); 9] = [
    (FindingKind::MigSlice, Reach::Peer),
    (FindingKind::TranslatingIommu, Reach::Bus),
    (FindingKind::AcsRedirect, Reach::PeerOverPcie),
    (FindingKind::SmallBar, Reach::PeerOverPcie),
    (FindingKind::MissingNvlink, Reach::Peer),
    (FindingKind::MissingXgmi, Reach::Peer),
    (FindingKind::EnvironmentIpc, Reach::Mapped),
    (FindingKind::ExclusiveGpu, Reach::Any),
    (FindingKind::AcsUnknown, Reach::PeerOverPcie),
];

/// ROCm has two ways to share memory and has changed its default, and a driver may have only one of them.
const HIP_IPC_CALLS: [&str; 3] = ["hipIpcGetMemHandle", "hipIpcOpenMemHandle", "hipIpcCloseMemHandle"];

/// The findings that may explain why `row` failed, likeliest first.
fn suspects<'a>(
    findings: &'a [Finding],
    row: &Row,
    document: &Document,
    sharing: &SharingFailures,
) -> Vec<&'a Finding> {
    let parties = &row.key.parties;
    let crossed = document.links.among(parties);
    let all_are = |test: fn(LinkClass) -> bool| !crossed.is_empty() && crossed.iter().all(|link| test(link.class));
    // A library picks its own route, which is the peer route where that exists.
    let route = row.key.route.unwrap_or(Route::Peer);
    // A library that gives a wrong return code has not failed to move data.
    let is_wrong_reply =
        matches!(row.key.spec, Spec::CclCheck(_)) && row.status() == Status::Failed && cause(row).is_none();
    let is_link_sound = is_wrong_reply || sharing.explain(row);
    let reaches = |reach| match (reach, route) {
        (Reach::Bus | Reach::PeerOverPcie | Reach::Peer, _) if is_link_sound => false,
        (Reach::Any, _) | (Reach::Peer, Route::Peer) | (Reach::Bus, Route::Host) => true,
        (Reach::Mapped, _) => route != Route::Host,
        (Reach::Bus, Route::Peer) => !all_are(|class| class == LinkClass::Nvlink),
        (Reach::PeerOverPcie, Route::Peer) => !all_are(LinkClass::is_fabric),
        _ => false,
    };
    let of_kind = |(kind, _)| {
        findings.iter().filter(move |finding| finding.kind() == kind && finding.bears_on(|id| parties.contains(id)))
    };
    CAUSES.into_iter().filter(|&(_, reach)| reaches(reach)).flat_map(of_kind).collect()
}

/// Raises to suspicions those `notes` on the machine that may explain a failure, and adds them to the findings.
pub fn add_to(document: &mut Document, notes: &[Finding]) {
    let checked = document.results.iter().any(|row| row.key.spec.mechanism().is_some() && row.is_verified());
    let sharing = SharingFailures::of(document);
    let mut raised = Vec::new();
    // If the links passed their checks, the machine's settings do not explain a failure of NCCL or RCCL.
    for row in document.results.iter().filter(|row| row.is_failure() && !(checked && row.key.spec.is_by_library())) {
        for note in suspects(notes, row, document, &sharing) {
            let suspicion = Finding { severity: Severity::Suspicion, ..note.clone() };
            if !document.findings.contains(&suspicion) && !raised.contains(&suspicion) {
                raised.push(suspicion);
            }
        }
    }
    document.findings.extend(raised);
}

fn cause(row: &Row) -> Option<&Cause> {
    row.fault()?.cause.as_ref()
}

pub fn failed_in_hip_ipc(row: &Row) -> bool {
    matches!(cause(row), Some(Cause::Call { name, .. }) if HIP_IPC_CALLS.contains(&name.as_str()))
}

pub(super) fn remedy(document: &Document) -> Option<Remedy> {
    document.findings.iter().find_map(|finding| match &finding.facts {
        Facts::Remedy(remedy) => Some(remedy.clone()),
        _ => None,
    })
}

/// What to try after the failure of `row`.
pub(super) fn hint(document: &Document, row: &Row, sharing: &SharingFailures) -> Option<Hint> {
    let tried_both_modes = document.findings.iter().any(|finding| finding.kind() == FindingKind::IpcMode);
    if failed_in_hip_ipc(row) && !tried_both_modes {
        return Some(Hint::IpcMode(document.host.environment.get(Hint::IPC_MODE).cloned()));
    }
    if row.key.spec.is_by_library() {
        return remedy(document).map(Hint::Remedy);
    }
    let suspects = suspects(&document.findings, row, document, sharing);
    let kinds = suspects.iter().map(|finding| finding.kind()).unique().collect();
    Some(Hint::Suspects { likeliest: Finding::clone(suspects.first()?).into(), kinds })
}
