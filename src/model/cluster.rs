//! What `cluster` tried, and whom it blames.

use super::{Finding, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cluster {
    /// The nodes' names, in the order of their ranks.
    pub nodes: Vec<String>,
    /// One for each of the results, in the same order.
    pub trials: Vec<Trial>,
    /// The nodes that are at fault, as Slurm's `--exclude` takes them. Empty where there are none.
    pub exclude: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// One node.
    Alone,
    /// Two nodes.
    Pairs,
    /// All the nodes that nothing speaks against.
    Together,
}

/// A kind of trial.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Scope {
    pub stage: Stage,
    /// Only the GPU of this number on each node took part. Without it, all did.
    pub rail: Option<usize>,
}

/// One allreduce among some nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    #[serde(flatten)]
    pub scope: Scope,
    /// Indices into the cluster's nodes.
    pub nodes: Vec<usize>,
    /// From 1. The trials of one round ran at the same time.
    pub round: usize,
    /// It was added to tell who is at fault in an earlier one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub second_try: bool,
}

/// What was wrong with a trial.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Symptom {
    Slow { bus_gb_per_s: f64, usual_gb_per_s: f64 },
    Broken { status: Status, reason: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rail {
    pub rail: usize,
    /// The nearest to its GPU.
    pub nic: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "problem", rename_all = "kebab-case")]
pub enum NodeProblem {
    /// One of its tasks could not start, died or stopped.
    Lost {
        reason: String,
    },
    FewerGpus {
        gpus: usize,
        usual: usize,
    },
    /// Its GPUs or its count of tasks differ from most nodes', so it was left out.
    Unlike,
    Alone(Symptom),
    WithEveryPartner {
        partners: usize,
        /// Those that are bad by themselves, of `rail_count`.
        rails: Vec<Rail>,
        rail_count: usize,
        #[serde(flatten)]
        symptom: Symptom,
    },
    /// It failed with several good partners, and not with others.
    Flaky {
        failures: usize,
        trials: usize,
        #[serde(flatten)]
        symptom: Symptom,
    },
    /// No good partner was there to try it with.
    Unjudged,
}

/// Pairs of nodes that are bad with each other, where neither can be blamed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BadPairs {
    pub rail: Option<usize>,
    /// The worst first, whose symptom is given.
    pub pairs: Vec<[String; 2]>,
    /// No pair was good.
    pub are_all: bool,
    /// They failed, or were slow again while nothing else ran.
    pub are_confirmed: bool,
    #[serde(flatten)]
    pub symptom: Symptom,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlowRail {
    pub rails: Vec<usize>,
    pub bus_gb_per_s: f64,
    pub usual_gb_per_s: f64,
    pub against: RailYardstick,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RailYardstick {
    /// All nodes together, on the rails that are built alike.
    OtherRails,
    /// A typical pair, against the rate that its NICs report.
    Nominal,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterSummary {
    pub nodes: usize,
    pub rounds: usize,
    /// The bus bandwidth of all nodes together.
    pub together_gb_per_s: Option<f64>,
    /// The first few findings that have the verdict.
    pub worst: Vec<Finding>,
    pub more: usize,
    pub exclude: String,
}
