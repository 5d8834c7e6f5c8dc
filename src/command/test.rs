//! The command of any one test, such as `latency` or `sweep`.

use super::CommonOptions;
use super::join::JoinOptions;
use super::perf::Split;
use crate::error::Error;
use crate::group::RunDirs;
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
        let common = &self.common;
        let inputs = self.request.inputs().iter().map(|path| path.as_path());
        let criteria = Criteria::default();
        if let Some(task) = self.join.task(common) {
            return task.run_job(inputs, &criteria, |it| self.job(it), |runner, report| runner.run_once(report));
        }
        Report::open(&common.report, inputs)?.around(|report| {
            let job = common.plan(|selection| self.job(selection))?;
            let dirs = RunDirs::private(common.processes.rendezvous.as_deref())?;
            Runner::new(&job, &dirs.folders, None, common.processes.timeout, &criteria, &mut report.claims)?
                .run_once(report)
        })
    }

    fn job(&self, selection: &Selection) -> Result<Job, Error> {
        let cases = match self.common.report.format {
            Format::NcclTests => self.request.nccl_tests_cases(selection),
            _ => self.request.cases(selection),
        };
        let mut workload = Workload { cases: cases?, ..Workload::default() };
        Split::refuse_for(&workload.cases)?;
        workload.findings.extend(selection.untested_gpus().filter(|_| self.command.covers_the_machine));
        workload.findings.extend(selection.separate_domains().filter(|_| self.request.covers_pairs()));
        Ok(Job::new(selection, workload, &self.common.allowances))
    }
}
