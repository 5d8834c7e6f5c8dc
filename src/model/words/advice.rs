//! What `--advise` says.

use super::finding::say;
use super::remedy::assignments;
use crate::model::*;
use crate::units::three_digits;
use itertools::Itertools;
use std::fmt::{Display, Formatter, Result};

/// Such as "allreduce runs at 1.20 to 2.00 and alltoall at 0.90".
pub(super) fn gains_in_words(gains: &[Gain]) -> String {
    let range = |(index, gain): (usize, &Gain)| {
        let runs = if index == 0 { " runs" } else { "" };
        format!("{}{runs} at {}", gain.test, [gain.least, gain.most].map(three_digits).iter().dedup().join(" to "))
    };
    gains.iter().enumerate().map(range).join(" and ")
}

/// It gives no advice on NCCL, whose speed is not that of our kernels.
pub(super) fn peer_access(effect: &PeerAccessEffect) -> Wording {
    let measured = |verb, gains| format!("peer access {verb}: {} times the host route's speed", gains_in_words(gains));
    say(match effect {
        PeerAccessEffect::Helps { gains } => measured("helps", gains),
        PeerAccessEffect::Negligible { gains } => measured("makes little difference", gains),
        PeerAccessEffect::Hurts { gains } => measured("hurts", gains),
        PeerAccessEffect::Mixed { gains } => measured("helps in some cases and hurts in others", gains),
        PeerAccessEffect::Broken { case, status } => format!("peer access cannot be trusted here: {case}: {status}"),
        PeerAccessEffect::Unknown { why } => format!("whether peer access helps is not known: {why}"),
    })
}

pub(super) fn best_gpus(size: usize, best: &BestSet, devices: &str) -> Wording {
    let standing = match (best.sets_measured, best.slowest_ratio) {
        (1, _) => "it is the only such set that ran".into(),
        (count, None) => format!("all {count} sets that ran are within {:.0}%", (BestSet::EQUAL - 1.0) * 100.0),
        (count, Some(ratio)) => format!("the slowest of {count} sets takes {ratio:.2} times as long"),
    };
    let route = if best.route == Some(Route::Host) { ", through the host" } else { "" };
    let line = best.variables.iter().map(|(name, value)| (name, value));
    say(format!("the best {size} GPUs under simultaneous load are {devices}{route}; {standing}"))
        .advising(assignments(line))
}

impl Display for NotCompared {
    fn fmt(&self, out: &mut Formatter) -> Result {
        out.write_str(match self {
            Self::OneGpu => "that takes two GPUs",
            Self::OneRoute => "no collective was measured by both routes",
            Self::AllDenied => "the driver grants none, so all traffic goes through the host",
            Self::SomeDenied => "the driver grants it only between some of these GPUs; name those with --devices",
        })
    }
}
