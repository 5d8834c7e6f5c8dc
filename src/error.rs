//! The two ways to go wrong: a fault ends one case, and an error ends the program.

use serde::{Deserialize, Serialize};

pub use crate::model::Fault;

pub type Outcome<T = ()> = Result<T, Fault>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    /// Bad arguments or a bad input file.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failed(String),
    /// Nothing is wrong, but what was asked for cannot be measured.
    #[error("{0}")]
    Unmeasured(String),
    /// Holds the signal's number.
    #[error("interrupted")]
    Interrupted(u8),
}

impl Error {
    /// The message with its advice, for a finding.
    pub fn on_one_line(&self) -> String {
        self.to_string().replace('\n', "; ")
    }

    /// Names the rank or process that the error came from.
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
