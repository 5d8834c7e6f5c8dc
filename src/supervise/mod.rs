//! Running cases in worker processes. The supervisor opens no GPU context, so nothing that a driver does can hang it.

mod attempt;
mod case;
mod history;
mod pool;
pub mod worker;

pub use case::{Case, RankSlot};

use crate::error::{Error, Fault, Outcome};
use crate::group::Folders;
use crate::group::session::PeerSession;
use crate::interrupt;
use crate::model::{FlagMemory, Measurement};
use crate::rank::SET_UP_TIMEOUTS;
use attempt::{Attempt, Ending, WatchedRank};
use history::History;
use pool::WorkerPool;
use std::collections::HashMap;
use std::time::Duration;
use worker::Assignment;

pub struct Supervisor<'a> {
    pool: WorkerPool,
    folders: &'a Folders,
    /// Where each process runs only its own slot.
    session: Option<&'a PeerSession>,
    timeout: Duration,
    flag_memory: Option<FlagMemory>,
    /// The most ranks that any case puts on each device.
    sharing: HashMap<String, usize>,
    cases_run: u64,
    history: History,
}

fn disturbance(session: Option<&PeerSession>) -> Outcome {
    session.map_or_else(|| interrupt::check().map_err(|_| Fault::failed("interrupted")), PeerSession::check)
}

impl<'a> Supervisor<'a> {
    /// `cases` are all that it may be asked to run.
    pub fn new(
        cases: &[Case],
        folders: &'a Folders,
        session: Option<&'a PeerSession>,
        timeout: Duration,
        flag_memory: Option<FlagMemory>,
    ) -> Self {
        let mut sharing = HashMap::new();
        for (case, slot) in cases.iter().flat_map(|case| case.slots.iter().map(move |slot| (case, slot))) {
            let most = sharing.entry(slot.device.label().to_owned()).or_default();
            *most = case.sharing(&slot.device).max(*most);
        }
        let pool = WorkerPool::new();
        Self { pool, folders, session, timeout, flag_memory, sharing, cases_run: 0, history: History::default() }
    }

    /// Later cases try every path again.
    pub fn forget_failures(&mut self) {
        self.history = History::default();
    }

    /// Gives `deliver` one row for each of the case's, with figures or with the reason why not. An error means that
    /// no further case can run; after an interruption, the unfinished rows are left out.
    pub fn run(&mut self, case: &Case, deliver: &mut dyn FnMut(Measurement)) -> Result<(), Error> {
        if let Some(refusal) = case.refusal.clone().or_else(|| self.history.objection(case)) {
            case.rows.iter().for_each(|row| deliver(refusal.fail_row(row.clone())));
            return Ok(());
        }
        let own = self.attempt(case, deliver);
        interrupt::check()?;
        let (agreed, lost) = match self.agree(&own) {
            Ok(agreed) => (agreed, None),
            Err(lost) => (own.clone(), Some(lost)),
        };
        self.history.note(case, &agreed.statuses, agreed.fault.as_ref());
        if let Some(fault) = &agreed.fault {
            let not_run = Fault::not_tried("not run after the failure");
            for (index, row) in case.rows[own.statuses.len()..].iter().enumerate() {
                deliver(if index > 0 && fault.status.is_failure() { &not_run } else { fault }.fail_row(row.clone()));
            }
        }
        interrupt::check()?;
        // Where every row was delivered, none is left to carry a failure.
        let uncarried =
            agreed.fault.filter(|fault| fault.status.is_failure() && agreed.statuses.len() == case.rows.len());
        lost.or(uncarried).map_or(Ok(()), |fault| Err(fault.into()))
    }

    /// All processes of a session must take a case to have ended alike, or they would part ways at the next.
    fn agree(&self, own: &Ending) -> Outcome<Ending> {
        let agreed = match self.session {
            Some(session) => session.check().and_then(|()| session.reduce_without_timeout(own, Ending::of_all))?,
            None => own.clone(),
        };
        if self.session.is_none_or(|session| session.group.rank() == 0) {
            std::fs::remove_dir_all(self.folders.of_case(self.cases_run)).ok();
        }
        Ok(agreed)
    }

    fn attempt(&mut self, case: &Case, deliver: &mut dyn FnMut(Measurement)) -> Ending {
        self.cases_run += 1;
        let folder = self.folders.of_case(self.cases_run);
        std::fs::create_dir_all(&folder).ok();
        let mut running = Vec::new();
        let started = self.start(case, &mut running);
        let (ending, spent) = Default::default();
        let mut attempt = Attempt { pool: &mut self.pool, folder, running, deliver, ending, spent };
        if let Err(fault) = started {
            attempt.fail(fault);
        }
        attempt.watch(|| disturbance(self.session));
        attempt.ending
    }

    fn start(&mut self, case: &Case, running: &mut Vec<WatchedRank>) -> Outcome {
        disturbance(self.session)?;
        let names = case.names();
        let own =
            case.slots.iter().filter(|slot| self.session.is_none_or(|session| session.group.rank() == slot.number));
        for slot in own {
            let ranks: Vec<_> = (0..case.slots.len()).filter(|&rank| case.host_of(rank) == slot).collect();
            if ranks.is_empty() {
                continue;
            }
            let folders = self.folders.clone();
            let timeout = self.timeout;
            let flag_memory = self.flag_memory;
            let assignment =
                Assignment { case: case.clone(), number: self.cases_run, ranks, folders, timeout, flag_memory };
            let worker = self.pool.assign(slot, self.sharing[slot.device.label()], self.sharing.len(), &assignment)?;
            running.extend(assignment.ranks.iter().map(|&rank| WatchedRank {
                rank,
                name: names[rank].clone(),
                worker,
                attempt: "start".into(),
                timeout: timeout * SET_UP_TIMEOUTS,
                silence: Duration::ZERO,
            }));
        }
        Ok(())
    }
}
