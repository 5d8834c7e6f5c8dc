//! Why a case has no figures.

use super::settings::axis;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

axis! {
    Status { Ok, Corrupt, Timeout, Failed, Unsupported, Skipped }
}

impl Status {
    pub fn was_tried(self) -> bool {
        !matches!(self, Self::Unsupported | Self::Skipped)
    }

    /// Something is broken, as opposed to right or merely not measured.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Corrupt | Self::Timeout | Self::Failed)
    }
}

/// Ends one case. Code decides by `status` and `cause`; `reason` is only ever shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{reason}")]
pub struct Fault {
    pub status: Status,
    pub cause: Option<Cause>,
    pub reason: String,
}

/// What went wrong, for the kinds of fault that a script may want to tell apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Cause {
    /// A function of CUDA, HIP, NCCL or RCCL returned this error code.
    Call { name: String, code: i32 },
    /// A wait ran out of time. `awaited` is the rank that did not answer, where that is known.
    Stall { awaited: Option<usize> },
    /// The data was wrong.
    Corrupt(Corruption),
    /// A worker, or another process of the job, died.
    ProcessLost,
    /// This host could not give a process, a file or shared memory, which says nothing about its links.
    LocalResource,
    /// Its buffers do not fit in the free memory.
    TooLarge,
    /// It was not tried, because something else had failed.
    EarlierFailure,
    /// A library that the user named could not be loaded.
    NamedLibrary,
}

/// What some of a runtime's error codes say about the machine.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HardwareFault {
    Ecc,
    Nvlink,
    FabricDown,
}

impl Fault {
    pub fn new(status: Status, reason: impl Into<String>) -> Self {
        Self { status, cause: None, reason: reason.into() }
    }

    pub fn failed(reason: impl Into<String>) -> Self {
        Self::new(Status::Failed, reason)
    }

    pub fn corrupt(reason: impl Into<String>, corruption: Corruption) -> Self {
        Self::new(Status::Corrupt, reason).caused_by(Cause::Corrupt(corruption))
    }

    pub fn timeout(reason: impl Into<String>) -> Self {
        Self::waited_for(None, reason)
    }

    /// A timeout in a wait for the rank `awaited`.
    pub fn waited_for(awaited: Option<usize>, reason: impl Into<String>) -> Self {
        Self::new(Status::Timeout, reason).caused_by(Cause::Stall { awaited })
    }

    pub fn unsupported(reason: impl Into<String>) -> Self {
        Self::new(Status::Unsupported, reason)
    }

    pub fn skipped(reason: impl Into<String>) -> Self {
        Self::new(Status::Skipped, reason)
    }

    /// Skipped because this host could not give us a process, a file or shared memory.
    pub fn no_resource(reason: impl Into<String>) -> Self {
        Self::skipped(reason).caused_by(Cause::LocalResource)
    }

    /// Skipped because its buffers would not fit.
    pub fn no_room(reason: impl Into<String>) -> Self {
        Self::skipped(reason).caused_by(Cause::TooLarge)
    }

    /// Skipped because something else had failed.
    pub fn not_tried(reason: impl Into<String>) -> Self {
        Self::skipped(reason).caused_by(Cause::EarlierFailure)
    }

    pub fn caused_by(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// Puts who was doing what before the reason.
    pub fn during(self, activity: &str) -> Self {
        Self { reason: format!("{activity}: {}", self.reason), ..self }
    }

    /// The error code of a call to CUDA or HIP. NCCL's own codes are all below 10.
    fn code(&self) -> Option<i32> {
        if let Some(Cause::Call { code, .. }) = self.cause { Some(code) } else { None }
    }

    pub fn hardware_fault(&self) -> Option<HardwareFault> {
        match self.code()? {
            214 => Some(HardwareFault::Ecc),
            220 => Some(HardwareFault::Nvlink),
            802 => Some(HardwareFault::FabricDown),
            _ => None,
        }
    }

    /// Whether something went wrong, as opposed to the case not suiting this machine.
    pub fn is_error(&self) -> bool {
        const PEER_ACCESS_UNSUPPORTED: i32 = 217;
        const TOO_MANY_PEERS: i32 = 711;
        match self.cause {
            Some(Cause::Call { code, .. }) => ![PEER_ACCESS_UNSUPPORTED, TOO_MANY_PEERS].contains(&code),
            Some(Cause::LocalResource | Cause::NamedLibrary) => true,
            _ => self.status.is_failure(),
        }
    }

    pub fn corruption(&self) -> Option<Corruption> {
        match self.cause {
            Some(Cause::Corrupt(corruption)) => Some(corruption),
            _ => None,
        }
    }
}

/// The first wrong 32-bit word that was found, and how many there were.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Corruption {
    pub offset: u64,
    pub expected: u64,
    pub actual: u64,
    pub count: u64,
}

impl fmt::Display for Corruption {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { offset, expected, actual, count } = self;
        let words = if *count == 1 { "word" } else { "words" };
        write!(out, "{count} wrong {words}; at offset {offset} expected {expected:#010x}, got {actual:#010x}")
    }
}
