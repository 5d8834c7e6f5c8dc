//! A stand-in machine divided into nodes, and jobs that Slurm might start on them.

use super::tree::Tree;
use super::{Effect, Fault, Machine};
use crate::common::{Ended, Running, TestEnv, free_address};
use itertools::Itertools;
use std::net::SocketAddr;
use std::process::Command;

/// The machine's first GPUs are `node00`'s, the next `node01`'s, and so on. Each has a NIC, named after its rail.
pub struct Nodes {
    pub env: TestEnv,
    pub machine: Machine,
    address: SocketAddr,
    rails: usize,
    /// Each node's sysfs.
    trees: Vec<Tree>,
    /// Each node's NVLink domain, if NVLink joins any.
    cliques: Vec<u32>,
}

impl Fault {
    /// On the library's traffic between nodes, through the NIC of this GPU of the machine.
    pub fn nic(gpu: usize, effect: Effect) -> Self {
        Self::call("network", effect).on(gpu)
    }
}

impl Nodes {
    /// `machine` has NVIDIA GPUs, `rails` for each of `count` nodes.
    pub fn new(machine: Machine, count: usize, rails: usize) -> Self {
        let tree = |node: usize| {
            let tree = Tree::new();
            for rail in 0..rails {
                let card = machine.pci(node * rails + rail)["0000:".len()..].to_owned();
                let port = format!("00:{rail:02x}.1");
                tree.device(&[&port, &card], "0x10de", "0x030200");
                tree.nic(&format!("mlx5_{rail}"), &[&port, &card.replace(":00.", ":01.")]);
            }
            tree
        };
        let trees = (0..count).map(tree).collect();
        Self { trees, env: machine.env(), machine, address: free_address(), rails, cliques: Vec::new() }
    }

    pub fn in_cliques(self, cliques: &[u32]) -> Self {
        Self { cliques: cliques.into(), ..self }
    }

    pub fn ranks(&self) -> usize {
        self.trees.len() * self.rails
    }

    pub fn task(&self, args: &str, rank: usize) -> Command {
        let node = rank / self.rails;
        let name = format!("node{node:02}");
        let mut command = self.env.command(&format!("{args} --join {}", self.address));
        let numbers = [("PROCID", rank), ("LOCALID", rank % self.rails), ("STEP_NUM_TASKS", self.ranks())];
        command.envs(numbers.map(|(name, value)| (format!("SLURM_{name}"), value.to_string())));
        command.env("SLURM_STEP_NODELIST", format!("node[00-{:02}]", self.trees.len() - 1));
        command.env("SLURMD_NODENAME", &name).env("NCCL_HOSTID", &name).env("P2PBENCH_SYSFS", self.trees[node].root());
        command.env("CUDA_VISIBLE_DEVICES", (node * self.rails..).take(self.rails).join(","));
        command.envs(self.cliques.get(node).map(|clique| ("STANDIN_CLIQUE", clique.to_string())));
        command
    }

    pub fn start(&self, args: &str) -> Vec<Running> {
        (0..self.ranks()).map(|rank| Running::start(&mut self.task(args, rank))).collect()
    }

    /// How rank 0 ended. Every rank must exit with `code`.
    pub fn run(&self, args: &str, code: i32) -> Ended {
        self.start(args).into_iter().map(|rank| rank.finish().expect(code)).collect_vec().remove(0)
    }
}
