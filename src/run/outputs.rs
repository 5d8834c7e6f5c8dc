//! The files named by `--output`.

use super::claims::{Claims, behind_links};
use crate::model::{Document, Verdict};
use crate::render::{Format, Screen, render};
use std::fs::{self, File, Permissions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;

const EXTENSIONS: &[(&str, Format)] = &[
    ("json", Format::Json),
    ("csv", Format::Csv),
    ("md", Format::Markdown),
    ("html", Format::Html),
    ("hlog", Format::Hlog),
    ("prom", Format::Prom),
    ("txt", Format::Table),
];
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// The pause after a save, in multiples of the time it took, which keeps saving to 2% of a run.
const PAUSE_PER_SAVE: u32 = 50;

#[derive(Debug)]
pub struct Outputs {
    files: Vec<(PathBuf, Format)>,
    due: Instant,
}

impl Outputs {
    /// Refuses now, before anything is measured, a path that could not be saved to later. Creates no file.
    pub fn open(paths: &[PathBuf], host_name: &str, claims: &mut Claims) -> Result<Self, String> {
        let check = |path: &PathBuf| {
            let path = writable(path, host_name)?;
            let format = format_of(&path)?;
            claims.write("--output", &path)?;
            Ok((path, format))
        };
        Ok(Self { files: paths.iter().map(check).collect::<Result<_, String>>()?, due: Instant::now() })
    }

    pub fn save(&mut self, document: &Document) -> Result<(), String> {
        self.save_with(|format| Ok(render(document, format, &Screen::plain())))
    }

    /// For a long run that goes on. Prometheus gets every interval, with the `worst` verdict so far: a run is not
    /// unmeasured for being unfinished. The other files are saved when they are due.
    pub fn save_interval(&mut self, mut whole: Document, worst: Verdict) -> Result<(), String> {
        let is_gauges = |format| format == Format::Prom;
        let mut saved = Ok(());
        if self.is_due() {
            saved =
                self.paced(|outputs| outputs.write(|it| !is_gauges(it), |it| Ok(render(&whole, it, &Screen::plain()))));
        }
        whole.verdict = worst;
        saved.and(self.write(is_gauges, |format| Ok(render(&whole, format, &Screen::plain()))))
    }

    pub fn is_due(&self) -> bool {
        !self.files.is_empty() && Instant::now() >= self.due
    }

    pub fn save_if_due(&mut self, document: &Document) -> Result<(), String> {
        if self.is_due() { self.save(document) } else { Ok(()) }
    }

    pub fn save_with(&mut self, text: impl Fn(Format) -> Result<String, String>) -> Result<(), String> {
        self.paced(|outputs| outputs.write(|_| true, text))
    }

    /// Saves, and puts off the next save by how long this one took.
    fn paced(&mut self, save: impl FnOnce(&Self) -> Result<(), String>) -> Result<(), String> {
        let began = Instant::now();
        let saved = save(self);
        self.due = Instant::now() + SHORTEST_PAUSE.max(began.elapsed() * PAUSE_PER_SAVE);
        saved
    }

    /// Tries every file whose format is wanted, so that one full disk does not lose the others.
    fn write(
        &self,
        is_wanted: impl Fn(Format) -> bool,
        text: impl Fn(Format) -> Result<String, String>,
    ) -> Result<(), String> {
        let save = |(path, format): &(PathBuf, Format)| {
            log::debug!("saving {}", path.display());
            replace(path, &text(*format)?).map_err(|error| cannot_write(path, &error))
        };
        let wanted = self.files.iter().filter(|(_, format)| is_wanted(*format));
        let errors: Vec<String> = wanted.map(save).filter_map(Result::err).collect();
        if errors.is_empty() { Ok(()) } else { Err(errors.join("; ")) }
    }
}

/// The path with the host's name in it, if a file can be saved there.
pub(super) fn writable(path: &Path, host_name: &str) -> Result<PathBuf, String> {
    // Many nodes share such a path, and any of them may be the first, so its folder is made here.
    let is_for_a_fleet = path.to_string_lossy().contains("{host}");
    let path = path.to_str().map_or(path.into(), |text| PathBuf::from(text.replace("{host}", &file_name(host_name))));
    if let Some(folder) = path.parent().filter(|_| is_for_a_fleet) {
        fs::create_dir_all(folder).map_err(|error| cannot_write(&path, &error))?;
    }
    let (_, target) = stage(&path).map_err(|error| cannot_write(&path, &error))?;
    remove_stale_drafts(&target);
    Ok(path)
}

/// A hash, since the name itself may be as long as a name can be.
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

fn file_name(host_name: &str) -> String {
    host_name.replace(|character: char| character == '/' || character.is_control(), "_")
}

fn format_of(path: &Path) -> Result<Format, String> {
    let extension = path.extension().unwrap_or_default();
    let known = EXTENSIONS.iter().find(|(known, _)| extension.eq_ignore_ascii_case(known));
    known.map(|&(_, format)| format).ok_or_else(|| {
        let names: Vec<_> = EXTENSIONS.iter().map(|(name, _)| format!(".{name}")).collect();
        format!("cannot tell the format of --output {}: end its name in one of {}", path.display(), names.join(" "))
    })
}

pub(super) fn cannot_write(path: &Path, error: &io::Error) -> String {
    format!("cannot write --output {}: {error}", path.display())
}

/// An empty temporary file, and the file beside it that it is to replace.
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
        // A rename would replace a file that its owner has protected.
        rustix::fs::access(&target, rustix::fs::Access::WRITE_OK)?;
        file.as_file().set_permissions(permissions)?;
    }
    Ok((file, target))
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let (mut file, target) = stage(path)?;
    file.as_file_mut().write_all(text.as_bytes())?;
    // A network file system reports a full disk only now.
    file.as_file().sync_data()?;
    file.persist(target).map(drop).map_err(|failure| failure.error)
}
