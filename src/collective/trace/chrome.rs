//! Chrome's trace format, which Perfetto opens: a process for each rank of each case, a thread for each block.
//! A case's sizes follow each other on the timeline. The file has an event on each line, and is whole after each size.

use super::{Step, TraceFile};
use crate::backend::DeviceInfo;
use crate::collective::MAX_RANKS;
use crate::error::Fault;
use crate::units;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::Path;

const OPENING: &str = "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[";
const CLOSING: &str = "\n]}\n";
/// Between sizes.
const GAP_NS: f64 = 1000.0;

pub struct Span {
    pub rank: usize,
    pub block: usize,
    pub step: Step,
    pub start_ns: f64,
    pub end_ns: f64,
    /// How far this rank's clock may be from rank 0's.
    pub clock_error_ns: f64,
}

/// Starts a trace with no events.
pub fn begin(path: &Path) -> io::Result<()> {
    fs::write(path, format!("{OPENING}{CLOSING}"))
}

pub fn unwritable(error: io::Error) -> Fault {
    Fault::failed(format!("cannot write the --trace file: {error}"))
}

pub struct Writer {
    file: File,
    case: usize,
    label: String,
    named_tracks: BTreeSet<(usize, usize)>,
    next_start_ns: f64,
}

/// Viewers reserve id 0.
fn process_id(case: usize, rank: usize) -> usize {
    case * MAX_RANKS + rank + 1
}

/// The case that a line's event belongs to.
fn case_of(line: &str) -> Option<usize> {
    #[derive(Deserialize)]
    struct Event {
        pid: usize,
    }
    Some(serde_json::from_str::<Event>(line).ok()?.pid.checked_sub(1)? / MAX_RANKS)
}

impl Writer {
    /// Keeps the events of other cases. A case that runs again replaces its own.
    pub fn new(TraceFile { path, case, label }: &TraceFile) -> io::Result<Self> {
        let before = fs::read_to_string(path).unwrap_or_default();
        let events = before.lines().map(|line| line.trim_end_matches(','));
        let kept = events.filter(|line| case_of(line).is_some_and(|other| other != *case));
        fs::write(path, format!("{OPENING}{}{CLOSING}", kept.map(|line| format!("\n{line}")).join(",")))?;
        let file = File::options().write(true).open(path)?;
        Ok(Self { file, case: *case, label: label.clone(), named_tracks: BTreeSet::new(), next_start_ns: 0.0 })
    }

    /// Viewers take equal thread ids for the same thread.
    fn ids(&self, span: &Span) -> (usize, usize) {
        let process = process_id(self.case, span.rank);
        (process, process * 10_000 + span.block)
    }

    pub fn append(&mut self, size: u64, spans: &[Span], devices: &[DeviceInfo]) -> io::Result<()> {
        let shift = self.next_start_ns - spans.iter().map(|span| span.start_ns).fold(f64::INFINITY, f64::min);
        let mut is_first = self.file.seek(SeekFrom::End(-(CLOSING.len() as i64)))? == OPENING.len() as u64;
        let mut out = BufWriter::new(&self.file);
        let mut write = |event: Value| write!(out, "{}\n{event}", if std::mem::take(&mut is_first) { "" } else { "," });
        let pid = process_id(self.case, 0);
        write(json!({"ph": "i", "s": "p", "pid": pid, "name": units::size(size), "ts": self.next_start_ns / 1000.0}))?;
        for span in spans {
            let ids = self.ids(span);
            if self.named_tracks.insert(ids) {
                track_names(span, ids, &devices[span.rank], &self.label).into_iter().try_for_each(&mut write)?;
            }
            // Whole nanoseconds, so that one span ends exactly where the next begins.
            let start = (span.start_ns + shift).round();
            let end = (span.end_ns + shift).round();
            self.next_start_ns = self.next_start_ns.max(end + GAP_NS);
            write(event(span, ids, size, start, end))?;
        }
        out.write_all(CLOSING.as_bytes())?;
        out.flush()
    }
}

fn track_names(span: &Span, (pid, tid): (usize, usize), device: &DeviceInfo, label: &str) -> [Value; 2] {
    let process = format!("rank {} ({}) {label}", span.rank, device.record.id).trim_end().to_owned();
    [("process_name", process), ("thread_name", format!("block {}", span.block))]
        .map(|(kind, name)| json!({"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": {"name": name}}))
}

fn event(span: &Span, (pid, tid): (usize, usize), size: u64, start_ns: f64, end_ns: f64) -> Value {
    let Step { name, moves_data, facts } = &span.step;
    let mut args = facts.clone();
    args["size_bytes"] = size.into();
    args["clock_error_ns"] = span.clock_error_ns.ceil().into();
    let category = if *moves_data { "data" } else { "sync" };
    let ts = start_ns / 1e3;
    let dur = (end_ns - start_ns) / 1e3;
    json!({"ph": "X", "name": name, "cat": category, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args})
}
