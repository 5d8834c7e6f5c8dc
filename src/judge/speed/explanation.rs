//! What else was seen of a slow case's GPUs that would explain it.

use crate::model::{CaseKey, Counter, Document, Endpoint, Explanation, Facts, Finding, Route, Severity};

/// Whether its data crossed PCIe, and whether NVLink or xGMI.
fn crossed(document: &Document, key: &CaseKey) -> (bool, bool) {
    let links = document.links.among(&key.parties);
    match key.route {
        Some(Route::Host) => (true, false),
        Some(Route::Local) => (false, false),
        Some(Route::Peer) | None => {
            (links.iter().any(|link| !link.class.is_fabric()), links.iter().any(|link| link.class.is_fabric()))
        }
    }
}

/// Causes that make the figure meaningless come first, and then the most certain.
fn order(explanation: &Explanation) -> u8 {
    match explanation {
        Explanation::BusyGpu | Explanation::ConfidentialComputing => 0,
        Explanation::NarrowLink { .. } | Explanation::SlowPcie { .. } | Explanation::MissingNvlink { .. } => 1,
        Explanation::ErrorCounter { .. } => 2,
        Explanation::AcsRedirect => 3,
        Explanation::Throttled { .. } => 4,
    }
}

/// `gpus` are those that are blamed for the case `key`.
pub fn explain(document: &Document, key: &CaseKey, gpus: &[Endpoint]) -> Option<Explanation> {
    let (by_pcie, by_fabric) = crossed(document, key);
    let of_finding = |finding: &Finding| {
        let is_blamed = finding.devices.iter().any(|gpu| gpus.contains(gpu));
        let took_part = finding.devices.iter().any(|gpu| key.parties.contains(gpu));
        match finding.facts {
            Facts::BusyGpu if took_part => Some(Explanation::BusyGpu),
            Facts::ConfidentialComputing if took_part => Some(Explanation::ConfidentialComputing),
            _ if !is_blamed || finding.severity == Severity::Note && !finding.allowed => None,
            Facts::NarrowLink { width, max_width, .. } if by_pcie => Some(Explanation::NarrowLink { width, max_width }),
            Facts::SlowPcie { generation, max_generation, .. } if by_pcie => {
                Some(Explanation::SlowPcie { generation, max_generation })
            }
            Facts::MissingNvlink { up, most, .. } if by_fabric => Some(Explanation::MissingNvlink { up, most }),
            Facts::AcsRedirect { .. } if by_pcie && key.route != Some(Route::Host) => Some(Explanation::AcsRedirect),
            _ => None,
        }
    };
    let mut seen: Vec<_> = document.findings.iter().filter_map(of_finding).collect();
    for health in gpus.iter().filter_map(|gpu| document.health_of(gpu)) {
        let is_on_path = |counter| match counter {
            Counter::EccUncorrectable => false,
            Counter::PcieFatal | Counter::PcieCorrectable | Counter::PcieReplay => by_pcie,
            _ => by_fabric,
        };
        let risen = health.counts().filter(|&(counter, count)| count.rise > 0 && is_on_path(counter));
        seen.extend(risen.map(|(counter, count)| Explanation::ErrorCounter { counter, rise: count.rise }));
        let reasons: Vec<_> = health.throttling.iter().flatten().copied().collect();
        seen.extend(
            (!reasons.is_empty()).then_some(Explanation::Throttled { reasons, temperature_c: health.temperature_c }),
        );
    }
    seen.into_iter().min_by_key(order)
}
