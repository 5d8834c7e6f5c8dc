//! The command of any one test, such as `latency` or `sweep`.

use super::CommonOptions;
use super::join::{self, JoinOptions};
use crate::error::Error;
use crate::group::RunDirs;
use crate::interrupt;
use crate::model::Verdict;
use crate::render::Format;
use crate::run::{Criteria, Report, Runner, Workload};
use crate::select::Selection;
use crate::suite::{Request, TestCommand};

pub struct TestRun {
    pub command: &'static TestCommand,
    pub request: Box<dyn Request>,
    pub common: CommonOptions,
    pub join: Option<JoinOptions>,
}

impl TestRun {
    pub fn run(&self) -> Result<Verdict, Error> {
        interrupt::catch();
        let common = &self.common;
        let input = self.request.input();
        if let Some(JoinOptions { join: Some(target), wait }) = &self.join {
            return join::run(common, input, target, *wait, |selection| self.workload(selection));
        }
        Report::open(&common.report, input)?.around(|report| {
            let job = common.plan(|selection| self.workload(selection))?;
            let dirs = RunDirs::private(common.processes.rendezvous.as_deref())?;
            let criteria = Criteria::default();
            Runner::new(&job, &dirs.folders, None, common.processes.timeout, &criteria, &mut report.claims)?
                .run_once(report)
        })
    }

    fn workload(&self, selection: &Selection) -> Result<Workload, Error> {
        let mut workload = Workload::of(&[&*self.request], selection)?;
        if self.common.report.format == Format::NcclTests {
            workload.cases.extend(self.request.in_place_cases(selection)?);
        }
        workload.findings.extend(selection.untested_gpus().filter(|_| self.command.covers_the_machine));
        Ok(workload)
    }
}
