//! The two ways to go wrong: a fault ends one measurement, and an error ends the program.

use crate::record::{Corruption, Measurement, Status};
use serde::{Deserialize, Serialize};

/// Why a measurement has no figures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub status: Status,
    pub reason: String,
    pub corruption: Option<Corruption>,
}

pub type Outcome<T = ()> = Result<T, Fault>;

impl Fault {
    pub fn new(status: Status, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into(), corruption: None }
    }

    pub fn failed(reason: impl Into<String>) -> Self {
        Self::new(Status::Failed, reason)
    }

    pub fn corrupt(reason: impl Into<String>, corruption: Corruption) -> Self {
        Self { corruption: Some(corruption), ..Self::new(Status::Corrupt, reason) }
    }

    pub fn timeout(reason: impl Into<String>) -> Self {
        Self::new(Status::Timeout, reason)
    }

    pub fn unsupported(reason: impl Into<String>) -> Self {
        Self::new(Status::Unsupported, reason)
    }

    pub fn skipped(reason: impl Into<String>) -> Self {
        Self::new(Status::Skipped, reason)
    }

    /// Puts who was doing what before the cause.
    pub fn during(self, activity: &str) -> Self {
        Self { reason: format!("{activity}: {}", self.reason), ..self }
    }

    pub fn spoil(&self, row: Measurement) -> Measurement {
        let mut row = row.without_figures(self.status, &self.reason);
        row.details.corruption = self.corruption;
        row
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Error {
    /// Bad arguments or a bad input file.
    Usage(String),
    Failed(String),
    /// Nothing is wrong, but what was asked for cannot be measured.
    Unmeasured(String),
    /// Holds the signal's number.
    Interrupted(u8),
}

impl Error {
    /// Says whose error it is.
    pub fn about(self, whom: &str) -> Self {
        match self {
            Self::Usage(message) => Self::Usage(format!("{whom}: {message}")),
            Self::Failed(message) => Self::Failed(format!("{whom}: {message}")),
            Self::Unmeasured(message) => Self::Unmeasured(format!("{whom}: {message}")),
            Self::Interrupted(_) => Self::Failed(format!("{whom} was interrupted")),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        if fault.status.is_failure() { Self::Failed(fault.reason) } else { Self::Unmeasured(fault.reason) }
    }
}
