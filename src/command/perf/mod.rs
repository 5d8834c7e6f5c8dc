//! Standing in for a program of nccl-tests, such as `all_reduce_perf`, when called through a link of its name.

mod flags;
mod job;
mod json;
mod log;
mod matrix;
mod variables;

pub use flags::Flags;
pub use variables::Split;

use crate::error::Error;
use crate::group::launcher::Launched;
use crate::group::session::PeerSession;
use crate::group::{JoinSpec, Placement, RunDirs, Workspace};
use crate::interrupt;
use crate::model::{Cause, Fault, Op, Program, Status, Variables};
use crate::run::joined;
use crate::run::workers::Supervisor;
use job::{PerfJob, TaskGpus};
use log::Log;
use std::time::Duration;

/// The timeout of every wait that -T does not cover. Setting up the library gets six times as long, which a large job
/// needs.
const TIMEOUT: Duration = Duration::from_secs(30);
const WAIT_FOR_TASKS: Duration = Duration::from_secs(120);

/// The exit codes of nccl-tests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Success = 0,
    InternalError = 1,
    RuntimeError = 2,
    LibraryError = 3,
    Timeout = 4,
    NotImplemented = 5,
    /// Wrong data, or less than `NCCL_TESTS_MIN_BW`.
    BadResults = 7,
    BadArguments = 255,
}

impl Exit {
    fn after(fault: &Fault) -> Self {
        match (&fault.cause, fault.status) {
            (_, Status::Corrupt) => Self::BadResults,
            (_, Status::Timeout) => Self::Timeout,
            (Some(Cause::Call { name, .. }), _) if name.starts_with("nccl") => Self::LibraryError,
            (Some(Cause::Call { .. } | Cause::TooLarge), _) => Self::RuntimeError,
            (_, Status::Unsupported) => Self::NotImplemented,
            _ => Self::InternalError,
        }
    }

    pub fn code_of(error: &Error) -> u8 {
        match error {
            Error::Usage(_) => Self::BadArguments as u8,
            Error::Failed(_) => Self::InternalError as u8,
            Error::Unmeasured(_) => Self::NotImplemented as u8,
            Error::Interrupted(signal) => 128 + signal,
        }
    }
}

/// How the program was called.
pub struct Invocation {
    pub program: Program,
    /// That of the link, with any suffix.
    pub name: String,
    pub flags: Flags,
}

impl Invocation {
    pub fn run(&self) -> Result<Exit, Error> {
        interrupt::catch();
        self.flags.check()?;
        let is_in_job = |place: &Launched| place.ranks > 1 && !place.is_batch_script && !self.flags.alone;
        let Some(launched) = Launched::detect()?.filter(is_in_job) else {
            let member = TaskGpus::here(&self.flags, 0)?;
            let job = PerfJob::new(self, &[member], &Placement::alone())?;
            return self.run_job(&job, &RunDirs::private(None)?.workspace, None);
        };
        let spec = JoinSpec::for_job(&launched, &self.flags.join, WAIT_FOR_TASKS, TIMEOUT)?;
        // A task without its GPUs still joins, so that every task learns of its error.
        let member = TaskGpus::here(&self.flags, launched.local_rank);
        let session = PeerSession::join(&spec, &|_| {})?;
        let job = session.decide_among_living(&member, |members| {
            let members = joined::named(&session, members).into_iter().collect::<Result<Vec<_>, _>>()?;
            PerfJob::new(self, &members, &session.placement)
        });
        let ended = job.and_then(|job| self.run_job(&job, &session.workspace, Some(&session)));
        session.leave();
        ended
    }

    /// Every task gets every row, and so ends with the same code. The first prints them as they come.
    fn run_job(&self, job: &PerfJob, workspace: &Workspace, session: Option<&PeerSession>) -> Result<Exit, Error> {
        let mut log = Log::begin(self, job, session.is_none_or(|session| session.group.rank() == 0));
        let mut supervisor = Supervisor::new(std::slice::from_ref(&job.case), workspace, session, TIMEOUT, None);
        supervisor.restart_with(self.library_settings());
        let ran = supervisor.run(&[&job.case], &mut |_, row| log.add(row));
        log.end(ran)
    }

    /// What nccl-tests puts in its communicator's configuration. There too, the user's own variables win.
    fn library_settings(&self) -> Variables {
        let is_ring = self.program == Program::Of(Op::Sendrecv);
        let settings = [
            ("NCCL_NVLINK_UTIL_CENTRIC_SCHED_ENABLE", Some(1)),
            ("NCCL_P2P_MAX_PEERS", is_ring.then_some(2)),
            ("NCCL_CTA_POLICY", self.flags.cta_policy),
        ];
        let unset = settings.into_iter().filter(|(name, _)| std::env::var_os(name).is_none());
        unset.filter_map(|(name, value)| Some((name.into(), value?.to_string()))).collect()
    }
}
