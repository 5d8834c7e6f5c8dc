//! Chrome's trace format, which Perfetto opens: a process for each rank, a thread for each block.
//! Sizes follow each other on the timeline, and the file is whole after each.

use crate::backend::DeviceInfo;
use crate::error::Fault;
use crate::plan::TracedStep;
use crate::units;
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
    pub step: TracedStep,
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
    named_tracks: BTreeSet<(usize, usize)>,
    next_start_ns: f64,
}

/// Viewers reserve id 0, and take equal thread ids for the same thread.
fn ids(rank: usize, block: usize) -> (usize, usize) {
    (rank + 1, (rank + 1) * 10_000 + block)
}

impl Writer {
    pub fn new(path: &Path) -> io::Result<Self> {
        begin(path)?;
        Ok(Self { file: File::options().write(true).open(path)?, named_tracks: BTreeSet::new(), next_start_ns: 0.0 })
    }

    pub fn append(&mut self, size: u64, spans: &[Span], devices: &[DeviceInfo]) -> io::Result<()> {
        let shift = self.next_start_ns - spans.iter().map(|span| span.start_ns).fold(f64::INFINITY, f64::min);
        let mut is_first = self.file.seek(SeekFrom::End(-(CLOSING.len() as i64)))? == OPENING.len() as u64;
        let mut out = BufWriter::new(&self.file);
        let mut write = |event: Value| write!(out, "{}\n{event}", if std::mem::take(&mut is_first) { "" } else { "," });
        write(json!({"ph": "i", "s": "g", "name": units::size(size), "ts": self.next_start_ns / 1000.0}))?;
        for span in spans {
            let rank = span.step.position.rank;
            let block = span.step.position.block;
            if self.named_tracks.insert((rank, block)) {
                track_names(rank, block, &devices[rank]).into_iter().try_for_each(&mut write)?;
            }
            // Whole nanoseconds, so that one span ends exactly where the next begins.
            let start = (span.start_ns + shift).round();
            let end = (span.end_ns + shift).round();
            self.next_start_ns = self.next_start_ns.max(end + GAP_NS);
            write(event(span, size, start, end))?;
        }
        out.write_all(CLOSING.as_bytes())?;
        out.flush()
    }
}

fn track_names(rank: usize, block: usize, device: &DeviceInfo) -> [Value; 2] {
    let (pid, tid) = ids(rank, block);
    let process = format!("rank {rank} ({})", device.record.id);
    [("process_name", process), ("thread_name", format!("block {block}"))]
        .map(|(kind, name)| json!({"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": {"name": name}}))
}

fn event(span: &Span, size: u64, start_ns: f64, end_ns: f64) -> Value {
    let TracedStep { position, iteration, bytes } = span.step;
    let (pid, tid) = ids(position.rank, position.block);
    let mut args =
        json!({"size_bytes": size, "operation": position.number(), "clock_error_ns": span.clock_error_ns.ceil()});
    for (name, value) in [("iteration", iteration), ("bytes", bytes)] {
        if let Some(value) = value {
            args[name] = value.into();
        }
    }
    let category = if bytes.is_some() { "data" } else { "sync" };
    let ts = start_ns / 1e3;
    let dur = (end_ns - start_ns) / 1e3;
    let name = position.name;
    json!({"ph": "X", "name": name, "cat": category, "pid": pid, "tid": tid, "ts": ts, "dur": dur, "args": args})
}
