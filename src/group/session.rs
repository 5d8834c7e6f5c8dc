//! Processes that were started apart, by hand or by a launcher, and that work as one.

use super::heartbeat::Heartbeat;
use super::membership::Membership;
use super::{Group, JoinSpec, OnLoss, Placement, Rendezvous, Store, Workspace};
use crate::error::{Error, Fault, Outcome};
use crate::interrupt;
use crate::model::Cause;
use crate::poll::poll;
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

pub use super::heartbeat::Losses;

/// How long a process waits for the others at its exit, once the run has failed.
const EXIT_TIMEOUT_AFTER_FAULT: Duration = Duration::from_secs(1);
const ENDLESS: Duration = Duration::from_secs(u32::MAX as u64);
const LEAD_REPORTED: &str = "lead-reported";

/// Tells when a session, or one of its subsets, cannot go on.
struct PeerWatch {
    heartbeat: Rc<Heartbeat>,
    /// The ranks in the whole session without which this one cannot go on.
    needed: Vec<usize>,
    /// A subset's store, on which one of its members can end it.
    subset: Option<Store>,
}

impl PeerWatch {
    fn check(&self) -> Outcome {
        self.heartbeat.check()?;
        self.subset.iter().try_for_each(Store::check)?;
        let losses = self.heartbeat.losses();
        self.needed.iter().find_map(|rank| losses.get(rank)).cloned().map_or(Ok(()), Err)
    }

    fn group(self: &Rc<Self>, store: &Store, rank: usize, names: Vec<String>, timeout: Duration) -> Outcome<Group> {
        let watch = self.clone();
        Group::new(store.prefixed("group"), rank, names, timeout, Box::new(move |_| watch.check()))
    }
}

pub struct PeerSession {
    pub group: Group,
    /// Of the whole session, in a subset too.
    pub placement: Rc<Placement>,
    pub workspace: Workspace,
    watch: Rc<PeerWatch>,
    on_loss: OnLoss,
    /// A subset has none.
    membership: Option<Membership>,
}

impl PeerSession {
    /// Where it meets in a directory, it calls `waiting` with that at every poll, until all ranks have joined.
    pub fn join(spec: &JoinSpec, waiting: &dyn Fn(&Path)) -> Result<Self, Error> {
        let JoinSpec { rank, ref roles, timeout, on_loss, .. } = *spec;
        let (membership, has_ended) = match &spec.rendezvous {
            Rendezvous::Directory { parent, name } => Membership::in_directory(parent.as_deref(), name, spec, waiting)?,
            Rendezvous::Tcp(rendezvous) => rendezvous.join(spec)?,
        };
        let placement = Rc::new(Placement::of(&membership.members, roles));
        log::debug!("joined {} as {}; hosts by rank: {:?}", membership.place, roles[rank], placement.hosts);
        let absence =
            |role| Fault::failed(spec.never_came(role, &membership.place).to_string()).caused_by(Cause::ProcessLost);
        let absent =
            membership.members.iter().positions(Option::is_none).map(|rank| (rank, absence(&roles[rank]))).collect();

        let workspace = membership.dirs.workspace.clone();
        let heartbeat = Rc::new(Heartbeat::new(workspace.store.clone(), spec, has_ended, absent));
        let watch = Rc::new(PeerWatch { heartbeat, needed: vec![rank], subset: None });
        let group = watch.group(&workspace.store, rank, roles.clone(), timeout)?;
        Ok(Self { group, placement, workspace, watch, on_loss, membership: Some(membership) })
    }

    /// A session of only the ranks `members` of the whole one, this process among them, numbered in that order. It has
    /// its own group and its own stores for cases, and it fails with the loss of a member. Making it takes no message.
    ///
    /// Subsets that share a `label`, such as `round-3`, must be disjoint. A label serves once.
    pub fn subset(&self, label: &str, members: &[usize]) -> Outcome<Self> {
        let rank = members.iter().position(|&member| member == self.group.rank()).expect("it is a member");
        let store = self.workspace.store.prefixed(label).prefixed(&members[0].to_string());
        let heartbeat = self.watch.heartbeat.clone();
        let watch = Rc::new(PeerWatch { heartbeat, needed: members.into(), subset: Some(store.clone()) });
        let names = members.iter().map(|&member| self.group.name(member).into()).collect();
        Ok(Self {
            group: watch.group(&store, rank, names, self.group.timeout())?,
            placement: self.placement.clone(),
            workspace: Workspace { store, memory_dir: self.workspace.memory_dir.clone() },
            watch,
            on_loss: OnLoss::End,
            membership: None,
        })
    }

    /// Frees what the subsets with this label have left. Call it once all ranks have met again.
    pub fn clear_subsets(&self, label: &str) {
        if self.group.rank() == 0 {
            self.workspace.store.prefixed(label).clear();
        }
    }

    /// The ranks of the whole session that are known to be lost. The others learn of a loss a little after rank 0.
    pub fn losses(&self) -> Losses {
        self.watch.heartbeat.losses().clone()
    }

    /// Gathers `own` from every process, runs `decide` on rank 0, and broadcasts the decision.
    pub fn decide<Own, Decision>(
        &self,
        own: &Own,
        decide: impl FnOnce(Vec<Own>) -> Result<Decision, Error>,
    ) -> Result<Decision, Error>
    where
        Own: Serialize + DeserializeOwned,
        Decision: Serialize + DeserializeOwned,
    {
        let decision = self.group.reduce(own, decide);
        interrupt::check()?;
        decision?
    }

    /// Like `decide`, for the whole session under `OnLoss::GoOn`. It waits for as long as each process lives,
    /// and gives `decide` a fault in place of the value of each lost one.
    pub fn decide_among_living<Own, Decision>(
        &self,
        own: &Own,
        decide: impl FnOnce(Vec<Outcome<Own>>) -> Result<Decision, Error>,
    ) -> Result<Decision, Error>
    where
        Own: Serialize + DeserializeOwned,
        Decision: Serialize + DeserializeOwned,
    {
        let loss_of = |rank| self.watch.heartbeat.losses().get(&rank).cloned();
        let usual_timeout = self.group.timeout.replace(ENDLESS);
        let decision = self.group.reduce_past_losses(own, loss_of, |all| self.while_busy(|| decide(all)));
        self.group.timeout.set(usual_timeout);
        interrupt::check()?;
        decision?
    }

    /// For long work on rank 0, such as saving a large result, which the others must not take for a stall.
    pub fn while_busy<T>(&self, work: impl FnOnce() -> T) -> T {
        self.watch.heartbeat.while_busy(work)
    }

    /// Tells the other processes that this one has failed, so that they stop waiting for it. In a subset, only the
    /// subset ends.
    pub fn abandon(&self, error: &Error) {
        let fault = match error.clone().about(self.group.name(self.group.rank())) {
            Error::Unmeasured(cause) => Fault::skipped(cause),
            Error::Usage(cause) | Error::Failed(cause) => Fault::failed(cause),
            Error::Interrupted(_) => unreachable!("it is a failure to all others"),
        };
        match &self.watch.subset {
            Some(store) => store.abort(fault),
            None => self.watch.heartbeat.quit(fault),
        };
    }

    /// Must be called often, on rank 0 too while it is in no subset. Fails from the moment that a process which this
    /// session needs is lost or interrupted, or that the others have given this one up.
    pub fn check(&self) -> Outcome {
        self.watch.check()
    }

    /// Waits until rank 0 has reported, since a launcher ends the whole job as soon as one rank exits with an error.
    pub fn leave(self) {
        let Some(membership) = &self.membership else { return };
        let is_rank_0 = self.group.rank() == 0;
        let store = &self.workspace.store;
        if is_rank_0 {
            store.set(LEAD_REPORTED, 0, &()).ok();
        }
        let await_report = |timeout, may_wait: &dyn Fn() -> bool| {
            let look = || match store.get::<()>(LEAD_REPORTED, 0) {
                None if !may_wait() => Err(()),
                reported => Ok(reported),
            };
            is_rank_0 || poll(timeout, look) == Ok(Some(()))
        };
        let is_orderly = match self.on_loss {
            OnLoss::End => self.group.exit_barrier("reported", self.group.timeout()),
            OnLoss::GoOn => await_report(ENDLESS, &|| self.watch.heartbeat.check().is_ok()),
        };
        if !is_orderly {
            // A process was lost. Give rank 0 a moment to report it before our exit makes the launcher end the job.
            await_report(EXIT_TIMEOUT_AFTER_FAULT, &|| interrupt::check().is_ok() && store.refresh().is_ok());
        }
        if membership.dirs.is_shared_by_hosts() {
            self.group.exit_barrier("left", if is_rank_0 { EXIT_TIMEOUT_AFTER_FAULT } else { Duration::ZERO });
            if is_rank_0 {
                membership.dirs.remove();
            }
        }
    }
}
