//! Logs of nccl-tests and rccl-tests. One log may hold several runs on the same GPUs.

mod collective;
mod ranks;
mod table;

use super::paste::Line;
use super::{document_from, pattern, tool_error};
use crate::model::{
    Algo, CaseKey, CollectiveSpec, Document, Dtype, Fault, Figures, Launch, Reduce, Row, Spec, Status, Timing, Vendor,
};
use clap::ValueEnum;
use collective::Candidate;
use ranks::Ranks;
use std::collections::HashSet;
use table::{Cells, ErrorColumn, TableRow};

/// Every result names every rank, so their product is what takes memory.
const MAX_RANKS_TIMES_ROWS: usize = 2_000_000;

/// One program's output, and whatever stands above it.
struct Run<'a> {
    above: &'a [Line],
    /// From the header of the table on.
    below: &'a [Line],
}

pub fn read(lines: &[Line]) -> Result<Option<Document>, String> {
    if !lines.iter().any(|line| is_start(line) || table::is_header(line)) {
        return Ok(None);
    }
    if let Some(line) = lines.iter().find(|line| line.text.starts_with("# Measured by p2pbench")) {
        return Err(line.error("this is p2pbench's imitation of nccl-tests, which omits the method; give its JSON"));
    }
    let is_amd =
        |line: &Line| pattern!(r"rccl-tests: |^RCCL version|Rank .*\] .*(AMD|Instinct|Radeon)").is_match(&line.text);
    let (tool, vendor) =
        if lines.iter().any(is_amd) { ("rccl-tests", Vendor::Hip) } else { ("nccl-tests", Vendor::Cuda) };
    let mut document = document_from(tool);
    add_versions(&mut document, lines);
    let mut cases = HashSet::new();
    for run in split(lines) {
        let earlier = document.results.len();
        run.add_to(&mut document, vendor)?;
        let added: HashSet<_> = document.results[earlier..].iter().map(|row| row.key.clone()).collect();
        if !cases.is_disjoint(&added) {
            return Err(run.below[0].error("this run repeats an earlier one's cases; give each a file of its own"));
        }
        cases.extend(added);
    }
    Ok(Some(document))
}

fn is_start(line: &Line) -> bool {
    line.text.starts_with("# nThread")
}

fn is_footer(line: &Line) -> bool {
    line.text.starts_with("# Out of bounds values") || line.text.starts_with("# Avg bus bandwidth")
}

/// A run ends with its last row or its footer, so that the command and the banner below belong to the next.
fn split(mut lines: &[Line]) -> Vec<Run<'_>> {
    let mut runs = Vec::new();
    while !lines.is_empty() {
        let opens = |line: &Line| is_start(line) || table::is_header(line);
        let first = lines.iter().position(opens).unwrap_or(0);
        let next = |from: usize| (from + 1..lines.len()).find(|&at| opens(&lines[at]));
        let header =
            Some(first).filter(|&at| !is_start(&lines[at])).or(next(first).filter(|&at| !is_start(&lines[at])));
        let last_opening = header.unwrap_or(first);
        let end = next(last_opening).map_or(lines.len(), |next| {
            let opens_next = |line: &Line| pattern!(r"_perf\b|^# nccl-tests version").is_match(&line.text);
            let is_own = |line: &Line| line.text.contains("concluded") || failure(line).is_some();
            (last_opening + 1..next).find(|&at| opens_next(&lines[at]) && !is_own(&lines[at])).unwrap_or(next)
        });
        let (above, below) = lines[..end].split_at(header.unwrap_or(end));
        runs.push(Run { above, below });
        lines = &lines[end..];
    }
    runs
}

fn failure(line: &Line) -> Option<&str> {
    Some(pattern!(r"Test (NCCL|CUDA|HIP) failure.{0,200}|Test timeout.{0,200}").find(&line.text)?.as_str())
}

fn add_versions(document: &mut Document, lines: &[Line]) {
    for line in lines {
        if let Some(found) = pattern!(r"^(?:# [nr]ccl-tests version|rccl-tests: Version) (\S+)").captures(&line.text) {
            document.source.version = Some(found[1].into());
        }
        let library = document.source.tool[..4].to_string();
        if let Some(code) = pattern!(r"ccl-library=([0-9]{5})\b").captures(&line.text) {
            let code: u32 = code[1].parse().expect("five digits fit");
            document.host.drivers.insert(library, format!("{}.{}.{}", code / 10000, code / 100 % 100, code % 100));
        } else if let Some(found) = pattern!(r"[NR]CCL version (?:: )?([0-9]+\.[0-9]+\.[0-9]+)").captures(&line.text) {
            document.host.drivers.insert(library, found[1].into());
        }
    }
}

impl Run<'_> {
    fn add_to(&self, document: &mut Document, vendor: Vendor) -> Result<(), String> {
        let failure = self.above.iter().chain(self.below).find_map(failure);
        let mut ranks = Ranks::read(self.above, vendor)?;
        let rows = table::read(self.below, &ranks.hosts, failure.is_some())?;
        if let Some(largest) = rows.iter().max_by_key(|row| row.size).filter(|_| ranks.ids.is_empty()) {
            ranks = Ranks::nameless(collective::only_rank_count(largest)?, largest.line);
        }
        let has_footer = self.below.iter().any(is_footer);
        let ran_to_the_end = self.reaches_largest_size(&rows);
        if let Some(failure) = failure {
            document.findings.push(tool_error(document, failure));
        } else if rows.is_empty() || (!has_footer && ran_to_the_end == Some(false)) {
            let last = rows.last().map(|row| row.line).or(self.below.last()).or(self.above.last());
            return Err(last.expect("a run has lines").error("the log is cut short before its largest size"));
        }
        let is_abridged = self.below.iter().any(|line| pattern!(r"^\[?(\.{3,}|…)\]?$").is_match(&line.text));
        document.complete &= failure.is_none() && !is_abridged && (has_footer || ran_to_the_end == Some(true));
        ranks.add_to(document)?;
        if !rows.is_empty() {
            self.add_rows(document, &rows, &ranks)?;
        }
        let failed_check = self.below.iter().find(|line| is_footer(line) && line.text.ends_with("FAILED"));
        document.findings.extend(failed_check.map(|line| tool_error(document, &line.text[2..])));
        Ok(())
    }

    fn add_rows(&self, document: &mut Document, rows: &[TableRow], ranks: &Ranks) -> Result<(), String> {
        let header = &self.below[0];
        if (document.results.len() + 2 * rows.len()) * ranks.ids.len() > MAX_RANKS_TIMES_ROWS {
            return Err(header.error(format!("ranks times results are more than the limit of {MAX_RANKS_TIMES_ROWS}")));
        }
        let collective = Candidate::identify(self.above, header, rows, ranks.ids.len())?;
        let method = self.method(&document.source.tool, ranks);
        let is_cleared = self.below.iter().any(|line| line.text.starts_with("# Out of bounds values : 0 OK"));
        for row in rows.iter().filter(|row| row.size > 0) {
            for figures in &row.figures {
                let (spec, method) = self.spec(&method, collective, row, figures);
                let key = CaseKey::new(spec, ranks.ids.clone(), ranks.route, Some(row.size));
                document.results.push(result(
                    CaseKey { method: Some(method), ..key },
                    collective,
                    row,
                    figures,
                    is_cleared,
                ));
            }
        }
        Ok(())
    }

    fn number_after(&self, words: &str) -> Option<u64> {
        let rest = self.above.iter().find_map(|line| line.text.split_once(words))?.1;
        rest.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
    }

    /// Sizes are rounded down to suit the ranks, so the last is judged by whether a further step would fit.
    fn reaches_largest_size(&self, rows: &[TableRow]) -> Option<bool> {
        let largest = self.number_after("Reducing maxBytes to ").or(self.number_after("maxBytes "))?;
        let mut size = self.number_after("minBytes ")?;
        let step = self.number_after("step: ")?;
        let last = rows.last()?.size;
        if self.above.iter().any(|line| line.text.contains("(factor)")) {
            while let Some(next) = size.checked_mul(step).filter(|&next| size < next && next <= largest) {
                size = next;
            }
            return Some(last > size / step.max(2));
        }
        let last_asked = largest - largest.checked_sub(size)?.checked_rem(step)?;
        Some(last.saturating_add(step) > last_asked)
    }

    fn method(&self, tool: &str, ranks: &Ranks) -> String {
        let mut method = tool.to_string();
        if self.above.iter().any(|line| line.text.starts_with("# Blocking Enabled")) {
            method += ", blocking";
        }
        if let Some(count) = self.number_after("agg iters: ").filter(|&count| count > 1) {
            method += &format!(", {count} aggregated");
        }
        if ranks.groups > 1 {
            method += &format!(", {} groups at once", ranks.groups);
        }
        method
    }

    /// With the row's method: a type, an operation or a root that our spec has no word for becomes part of that.
    fn spec(&self, method: &str, Candidate(op): Candidate, row: &TableRow, cells: &Cells) -> (Spec, String) {
        let operation = row.operation.as_deref().filter(|_| op.reduces());
        let dtype = Dtype::from_str(&row.element, false).ok();
        let reduce = operation.and_then(|operation| Reduce::from_str(operation, false).ok());
        let launch = if self.number_after("graph: ").unwrap_or(0) > 0 { Launch::Graph } else { Launch::Stream };
        let spec = CollectiveSpec {
            algo: Some(Algo::Ccl),
            launch: self.above.iter().any(is_start).then_some(launch),
            dtype,
            reduce,
            in_place: Some(cells.in_place),
            ..CollectiveSpec::of(op)
        };
        let method = [
            Some(method.into()),
            dtype.is_none().then(|| row.element.clone()),
            operation.filter(|_| reduce.is_none()).map(String::from),
            row.root.filter(|&root| root > 0).map(|root| format!("root {root}")),
        ];
        (Spec::Collective(spec), method.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

/// `is_cleared` is whether the footer says that every rounding error was within bounds.
fn result(key: CaseKey, collective: Candidate, row: &TableRow, cells: &Cells, is_cleared: bool) -> Row {
    let allowed = row.allowed_deviation() * (key.parties.len() - 1) as f64;
    let wrong = match cells.check {
        ErrorColumn::Wrong(count) if count > 0.0 => Some(format!("{count} wrong elements")),
        ErrorColumn::Deviation(by) if !is_cleared && by > allowed => Some(format!("an element is off by {by:e}")),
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
