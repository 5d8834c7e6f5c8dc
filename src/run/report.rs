//! Where results go: files as the run proceeds, and stdout at its end.

use super::Outputs;
use crate::error::Error;
use crate::machine::host_name;
use crate::model::{Document, Verdict};
use crate::render::{Format, Screen, render};
use clap::Args;
use std::io::{self, Write};
use std::path::PathBuf;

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
    /// `None` for a rank that leaves the reporting to rank 0.
    format: Option<Format>,
    pub outputs: Outputs,
}

/// A reader that has gone, such as `head`, is no error.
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
    /// Fails now if a file could not be written later.
    pub fn open(options: &ReportOptions) -> Result<Self, Error> {
        Ok(Self {
            format: Some(options.format),
            outputs: Outputs::open(&options.output, &host_name()).map_err(Error::Usage)?,
        })
    }

    pub fn silent() -> Result<Self, Error> {
        Ok(Self { format: None, outputs: Outputs::open(&[], "").map_err(Error::Usage)? })
    }

    /// For what is not a document: `text` gives it in a format, or says why that format does not suit it.
    pub fn finish_with(&mut self, text: impl Fn(Format, &Screen) -> Result<String, String>) -> Result<(), Error> {
        let printed = self.format.map(|format| text(format, &Screen::stdout())).transpose().map_err(Error::Usage)?;
        let saved = self.outputs.save_with(|format| text(format, &Screen::plain())).map_err(Error::Usage);
        saved.and(printed.map_or(Ok(()), |text| print(&text)))
    }

    pub fn finish(&mut self, document: &Document) -> Result<(), Error> {
        let saved = self.outputs.save(document).map_err(Error::Failed);
        let printed = self.format.map_or(Ok(()), |format| print(&render(document, format, &Screen::stdout())));
        saved.and(printed)
    }
}
