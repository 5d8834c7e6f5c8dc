//! The log of a run with `--duration`, which only ever grows by a line.

use super::Claims;
use super::atomic_file::behind_links;
use super::outputs::{self, cannot_write};
use crate::model::Document;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

pub struct IntervalLog {
    pub path: PathBuf,
    file: File,
}

fn move_aside(log: &Path) -> io::Result<PathBuf> {
    for number in 1.. {
        let aside = log.with_extension(format!("{number}.{}", IntervalLog::EXTENSION));
        // Create the file first to reserve its name, which two runs might otherwise both find free.
        match File::create_new(&aside) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            taken => return taken.and_then(|_| std::fs::rename(log, &aside)).map(|()| aside),
        }
    }
    unreachable!("some number is free")
}

impl IntervalLog {
    pub const EXTENSION: &str = "jsonl";

    /// An earlier log of this name becomes `NAME.1.jsonl`, or the next number that is free. A run that is still writing
    /// to it goes on doing so.
    pub fn create(path: &Path, host_name: &str, claims: &mut Claims) -> Result<(Self, Option<PathBuf>), String> {
        let path = outputs::writable(path, host_name)?;
        claims.claim_log("--output", &path)?;
        let target = behind_links(&path);
        let mut moved = None;
        loop {
            let made = File::create_new(&target).map(Some).or_else(|error| match error.kind() {
                ErrorKind::AlreadyExists => move_aside(&target).map(|to| moved = Some(to)).map(|()| None),
                _ => Err(error),
            });
            if let Some(file) = made.map_err(|error| cannot_write(&path, &error))? {
                return Ok((Self { path, file }, moved));
            }
        }
    }

    /// The record is on the disk when this returns.
    pub fn append(&mut self, record: &Document) -> Result<(), String> {
        let line = serde_json::to_string(record).expect("every map has text keys") + "\n";
        let written = self.file.write_all(line.as_bytes()).and_then(|()| self.file.sync_data());
        written.map_err(|error| cannot_write(&self.path, &error))
    }
}
