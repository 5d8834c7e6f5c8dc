//! Whether peer access is faster than going through the host.

use crate::judge::routes::Twins;
use crate::model::{Document, Finding, Measurement, Route, Severity, Test};
use crate::units::three_digits;
use itertools::Itertools;

/// A smaller factor is no reason to change a setting.
const NOTICEABLE: f64 = 1.1;
const SWITCH_OFF: &str = "NCCL_P2P_DISABLE=1";

fn note(message: impl Into<String>) -> Finding {
    Finding::new("peer-access-advice", Severity::Note, message)
}

/// The rows in which all ranks are busy at once and that took both routes, with how many times faster the peer one was.
fn gains(document: &Document) -> Vec<(Test, f64)> {
    let twins = Twins::among(&document.results);
    let is_joint = |row: &&Measurement| matches!(row.test, Test::Collective(_)) || row.settings.summed == Some(true);
    let gain = |row: &Measurement| Some((row.test, row.time_ns?.p50? / twins.by_peer(row)?.time_ns?.p50?));
    document.results.iter().filter(|row| row.route == Some(Route::Host)).filter(is_joint).filter_map(gain).collect()
}

fn ranges(gains: &[(Test, f64)]) -> String {
    let range = |(index, test): (usize, Test)| {
        let own = gains.iter().filter(|gain| gain.0 == test).map(|gain| gain.1);
        let (least, most) = own.minmax().into_option().expect("the test has a gain");
        let verb = if index == 0 { " runs" } else { "" };
        format!("{test}{verb} at {}", [least, most].map(three_digits).iter().dedup().join(" to "))
    };
    gains.iter().map(|gain| gain.0).unique().enumerate().map(range).join(" and ")
}

pub fn finding(document: &Document) -> Finding {
    let by_peer = || document.results.iter().filter(|row| row.route == Some(Route::Peer));
    if let Some(row) = by_peer().find(|row| row.status.is_failure()) {
        return note(format!("peer access cannot be trusted here: {}: {}", row.title(), row.status))
            .advising(SWITCH_OFF);
    }
    let gains = gains(document);
    if gains.is_empty() {
        return note(format!("whether peer access helps is not known: {}", obstacle(document)));
    }
    let helps = gains.iter().any(|gain| gain.1 > NOTICEABLE);
    let hurts = gains.iter().any(|gain| gain.1 < 1.0 / NOTICEABLE);
    let said = |verb| note(format!("peer access {verb}: {} times the host route's speed", ranges(&gains)));
    match (helps, hurts) {
        (true, false) => said("helps"),
        (false, false) => said("makes little difference"),
        (false, true) => said("hurts").advising(SWITCH_OFF),
        (true, true) => {
            said("helps in some cases and hurts in others").advising(format!("your job with and without {SWITCH_OFF}"))
        }
    }
}

fn obstacle(document: &Document) -> String {
    let denied = document.links.iter().filter(|link| link.peer_access == Some(false)).count();
    match denied {
        _ if document.gpus().len() < 2 => "that takes two GPUs".into(),
        0 => "no collective was measured by both routes".into(),
        _ if denied == document.links.len() => "the driver grants none, so all traffic goes through the host".into(),
        _ => "the driver grants it only between some of these GPUs; name those with --devices".into(),
    }
}
