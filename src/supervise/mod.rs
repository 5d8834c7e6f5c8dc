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
use attempt::{Attempt, Ending, Watched};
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
        let own = self.attempt(case, deliver);
        interrupt::check()?;
        let (agreed, lost) = match self.agree(&own) {
            Ok(agreed) => (agreed, None),
            Err(lost) => (own.clone(), Some(lost)),
        };
        self.history.note(case, &agreed.statuses, agreed.fault.as_ref());
        if let Some(fault) = &agreed.fault {
            let not_run = Fault::skipped("not run after the failure");
            for (index, row) in case.rows[own.statuses.len()..].iter().enumerate() {
                deliver(if index > 0 && fault.status.is_failure() { &not_run } else { fault }.spoil(row.clone()));
            }
        }
        interrupt::check()?;
        // Where every row was delivered, none is left to carry a failure.
        let uncarried =
            agreed.fault.filter(|fault| fault.status.is_failure() && agreed.statuses.len() == case.rows.len());
        lost.or(uncarried).map_or(Ok(()), |fault| Err(fault.into()))
    }

    /// All processes of a company must take a case to have ended alike, or they would part ways at the next.
    fn agree(&self, own: &Ending) -> Outcome<Ending> {
        let agreed = match self.company {
            Some(company) => company.check().and_then(|()| company.confer(own, Ending::of_all))?,
            None => own.clone(),
        };
        if self.company.is_none_or(|company| company.group.rank() == 0) {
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
        let mut attempt = Attempt { crew: &mut self.crew, folder, running, deliver, ending, spent };
        if let Err(fault) = started {
            attempt.fail(fault);
        }
        attempt.watch(|| disturbance(self.company));
        attempt.ending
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
