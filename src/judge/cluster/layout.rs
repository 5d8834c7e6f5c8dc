//! How the nodes are built: which of them are equals, and which rails are.

use crate::alike::{commonest, first_equals};
use crate::model::{LinkClass, NodeProblem};
use itertools::Itertools;
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct Node {
    pub name: String,
    /// The GPU of each task, by rail, or why some task could not start.
    pub gpus: Result<Vec<RailGpu>, String>,
}

#[derive(Clone)]
pub struct RailGpu {
    pub model: String,
    /// Whether an earlier task of its node has the same GPU.
    pub is_repeat: bool,
    /// The nearest NIC.
    pub nic: Option<RailNic>,
}

#[derive(Clone)]
pub struct RailNic {
    pub name: String,
    pub distance: LinkClass,
    /// What it should carry at the size that is measured, where that is known.
    pub gb_per_s: Option<f64>,
}

/// One rail, as most nodes have it. A NIC that trained at a lower rate must not make its node a kind of its own.
pub struct RailLayout {
    /// Rails with equal numbers share a NIC, or may, and so take turns.
    pub nic_group: usize,
    /// Rails with equal numbers should be equally fast.
    pub kind: usize,
    pub nominal_gb_per_s: Option<f64>,
}

pub struct Layout {
    pub nodes: Vec<Node>,
    pub rails: Vec<RailLayout>,
}

/// The count of GPUs, and each task's model.
fn configuration(gpus: &[RailGpu]) -> (usize, Vec<&str>) {
    (gpus.iter().filter(|gpu| !gpu.is_repeat).count(), gpus.iter().map(|gpu| &*gpu.model).collect())
}

impl Layout {
    /// Also gives the nodes that cannot take part.
    pub fn new(nodes: Vec<Node>) -> (Self, BTreeMap<usize, NodeProblem>) {
        let started = || nodes.iter().filter_map(|node| node.gpus.as_deref().ok());
        let usual = commonest(started().map(configuration)).unwrap_or_default();
        let problem = |node: &Node| match node.gpus.as_deref().map(configuration) {
            Err(reason) => Some(NodeProblem::Lost { reason: reason.clone() }),
            Ok(own) if own == usual => None,
            Ok((gpus, models)) if gpus < usual.0 && models.iter().all(|model| usual.1.contains(model)) => {
                Some(NodeProblem::FewerGpus { gpus, usual: usual.0 })
            }
            Ok(_) => Some(NodeProblem::Unlike),
        };
        let left_out = nodes.iter().enumerate().filter_map(|(at, node)| Some((at, problem(node)?))).collect();
        let rails = rails(&started().filter(|gpus| configuration(gpus) == usual).collect_vec());
        (Self { nodes, rails }, left_out)
    }

    pub fn nic(&self, node: usize, rail: usize) -> Option<&RailNic> {
        self.nodes[node].gpus.as_ref().ok()?[rail].nic.as_ref()
    }
}

fn rails(nodes: &[&[RailGpu]]) -> Vec<RailLayout> {
    let nic_groups_of = |gpus: &&[RailGpu]| first_equals(gpus.iter().map(|gpu| Some(&gpu.nic.as_ref()?.name)));
    let nic_groups = commonest(nodes.iter().map(nic_groups_of)).unwrap_or_default();
    let usual_nic = |rail: usize| {
        let nics =
            nodes.iter().map(|gpus| gpus[rail].nic.as_ref().map(|nic| (nic.gb_per_s.map(f64::to_bits), nic.distance)));
        // A rail of which nothing is known is like no other.
        commonest(nics).flatten().ok_or(rail)
    };
    let nics = (0..nic_groups.len()).map(usual_nic).collect_vec();
    let rail = |(rail, kind): (usize, usize)| RailLayout {
        nic_group: nic_groups[rail],
        kind,
        nominal_gb_per_s: nics[rail].ok().and_then(|(rate, _)| rate).map(f64::from_bits),
    };
    first_equals(nics.iter()).into_iter().enumerate().map(rail).collect()
}
