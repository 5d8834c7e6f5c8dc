//! What a check means for its user, in words that they can act on.

use crate::model::{Document, Measurement, Mechanism, Route, Status};
use crate::topology;
use itertools::Itertools;

const IPC_MODE: &str = "HSA_ENABLE_IPC_MODE_LEGACY";

fn checks(document: &Document) -> impl Iterator<Item = &Measurement> + Clone {
    document.results.iter().filter(|row| row.settings.mechanism.is_some())
}

/// Whether each of these rows is right, and there is one.
fn all_ok<'a>(rows: impl Iterator<Item = &'a Measurement>) -> bool {
    rows.map(|row| row.status).all_equal_value() == Ok(Status::Ok)
}

/// For a run in which nothing went wrong. `None` if it checked nothing.
pub fn assurance(document: &Document) -> Option<String> {
    let pairs = |route, status| {
        let rows = checks(document).filter(|row| row.route == Some(route) && row.status == status);
        rows.map(|row| &row.devices).unique().count()
    };
    let granted = pairs(Route::Peer, Status::Ok);
    let denied = pairs(Route::Peer, Status::Unsupported);
    let local = pairs(Route::Local, Status::Ok) > 0;
    let host = pairs(Route::Host, Status::Ok) > 0;
    let both =
        |first: &str| if host { format!("{first} and host route verified") } else { format!("{first} verified") };
    Some(match (granted, denied) {
        (0, 0) if local => both("IPC on one GPU"),
        (0, 0) if host => "host route verified".into(),
        (0, 0) => return None,
        (0, _) => "no peer access; host route verified".into(),
        (_, 0) => format!("{} for all {granted} ordered pairs", both("peer access")),
        _ => format!("peer access verified for {granted} ordered pairs and denied for {denied}; host route verified"),
    })
}

/// For a run whose first failure is `row`. `None` unless that is a mechanism between two GPUs.
pub fn warning(document: &Document, row: &Measurement) -> Option<String> {
    let (mechanism, [from, to]) = (row.settings.mechanism?, &row.devices[..]) else { return None };
    if row.route != Some(Route::Peer) {
        return None;
    }
    let failures = checks(document).filter(|row| row.status.is_failure() && row.route == Some(Route::Peer));
    let pairs: Vec<_> = failures.map(|row| &row.devices).unique().collect();
    let untried =
        checks(document).filter(|row| row.settings.mechanism == Some(Mechanism::Ipc) && row.status == Status::Skipped);
    let extent = match (pairs.len(), untried.count()) {
        (1, _) => String::new(),
        (count, untried) => {
            let common = culprit(&pairs).map(|device| format!(", all with {device}")).unwrap_or_default();
            let rest = if untried > 0 { format!("; {untried} were not tried") } else { String::new() };
            format!(" ({count} ordered pairs fail{common}{rest})")
        }
    };
    let outcome = match row.status {
        Status::Corrupt => "is corrupt",
        Status::Timeout => "timed out",
        _ => "failed",
    };
    let controls = checks(document).filter(|row| row.settings.mechanism == Some(Mechanism::HostRoute));
    let meanwhile = if controls.clone().any(|row| row.status.is_failure()) {
        "the host route fails too, so keep jobs off these GPUs"
    } else if all_ok(controls) {
        "the host route works, so set NCCL_P2P_DISABLE=1 for now"
    } else {
        "try NCCL_P2P_DISABLE=1, and test that way with --route host"
    };
    Some(format!("do not trust peer access: {mechanism} from {from} to {to} {outcome}{extent}; {meanwhile}"))
}

/// The only device that every one of the pairs includes.
fn culprit<'a>(pairs: &[&'a Vec<String>]) -> Option<&'a String> {
    pairs.first()?.iter().filter(|device| pairs.iter().all(|pair| pair.contains(device))).exactly_one().ok()
}

/// The likely causes of a failure, and the next thing to try.
pub fn suspicion(document: &Document, row: &Measurement) -> Option<String> {
    if let Some(advice) = ipc_mode_advice(document, row) {
        return Some(advice);
    }
    let suspects = topology::suspects(&document.findings, row, &document.links);
    let advice = suspects.first()?.0.advice.as_ref()?;
    Some(format!("suspect {}: {advice}", suspects.iter().map(|(_, name)| name).unique().join(", then ")))
}

/// ROCm has two ways to share memory, and changed its default; a driver may have only one.
fn ipc_mode_advice(document: &Document, row: &Measurement) -> Option<String> {
    let environment = &document.host.environment;
    row.reason.as_ref().filter(|reason| reason.contains("hipIpc"))?;
    Some(match environment.get(IPC_MODE).map(String::as_str) {
        None => format!("{IPC_MODE} is unset: try 0, and then 1"),
        Some("0") => format!("{IPC_MODE} is 0: try 1"),
        Some(value) => format!("{IPC_MODE} is {value}: try 0"),
    })
}
