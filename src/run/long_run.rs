//! `--duration`: a profile again and again, on the same workers.

use super::interval_log::IntervalLog;
use super::{Report, Runner};
use crate::error::Error;
use crate::judge::endurance::{PassTotals, RunTotals};
use crate::judge::slowdown::SlowdownDetector;
use crate::machine::host_name;
use crate::model::{Document, Verdict};
use crate::units;
use clap::Args;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

const LONGEST_DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
const DEFAULT_INTERVALS: u32 = 60;

#[derive(Args)]
#[command(next_help_heading = "Profile")]
pub struct RepeatOptions {
    /// Repeat for this long. Each interval is logged to an --output that ends in .jsonl, or else to such a file beside
    /// the first --output, or in this folder
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    pub duration: Option<Duration>,

    /// How much of a long run goes into one record; at least one pass [default: 1m, or a 60th of a shorter run]
    #[arg(long, value_name = "TIME", value_parser = units::parse_duration)]
    pub interval: Option<Duration>,
}

fn now() -> String {
    humantime::format_rfc3339_millis(SystemTime::now()).to_string()
}

impl RepeatOptions {
    /// Where a long run's log goes. One that is among `outputs` is taken out of them.
    pub fn take_log(&self, outputs: &mut Vec<PathBuf>) -> Result<Option<PathBuf>, Error> {
        let is_log =
            |path: &mut PathBuf| path.extension().is_some_and(|end| end.eq_ignore_ascii_case(IntervalLog::EXTENSION));
        let mut logs: Vec<_> = outputs.extract_if(.., is_log).collect();
        let refuse = |why: &str| Err(Error::Usage(why.into()));
        match (self.duration, logs.len()) {
            (None, 0) if self.interval.is_none() => Ok(None),
            (None, _) => refuse("--interval and an --output that ends in .jsonl go with --duration"),
            (Some(_), 0) => {
                let here = || format!("p2pbench-{{host}}-{}.json", now()[..19].replace(':', "")).into();
                Ok(Some(outputs.first().cloned().unwrap_or_else(here).with_extension(IntervalLog::EXTENSION)))
            }
            (Some(_), 1) => Ok(logs.pop()),
            (Some(_), _) => refuse("only one --output can end in .jsonl"),
        }
    }
}

/// Runs whole passes until `end`, and sums them.
fn run_interval(runner: &mut Runner, end: Instant) -> (PassTotals, Result<(), Error>) {
    let mut sum = PassTotals::default();
    loop {
        let started = now();
        let (pass, mut ended) = runner.pass(None);
        if ended.is_ok() && !pass.results.iter().any(|row| row.status().was_tried()) {
            ended = Err(Error::Unmeasured("the run ends early, since no case could be measured".into()));
        }
        sum.add_pass(pass, started, now());
        match ended.and_then(|()| runner.broadcast(Instant::now() >= end)) {
            Ok(false) => {}
            ended => return (sum, ended.map(drop)),
        }
    }
}

fn progress_line(record: &Document) -> String {
    let interval = record.interval.as_ref().expect("it is an interval's record");
    let cause = if record.verdict == Verdict::Pass { String::new() } else { format!("; {}", record.summary) };
    let period = &interval.period;
    let verdict = record.verdict;
    format!("{} interval {}: {verdict}; {}{cause}", period.ended, interval.number, period)
}

/// Appends each interval to `log`. The other outputs get the merged results so far, whose size does not grow.
pub fn run(
    runner: &mut Runner,
    report: &mut Report,
    log: &Path,
    duration: Duration,
    interval: Option<Duration>,
) -> Result<Verdict, Error> {
    let create = || IntervalLog::create(log, &host_name(), &mut report.claims).map_err(Error::Usage);
    let (mut log, earlier) = runner.is_rank_0().then(create).transpose()?.unzip();
    earlier.flatten().inspect(|path| runner.notify(&format!("the log of an earlier run is now {}", path.display())));
    report.outputs.save(&runner.empty_document()).map_err(Error::Usage)?;
    if let Some(IntervalLog { path, .. }) = &log {
        runner.notify(&format!(
            "running for {}; each interval is added to {}",
            units::duration(duration),
            path.display()
        ));
    }
    let interval = interval.unwrap_or(LONGEST_DEFAULT_INTERVAL.min(duration / DEFAULT_INTERVALS));
    let end = Instant::now() + duration;
    let mut totals = RunTotals::default();
    let mut slowdowns = SlowdownDetector::default();
    let mut worst = Verdict::Pass;
    let mut number = 0;
    loop {
        number += 1;
        let (sum, ended) = run_interval(runner, end.min(Instant::now() + interval));
        let is_over = ended.and_then(|()| runner.broadcast(Instant::now() >= end));
        let last = is_over == Ok(true);
        let ended = is_over.map(drop);
        let mut record = sum.into_interval(number, last, ended.is_ok());
        record.findings.extend(slowdowns.judge(&record));
        runner.conclude(&mut record);
        let ended = ended.and(log.iter_mut().try_for_each(|log| log.append(&record)).map_err(Error::Failed));
        runner.notify(&progress_line(&record));
        worst = worst.max(record.verdict);
        totals.add(record).expect("the intervals are in order");
        let mut whole = totals.document().expect("it has an interval");
        if last || ended.is_err() {
            let closed = runner.finish(&mut whole);
            return ended.and(closed).and(report.finish(&whole)).map(|()| whole.verdict);
        }
        // An error is ignored here: the last save reports it if it lasts.
        report.outputs.save_interval(whole, worst).ok();
    }
}
