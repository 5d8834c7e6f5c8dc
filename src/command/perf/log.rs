//! What the program prints, line for line as nccl-tests does, and how it ends.

use super::job::PerfJob;
use super::json::JsonFile;
use super::{Exit, Invocation};
use crate::collective::perf::{Blocking, Operation};
use crate::error::Error;
use crate::machine::host_name;
use crate::model::{Fault, Program, Row, Vendor};
use crate::render::nccl_tests::{self, Half};
use crate::run::print_only;
use crate::text::printable;
use std::time::SystemTime;

/// The release whose output this is, and what printed it.
const VERSION: &str = concat!("2.19.6+p2pbench-", env!("CARGO_PKG_VERSION"));
/// `NCCL_TESTS_MIN_BW` is met at this share of it.
const LEAST_SHARE: f64 = 0.9;

/// One size of one type, reduction and root.
pub struct Line {
    pub size: u64,
    pub count: u64,
    pub dtype: &'static str,
    pub reduce: String,
    pub root: i64,
    /// Out of place, and then in place.
    pub halves: Vec<Half>,
}

/// What the footer says.
pub struct Totals {
    /// How many halves had wrong data.
    pub wrong: usize,
    pub bus_rate: f64,
    pub is_fast_enough: Option<bool>,
}

pub struct Log<'a> {
    invocation: &'a Invocation,
    job: &'a PerfJob,
    is_printed: bool,
    json: Option<JsonFile>,
    /// The operations of the rows still to come.
    operations: Box<dyn Iterator<Item = Operation<'a>> + 'a>,
    lines: Vec<Line>,
    fault: Option<Fault>,
    /// The first failure to print.
    printed: Result<(), Error>,
}

/// Such as 2027-01-31 23:59:59, in UTC.
pub fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace('T', " ").replace('Z', "")
}

/// Six significant digits without trailing zeros, like C's `%g`.
fn six_digits(number: f64) -> f64 {
    format!("{number:.5e}").parse().expect("it was just printed")
}

impl Line {
    fn new(program: Program, operation: &Operation) -> Self {
        let shape = operation.shape;
        let reduce = match program {
            Program::Hypercube => String::new(),
            _ if shape.op.lists_a_reduction() => shape.reduce.to_string(),
            _ => "none".into(),
        };
        let root = if shape.op.has_root() { shape.root as i64 } else { -1 };
        let dtype = shape.dtype.name_in_nccl_tests();
        Self { size: operation.bytes, count: operation.count(), dtype, reduce, root, halves: Vec::new() }
    }

    fn text(&self) -> String {
        let case = [
            self.size.to_string(),
            self.count.to_string(),
            self.dtype.into(),
            self.reduce.clone(),
            self.root.to_string(),
        ];
        nccl_tests::columns(case.into_iter().chain(self.halves.iter().flat_map(Half::cells)))
    }
}

impl<'a> Log<'a> {
    /// Prints all that is above the first row.
    pub fn begin(invocation: &'a Invocation, job: &'a PerfJob, is_printed: bool) -> Self {
        let operations = Box::new(job.perf().reported());
        let mut log = Self {
            invocation,
            job,
            is_printed,
            json: None,
            operations,
            lines: Vec::new(),
            fault: None,
            printed: Ok(()),
        };
        if let Some(path) = invocation.flags.output_file.as_deref().filter(|_| is_printed) {
            let file = JsonFile::create(path);
            log.print([match &file {
                Ok(file) => format!("# Writing JSON output to {}", file.path.display()),
                Err(error) => format!("# skipping json output; {} not accessible: {error}", path.display()),
            }]);
            log.json = file.ok();
        }
        log.print(log.head());
        log
    }

    fn print(&mut self, lines: impl IntoIterator<Item = String>) {
        if self.is_printed && self.printed.is_ok() {
            self.printed =
                print_only(&lines.into_iter().map(|line| printable(&line) + "\n").collect::<String>()).map(drop);
        }
    }

    fn head(&self) -> Vec<String> {
        let Invocation { name, flags, .. } = self.invocation;
        let method = self.job.perf().method;
        let library = self.job.library_version;
        let step = match flags.stepfactor {
            factor @ 2.. => format!("{factor}(factor)"),
            _ => format!("{}(bytes)", flags.stepbytes),
        };
        let mut lines = vec![
            format!("# nccl-tests version {VERSION} nccl-headers={library} nccl-library={library}"),
            format!("# Collective test starting: {name}"),
            format!(
                "# nThread {} nGpus {} minBytes {} maxBytes {} step: {step} warmup iters: {} iters: {} agg iters: {} \
                 validation: {} graph: {} unalign: {}",
                flags.nthreads,
                flags.ngpus,
                flags.minbytes,
                flags.maxbytes,
                method.warm_up,
                method.iterations,
                method.aggregated,
                method.checks,
                method.graph_launches,
                flags.unalign
            ),
        ];
        let blocking = match method.blocking {
            Blocking::Never => None,
            Blocking::WaitAndBarrier => Some("wait and barrier after each iteration"),
            Blocking::Wait => Some("wait after each iteration, no barrier"),
            Blocking::UntimedBarrier => Some("wait and barrier after each iteration; time excludes barrier"),
        };
        lines.extend(blocking.map(|how| format!("# Blocking Enabled: {how}")));
        lines.extend(["#".into(), "# Using devices".into()]);
        lines.extend(self.job.ranks.iter().map(ToString::to_string));
        lines.extend(self.job.notes.iter().flat_map(|note| ["#".into(), format!("# {note}")]));
        let [placements, mut names, mut units] = nccl_tests::heading();
        if flags.report_cputime {
            names = names.replace("   time", "cputime");
        }
        if flags.report_timestamps {
            names += &format!(" {:>19}", "timestamp");
            units += &format!(" {:>19}", "%Y-%m-%d %H:%M:%S");
        }
        lines.extend(["#".into(), placements, names, units]);
        lines
    }

    pub fn add(&mut self, row: Row) {
        let Some(operation) = self.operations.next().filter(|_| self.fault.is_none()) else { return };
        if let Some(fault) = row.fault() {
            self.fault = Some(fault.clone());
            return;
        }
        if !operation.shape.in_place {
            self.lines.push(Line::new(self.invocation.program, &operation));
        }
        let flags = &self.invocation.flags;
        let line = self.lines.last_mut().expect("a line begins out of place");
        let half = Half::of(&row);
        let enqueue = row.details.enqueue_ns.map(|ns| ns / 1e3);
        line.halves.push(Half { microseconds: if flags.report_cputime { enqueue } else { half.microseconds }, ..half });
        if operation.shape.in_place {
            let stamp = if flags.report_timestamps { format!("{:>21}", now()) } else { String::new() };
            let text = line.text() + &stamp;
            self.print([text]);
        }
    }

    fn totals(&self) -> Totals {
        let halves = || self.lines.iter().flat_map(|line| &line.halves);
        let bus_rate = halves().filter_map(|half| half.bus_rate).sum::<f64>() / halves().count() as f64;
        Totals {
            wrong: halves().filter(|half| half.wrong > Some(0)).count(),
            bus_rate,
            is_fast_enough: self.job.least_bus_rate.map(|least| bus_rate >= LEAST_SHARE * least),
        }
    }

    fn footer(&self, totals: &Totals) -> Vec<String> {
        let word = |is_good| if is_good { "OK" } else { "FAILED" };
        let speed = totals.is_fast_enough.map_or("", word);
        vec![
            format!("# Out of bounds values : {} {}", totals.wrong, word(totals.wrong == 0)),
            format!("# Avg bus bandwidth    : {} {speed}", six_digits(totals.bus_rate)),
            "#".into(),
            format!("# Collective test concluded: {}", self.invocation.name),
            "#".into(),
            String::new(),
        ]
    }

    /// The line for a failure, in the words of nccl-tests that scripts look for.
    fn failure(&self, fault: &Fault) -> String {
        let is_amd = self.job.case.slots[0].device.id.vendor == Vendor::Hip;
        let kind = match Exit::after(fault) {
            Exit::Timeout => "timeout",
            Exit::LibraryError => "NCCL failure",
            Exit::RuntimeError if is_amd => "HIP failure",
            Exit::RuntimeError => "CUDA failure",
            _ => "failure",
        };
        format!("{}: Test {kind} '{fault}'", host_name())
    }

    /// Only a run that has all its rows gets a footer. `ran` is how the supervisor ended.
    pub fn end(mut self, ran: Result<(), Error>) -> Result<Exit, Error> {
        let unfinished = self.lines.last().filter(|line| line.halves.len() == 1).map(Line::text);
        self.print(unfinished);
        let failure = self.fault.as_ref().map(|fault| self.failure(fault));
        let totals = (failure.is_none() && ran.is_ok()).then(|| self.totals());
        self.print(totals.as_ref().map_or_else(|| failure.iter().cloned().collect(), |totals| self.footer(totals)));
        let saved = self
            .json
            .take()
            .map_or(Ok(()), |file| file.write(self.invocation, self.job, &self.lines, totals.as_ref(), failure));
        if let Some(fault) = self.fault.as_ref().filter(|_| !matches!(ran, Err(Error::Interrupted(_)))) {
            return Ok(Exit::after(fault));
        }
        ran.and(self.printed).and(saved)?;
        let is_good = totals.is_some_and(|totals| totals.wrong == 0 && totals.is_fast_enough != Some(false));
        Ok(if is_good { Exit::Success } else { Exit::BadResults })
    }
}
