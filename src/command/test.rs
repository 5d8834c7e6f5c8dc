//! The command of any one test, such as `latency` or `sweep`.

use super::CommonOptions;
use super::join::JoinOptions;
use crate::error::Error;
use crate::interrupt;
use crate::model::Verdict;
use crate::render::Format;
use crate::run::{Criteria, Job, Report, Runner, Workload};
use crate::select::Selection;
use crate::suite::{Request, TestCommand};

pub struct TestRun {
    pub command: &'static TestCommand,
    pub request: Box<dyn Request>,
    pub common: CommonOptions,
    pub join: JoinOptions,
}

impl TestRun {
    pub fn run(&self) -> Result<Verdict, Error> {
        interrupt::catch();
        let inputs = self.request.inputs().iter().map(|path| path.as_path());
        let make_job = |selection: &Selection| self.job(selection);
        let run = |runner: &mut Runner, report: &mut Report| runner.run_once(report);
        self.common.run_job(Some(&self.join), inputs, &Criteria::default(), make_job, run)
    }

    fn job(&self, selection: &Selection) -> Result<Job, Error> {
        let cases = match self.common.report.format {
            Format::NcclTests => self.request.nccl_tests_cases(selection),
            _ => self.request.cases(selection),
        };
        let mut workload = Workload { cases: cases?, ..Workload::default() };
        workload.findings.extend(selection.untested_gpus().filter(|_| self.command.covers_the_machine));
        workload.findings.extend(selection.separate_domains().filter(|_| self.request.covers_pairs()));
        self.common.job(selection, workload)
    }
}
