//! The log of a run with `--duration`, which only ever grows by a line.

use super::outputs::{self, cannot_write};
use crate::model::Document;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

pub struct IntervalLog {
    pub path: PathBuf,
    file: File,
}

impl IntervalLog {
    pub const EXTENSION: &str = "jsonl";

    pub fn create(path: &Path, host_name: &str) -> Result<Self, String> {
        let path = outputs::writable(path, host_name)?;
        Ok(Self { file: File::create(&path).map_err(|error| cannot_write(&path, &error))?, path })
    }

    /// The record is on the disk when this returns.
    pub fn append(&mut self, record: &Document) -> Result<(), String> {
        let line = serde_json::to_string(record).expect("every map has text keys") + "\n";
        let written = self.file.write_all(line.as_bytes()).and_then(|()| self.file.sync_data());
        written.map_err(|error| cannot_write(&self.path, &error))
    }
}
