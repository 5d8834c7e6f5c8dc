//! nccl-tests and rccl-tests. Their text and their JSON are each read into [`Run`]s, which are then interpreted.

mod collective;
mod json;
mod pieces;
mod ranks;
mod table;
mod text;

pub use json::{read_json, recognises_json};
pub use text::read;

use super::runs::Runs;
use super::{document_from, incomplete, mark_incomplete, pattern, tool_error};
use crate::model::{
    Algo, CaseKey, CollectiveSpec, Document, Dtype, Facts, Fault, Figures, Finding, Gap, Launch, LeftOutBecause, Op,
    Program, Reduce, Row, Severity, Spec, Status, Timing, Vendor,
};
use clap::ValueEnum;
use collective::{Candidate, Inference, RankCount};
use ranks::{RankList, Ranks};
use table::{Cells, ErrorColumn, TableRow};

/// The output of one run of a program.
#[derive(Default)]
struct Run {
    first_line: usize,
    last_line: usize,
    /// Such as `all_reduce_perf`, from the banner or a command.
    program: Option<String>,
    version: Option<String>,
    library_version: Option<String>,
    /// `None` where the start is missing.
    options: Option<Options>,
    ranks: RankList,
    rows: Vec<TableRow>,
    /// A line at which rows are known to be missing.
    gap_line: Option<usize>,
    has_footer: bool,
    /// Whether the footer says that every rounding error was within bounds.
    is_within_bounds: bool,
    errors: Vec<String>,
    /// The library's last warning, which does not fail the run.
    warning: Option<String>,
}

#[derive(Default)]
struct Options {
    ranks_per_process: usize,
    sizes: Option<Sizes>,
    aggregated: u64,
    is_graph: bool,
    is_blocking: bool,
}

struct Sizes {
    least: u64,
    most: u64,
    step: u64,
    is_factor: bool,
}

impl Sizes {
    /// How many sizes the sweep has, and the last one.
    fn count_and_last(&self) -> Option<(u64, u64)> {
        let least = self.least.min(self.most);
        if self.is_factor {
            let steps = self.most.checked_div(least)?.checked_ilog(self.step)?;
            return Some((u64::from(steps) + 1, least * self.step.pow(steps)));
        }
        let steps = (self.most - least).checked_div(self.step)?;
        Some((steps.checked_add(1)?, least + steps * self.step))
    }
}

fn is_amd_gpu(name: &str) -> bool {
    pattern!("AMD|Instinct|Radeon").is_match(name)
}

/// The words with which a program ends after an error, if they are in `text`.
fn failure(text: &str) -> Option<&str> {
    Some(pattern!(r"Test ((NCCL|CUDA|HIP) failure|failure '|timeout).{0,200}").find(text)?.as_str())
}

/// `2.28.9` from 22809.
fn library_version(code: u32) -> String {
    format!("{}.{}.{}", code / 10000, code / 100 % 100, code % 100)
}

/// Earlier releases had no setting for some types, reductions and roots, and saved them as parts of the method.
pub fn upgrade(key: &mut CaseKey) {
    let (Spec::Collective(spec), Some(method)) = (&mut key.spec, &mut key.method) else { return };
    let mut parts: Vec<_> = method.split(", ").collect();
    parts.retain(|part| {
        let dtype = Dtype::from_str(part, false).ok();
        let reduce = Reduce::from_str(part, false).ok();
        let root = part.strip_prefix("root ").and_then(|root| root.parse().ok());
        spec.dtype = spec.dtype.or(dtype);
        spec.reduce = spec.reduce.or(reduce);
        spec.root = spec.root.or(root);
        dtype.is_none() && reduce.is_none() && root.is_none()
    });
    *method = parts.join(", ");
}

impl Run {
    fn program(&self) -> Option<Program> {
        Program::named(self.program.as_deref()?)
    }

    fn add_to(mut self, runs: &mut Runs, vendor: Vendor) -> Result<(), String> {
        if self.program() == Some(Program::Alltoallv) {
            self.rows.iter_mut().for_each(|row| row.count = None);
        }
        let library = vendor.library().to_lowercase();
        let mut document = document_from(&format!("{library}-tests"));
        document.source.version.clone_from(&self.version);
        document.host.drivers.extend(self.library_version.clone().map(|version| (library, version)));
        for error in &self.errors {
            document.findings.push(tool_error(&document, error));
        }
        let warning = self.warning.as_ref().map(|warning| tool_error(&document, warning));
        document.findings.extend(warning.map(|finding| Finding { severity: Severity::Suspicion, ..finding }));
        if self.rows.is_empty() {
            let least = self.ranks.least_count();
            if !self.ranks.listed.is_empty() {
                self.ranks.of_count(Some(least), vendor).add_to(&mut document);
            }
            let count = self.ranks.is_closed().then_some(least);
            let gap = match self.options {
                None if self.has_footer => Gap::Start,
                _ if self.has_footer => Gap::Middle,
                _ => Gap::Rows { test: collective::named(self.program.as_deref()), ranks: count },
            };
            mark_incomplete(&mut document, self.first_line, gap);
        } else {
            self.add_rows(&mut document, runs, vendor)?;
        }
        runs.push(self.first_line, document)
    }

    fn add_rows(&self, document: &mut Document, runs: &Runs, vendor: Vendor) -> Result<(), String> {
        let inference = Inference::of(self, &self.rows)?;
        let count = if let RankCount::Exactly(count) = inference.ranks { Some(count) } else { None };
        runs.check_room(self.first_line, count.unwrap_or(1).saturating_mul(2 * self.rows.len()))?;
        let ranks = self.ranks.of_count(count, vendor);
        ranks.add_to(document);
        let method = self.method(&document.source.tool, &ranks, &inference.others);
        for row in self.rows.iter().filter(|row| row.size > 0) {
            for cells in &row.figures {
                let (spec, method) = self.spec(&method, inference.collective, row, cells);
                let key = CaseKey::new(spec, ranks.ids.clone(), ranks.route, Some(row.size));
                let key = CaseKey { method: Some(method), ..key };
                document.results.push(self.result(key, inference.collective, row, cells));
            }
        }
        if let Some((line, gap)) = self.gap(&inference) {
            mark_incomplete(document, line, gap);
        }
        if let RankCount::Between { least, most } = inference.ranks {
            document.findings.push(incomplete(document, self.first_line, Gap::RankCount { least, most }));
            document.complete = false;
        }
        if ranks.unlisted > 0 {
            let facts = Facts::RanksUnlisted { ranks: ranks.ids.len(), unlisted: ranks.unlisted };
            document.findings.push(Finding::new(Severity::Note, facts));
        }
        if !inference.others.is_empty() {
            let facts = Facts::UnnamedCollective { test: inference.collective.0, others: inference.others };
            document.findings.push(Finding::new(Severity::Suspicion, facts));
        }
        if document.results.is_empty() {
            let facts = Facts::LeftOut { test: inference.collective.0.to_string(), why: LeftOutBecause::SizeZero };
            document.findings.push(Finding::new(Severity::Unmeasured, facts));
        }
        Ok(())
    }

    /// Finds where the run's output is incomplete. Only the footer proves that it ended, since more types, operations
    /// or cycles may follow the largest size.
    fn gap(&self, inference: &Inference) -> Option<(usize, Gap)> {
        let sizes = self.options.as_ref().and_then(|options| options.sizes.as_ref()?.count_and_last());
        let last = self.rows.last()?;
        let lacks_rows = sizes.is_some_and(|(count, _)| !(self.rows.len() as u64).is_multiple_of(count));
        if !self.has_footer {
            let largest_bytes = sizes.map(|(_, last)| last);
            Some((self.last_line, Gap::Footer { test: inference.collective.0, last_bytes: last.size, largest_bytes }))
        } else if self.options.is_none() {
            Some((self.first_line, Gap::Start))
        } else {
            self.gap_line.or(lacks_rows.then_some(last.line)).map(|line| (line, Gap::Middle))
        }
    }

    fn method(&self, tool: &str, ranks: &Ranks, others: &[Op]) -> String {
        let mut method = match self.program() {
            Some(Program::Hypercube) => format!("{tool}, hypercube"),
            Some(Program::Alltoallv) => format!("{tool}, alltoallv"),
            Some(Program::Of(_)) | None => tool.to_string(),
        };
        if self.options.as_ref().is_some_and(|options| options.is_blocking) {
            method += ", blocking";
        }
        if let Some(count) = self.options.as_ref().map(|options| options.aggregated).filter(|&count| count > 1) {
            method += &format!(", {count} aggregated");
        }
        if ranks.groups > 1 {
            method += &format!(", {} groups at once", ranks.groups);
        }
        others.iter().fold(method, |method, other| format!("{method}, perhaps {other}"))
    }

    /// The row's spec and method. A type or reduction that our spec has no value for is appended to the method.
    fn spec(&self, method: &str, Candidate(op): Candidate, row: &TableRow, cells: &Cells) -> (Spec, String) {
        let operation = row.operation.as_deref().filter(|_| op.reduces());
        let dtype = Dtype::from_str(&row.element, false).ok();
        let reduce = operation.and_then(|operation| Reduce::from_str(operation, false).ok());
        let spec = CollectiveSpec {
            algo: Some(Algo::Ccl),
            launch: self.options.as_ref().map(|options| if options.is_graph { Launch::Graph } else { Launch::Stream }),
            dtype,
            reduce,
            root: row.root.and_then(|root| root.try_into().ok()).filter(|&root| root > 0),
            in_place: Some(cells.in_place),
            ..CollectiveSpec::of(op)
        };
        let method = [
            Some(method.into()),
            dtype.is_none().then(|| row.element.clone()),
            operation.filter(|_| reduce.is_none()).map(String::from),
        ];
        (Spec::Collective(spec), method.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }

    fn result(&self, key: CaseKey, collective: Candidate, row: &TableRow, cells: &Cells) -> Row {
        let allowed =
            row.allowed_deviation() * (key.parties.known_count().unwrap_or(collective::MOST_RANKS) - 1) as f64;
        let wrong = match cells.check {
            ErrorColumn::Wrong(count) if count > 0.0 => Some(format!("{count} wrong elements")),
            ErrorColumn::SomeWrong => Some("wrong elements".into()),
            ErrorColumn::Deviation(by) if !self.is_within_bounds && by > allowed => {
                Some(format!("an element is off by {by:e}"))
            }
            ErrorColumn::Wrong(_) | ErrorColumn::Deviation(_) | ErrorColumn::Unchecked => None,
        };
        if let Some(reason) = wrong {
            return Row::failed(key, Fault::new(Status::Corrupt, reason));
        }
        let nanoseconds = (cells.microseconds * 1e3).round();
        let figures = Figures {
            verified: cells.check != ErrorColumn::Unchecked,
            time_ns: (!cells.is_cpu_time).then(|| Timing::only_mean(nanoseconds)),
            gb_per_s: Some(collective.algbw(row.size, cells)),
            bus_gb_per_s: Some(cells.busbw),
            ..Figures::default()
        };
        let mut result = Row::new(key, Ok(figures));
        result.details.enqueue_ns = cells.is_cpu_time.then_some(nanoseconds);
        result.details.algorithm.clone_from(&row.algorithm);
        result
    }
}
