//! Running cases in worker processes. The supervisor opens no GPU context, so nothing that a driver does can hang it.

mod attempt;
mod history;
mod pool;
mod round;
pub mod worker;

pub use round::RoundResult;

use crate::error::{Error, Fault, Outcome};
use crate::group::Workspace;
use crate::group::session::{Losses, PeerSession};
use crate::interrupt;
use crate::model::{Cause, Endpoint, FlagMemory, Row, Status, Variables};
use crate::rank::SET_UP_TIMEOUTS;
use crate::suite::Case;
use attempt::{Attempt, Ending, WatchedRank};
use history::History;
use itertools::Itertools;
use pool::WorkerPool;
use std::collections::HashMap;
use std::time::Duration;
use worker::Assignment;

pub struct Supervisor<'a> {
    pool: WorkerPool,
    workspace: &'a Workspace,
    /// Set where processes were started apart, so that each runs only its own rank.
    session: Option<&'a PeerSession>,
    timeout: Duration,
    flag_memory: Option<FlagMemory>,
    /// The most ranks that any case puts on each device.
    most_ranks: HashMap<Endpoint, usize>,
    cases_run: u64,
    history: History,
    /// The ranks of the session that all agree are lost.
    losses: Losses,
}

/// Fails after an interruption, or once another process of the session is lost.
fn check_session(session: Option<&PeerSession>) -> Outcome {
    session.map_or_else(|| interrupt::check().map_err(|_| Fault::failed("interrupted")), PeerSession::check)
}

/// The rows that a case still lacks after `delivered`: the first gets the fault, and a failure keeps the rest from
/// running.
fn rest_of_rows(case: &Case, delivered: &[Row], fault: Option<&Fault>) -> Vec<Row> {
    let Some(fault) = fault else { return Vec::new() };
    let mut keys = case.keys();
    for row in delivered {
        keys.iter().position(|key| *key == row.key).map(|index| keys.remove(index));
    }
    let not_run = Fault::not_tried("not run after the failure");
    let row =
        |(index, key)| case.failed_row(key, if index > 0 && fault.status.is_failure() { &not_run } else { fault });
    keys.into_iter().enumerate().map(row).collect()
}

impl<'a> Supervisor<'a> {
    /// `cases` are all that it may be asked to run.
    pub fn new(
        cases: &[Case],
        workspace: &'a Workspace,
        session: Option<&'a PeerSession>,
        timeout: Duration,
        flag_memory: Option<FlagMemory>,
    ) -> Self {
        let mut most_ranks = HashMap::new();
        for (device, ranks) in cases.iter().flat_map(Case::ranks_per_device) {
            let most = most_ranks.entry(device.endpoint().clone()).or_default();
            *most = ranks.max(*most);
        }
        let pool = WorkerPool::new(Variables::new());
        let history = History::default();
        Self {
            pool,
            workspace,
            session,
            timeout,
            flag_memory,
            most_ranks,
            cases_run: 0,
            history,
            losses: Losses::new(),
        }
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

    /// The first rank of the session that was lost, and how.
    pub fn first_loss(&self) -> Option<(usize, &Fault)> {
        self.losses.first_key_value().map(|(&rank, fault)| (rank, fault))
    }

    /// Gives `deliver` a row for each key of each case, with the case's index, and with figures or the reason why not.
    /// In a session the cases run at the same time, and must have no rank in common. An error means that no further
    /// case can run; after an interruption, the unfinished rows are left out.
    pub fn run(&mut self, cases: &[&Case], deliver: &mut dyn FnMut(usize, Row)) -> Result<(), Error> {
        let mut runnable = Vec::new();
        for (at, &case) in cases.iter().enumerate() {
            match case.refusal.clone().or_else(|| self.lacks_a_rank(case)).or_else(|| self.history.reason_to_skip(case))
            {
                None => runnable.push(at),
                Some(refusal) => {
                    log::debug!("{} is {}: {refusal}", case.title(), refusal.status);
                    case.keys().into_iter().for_each(|key| deliver(at, case.failed_row(key, &refusal)));
                }
            }
        }
        if self.session.is_none() || runnable.is_empty() {
            return runnable.into_iter().try_for_each(|at| self.run_alone(cases[at], &mut |row| deliver(at, row)));
        }
        let round: Vec<_> = runnable.iter().map(|&at| cases[at]).collect();
        self.run_in_session(&round, &mut |at, row| deliver(runnable[at], row))
    }

    fn run_alone(&mut self, case: &Case, deliver: &mut dyn FnMut(Row)) -> Result<(), Error> {
        let (ending, rows) = self.attempt_across_suspends(case, deliver);
        interrupt::check()?;
        self.workspace.store_of_case(self.cases_run).clear();
        self.conclude(case, &rows, &ending, deliver)
    }

    /// Notes how a case ended, and delivers what it lacks after `rows`.
    fn conclude(
        &mut self,
        case: &Case,
        rows: &[Row],
        ending: &Ending,
        deliver: &mut dyn FnMut(Row),
    ) -> Result<(), Error> {
        self.history.note(case, &ending.statuses, ending.fault.as_ref());
        let rest = rest_of_rows(case, rows, ending.fault.as_ref());
        let has_all_rows = ending.statuses.len() == rows.len() + rest.len();
        rest.into_iter().for_each(deliver);
        interrupt::check()?;
        // A failure after the last row, such as a crash while freeing memory, is in no row. It ends the run instead.
        let is_unreported =
            |fault: &Fault| fault.status.is_failure() && has_all_rows && self.lacks_a_rank(case).is_none();
        ending.fault.clone().filter(is_unreported).map_or(Ok(()), |fault| Err(fault.into()))
    }

    /// Runs a case, and again for the rows that it lacks if it timed out while the job was suspended, as by Ctrl-Z: a
    /// kernel's deadline runs on meanwhile. Also gives the rows of the last attempt.
    fn attempt_across_suspends(&mut self, case: &Case, deliver: &mut dyn FnMut(Row)) -> (Ending, Vec<Row>) {
        let mut delivered = 0;
        loop {
            interrupt::forget_resumption();
            self.cases_run += 1;
            let mut rows = Vec::new();
            let mut held_back = Vec::new();
            let ending = self.attempt(case, None, &mut |row| {
                rows.push(row.clone());
                let cause = row.fault().and_then(|fault| fault.cause.as_ref());
                if interrupt::was_resumed() && cause == Some(&Cause::EarlierFailure) {
                    held_back.push(row);
                } else if rows.len() > delivered || row.is_failure() {
                    delivered = delivered.max(rows.len());
                    deliver(row);
                }
            });
            let timed_out = ending.fault.as_ref().is_some_and(|fault| fault.status == Status::Timeout);
            if !timed_out || !interrupt::was_resumed() {
                held_back.into_iter().for_each(deliver);
                return (ending, rows);
            }
            log::debug!("{} timed out while the job was stopped, and is run again", case.title());
        }
    }

    /// In a session, `subset` holds the processes of the case.
    fn attempt(&mut self, case: &Case, subset: Option<&PeerSession>, deliver: &mut dyn FnMut(Row)) -> Ending {
        let workspace = subset.map_or(self.workspace, |subset| &subset.workspace);
        log::debug!("case {}: {}, {:?}", self.cases_run, case.title(), case.template.route);
        let store = workspace.store_of_case(self.cases_run);
        store.open().ok();
        let mut running = Vec::new();
        let started = check_session(subset).and_then(|()| self.start(case, workspace, &mut running));
        let deliver = &mut |row: Row| deliver(Row { optional: row.optional || case.optional, ..row });
        let mut attempt = Attempt {
            pool: &mut self.pool,
            store,
            running,
            deliver,
            undelivered: case.keys(),
            ending: Ending::default(),
            unusable: Vec::new(),
        };
        if let Err(fault) = started {
            attempt.fail(fault);
        }
        attempt.watch(|| check_session(subset));
        attempt.ending
    }

    fn start(&mut self, case: &Case, workspace: &Workspace, running: &mut Vec<WatchedRank>) -> Outcome {
        let names = case.names();
        let own =
            case.slots.iter().filter(|slot| self.session.is_none_or(|session| session.group.rank() == slot.number));
        for slot in own {
            let on_its_device = case.slots.iter().positions(|other| other.device.is(&slot.device));
            let ranks = on_its_device.filter(|&rank| case.host_of(rank) == slot).collect_vec();
            if ranks.is_empty() {
                continue;
            }
            let workspace = workspace.clone();
            let timeout = self.timeout;
            let flag_memory = self.flag_memory;
            let assignment =
                Assignment { case: case.clone(), number: self.cases_run, ranks, workspace, timeout, flag_memory };
            let worker =
                self.pool.assign(slot, self.most_ranks[slot.device.endpoint()], self.most_ranks.len(), &assignment)?;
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
