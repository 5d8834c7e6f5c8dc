//! `--per-rank`: each rank's own samples, as `rankN.csv`.

use crate::error::{Fault, Outcome};
use crate::model::{CaseKey, Setting};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

const HEADER: &str = "test,algo,size_bytes,batch,sample,enqueue_ns,device_ns,finished_on_return,right\n";

/// One timed batch on one rank. The times are for one operation.
pub struct Pass {
    pub enqueue_ns: f64,
    pub device_ns: f64,
    /// Whether the device had done the work by the time that the call to queue it returned.
    pub finished_on_return: bool,
    pub right: bool,
}

pub fn path(folder: &Path, rank: usize) -> PathBuf {
    folder.join(format!("rank{rank}.csv"))
}

/// Starts a rank's file afresh. Each case then appends to it.
pub fn begin(folder: &Path, rank: usize) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    fs::write(path(folder, rank), HEADER)
}

/// Removes the files that an earlier run with more ranks left, and no file that someone else made.
pub fn remove_stale(folder: &Path, ranks: usize) {
    let is_ours = |file: &PathBuf| {
        let mut start = [0; HEADER.len()];
        File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == HEADER.as_bytes()
    };
    (ranks..).map(|rank| path(folder, rank)).take_while(|file| file.exists()).filter(is_ours).for_each(|file| {
        fs::remove_file(file).ok();
    });
}

pub struct Log(Option<File>);

fn unwritable(error: io::Error) -> Fault {
    Fault::failed(format!("cannot write the --per-rank file: {error}"))
}

impl Log {
    pub fn open(folder: Option<&Path>, rank: usize) -> Outcome<Self> {
        let file = folder.map(|folder| File::options().append(true).open(path(folder, rank)));
        file.transpose().map(Self).map_err(unwritable)
    }

    pub fn write(&mut self, key: &CaseKey, batch: u32, sample: u64, pass: &Pass) -> Outcome {
        let Some(file) = &mut self.0 else { return Ok(()) };
        let Pass { enqueue_ns, device_ns, finished_on_return, right } = pass;
        let algo = key.settings().into_iter().find(|setting| matches!(setting, Setting::Algo(_)));
        let algo = algo.map(|algo| algo.to_string()).unwrap_or_default();
        let size = key.size_bytes.unwrap_or(0);
        let line = format!(
            "{},{algo},{size},{batch},{sample},{enqueue_ns:.1},{device_ns:.1},{finished_on_return},{right}\n",
            key.test()
        );
        file.write_all(line.as_bytes()).map_err(unwritable)
    }
}
