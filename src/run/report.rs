//! Where results go: files as the run proceeds, and stdout at its end.

use super::{Claims, Outputs};
use crate::error::Error;
use crate::judge::verdict::conclude;
use crate::machine::{describe_host, host_name};
use crate::model::{Document, Facts, Finding, Severity, Source, Verdict};
use crate::render::{Format, Screen, render};
use crate::text;
use clap::Args;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

#[derive(Args, Clone)]
#[command(next_help_heading = "Output")]
pub struct ReportOptions {
    /// The format of what is printed
    #[arg(long, default_value = "table")]
    pub format: Format,

    /// Also save to FILE, in the format of its extension; {host} becomes the host's name. May repeat
    #[arg(long, value_name = "FILE")]
    pub output: Vec<PathBuf>,
}

pub struct Report {
    /// `None` on a rank that prints nothing.
    format: Option<Format>,
    pub outputs: Outputs,
    pub claims: Claims,
    is_finished: bool,
}

/// Prints to stdout. A closed pipe, as after `head`, is no error.
fn print(text: &str) -> Result<(), Error> {
    let mut stdout = io::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Failed(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

/// For a command that judges nothing.
pub fn print_only(text: &str) -> Result<Verdict, Error> {
    print(text).map(|()| Verdict::Pass)
}

impl Report {
    /// Fails now if a file could not be written later, or is one of `inputs`.
    pub fn open<'a>(options: &ReportOptions, inputs: impl IntoIterator<Item = &'a Path>) -> Result<Self, Error> {
        let inputs: Vec<_> = inputs.into_iter().collect();
        if inputs.iter().filter(|path| text::is_stdin(path)).count() > 1 {
            return Err(Error::Usage("standard input can be read only once".into()));
        }
        let mut claims = Claims::reading(inputs);
        let outputs = Outputs::open(&options.output, &host_name(), &mut claims).map_err(Error::Usage)?;
        Ok(Self { format: Some(options.format), outputs, claims, is_finished: false })
    }

    /// For a rank that leaves the reporting to rank 0.
    pub fn silent<'a>(inputs: impl IntoIterator<Item = &'a Path>) -> Result<Self, Error> {
        let options = ReportOptions { format: Format::Table, output: Vec::new() };
        Self::open(&options, inputs).map(|report| Self { format: None, ..report })
    }

    /// For what is not a document: `text` gives it in a format, or says why that format does not suit it.
    pub fn finish_with(&mut self, text: impl Fn(Format, &Screen) -> Result<String, String>) -> Result<(), Error> {
        let printed = self.format.map(|format| text(format, &Screen::stdout())).transpose().map_err(Error::Usage)?;
        let saved = self.outputs.save_with(|format| text(format, &Screen::plain())).map_err(Error::Usage);
        saved.and(printed.map_or(Ok(()), |text| print(&text)))
    }

    /// Calls `measure`. The files are overwritten first, so that no earlier run's verdict outlives a crash. If
    /// `measure` fails before it has a result, they get the error.
    pub fn guard(mut self, measure: impl FnOnce(&mut Self) -> Result<Verdict, Error>) -> Result<Verdict, Error> {
        let mut document = Document { host: describe_host(), ..Document::new(Source::this_program()) };
        self.outputs.save(&document).map_err(Error::Usage)?;
        let ended = measure(&mut self);
        if let Some(error) = ended.as_ref().err().filter(|_| !self.is_finished) {
            let severity = if matches!(error, Error::Failed(_)) { Severity::Fail } else { Severity::Unmeasured };
            document.findings.push(Finding::new(severity, Facts::CutShort { reason: error.on_one_line() }));
            conclude(&mut document);
            // The error that ended the run matters more than one in saving it.
            self.outputs.save(&document).ok();
        }
        ended
    }

    pub fn finish(&mut self, document: &Document) -> Result<(), Error> {
        self.is_finished = true;
        let saved = self.outputs.save(document).map_err(Error::Failed);
        let printed = self.format.map_or(Ok(()), |format| print(&render(document, format, &Screen::stdout())));
        saved.and(printed)
    }
}
