//! Where the processes of a session meet, and what `--join` says about it.

use super::launcher::Launched;
use crate::error::Error;
use std::path::PathBuf;
use std::str::FromStr;

pub enum Meeting {
    /// In a private directory called `name` under `parent`, by default in shared memory.
    Directory { parent: Option<PathBuf>, name: String },
}

/// The value of `--join`.
#[derive(Clone, Debug, PartialEq)]
pub enum JoinTarget {
    /// Plain `--join`: wherever the launcher's variables say.
    Launcher,
    Directory(PathBuf),
}

impl JoinTarget {
    /// What plain `--join` is short for.
    pub const PLAIN: &str = "auto";

    pub fn resolve(&self, launched: &Launched) -> Result<Meeting, Error> {
        match self {
            Self::Directory(folder) => Ok(Meeting::Directory { parent: Some(folder.clone()), name: "job".into() }),
            Self::Launcher => match launched.job_on_this_node() {
                Some(job) => Ok(Meeting::Directory { parent: None, name: format!("job-{job}") }),
                None => Err(Error::Usage("the launcher does not say where to meet\ntry: --join DIR".into())),
            },
        }
    }
}

impl FromStr for JoinTarget {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "" => Err("it is empty".into()),
            Self::PLAIN => Ok(Self::Launcher),
            _ => Ok(Self::Directory(text.into())),
        }
    }
}
