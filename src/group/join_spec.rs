//! Which session a process joins, as which rank, and on what terms.

use super::handshake::{Hello, Members};
use super::launcher::Launched;
use super::rendezvous::{JoinTarget, Rendezvous};
use crate::error::Error;
use crate::units;
use itertools::Itertools;
use std::time::Duration;

/// What a session does when a process dies, stalls, gives up or never comes. The loss of rank 0 always ends it.
#[derive(Clone, Copy, PartialEq)]
pub enum OnLoss {
    End,
    /// The rest go on, in `subset`s and through `decide_among_living`.
    GoOn,
}

pub struct JoinSpec {
    pub rendezvous: Rendezvous,
    pub rank: usize,
    /// What to call each rank.
    pub roles: Vec<String>,
    pub may_span_hosts: bool,
    pub on_loss: OnLoss,
    /// For the other ranks to come.
    pub wait: Duration,
    /// For a rank that has come to answer.
    pub timeout: Duration,
}

impl JoinSpec {
    /// For a task of a launcher's job, which goes on without the ranks that it loses.
    pub fn for_job(launched: &Launched, target: &JoinTarget, wait: Duration, timeout: Duration) -> Result<Self, Error> {
        Ok(Self {
            rendezvous: target.resolve(launched)?,
            rank: launched.rank,
            roles: (0..launched.ranks).map(|rank| format!("rank {rank}")).collect(),
            may_span_hosts: true,
            on_loss: OnLoss::GoOn,
            wait,
            timeout,
        })
    }

    /// In a larger session the others wait longer than rank 0, which alone can tell who is missing.
    pub(super) fn own_wait(&self) -> Duration {
        self.wait.mul_f64(if self.rank > 0 && self.roles.len() > 2 { 1.5 } else { 1.0 })
    }

    pub(super) fn never_came(&self, who: &str, place: &str) -> Error {
        Error::Failed(format!("{who} did not come to {place} within {}", units::duration(self.wait)))
    }

    /// Checks that those who came can work together, and gives the session's nonce.
    pub(super) fn admit(&self, members: &Members, own: &Hello, place: &str) -> Result<String, Error> {
        let own_role = &self.roles[self.rank];
        for (role, answer) in self.roles.iter().zip(members).filter_map(|(role, it)| Some((role, it.as_ref()?))) {
            if !answer.is_compatible_with(own) {
                let theirs = answer.protocol_version();
                let ours = own.protocol_version();
                let advice = "try: run the same version on every side";
                return Err(Error::Usage(format!("{role} speaks {theirs}, and {own_role} {ours}\n{advice}")));
            }
            if answer.ranks != own.ranks {
                let problem = format!("{role} expects {} ranks, and {own_role} {}", answer.ranks, own.ranks);
                return Err(Error::Usage(problem));
            }
        }
        let absent = members.iter().positions(Option::is_none).map(|rank| &self.roles[rank]).join(", ");
        match members.first() {
            Some(Some(lead)) if absent.is_empty() || self.on_loss == OnLoss::GoOn => Ok(lead.nonce.clone()),
            _ => Err(self.never_came(&absent, place)),
        }
    }
}
