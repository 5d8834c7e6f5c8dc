//! Running cases again under other environment variables, so that advice is tried and not guessed.
//!
//! A session has no reruns, since each of its processes has a launcher's environment and could fail by itself.

use super::Runner;
use crate::error::Error;
use crate::judge::advice::library;
use crate::judge::{remedy, suspects};
use crate::model::{
    Document, Facts, Finding, FindingKind, Hint, P2P_LEVEL, Row, Severity, Status, Variables, assignments,
};
use crate::suite::Case;

impl<'a> Runner<'a> {
    pub(super) fn has_finding(&self, kind: FindingKind) -> bool {
        self.rerun_findings.iter().any(|finding| finding.kind() == kind)
    }

    /// The rows of `cases` in new workers that have `setting` too. Later cases get new workers without it.
    fn rerun(&mut self, cases: &[&Case], setting: &Variables) -> Result<Vec<Row>, Error> {
        let how = if setting.is_empty() { "again".into() } else { format!("with {}", assignments(setting)) };
        self.notify(&format!("trying {} {how}", cases[0].title()));
        self.supervisor.restart_with(self.variables.clone().into_iter().chain(setting.clone()).collect());
        let rows: Result<Vec<_>, _> = cases.iter().map(|case| self.rows_of(case)).collect();
        self.supervisor.restart_with(self.variables.clone());
        Ok(rows?.concat())
    }

    /// Keeps the corrupt ones among rows that are otherwise dropped: wrong data fails the run wherever it was seen.
    fn keep_wrong_data(&mut self, rows: &[Row]) {
        self.corrupt_rerun_rows.extend(rows.iter().filter(|row| row.status() == Status::Corrupt).cloned());
    }

    /// ROCm has two ways to share memory, and a driver may have only one. If `rows` show that this way fails, gives
    /// the case's rows by the other, which the rest of the run then uses.
    pub(super) fn with_other_ipc_mode(&mut self, case: &Case, rows: &[Row]) -> Result<Option<Vec<Row>>, Error> {
        let fails = |rows: &[Row]| rows.iter().any(suspects::failed_in_hip_ipc);
        if !fails(rows) || self.session.is_some() || self.has_finding(FindingKind::IpcMode) {
            return Ok(None);
        }
        // First repeat it unchanged, since any setting would seem to cure a failure that does not recur.
        let again = self.rerun(&[case], &Variables::new())?;
        self.keep_wrong_data(&again);
        if !fails(&again) {
            return Ok(None);
        }
        let was = self.job.document.host.environment.get(Hint::IPC_MODE).cloned();
        let finding = |value| Finding::new(Severity::Suspicion, Facts::IpcMode { value, was: was.clone() });
        for value in ["0", "1"].into_iter().filter(|&value| was.as_deref() != Some(value)) {
            let setting = Variables::from([(Hint::IPC_MODE.into(), value.into())]);
            let by_other = self.rerun(&[case], &setting)?;
            self.keep_wrong_data(if fails(&by_other) { &by_other } else { rows });
            if !fails(&by_other) {
                self.variables.extend(setting);
                self.supervisor.restart_with(self.variables.clone());
                self.rerun_findings.push(finding(Some(value.into())));
                return Ok(Some(by_other));
            }
        }
        self.rerun_findings.push(finding(None));
        Ok(None)
    }

    /// The library's cases that have a row for which `is_wanted` holds.
    fn library_cases(&self, document: &Document, is_wanted: fn(&Row) -> bool) -> Vec<&'a Case> {
        let rows = || document.results.iter().filter(|row| row.key.spec.is_by_library() && is_wanted(row));
        let has_one = |case: &&Case| case.keys().iter().any(|key| rows().any(|row| row.key == *key));
        self.job.cases.iter().filter(|_| self.session.is_none()).filter(has_one).collect()
    }

    /// After a failure of the library or of peer access, finds the narrowest setting under which the library is right.
    pub(super) fn find_remedy(&mut self, document: &Document) -> Result<(), Error> {
        let Some((mut remedy, settings)) =
            remedy::candidates(document).filter(|_| !self.has_finding(FindingKind::Remedy))
        else {
            return Ok(());
        };
        let mut cases = self.library_cases(document, Row::is_failure);
        remedy.untried.retain(|_| cases.is_empty());
        if cases.is_empty() {
            cases = self.library_cases(document, Row::is_verified);
        } else if remedy.broken_pairs.is_empty()
            && !self.rerun(&cases[..1], &Variables::new())?.iter().any(Row::is_failure)
        {
            // It did not fail again, so any setting would seem to cure it.
            cases.clear();
        }
        for setting in settings.into_iter().filter(|_| !cases.is_empty()) {
            let rows = self.rerun(&cases[..1], &setting)?;
            let is_cured = rows.iter().any(Row::is_verified) && !rows.iter().any(Row::is_failure);
            remedy.setting = is_cured.then(|| setting.clone());
            remedy.tried.push(setting);
            if is_cured {
                break;
            }
        }
        self.rerun_findings.push(Finding::new(Severity::Suspicion, Facts::Remedy(remedy)));
        Ok(())
    }

    /// Times the library with peer access off and with it on everywhere. `None` where no advice could follow.
    pub(super) fn time_library(&mut self, document: &Document) -> Result<Option<Finding>, Error> {
        let gpus = document.gpus();
        let is_useless = gpus.len() < 2 || self.session.is_some() || self.has_finding(FindingKind::Remedy);
        let Some(vendor) = gpus.first().and_then(|gpu| gpu.id.vendor()).filter(|_| !is_useless) else {
            return Ok(None);
        };
        let cases = self.library_cases(document, |row| row.is_verified() && !row.key.is_subset);
        let mut reruns = Vec::new();
        for level in library::LEVELS.into_iter().filter(|_| !cases.is_empty()) {
            let mut rows = self.rerun(&cases, &Variables::from([(P2P_LEVEL.into(), level.into())]))?;
            for fault in rows.iter_mut().filter_map(|row| row.result.as_mut().err()) {
                fault.reason += &format!(" (with {P2P_LEVEL}={level})");
            }
            self.keep_wrong_data(&rows);
            reruns.push((level, rows));
        }
        Ok(Some(library::finding(vendor, &document.results, &reruns)))
    }
}
