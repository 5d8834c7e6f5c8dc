//! Running cases in worker processes. The supervisor opens no GPU context, so nothing that a driver does can hang it.

mod attempt;
mod case;
mod crew;
mod history;
pub mod worker;

pub use case::{Case, Seat};

use crate::error::{Error, Fault, Outcome};
use crate::group::Folders;
use crate::group::company::Company;
use crate::interrupt;
use crate::rank::SET_UP_TIMEOUTS;
use crate::record::{FlagMemory, Measurement};
use attempt::{Attempt, Watched};
use crew::Crew;
use history::History;
use std::collections::HashMap;
use std::time::Duration;
use worker::Order;

pub struct Supervisor<'a> {
    crew: Crew,
    folders: &'a Folders,
    /// Where each process runs only its own seat.
    company: Option<&'a Company>,
    timeout: Duration,
    flag_memory: Option<FlagMemory>,
    /// The most ranks that any case puts on each device.
    sharing: HashMap<String, usize>,
    cases_run: u64,
    history: History,
}

fn disturbance(company: Option<&Company>) -> Outcome {
    company.map_or_else(|| interrupt::check().map_err(|_| Fault::failed("interrupted")), Company::check)
}

impl<'a> Supervisor<'a> {
    /// `cases` are all that it may be asked to run.
    pub fn new(
        cases: &[Case],
        folders: &'a Folders,
        company: Option<&'a Company>,
        timeout: Duration,
        flag_memory: Option<FlagMemory>,
    ) -> Self {
        let mut sharing = HashMap::new();
        for (case, seat) in cases.iter().flat_map(|case| case.seats.iter().map(move |seat| (case, seat))) {
            let most = sharing.entry(seat.device.label().to_owned()).or_default();
            *most = case.sharing(&seat.device).max(*most);
        }
        let crew = Crew::new();
        Self { crew, folders, company, timeout, flag_memory, sharing, cases_run: 0, history: History::default() }
    }

    /// Later cases try every path again.
    pub fn forget_failures(&mut self) {
        self.history = History::default();
    }

    /// Gives `deliver` one row for each of the case's, with figures or with the reason why not. An error means that
    /// no further case can run; after an interruption, the unfinished rows are left out.
    pub fn run(&mut self, case: &Case, deliver: &mut dyn FnMut(Measurement)) -> Result<(), Error> {
        if let Some(refusal) = case.refusal.clone().or_else(|| self.history.objection(case)) {
            case.rows.iter().for_each(|row| deliver(refusal.spoil(row.clone())));
            return Ok(());
        }
        let mut statuses = Vec::new();
        let (delivered, fault) = self.attempt(case, &mut |row| {
            statuses.push(row.status);
            deliver(row);
        });
        interrupt::check()?;
        self.history.note(case, &statuses, fault.as_ref());
        let Some(fault) = fault else { return Ok(()) };
        let unfinished = &case.rows[delivered..];
        let consequence = if fault.status.is_failure() { &Fault::skipped("not run after the failure") } else { &fault };
        for (index, row) in unfinished.iter().enumerate() {
            deliver(if index == 0 { &fault } else { consequence }.spoil(row.clone()));
        }
        match disturbance(self.company) {
            Err(lost) => Err(lost.into()),
            // There is no row left to carry it.
            Ok(()) if unfinished.is_empty() && fault.status.is_failure() => Err(fault.into()),
            Ok(()) => Ok(()),
        }
    }

    /// How many rows were delivered, and what stopped the case.
    fn attempt(&mut self, case: &Case, deliver: &mut dyn FnMut(Measurement)) -> (usize, Option<Fault>) {
        self.cases_run += 1;
        // Another process of the company may still be leaving the case before this one, but not the one before that.
        if let Some(old) = self.cases_run.checked_sub(2) {
            std::fs::remove_dir_all(self.folders.of_case(old)).ok();
        }
        let folder = self.folders.of_case(self.cases_run);
        std::fs::create_dir_all(&folder).ok();
        let mut running = Vec::new();
        let started = self.start(case, &mut running);
        let mut attempt =
            Attempt { crew: &mut self.crew, folder, running, deliver, delivered: 0, fault: None, spent: Vec::new() };
        if let Err(fault) = started {
            attempt.fail(fault);
        }
        attempt.watch(|| disturbance(self.company));
        (attempt.delivered, attempt.fault)
    }

    fn start(&mut self, case: &Case, running: &mut Vec<Watched>) -> Outcome {
        disturbance(self.company)?;
        let names = case.names();
        let own =
            case.seats.iter().filter(|seat| self.company.is_none_or(|company| company.group.rank() == seat.number));
        for seat in own {
            let ranks: Vec<_> = (0..case.seats.len()).filter(|&rank| case.host_of(rank) == seat).collect();
            if ranks.is_empty() {
                continue;
            }
            let (folders, timeout, flag_memory) = (self.folders.clone(), self.timeout, self.flag_memory);
            let order = Order { case: case.clone(), number: self.cases_run, ranks, folders, timeout, flag_memory };
            let worker = self.crew.assign(seat, self.sharing[seat.device.label()], self.sharing.len(), &order)?;
            running.extend(order.ranks.iter().map(|&rank| Watched {
                rank,
                name: names[rank].clone(),
                worker,
                attempt: "start".into(),
                patience: timeout * SET_UP_TIMEOUTS,
                silence: Duration::ZERO,
            }));
        }
        Ok(())
    }
}
