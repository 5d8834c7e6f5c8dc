//! The files named by `--output`.

use super::{Claims, atomic_file};
use crate::model::{Document, Verdict};
use crate::render::{Format, Screen, render};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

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
    /// When the results so far should next be saved.
    due: Instant,
}

impl Outputs {
    /// Refuses now, before anything is measured, a path that could not be saved to later. Creates no file.
    pub fn open(paths: &[PathBuf], host_name: &str, claims: &mut Claims) -> Result<Self, String> {
        let check = |path: &PathBuf| {
            let path = writable(path, host_name)?;
            let format = format_of(&path)?;
            claims.claim("--output", &path)?;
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
            atomic_file::replace(path, &text(*format)?).map_err(|error| cannot_write(path, &error))
        };
        let wanted = self.files.iter().filter(|(_, format)| is_wanted(*format));
        let errors: Vec<String> = wanted.map(save).filter_map(Result::err).collect();
        if errors.is_empty() { Ok(()) } else { Err(errors.join("; ")) }
    }
}

/// The path with the host's name in it, if a file can be saved there.
pub(super) fn writable(path: &Path, host_name: &str) -> Result<PathBuf, String> {
    // Create the folder of a path with {host}: many nodes share it, and any of them may be the first.
    let is_for_a_fleet = path.to_string_lossy().contains("{host}");
    let path = path.to_str().map_or(path.into(), |text| PathBuf::from(text.replace("{host}", &file_name(host_name))));
    if let Some(folder) = path.parent().filter(|_| is_for_a_fleet) {
        fs::create_dir_all(folder).map_err(|error| cannot_write(&path, &error))?;
    }
    atomic_file::prepare(&path).map_err(|error| cannot_write(&path, &error))?;
    Ok(path)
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
