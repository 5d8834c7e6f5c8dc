//! Replacing a file whole or not at all: a draft is written beside it, and renamed.

use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Where a symbolic link leads, whether or not the file is there yet.
pub fn behind_links(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 40;
    let next = |path: &PathBuf| fs::read_link(path).ok().map(|target| path.with_file_name(target));
    let first = std::path::absolute(path).unwrap_or(path.into());
    std::iter::successors(Some(first), next).take(MOST_LINKS).last().expect("there is the first")
}

/// Holds a hash of the target's name, since that may already be as long as a name can be.
fn draft_prefix(target: &Path) -> String {
    format!(".p2pbench-{:x}-", BuildHasherDefault::<DefaultHasher>::new().hash_one(target.file_name()))
}

/// Removes the temporary files of runs that were killed while saving. A live run holds a lock on its draft.
fn remove_stale_drafts(target: &Path) {
    let prefix = draft_prefix(target);
    for entry in fs::read_dir(target.parent().unwrap_or(target)).into_iter().flatten().flatten() {
        let is_draft = entry.file_name().to_string_lossy().starts_with(&prefix);
        if is_draft && File::open(entry.path()).is_ok_and(|draft| draft.try_lock_shared().is_ok()) {
            fs::remove_file(entry.path()).ok();
        }
    }
}

/// An empty draft, and the file that it is to replace.
fn stage(path: &Path) -> io::Result<(NamedTempFile, PathBuf)> {
    let existing = match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => return Err(io::Error::other("it is a directory")),
        Ok(metadata) if !metadata.is_file() => {
            return Err(io::Error::other("it is a device or a pipe; use --format and redirect the standard output"));
        }
        Ok(metadata) => Some(metadata.permissions()),
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(io::Error::other("it names a directory"));
    }
    let target = behind_links(path);
    let directory = target.parent().unwrap_or(&target);
    if !directory.exists() {
        return Err(io::Error::other(format!("the directory {} does not exist", directory.display())));
    }
    // The umask narrows these, as for any new file.
    let ordinary = Permissions::from_mode(0o666);
    let file = tempfile::Builder::new().prefix(&draft_prefix(&target)).permissions(ordinary).tempfile_in(directory)?;
    file.as_file().try_lock().ok();
    if let Some(permissions) = existing {
        // Refuse a read-only file, which a rename would replace regardless.
        rustix::fs::access(&target, rustix::fs::Access::WRITE_OK)?;
        file.as_file().set_permissions(permissions)?;
    }
    Ok((file, target))
}

/// Fails if `path` could not be replaced. Also clears up after earlier runs.
pub fn prepare(path: &Path) -> io::Result<()> {
    stage(path).map(|(_, target)| remove_stale_drafts(&target))
}

pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let (mut file, target) = stage(path)?;
    file.as_file_mut().write_all(text.as_bytes())?;
    // A network file system reports a full disk only now.
    file.as_file().sync_data()?;
    file.persist(target).map(drop).map_err(|failure| failure.error)
}
