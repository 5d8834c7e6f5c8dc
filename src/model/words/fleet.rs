//! What `compare` says of a fleet.

use super::clause;
use crate::model::*;
use crate::text::some_of;
use crate::units::counted;
use itertools::Itertools;
use std::fmt::{Display, Formatter, Result};

impl Display for FleetSummary {
    fn fmt(&self, out: &mut Formatter) -> Result {
        write!(out, "{} of {} pass", self.passing, self.nodes)?;
        self.worst.iter().try_for_each(|(node, problem)| write!(out, "; {node}: {problem}"))?;
        match self.nodes - self.passing - self.worst.len() {
            0 => {}
            more => write!(out, "; and {more} more")?,
        }
        if self.are_all_different {
            out.write_str(
                "; no two have the same GPUs, and `p2pbench show` with the same files sets them side by side",
            )?;
        }
        Ok(())
    }
}

impl Display for Problem {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::Unreadable(cause) => out.write_str(cause),
            Self::Absent => out.write_str("wrote no result"),
            Self::Incomplete => out.write_str("its result is incomplete"),
            Self::OwnVerdict { verdict, summary } => match &**summary {
                Summary::Saved(words) if words.is_empty() => write!(out, "its own verdict is {verdict}"),
                summary => summary.fmt(out),
            },
            Self::SameNodeAs { file } => write!(out, "it is the same node as {file}"),
            Self::FewerGpus { own, usual, missing } => {
                let missing = (!missing.is_empty()).then(|| missing.join(", "));
                write!(out, "it has {own} of the {usual} GPUs that others have{}", clause(", and none at ", missing))
            }
            Self::PeerAccessDenied { own, usual } => {
                write!(out, "{own} links lack peer access, against {usual} on other nodes")
            }
            Self::NarrowerFabric { gpu, own, usual } => {
                write!(out, "{gpu} has {} of its peers, and on other nodes {}", fabric(own), fabric(usual))
            }
            Self::NarrowerPcie { gpu, own, usual } => write!(out, "{gpu} has PCIe x{own}, and on other nodes x{usual}"),
            Self::Stale { days } => write!(out, "its result is {} older than the others", counted(days, "day")),
            // Bandwidth is the usual test, so it is not named.
            Self::SlowLinks { links, test: Test::Bandwidth, lag } => {
                write!(out, "{links} is {}", behind(Test::Bandwidth, *lag))
            }
            Self::SlowLinks { links, test, lag } => write!(out, "in {test}, {links} is {}", behind(*test, *lag)),
            Self::SlowCase { test, size_bytes, among, lag } => {
                write!(out, "{} {among} is {}", test.of_size(*size_bytes), behind(*test, *lag))
            }
            Self::MoreSlowCases { test, count } => write!(out, "{test} is slow in {count} more"),
            Self::LacksResults { count, test, size_bytes } => {
                write!(out, "it lacks {count} of the results that others have, such as {}", test.of_size(*size_bytes))
            }
            Self::NoOtherWithItsGpus(config) => write!(out, "no other node has {config} to compare it with"),
            Self::WithPartners { partners, is_culprit: true, worst } if partners.len() > 1 => {
                write!(out, "with all {} of its partners, {worst}", partners.len())
            }
            Self::WithPartners { partners, worst, .. } => write!(out, "with {}, {worst}", some_of(partners, 2)),
            Self::OnlyWithCulprits(partners) => {
                write!(out, "its only results are with {}, where the fault lies", some_of(partners, 2))
            }
            Self::NoSharedCase => out.write_str("no other node measured the same cases"),
            Self::NoOtherWithItsLinks { results } => {
                write!(out, "{results} of its results are over a kind of link that no other node has there")
            }
        }
    }
}

fn fabric(peers: &[(LinkKind, usize)]) -> String {
    if peers.is_empty() {
        return "NVLink or xGMI to none".into();
    }
    peers.iter().map(|(kind, count)| format!("{kind} to {count}")).join(" and ")
}

fn behind(test: Test, lag: Lag) -> String {
    let metric = test.metric().expect("only a figure can lag");
    let side = if metric.more_is_better() { "below" } else { "slower than" };
    let [own, usual] = [lag.own, lag.usual].map(|figure| metric.text(figure));
    format!("{:.0}% {side} the fleet, at {own} against {usual}", lag.share() * 100.0)
}

impl Display for LinkSet {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::All => write!(out, "every link"),
            Self::Of(gpu) => write!(out, "every link of {gpu}"),
            Self::From(gpu) => write!(out, "every link from {gpu}"),
            Self::Into(gpu) => write!(out, "every link into {gpu}"),
            Self::One { from, to } => write!(out, "the link from {from} to {to}"),
        }
    }
}

impl Display for CaseSite {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let name = |end: &Option<String>| end.clone().unwrap_or("host memory".into());
        match self {
            Self::Within(device) => write!(out, "within {}", name(device)),
            Self::Between { from, to } => write!(out, "from {} to {}", name(from), name(to)),
            Self::Among { gpus } => write!(out, "among {gpus} GPUs"),
        }
    }
}

impl Display for GpuConfig {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let models = self.models.join(" and ");
        write!(out, "{} x {}", self.gpus, if models.is_empty() { "GPU" } else { &models })
    }
}

impl Display for ClassPath {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::Gpus(count) => write!(out, "{count} GPUs"),
            Self::FromHost => write!(out, "from host memory"),
            Self::Link(kind) => kind.fmt(out),
            Self::SameGpu => write!(out, "same GPU, not a link"),
            Self::ToHost => write!(out, "to host memory"),
            Self::ViaHost => write!(out, "via host memory"),
        }
    }
}

impl Display for ClassKey {
    fn fmt(&self, out: &mut Formatter) -> Result {
        write!(out, "{}, {}", self.case, self.config)
    }
}

impl Display for ClassCase {
    fn fmt(&self, out: &mut Formatter) -> Result {
        write!(out, "{}, {}", self.test.of_size(self.size_bytes), self.path)?;
        for setting in &self.settings {
            let name = setting.axis().name();
            match (setting, setting.switch()) {
                (_, Some(false)) => {}
                (_, Some(true)) => write!(out, ", {}", name.replace('_', " "))?,
                (Setting::DelayNs(_) | Setting::Window(_) | Setting::Channels(_), _) => {
                    write!(out, ", {name} {setting}")?
                }
                _ => write!(out, ", {setting}")?,
            }
        }
        Ok(())
    }
}
