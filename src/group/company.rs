//! Processes that were started apart, by hand or by a launcher, and that work as one.

use super::handshake::{self, Answer};
use super::presence::Presence;
use super::rendezvous::Rendezvous;
use super::{Group, Venue, files};
use crate::error::{Error, Fault, Outcome};
use crate::poll::poll;
use crate::{interrupt, units};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

/// How long a run that has gone wrong waits for the others before it leaves.
const HASTY_PARTING: Duration = Duration::from_secs(1);
const ENDLESS: Duration = Duration::from_secs(u32::MAX as u64);

pub struct Invitation<'a> {
    pub parent: Option<&'a Path>,
    pub session: &'a str,
    pub rank: usize,
    /// What to call each rank.
    pub roles: Vec<String>,
    pub may_span_hosts: bool,
    pub wait: Duration,
    pub timeout: Duration,
}

pub struct Company {
    pub group: Group,
    presence: Rc<Presence>,
    /// Each rank's node, as the number of the first rank on it.
    pub nodes: Vec<usize>,
    pub hosts: Vec<String>,
    _seat: File,
    pub venue: Venue,
}

fn seat_path(folder: &Path, rank: usize) -> PathBuf {
    folder.join(format!("seat.{rank}"))
}

/// The lock on a seat keeps a second process out of it, and shows the others that its holder lives.
fn take_seat(folder: &Path, invitation: &Invitation) -> Result<(File, bool), Error> {
    let path = seat_path(folder, invitation.rank);
    let seat = File::options().read(true).append(true).create(true).open(&path);
    let seat = seat.map_err(|error| files::unwritable(&path, &error))?;
    // A peer of the run before may be probing the lock, or its holder leaving.
    let locked = poll(Duration::from_millis(300), || match seat.try_lock() {
        Err(TryLockError::WouldBlock) => interrupt::check().map(|()| None),
        other => Ok(Some(other.is_ok())),
    })?;
    let role = &invitation.roles[invitation.rank];
    let remedy = if invitation.may_span_hosts { "job its own --join directory" } else { "pair its own --session" };
    let taken = || format!("another {role} is already running in {}\ntry: give each {remedy}", folder.display());
    Ok((seat, locked.ok_or_else(|| Error::Usage(taken()))?))
}

fn shake_hands(folder: &Path, invitation: &Invitation, waiting: &dyn Fn(&Path)) -> Result<Vec<Answer>, Error> {
    let Invitation { rank, roles, wait, .. } = invitation;
    let (own, waiting) = (Answer::new(roles.len()), || waiting(folder));
    let roster = match rank {
        0 => Some(handshake::lead(folder, &own, *wait, &waiting)?),
        // In a larger company the others wait longer than rank 0, which alone can tell who is missing.
        _ => handshake::follow(folder, *rank, &own, wait.mul_f64(if roles.len() > 2 { 1.5 } else { 1.0 }), &waiting)?,
    };
    let never_came = |who: &str| {
        Error::Failed(format!("{who} did not come to {} within {}", folder.display(), units::duration(*wait)))
    };
    let roster = roster.ok_or_else(|| never_came(&roles[0]))?;
    for (role, answer) in roles.iter().zip(&roster).filter_map(|(role, answer)| Some((role, answer.as_ref()?))) {
        if !answer.speaks_as(&own) {
            let (theirs, ours) = (answer.dialect(), own.dialect());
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
        roles.iter().zip(&roster).filter(|(_, answer)| answer.is_none()).map(|(role, _)| &**role).collect();
    if absent.is_empty() { Ok(roster.into_iter().flatten().collect()) } else { Err(never_came(&absent.join(", "))) }
}

impl Company {
    /// Calls `waiting` with the directory, again and again, until all have come.
    pub fn meet(invitation: &Invitation, waiting: &dyn Fn(&Path)) -> Result<Self, Error> {
        let Invitation { rank, roles, timeout, .. } = invitation;
        let mut rendezvous = Rendezvous::enter(invitation.parent, invitation.session)?;
        rendezvous.all_on_this_host = !invitation.may_span_hosts;
        let (seat, locks_work) = take_seat(&rendezvous.path, invitation)?;
        let answers = shake_hands(&rendezvous.path, invitation, waiting)?;
        let first_on = |node: &str| answers.iter().take_while(|answer| answer.node != node).count();
        let nodes: Vec<_> = answers.iter().map(|answer| first_on(&answer.node)).collect();
        rendezvous.all_on_this_host = locks_work && nodes.iter().all(|&node| node == 0);
        let venue = Venue::within(rendezvous, &answers[0].nonce)?;

        let seat_of = |other: usize| {
            (locks_work && nodes[other] == nodes[*rank]).then(|| seat_path(&venue.rendezvous.path, other))
        };
        let presence = Rc::new(Presence::new(&venue.folders.messages, *rank, roles, seat_of, *timeout));
        let watching = presence.clone();
        let pulse = Box::new(move |_| watching.check());
        let group = Group::new(venue.folders.messages.join("company"), *rank, roles.clone(), *timeout, pulse)?;
        let hosts = answers.into_iter().map(|answer| answer.host).collect();
        Ok(Self { group, presence, nodes, hosts, _seat: seat, venue })
    }

    /// Every process tells what it has, and rank 0 decides for all.
    pub fn decide<Own, Decision>(
        &self,
        own: &Own,
        decide: impl FnOnce(Vec<Own>) -> Result<Decision, Error>,
    ) -> Result<Decision, Error>
    where
        Own: Serialize + DeserializeOwned,
        Decision: Serialize + DeserializeOwned,
    {
        let decision = self.group.combine(own, decide);
        interrupt::check()?;
        decision?
    }

    /// Like `Group::combine`, however long the others work first: only the loss of one ends the wait.
    pub fn confer<T: Serialize + DeserializeOwned>(&self, own: &T, combine: impl FnOnce(Vec<T>) -> T) -> Outcome<T> {
        let usual = self.group.patience.replace(ENDLESS);
        let combined = self.group.combine(own, combine);
        self.group.patience.set(usual);
        combined
    }

    /// Ends the run for all, who would otherwise wait for this process.
    pub fn abandon(&self, error: &Error) {
        self.presence.report(match error.clone().about(self.group.name(self.group.rank())) {
            Error::Unmeasured(cause) => Fault::skipped(cause),
            Error::Usage(cause) | Error::Failed(cause) => Fault::failed(cause),
            Error::Interrupted(_) => unreachable!("it is a failure to all others"),
        });
    }

    /// Must be called often. Fails from the moment that any process of the company is lost or interrupted.
    pub fn check(&self) -> Outcome {
        self.presence.check()
    }

    /// Call after reporting: a launcher ends the whole job as soon as one rank exits with an error.
    pub fn leave(self) {
        let leads = self.group.rank() == 0;
        if !self.group.part("reported", self.group.patience()) && !leads {
            // Someone is lost. Rank 0 knows too, and is given a moment to say who.
            poll(HASTY_PARTING, || interrupt::check().map(|()| self.group.has_parted("reported", 0).then_some(())))
                .ok();
        }
        if !self.venue.rendezvous.all_on_this_host {
            self.group.part("left", if leads { HASTY_PARTING } else { Duration::ZERO });
            if leads {
                std::fs::remove_dir_all(&self.venue.rendezvous.path).ok();
            }
        }
    }
}
