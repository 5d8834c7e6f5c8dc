//! The one place that decides what a run may write: never an input, another of its outputs, or an earlier run's log.

use super::atomic_file::behind_links;
use crate::{import, text};
use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The files that a run reads and writes.
#[derive(Debug, Default)]
pub struct Claims {
    /// By device and inode, which every link to a file shares.
    inputs: HashSet<(u64, u64)>,
    /// By resolved path, with the flag: an output gets a new inode each time that it is saved.
    outputs: HashMap<PathBuf, &'static str>,
}

/// Without links or `..`, as far as its folders exist.
fn resolved(path: &Path) -> PathBuf {
    let path = behind_links(path);
    let below = |(folder, name): (&Path, &std::ffi::OsStr)| resolved(folder).join(name);
    path.canonicalize().ok().or_else(|| path.parent().zip(path.file_name()).map(below)).unwrap_or(path)
}

fn inode(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

impl Claims {
    /// Starts with only the inputs. `-` is whatever standard input comes from.
    pub fn reading<'a>(inputs: impl IntoIterator<Item = &'a Path>) -> Self {
        let file = |path| if text::is_stdin(path) { Path::new("/dev/stdin") } else { path };
        Self { inputs: inputs.into_iter().map(file).filter_map(inode).collect(), ..Self::default() }
    }

    pub fn is_output(&self, path: &Path) -> bool {
        self.outputs.contains_key(&resolved(path))
    }

    /// Like `claim`, for the log of a long run. It may name an earlier run's log, which is then moved aside.
    pub fn claim_log(&mut self, flag: &'static str, path: &Path) -> Result<(), String> {
        if inode(path).is_some_and(|inode| self.inputs.contains(&inode)) {
            return Err(format!("{flag} would replace {}, which is an input", path.display()));
        }
        match self.outputs.insert(resolved(path), flag) {
            Some(other) => Err(format!("{flag} and {other} would both write to {}", path.display())),
            None => Ok(()),
        }
    }

    /// Reserves `path` as the output of `flag`. Nothing is written.
    pub fn claim(&mut self, flag: &'static str, path: &Path) -> Result<(), String> {
        self.claim_log(flag, path)?;
        if import::is_log(path) {
            return Err(format!("{flag} would replace {}, which is the log of an earlier run", path.display()));
        }
        Ok(())
    }
}
