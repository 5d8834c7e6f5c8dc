//! How processes that were started apart agree that they belong to one run.
//!
//! Rank 0 publishes a call with a fresh nonce. Each other rank answers it with a fresh token, and rank 0 then lists the
//! answers in a roster. No file of an earlier run holds either value, so leftovers are harmless. These three files
//! keep their shape in every version, so that unlike versions can say so.

use super::files;
use super::venue::{boot_id, fresh_nonce};
use crate::error::Error;
use crate::interrupt;
use crate::poll::poll;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::time::Duration;

/// Raised whenever two builds could misunderstand each other.
const PROTOCOL: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Call {
    nonce: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Answer {
    pub nonce: String,
    token: String,
    protocol: u32,
    version: String,
    pub ranks: usize,
    /// Equal for processes that can share memory.
    pub node: String,
    pub host: String,
}

impl Answer {
    pub fn new(ranks: usize) -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let boot = boot_id().unwrap_or_else(|| host.clone());
        // NCCL takes ranks with different values of this variable for different nodes, and so must we.
        let node = boot + &std::env::var("NCCL_HOSTID").unwrap_or_default();
        let version = env!("CARGO_PKG_VERSION").into();
        Self { nonce: fresh_nonce(), token: fresh_nonce(), protocol: PROTOCOL, version, ranks, node, host }
    }

    pub fn speaks_as(&self, other: &Self) -> bool {
        self.dialect() == other.dialect()
    }

    pub fn dialect(&self) -> String {
        format!("protocol {} (p2pbench {})", self.protocol, self.version)
    }
}

/// Each rank's answer, or `None` for one that did not come.
pub type Roster = Vec<Option<Answer>>;

pub fn lead(folder: &Path, own: &Answer, wait: Duration, waiting: &dyn Fn()) -> Result<Roster, Error> {
    files::publish(&folder.join("call"), &Call { nonce: own.nonce.clone() })?;
    let mut roster = vec![None; own.ranks];
    roster[0] = Some(own.clone());
    let met = poll(wait, || {
        files::refresh(folder);
        for (rank, seat) in roster.iter_mut().enumerate().filter(|(_, seat)| seat.is_none()) {
            *seat =
                files::read(&folder.join(format!("answer.{rank}"))).filter(|answer: &Answer| answer.nonce == own.nonce);
        }
        waiting();
        interrupt::check().map(|()| roster.iter().all(Option::is_some).then_some(()))
    });
    std::fs::remove_file(folder.join("call")).ok();
    met?;
    files::publish(&folder.join("roster"), &roster)?;
    Ok(roster)
}

/// `None` if rank 0 never listed this rank.
pub fn follow(
    folder: &Path,
    rank: usize,
    own: &Answer,
    wait: Duration,
    waiting: &dyn Fn(),
) -> Result<Option<Roster>, Error> {
    let (path, mut answered) = (folder.join(format!("answer.{rank}")), String::new());
    let lists_us = |roster: &Roster| matches!(roster.get(rank), Some(Some(answer)) if answer.token == own.token);
    let roster = poll(wait, || {
        files::refresh(folder);
        if let Some(Call { nonce }) = files::read(&folder.join("call")).filter(|call: &Call| call.nonce != answered) {
            files::publish(&path, &Answer { nonce: nonce.clone(), ..own.clone() })?;
            answered = nonce;
        }
        waiting();
        interrupt::check().map(|()| files::read(&folder.join("roster")).filter(lists_us))
    });
    std::fs::remove_file(path).ok();
    roster
}
