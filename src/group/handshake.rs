//! How processes that were started apart agree that they belong to one run.
//!
//! Rank 0 publishes an invite with a fresh nonce. Each other rank answers it with a fresh token, and rank 0 then lists
//! the answers as the members. No file of an earlier run holds either value, so leftovers are harmless. These three
//! files keep their shape in every version, so that two different versions can report the mismatch.

use super::dirs::{boot_id, fresh_nonce};
use super::files;
use super::private_dir::SHARED_MEMORY;
use crate::error::Error;
use crate::interrupt;
use crate::poll::poll;
use serde::{Deserialize, Serialize};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Raised whenever two builds could misunderstand each other.
const PROTOCOL: u32 = 4;
/// What the scheduler calls this node: Slurm sets the first, and a Kubernetes pod can be given the second.
const NODE_NAME_VARIABLES: [&str; 2] = ["SLURMD_NODENAME", "NODE_NAME"];

const INVITE_FILE: &str = "call";
const MEMBERS_FILE: &str = "roster";

#[derive(Serialize, Deserialize)]
struct Invite {
    nonce: String,
}

/// What each rank says about itself.
#[derive(Clone, Serialize, Deserialize)]
pub struct Hello {
    pub nonce: String,
    token: String,
    protocol: u32,
    version: String,
    pub ranks: usize,
    /// Equal for processes that can share memory.
    pub node: String,
    pub host: String,
    /// The scheduler's name for the node. It is sent first of all, so that a node whose task then fails is still named
    /// as `--exclude` needs it.
    pub node_name: Option<String>,
}

fn answer_path(folder: &Path, rank: usize) -> PathBuf {
    folder.join(format!("answer.{rank}"))
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

impl Hello {
    pub fn new(ranks: usize) -> Self {
        let host = host_name();
        let boot = boot_id().unwrap_or_else(|| host.clone());
        // NCCL takes ranks with different values of this variable for different nodes, and so must we.
        let node = boot + &std::env::var("NCCL_HOSTID").unwrap_or_default();
        let version = env!("CARGO_PKG_VERSION").into();
        let node_name =
            NODE_NAME_VARIABLES.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
        Self { nonce: fresh_nonce(), token: fresh_nonce(), protocol: PROTOCOL, version, ranks, node, host, node_name }
    }

    /// No directory shows here which processes can share memory. Containers under one kernel are different nodes unless
    /// they have one name and one `/dev/shm`, as they are to NCCL.
    pub fn over_tcp(ranks: usize, rank: usize) -> Self {
        let own = Self::new(ranks);
        let shared_memory = std::fs::metadata(SHARED_MEMORY).map_or(0, |folder| folder.dev());
        let node = format!("{} {} {shared_memory}", own.node, own.host);
        // Leave out the random digits that TCP does not need. They do not compress, and every rank gets every hello.
        Self { node, token: String::new(), nonce: if rank == 0 { own.nonce } else { String::new() }, ..own }
    }

    pub fn is_compatible_with(&self, other: &Self) -> bool {
        self.protocol_version() == other.protocol_version()
    }

    pub fn protocol_version(&self) -> String {
        format!("protocol {} (p2pbench {})", self.protocol, self.version)
    }
}

/// Each rank's answer, or `None` for one that did not come.
pub type Members = Vec<Option<Hello>>;

/// Rank 0's side. Calls `waiting` at every poll.
pub fn lead(folder: &Path, own: &Hello, wait: Duration, waiting: &dyn Fn()) -> Result<Members, Error> {
    files::publish(&folder.join(INVITE_FILE), &Invite { nonce: own.nonce.clone() })?;
    let mut members = vec![None; own.ranks];
    members[0] = Some(own.clone());
    let met = poll(wait, || {
        files::refresh(folder);
        for (rank, member) in members.iter_mut().enumerate().filter(|(_, member)| member.is_none()) {
            *member = files::read(&answer_path(folder, rank)).filter(|answer: &Hello| answer.nonce == own.nonce);
        }
        waiting();
        interrupt::check().map(|()| members.iter().all(Option::is_some).then_some(()))
    });
    std::fs::remove_file(folder.join(INVITE_FILE)).ok();
    met?;
    files::publish(&folder.join(MEMBERS_FILE), &members)?;
    Ok(members)
}

/// The other ranks' side. `None` if rank 0 never listed this rank.
pub fn follow(
    folder: &Path,
    rank: usize,
    own: &Hello,
    wait: Duration,
    waiting: &dyn Fn(),
) -> Result<Option<Members>, Error> {
    let path = answer_path(folder, rank);
    let mut answered = String::new();
    let lists_us = |members: &Members| matches!(members.get(rank), Some(Some(answer)) if answer.token == own.token);
    let members = poll(wait, || {
        files::refresh(folder);
        if let Some(Invite { nonce }) =
            files::read(&folder.join(INVITE_FILE)).filter(|invite: &Invite| invite.nonce != answered)
        {
            files::publish(&path, &Hello { nonce: nonce.clone(), ..own.clone() })?;
            answered = nonce;
        }
        waiting();
        interrupt::check().map(|()| files::read(&folder.join(MEMBERS_FILE)).filter(lists_us))
    });
    std::fs::remove_file(path).ok();
    members
}
