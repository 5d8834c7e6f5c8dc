//! What `cluster` says of nodes, pairs and rails.

use super::clause;
use crate::model::*;
use crate::text::some_of;
use crate::units::{counted, three_digits};
use itertools::Itertools;
use std::fmt::{Display, Formatter, Result};

fn against(own: f64, usual: f64) -> String {
    format!("{} against {} GB/s", three_digits(own), three_digits(usual))
}

impl Symptom {
    /// For one subject, and for several.
    fn verbs(&self) -> [&'static str; 2] {
        match self {
            Self::Slow { .. } => ["is slow", "are slow"],
            Self::Broken { status: Status::Corrupt, .. } => ["gives wrong data", "give wrong data"],
            Self::Broken { status: Status::Timeout, .. } => ["hangs", "hang"],
            Self::Broken { status: Status::Failed, .. } => ["fails", "fail"],
            Self::Broken { .. } => ["cannot be measured"; 2],
        }
    }
}

impl Display for Symptom {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::Slow { bus_gb_per_s, usual_gb_per_s } => out.write_str(&against(*bus_gb_per_s, *usual_gb_per_s)),
            Self::Broken { reason, .. } => out.write_str(reason),
        }
    }
}

fn rail_list(rails: impl ExactSizeIterator<Item = usize>) -> String {
    format!("{} {}", if rails.len() == 1 { "rail" } else { "rails" }, rails.format(", "))
}

/// Such as ", on rail 3 only (mlx5_3)".
fn on_rails(rails: &[Rail], rail_count: usize) -> String {
    let nics = rails.iter().filter_map(|rail| rail.nic.as_ref()).unique().join(", ");
    let nics = if nics.is_empty() { nics } else { format!(" ({nics})") };
    match rails.len() {
        _ if rail_count == 1 => nics,
        0 => ", though on no single rail".into(),
        count if count == rail_count => ", on every rail".into(),
        _ => format!(", on {} only{nics}", rail_list(rails.iter().map(|rail| rail.rail))),
    }
}

pub(super) fn of_node(node: &str, problem: &NodeProblem) -> Wording {
    let (message, advice) = match problem {
        NodeProblem::Lost { reason } => {
            (format!("{node} dropped out: {reason}"), "look at its kernel log, and at the launcher's output")
        }
        NodeProblem::FewerGpus { gpus, usual } => (
            format!("{node} has {gpus} of the {usual} GPUs that the others have"),
            "run `p2pbench topo` there, and start one task for each GPU",
        ),
        NodeProblem::Unlike => (
            format!("{node} was left out, since its GPUs or its count of tasks differ from most nodes'"),
            "test each kind of node in a job of its own",
        ),
        NodeProblem::Alone(symptom) => (
            format!("{node} {} by itself: {symptom}", symptom.verbs()[0]),
            "run `p2pbench` there, which names the GPU or the link",
        ),
        NodeProblem::WithEveryPartner { rails, rail_count, symptom, .. } => (
            format!("{node} {} with every partner{}: {symptom}", symptom.verbs()[0], on_rails(rails, *rail_count)),
            "run `p2pbench topo` there for the NICs' state and rate, and look at the cables and the switch's ports",
        ),
        NodeProblem::Flaky { failures, trials, symptom } => (
            format!(
                "{node} {} in {failures} of {trials} trials, with different partners: {symptom}",
                symptom.verbs()[0]
            ),
            "look at its kernel log for links that flap, and at its NICs' error counters",
        ),
        NodeProblem::Unjudged => (
            format!("{node} had no good partner to be tested with"),
            "run it again beside nodes that are known to be good",
        ),
    };
    Wording { message, advice: Some(advice.into()) }
}

pub(super) fn of_pairs(BadPairs { rail, pairs, are_all, are_confirmed, symptom }: &BadPairs) -> Wording {
    let [one, several] = symptom.verbs();
    let on_rail = clause(" on rail ", *rail);
    let names = some_of(pairs.iter().map(|[one, other]| format!("{one} and {other}")), 4);
    let who = if pairs.len() == 1 { names } else { format!("{} pairs of nodes ({names})", pairs.len()) };
    let (message, advice) = match (are_confirmed, are_all) {
        (false, _) => (
            format!("{who} were slow{on_rail} while other pairs ran: {symptom}"),
            "an oversubscribed network does this by design; otherwise look for other jobs on it",
        ),
        (true, true) if pairs.len() > 1 => (
            format!("every pair of nodes {one}{on_rail}: {symptom}"),
            "look at what all share: the switches, and the library's settings; NCCL_DEBUG=INFO shows what it chose",
        ),
        (true, true) => (
            format!("{who} {several} with each other{on_rail}: {symptom}"),
            "add two more nodes to tell which is at fault",
        ),
        (true, false) => (
            format!("{who} {several} with each other{on_rail}, though not with other partners: {symptom}"),
            "look at the switches and cables between them",
        ),
    };
    Wording { message, advice: Some(advice.into()) }
}

pub(super) fn of_rail(slow: &SlowRail) -> Wording {
    let rails = rail_list(slow.rails.iter().copied());
    let figures = against(slow.bus_gb_per_s, slow.usual_gb_per_s);
    let (message, advice) = match slow.against {
        RailYardstick::OtherRails => (
            format!("all nodes together are slow on {rails}, against the other rails: {figures}"),
            "look at the links between that rail's switches",
        ),
        RailYardstick::Nominal => (
            format!("most pairs of nodes are far below the NICs' rate on {rails}: {figures}"),
            "NCCL_DEBUG=INFO shows whether the library uses RDMA and GPUDirect; \
             if that is intended, use --allow slow-rail",
        ),
    };
    Wording { message, advice: Some(advice.into()) }
}

impl Display for ClusterSummary {
    fn fmt(&self, out: &mut Formatter) -> Result {
        if self.worst.is_empty() {
            write!(out, "{} in {}, every byte verified", counted(self.nodes, "node"), counted(self.rounds, "round"))?;
            let together = self.together_gb_per_s.map(|rate| format!("{} GB/s", three_digits(rate)));
            return out.write_str(&clause("; all together reach ", together));
        }
        write!(out, "{}", self.worst.iter().format("; "))?;
        if self.more > 0 {
            write!(out, "; and {} more", self.more)?;
        }
        let exclude = (!self.exclude.is_empty()).then(|| shell_words::quote(&self.exclude));
        out.write_str(&clause("; use --exclude ", exclude))
    }
}

/// Such as "in pairs, on rail 3".
impl Display for Scope {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let stage = match self.stage {
            Stage::Alone => "alone",
            Stage::Pairs => "in pairs",
            Stage::Together => "all together",
        };
        write!(out, "{stage}{}", clause(", on rail ", self.rail))
    }
}
