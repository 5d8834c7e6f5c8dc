//! Processes that were started apart, by hand or by a launcher, and that work as one.

use super::handshake::{self, Hello};
use super::heartbeat::Heartbeat;
use super::rendezvous::Rendezvous;
use super::{Group, RunDirs, files};
use crate::error::{Error, Fault, Outcome};
use crate::poll::poll;
use crate::{interrupt, units};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

/// How long a process waits for the others at its exit, once the run has failed.
const EXIT_TIMEOUT_AFTER_FAULT: Duration = Duration::from_secs(1);
const ENDLESS: Duration = Duration::from_secs(u32::MAX as u64);

pub struct JoinSpec<'a> {
    pub parent: Option<&'a Path>,
    pub name: &'a str,
    pub rank: usize,
    /// What to call each rank.
    pub roles: Vec<String>,
    pub may_span_hosts: bool,
    pub wait: Duration,
    pub timeout: Duration,
}

pub struct PeerSession {
    pub group: Group,
    heartbeat: Rc<Heartbeat>,
    /// Each rank's node, as the number of the first rank on it.
    pub nodes: Vec<usize>,
    pub hosts: Vec<String>,
    _lock: File,
    pub dirs: RunDirs,
}

fn lock_path(folder: &Path, rank: usize) -> PathBuf {
    folder.join(format!("seat.{rank}"))
}

/// Locks this rank's file, which keeps a second process from taking the rank and shows the others that this one is
/// alive. Also tells whether the file system has locks.
fn lock_rank(folder: &Path, spec: &JoinSpec) -> Result<(File, bool), Error> {
    let path = lock_path(folder, spec.rank);
    let lock = File::options().read(true).append(true).create(true).open(&path);
    let lock = lock.map_err(|error| files::unwritable(&path, &error))?;
    // Retried, since a process of the previous run may hold the lock for a moment longer.
    let locked = poll(Duration::from_millis(300), || match lock.try_lock() {
        Err(TryLockError::WouldBlock) => interrupt::check().map(|()| None),
        other => Ok(Some(other.is_ok())),
    })?;
    let role = &spec.roles[spec.rank];
    let remedy = if spec.may_span_hosts { "job its own --join directory" } else { "pair its own --session" };
    let taken = || format!("another {role} is already running in {}\ntry: give each {remedy}", folder.display());
    Ok((lock, locked.ok_or_else(|| Error::Usage(taken()))?))
}

fn run_handshake(folder: &Path, spec: &JoinSpec, waiting: &dyn Fn(&Path)) -> Result<Vec<Hello>, Error> {
    let JoinSpec { rank, roles, wait, .. } = spec;
    let own = Hello::new(roles.len());
    let waiting = || waiting(folder);
    let members = match rank {
        0 => Some(handshake::lead(folder, &own, *wait, &waiting)?),
        // In a larger session the others wait longer than rank 0, which alone can tell who is missing.
        _ => handshake::follow(folder, *rank, &own, wait.mul_f64(if roles.len() > 2 { 1.5 } else { 1.0 }), &waiting)?,
    };
    let never_came = |who: &str| {
        Error::Failed(format!("{who} did not come to {} within {}", folder.display(), units::duration(*wait)))
    };
    let members = members.ok_or_else(|| never_came(&roles[0]))?;
    for (role, answer) in roles.iter().zip(&members).filter_map(|(role, answer)| Some((role, answer.as_ref()?))) {
        if !answer.is_compatible_with(&own) {
            let theirs = answer.protocol_version();
            let ours = own.protocol_version();
            let advice = "try: run the same version on every side";
            return Err(Error::Usage(format!("{role} speaks {theirs}, and {} {ours}\n{advice}", roles[*rank])));
        }
        if answer.ranks != own.ranks {
            return Err(Error::Usage(format!(
                "{role} expects {} ranks, and {} {}",
                answer.ranks, roles[*rank], own.ranks
            )));
        }
    }
    let absent: Vec<_> =
        roles.iter().zip(&members).filter(|(_, answer)| answer.is_none()).map(|(role, _)| &**role).collect();
    if absent.is_empty() { Ok(members.into_iter().flatten().collect()) } else { Err(never_came(&absent.join(", "))) }
}

impl PeerSession {
    /// Calls `waiting` with the directory at every poll, until all ranks have joined.
    pub fn join(spec: &JoinSpec, waiting: &dyn Fn(&Path)) -> Result<Self, Error> {
        let JoinSpec { rank, roles, timeout, .. } = spec;
        let mut rendezvous = Rendezvous::enter(spec.parent, spec.name)?;
        rendezvous.all_on_this_host = !spec.may_span_hosts;
        let (lock, locks_work) = lock_rank(&rendezvous.path, spec)?;
        let answers = run_handshake(&rendezvous.path, spec, waiting)?;
        let first_on = |node: &str| answers.iter().take_while(|answer| answer.node != node).count();
        let nodes: Vec<_> = answers.iter().map(|answer| first_on(&answer.node)).collect();
        rendezvous.all_on_this_host = locks_work && nodes.iter().all(|&node| node == 0);
        log::debug!(
            "joined {} as {}; hosts by rank: {:?}",
            rendezvous.path.display(),
            roles[*rank],
            answers.iter().map(|answer| &answer.host).collect::<Vec<_>>()
        );
        let dirs = RunDirs::within(rendezvous, &answers[0].nonce)?;

        let lock_of = |other: usize| {
            (locks_work && nodes[other] == nodes[*rank]).then(|| lock_path(&dirs.rendezvous.path, other))
        };
        let heartbeat = Rc::new(Heartbeat::new(&dirs.folders.messages, *rank, roles, lock_of, *timeout));
        let watching = heartbeat.clone();
        let keep_alive = Box::new(move |_| watching.check());
        let group = Group::new(dirs.folders.messages.join("company"), *rank, roles.clone(), *timeout, keep_alive)?;
        let hosts = answers.into_iter().map(|answer| answer.host).collect();
        Ok(Self { group, heartbeat, nodes, hosts, _lock: lock, dirs })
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

    /// Like `Group::reduce`, but waits for as long as the other processes are alive.
    pub fn reduce_without_timeout<T: Serialize + DeserializeOwned>(
        &self,
        own: &T,
        combine: impl FnOnce(Vec<T>) -> T,
    ) -> Outcome<T> {
        let usual = self.group.timeout.replace(ENDLESS);
        let combined = self.group.reduce(own, combine);
        self.group.timeout.set(usual);
        combined
    }

    /// Tells the other processes that this one has failed, so that they stop waiting for it.
    pub fn abandon(&self, error: &Error) {
        self.heartbeat.report(match error.clone().about(self.group.name(self.group.rank())) {
            Error::Unmeasured(cause) => Fault::skipped(cause),
            Error::Usage(cause) | Error::Failed(cause) => Fault::failed(cause),
            Error::Interrupted(_) => unreachable!("it is a failure to all others"),
        });
    }

    /// Must be called often. Fails from the moment that any process of the session is lost or interrupted.
    pub fn check(&self) -> Outcome {
        self.heartbeat.check()
    }

    /// Call after reporting: a launcher ends the whole job as soon as one rank exits with an error.
    pub fn leave(self) {
        let leads = self.group.rank() == 0;
        if !self.group.exit_barrier("reported", self.group.timeout()) && !leads {
            // A process was lost. Give rank 0 a moment to report it before our exit makes the launcher end the job.
            poll(EXIT_TIMEOUT_AFTER_FAULT, || {
                interrupt::check().map(|()| self.group.has_reached("reported", 0).then_some(()))
            })
            .ok();
        }
        if !self.dirs.rendezvous.all_on_this_host {
            self.group.exit_barrier("left", if leads { EXIT_TIMEOUT_AFTER_FAULT } else { Duration::ZERO });
            if leads {
                super::rendezvous::remove_if_ours(&self.dirs.rendezvous.path);
            }
        }
    }
}
