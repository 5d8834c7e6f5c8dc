//! Finds and reads the files of a fleet.

use crate::import::ReadError;
use crate::import::stream::{self, Contents, Part};
use crate::judge::fleet::{CaseNumbers, Digest, NodeFile, StreamPlace};
use crate::text;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, io, thread};

/// Bounds memory, since each thread holds one whole file and its document.
const MOST_THREADS: usize = 8;
/// Extensions to skip in a folder: other `--output` formats, profiles, job scripts and their stderr.
const NOT_RESULTS: [&str; 8] = ["csv", "html", "md", "hlog", "prom", "toml", "sh", "err"];

/// Expands folders into the results in them and drops duplicates. The `hostfile` of `--expect` is left out.
pub fn list(paths: &[PathBuf], hostfile: Option<&Path>) -> Result<Vec<PathBuf>, String> {
    let mut files = Vec::new();
    for path in paths {
        let explain = |error: io::Error| format!("{}: {error}", path.display());
        if !text::is_stdin(path) && fs::metadata(path).map_err(explain)?.is_dir() {
            files.extend(results_in(path).map_err(explain)?);
        } else {
            files.push(path.clone());
        }
    }
    let mut seen: HashSet<_> = hostfile.and_then(|path| path.canonicalize().ok()).into_iter().collect();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or(file.clone())));
    Ok(files)
}

/// The result files in a folder. Where there are both `node1.json` and `node1.txt`, only the JSON is taken.
fn results_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    let has_extension = |file: &Path, wanted| file.extension().is_some_and(|found| found.eq_ignore_ascii_case(wanted));
    let is_hidden = |file: &Path| file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    files.retain(|file| {
        file.is_file() && !is_hidden(file) && !NOT_RESULTS.iter().any(|kind| has_extension(file, *kind))
    });
    let saved: HashSet<_> =
        files.iter().filter(|file| has_extension(file, "json")).map(|file| file.with_extension("")).collect();
    files.retain(|file| has_extension(file, "json") || !saved.contains(&file.with_extension("")));
    files.sort();
    Ok(files)
}

/// Maps the items on several threads, and keeps their order.
fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let work = || {
        let indices =
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&at| at < items.len());
        indices.map(|at| (at, work(&items[at]))).collect::<Vec<_>>()
    };
    let count = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let mut done: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..count).map(|_| scope.spawn(work)).collect();
        threads.into_iter().flat_map(|thread| thread.join().expect("reading a file does not panic")).collect()
    });
    done.sort_by_key(|&(at, _)| at);
    done.into_iter().map(|(_, result)| result).collect()
}

/// One entry for each result in a file. A saved report of an earlier `compare` gives none.
pub fn digest(path: &Path, contents: Result<Contents, ReadError>, case_numbers: &CaseNumbers) -> Vec<NodeFile> {
    let whole = |digest| vec![NodeFile { file: text::name(path), part: None, digest }];
    let of_part = |part: &Part| {
        let explain = |error| format!("{}, the result at line {}: {error}", text::name(path), part.line);
        let digest = part.read().map(|document| Digest::new(&document, case_numbers)).map_err(explain);
        let label = digest.is_err().then(|| part.host()).flatten().or(part.label.clone());
        NodeFile { file: text::name(path), part: Some(StreamPlace { line: part.line, label }), digest }
    };
    match contents {
        Ok(Contents::One(document)) => whole(Ok(Digest::new(&document, case_numbers))),
        Ok(Contents::Joined(parts)) => in_parallel(&parts, of_part),
        Err(ReadError::Report) => Vec::new(),
        Err(error) => whole(Err(error.in_file(path))),
    }
}

/// Reads the files in parallel. The entries keep the files' order.
pub fn read(files: &[PathBuf], case_numbers: &CaseNumbers) -> Vec<NodeFile> {
    in_parallel(files, |path| digest(path, stream::read(path), case_numbers)).into_iter().flatten().collect()
}
