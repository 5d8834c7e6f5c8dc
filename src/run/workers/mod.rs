//! Running cases in worker processes. The supervisor opens no GPU context, so nothing that a driver does can hang it.

mod attempt;
mod history;
mod pool;
pub mod worker;

use crate::error::{Error, Fault, Outcome};
use crate::group::Folders;
use crate::group::session::PeerSession;
use crate::interrupt;
use crate::model::{CaseKey, Cause, Endpoint, FlagMemory, Row, Status, Variables};
use crate::rank::SET_UP_TIMEOUTS;
use crate::suite::Case;
use attempt::{Attempt, Ending, WatchedRank};
use history::History;
use pool::WorkerPool;
use std::collections::HashMap;
use std::time::Duration;
use worker::Assignment;

pub struct Supervisor<'a> {
    pool: WorkerPool,
    folders: &'a Folders,
    /// Set where processes were started apart, so that each runs only its own rank.
    session: Option<&'a PeerSession>,
    timeout: Duration,
    flag_memory: Option<FlagMemory>,
    /// The most ranks that any case puts on each device.
    sharing: HashMap<Endpoint, usize>,
    cases_run: u64,
    history: History,
}

/// Fails after an interruption, or once another process of the session is lost.
fn check_session(session: Option<&PeerSession>) -> Outcome {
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
            let most = sharing.entry(slot.device.endpoint().clone()).or_default();
            *most = case.sharing(&slot.device).max(*most);
        }
        let pool = WorkerPool::new(Variables::new());
        Self { pool, folders, session, timeout, flag_memory, sharing, cases_run: 0, history: History::default() }
    }

    /// Later cases run in new workers, which get these variables, and try every path again.
    pub fn restart_with(&mut self, variables: Variables) {
        self.pool = WorkerPool::new(variables);
        self.forget_failures();
    }

    /// Later cases try every path again.
    pub fn forget_failures(&mut self) {
        self.history = History::default();
    }

    /// Gives `deliver` a row for each of the case's keys, with figures or with the reason why not. An error means that
    /// no further case can run; after an interruption, the unfinished rows are left out.
    pub fn run(&mut self, case: &Case, deliver: &mut dyn FnMut(Row)) -> Result<(), Error> {
        if let Some(refusal) = case.refusal.clone().or_else(|| self.history.objection(case)) {
            log::debug!("{} is {}: {refusal}", case.title(), refusal.status);
            case.keys().into_iter().for_each(|key| deliver(case.failed_row(key, &refusal)));
            return Ok(());
        }
        let (own, undelivered) = self.attempt_past_stops(case, deliver);
        interrupt::check()?;
        let (agreed, lost) = match self.agree(&own) {
            Ok(agreed) => (agreed, None),
            Err(lost) => (own.clone(), Some(lost)),
        };
        self.history.note(case, &agreed.statuses, agreed.fault.as_ref());
        let row_count = own.statuses.len() + undelivered.len();
        if let Some(fault) = &agreed.fault {
            let not_run = Fault::not_tried("not run after the failure");
            for (index, key) in undelivered.into_iter().enumerate() {
                deliver(case.failed_row(key, if index > 0 && fault.status.is_failure() { &not_run } else { fault }));
            }
        }
        interrupt::check()?;
        // A failure after the last row, such as a crash while freeing memory, is in no row. It ends the run instead.
        let after_last_row =
            agreed.fault.filter(|fault| fault.status.is_failure() && agreed.statuses.len() == row_count);
        lost.or(after_last_row).map_or(Ok(()), |fault| Err(fault.into()))
    }

    /// All processes of a session must agree on how a case ended, since that decides which later cases they skip.
    fn agree(&self, own: &Ending) -> Outcome<Ending> {
        let agreed = match self.session {
            Some(session) => session.check().and_then(|()| session.reduce_without_timeout(own, Ending::of_all))?,
            None => own.clone(),
        };
        if self.session.is_none_or(|session| session.group.rank() == 0) {
            self.folders.of_case(self.cases_run).clear();
        }
        Ok(agreed)
    }

    /// A kernel's deadline runs on while the job is stopped, as by Ctrl-Z. So a case that then times out is run again,
    /// for the rows that it still lacks. A process of a session is stopped alone, and the others rightly give it up.
    fn attempt_past_stops(&mut self, case: &Case, deliver: &mut dyn FnMut(Row)) -> (Ending, Vec<CaseKey>) {
        let mut delivered = 0;
        loop {
            interrupt::forget_resumption();
            let mut number = 0;
            let mut casualties = Vec::new();
            let (ending, undelivered) = self.attempt(case, &mut |row| {
                number += 1;
                let cause = row.fault().and_then(|fault| fault.cause.as_ref());
                if interrupt::was_resumed() && cause == Some(&Cause::EarlierFailure) {
                    casualties.push(row);
                } else if number > delivered || row.is_failure() {
                    delivered = delivered.max(number);
                    deliver(row);
                }
            });
            let timed_out = ending.fault.as_ref().is_some_and(|fault| fault.status == Status::Timeout);
            if !timed_out || !interrupt::was_resumed() || self.session.is_some() {
                casualties.into_iter().for_each(deliver);
                return (ending, undelivered);
            }
            log::debug!("{} timed out while the job was stopped, and is run again", case.title());
        }
    }

    /// Also gives the keys for which no row came.
    fn attempt(&mut self, case: &Case, deliver: &mut dyn FnMut(Row)) -> (Ending, Vec<CaseKey>) {
        self.cases_run += 1;
        log::debug!("case {}: {}, {:?}", self.cases_run, case.title(), case.template.route);
        let board = self.folders.of_case(self.cases_run);
        board.open().ok();
        let mut running = Vec::new();
        let started = self.start(case, &mut running);
        let deliver = &mut |row: Row| deliver(Row { optional: row.optional || case.optional, ..row });
        let mut attempt = Attempt {
            pool: &mut self.pool,
            board,
            running,
            deliver,
            undelivered: case.keys(),
            ending: Ending::default(),
            spent: Vec::new(),
        };
        if let Err(fault) = started {
            attempt.fail(fault);
        }
        attempt.watch(|| check_session(self.session));
        (attempt.ending, attempt.undelivered)
    }

    fn start(&mut self, case: &Case, running: &mut Vec<WatchedRank>) -> Outcome {
        check_session(self.session)?;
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
            let worker =
                self.pool.assign(slot, self.sharing[slot.device.endpoint()], self.sharing.len(), &assignment)?;
            running.extend(assignment.ranks.iter().map(|&rank| WatchedRank {
                rank,
                name: names[rank].clone(),
                worker,
                step: "start".into(),
                timeout: timeout * SET_UP_TIMEOUTS,
                last_heard: Duration::ZERO,
            }));
        }
        Ok(())
    }
}
