//! Processes that were started apart, by hand or by a launcher, and that work as one.

use super::handshake::{Hello, Members};
use super::heartbeat::Heartbeat;
use super::launcher::Launched;
use super::meeting::{JoinTarget, Meeting};
use super::seat::Seat;
use super::{Board, Folders, Group, Placement};
use crate::error::{Error, Fault, Outcome};
use crate::model::Cause;
use crate::poll::poll;
use crate::{interrupt, units};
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

/// What a session does when a process dies, stalls, gives up or never comes. It always ends with rank 0.
#[derive(Clone, Copy, PartialEq)]
pub enum OnLoss {
    End,
    /// The rest go on, in `subset`s and through `decide_among_living`.
    GoOn,
}

pub struct JoinSpec {
    pub meeting: Meeting,
    pub rank: usize,
    /// What to call each rank.
    pub roles: Vec<String>,
    pub may_span_hosts: bool,
    pub on_loss: OnLoss,
    pub wait: Duration,
    pub timeout: Duration,
}

impl JoinSpec {
    /// For a task of a launcher's job, which goes on without the ranks that it loses.
    pub fn for_job(launched: &Launched, target: &JoinTarget, wait: Duration, timeout: Duration) -> Result<Self, Error> {
        Ok(Self {
            meeting: target.resolve(launched)?,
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

/// Watches over the processes of a session, or of one of its subsets.
struct PeerWatch {
    heartbeat: Rc<Heartbeat>,
    /// The ranks in the whole session without which this one cannot go on.
    needed: Vec<usize>,
    /// A subset's board, on which one of its members can end it.
    subset: Option<Board>,
}

impl PeerWatch {
    fn check(&self) -> Outcome {
        self.heartbeat.check()?;
        self.subset.iter().try_for_each(Board::check)?;
        let losses = self.heartbeat.losses();
        self.needed.iter().find_map(|rank| losses.get(rank)).cloned().map_or(Ok(()), Err)
    }

    fn group(self: &Rc<Self>, board: &Board, rank: usize, names: Vec<String>, timeout: Duration) -> Outcome<Group> {
        let watch = self.clone();
        Group::new(board.within("company"), rank, names, timeout, Box::new(move |_| watch.check()))
    }
}

pub struct PeerSession {
    pub group: Group,
    /// Of the whole session, in a subset too.
    pub placement: Rc<Placement>,
    pub folders: Folders,
    watch: Rc<PeerWatch>,
    on_loss: OnLoss,
    /// A subset has none.
    seat: Option<Seat>,
}

impl PeerSession {
    /// Where it meets in a directory, it calls `waiting` with that at every poll, until all ranks have joined.
    pub fn join(spec: &JoinSpec, waiting: &dyn Fn(&Path)) -> Result<Self, Error> {
        let JoinSpec { rank, ref roles, timeout, on_loss, .. } = *spec;
        let (seat, has_ended) = match &spec.meeting {
            Meeting::Directory { parent, name } => Seat::in_directory(parent.as_deref(), name, spec, waiting)?,
            Meeting::Tcp(rendezvous) => rendezvous.take_seat(spec)?,
        };
        let placement = Rc::new(Placement::of(&seat.members, roles));
        log::debug!("joined {} as {}; hosts by rank: {:?}", seat.place, roles[rank], placement.hosts);
        let absence =
            |role| Fault::failed(spec.never_came(role, &seat.place).to_string()).caused_by(Cause::ProcessLost);
        let absent = seat.members.iter().positions(Option::is_none).map(|rank| (rank, absence(&roles[rank]))).collect();

        let folders = seat.dirs.folders.clone();
        let heartbeat = Rc::new(Heartbeat::new(folders.messages.clone(), spec, has_ended, absent));
        let watch = Rc::new(PeerWatch { heartbeat, needed: vec![rank], subset: None });
        let group = watch.group(&folders.messages, rank, roles.clone(), timeout)?;
        Ok(Self { group, placement, folders, watch, on_loss, seat: Some(seat) })
    }

    /// A session of only the ranks `members` of the whole one, this process among them, numbered in that order. It has
    /// its own group and its own boards for cases, and it fails with the loss of a member. Making it takes no message.
    ///
    /// Subsets that share a `label`, such as `round-3`, must be disjoint. A label serves once.
    pub fn subset(&self, label: &str, members: &[usize]) -> Outcome<Self> {
        let rank = members.iter().position(|&member| member == self.group.rank()).expect("it is a member");
        let messages = self.folders.messages.within(label).within(&members[0].to_string());
        let heartbeat = self.watch.heartbeat.clone();
        let watch = Rc::new(PeerWatch { heartbeat, needed: members.into(), subset: Some(messages.clone()) });
        let names = members.iter().map(|&member| self.group.name(member).into()).collect();
        Ok(Self {
            group: watch.group(&messages, rank, names, self.group.timeout())?,
            placement: self.placement.clone(),
            folders: Folders { messages, memory: self.folders.memory.clone() },
            watch,
            on_loss: OnLoss::End,
            seat: None,
        })
    }

    /// Frees what the subsets with this label have left. Call it once all ranks have met again.
    pub fn clear_subsets(&self, label: &str) {
        if self.group.rank() == 0 {
            self.folders.messages.within(label).clear();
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

    /// Like `decide`, for the whole session under `OnLoss::GoOn`. It waits for each process for as long as that is
    /// alive, and gives `decide` the fault of each that is lost.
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
        let decision = self.without_timeout(|| self.group.reduce_past_losses(own, loss_of, decide));
        interrupt::check()?;
        decision?
    }

    /// Like `Group::reduce`, but waits for as long as the other processes are alive.
    pub fn reduce_without_timeout<T: Serialize + DeserializeOwned>(
        &self,
        own: &T,
        combine: impl FnOnce(Vec<T>) -> T,
    ) -> Outcome<T> {
        self.without_timeout(|| self.group.reduce(own, combine))
    }

    fn without_timeout<T>(&self, wait: impl FnOnce() -> T) -> T {
        let usual = self.group.timeout.replace(ENDLESS);
        let result = wait();
        self.group.timeout.set(usual);
        result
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
            Some(board) => board.abort(fault),
            None => self.watch.heartbeat.quit(fault),
        };
    }

    /// Must be called often, on rank 0 too while it is in no subset. Fails from the moment that a process which this
    /// session needs is lost or interrupted, or that the others have given this one up.
    pub fn check(&self) -> Outcome {
        self.watch.check()
    }

    /// Call after reporting: a launcher ends the whole job as soon as one rank exits with an error.
    pub fn leave(self) {
        let Some(seat) = &self.seat else { return };
        let leads = self.group.rank() == 0;
        let board = &self.folders.messages;
        if leads {
            board.post(LEAD_REPORTED, 0, &()).ok();
        }
        let await_lead = |timeout, may_wait: &dyn Fn() -> bool| {
            let look = || match board.read::<()>(LEAD_REPORTED, 0) {
                None if !may_wait() => Err(()),
                reported => Ok(reported),
            };
            leads || poll(timeout, look) == Ok(Some(()))
        };
        let is_orderly = match self.on_loss {
            OnLoss::End => self.group.exit_barrier("reported", self.group.timeout()),
            OnLoss::GoOn => await_lead(ENDLESS, &|| self.watch.heartbeat.check().is_ok()),
        };
        if !is_orderly {
            // A process was lost. Give rank 0 a moment to report it before our exit makes the launcher end the job.
            await_lead(EXIT_TIMEOUT_AFTER_FAULT, &|| interrupt::check().is_ok() && board.refresh().is_ok());
        }
        if seat.dirs.is_shared_by_hosts() {
            self.group.exit_barrier("left", if leads { EXIT_TIMEOUT_AFTER_FAULT } else { Duration::ZERO });
            if leads {
                seat.dirs.remove();
            }
        }
    }
}
