//! Asking a communicator for its state, and the calls that only `check --ccl` makes, some of which are meant to fail.

use super::call::dtype_code;
use super::{Ccl, Communicator, Handle, UniqueId};
use crate::backend::library::{ask, call, functions};
use crate::backend::{Address, Stream};
use crate::error::Outcome;
use crate::model::Dtype;
use std::rc::Rc;

/// What a call returned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reply(i32);

impl Reply {
    pub const SUCCESS: Self = Self(0);
    pub const INVALID_ARGUMENT: Self = Self(4);
    pub const INVALID_USAGE: Self = Self(5);
    /// From a non-blocking communicator, which goes on in the background.
    pub const IN_PROGRESS: Self = Self(7);

    pub(super) fn is_error(code: i32) -> bool {
        Self(code) != Self::SUCCESS && Self(code) != Self::IN_PROGRESS
    }
}

impl std::fmt::Display for Reply {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match *self {
            Self::SUCCESS => write!(out, "success"),
            Self::INVALID_ARGUMENT => write!(out, "invalid argument"),
            Self::INVALID_USAGE => write!(out, "invalid usage"),
            Self::IN_PROGRESS => write!(out, "in progress"),
            Self(code) => write!(out, "error {code}"),
        }
    }
}

/// `ncclConfig_t` as version 2.14 had it. Later libraries fill in their newer fields by its size and version.
#[repr(C)]
pub struct Config {
    size: usize,
    magic: u32,
    version: u32,
    blocking: i32,
    /// The next version's first field, which here is padding: unset.
    unset: i32,
}

functions! {
    State { get(Handle, *mut i32) = "ncclCommGetAsyncError"; }
}

functions! {
    /// Since 2.14.
    NonBlocking {
        init_rank(*mut Handle, i32, UniqueId, i32, *const Config) = "ncclCommInitRankConfig";
        finalize(Handle) = "ncclCommFinalize";
    }
}

impl Ccl {
    pub fn start_group(&self) -> Outcome {
        call!(self, self.api.group_start,)
    }

    pub fn end_group(&self) -> Reply {
        // SAFETY: takes nothing.
        Reply(self.api.group_end.traced(|group_end| unsafe { group_end() }))
    }

    /// Returns at once; the communicator is ready when its state is success.
    pub fn connect_without_blocking(&'static self, id: UniqueId, rank: usize, ranks: usize) -> Outcome<Communicator> {
        let config =
            Config { size: size_of::<Config>(), magic: 0xcafe_beef, version: 21400, blocking: 0, unset: i32::MIN };
        let calls = NonBlocking::resolve(self.library, 0)?;
        let handle = ask!(self, calls.init_rank, ranks as i32, id, rank as i32, &raw const config)?;
        Ok(Communicator::new(self, handle, rank, ranks))
    }
}

impl Communicator {
    /// The asynchronous error, or whether work is in progress.
    pub fn state(&self) -> Outcome<Reply> {
        let mut state = 0;
        call!(self.ccl, State::resolve(self.ccl.library, 0)?.get, self.handle, &raw mut state).map(|()| Reply(state))
    }

    /// A check that fails once the library has an asynchronous error, such as a lost connection. With a library that
    /// cannot be asked, it never does.
    pub fn error_check(&self) -> impl Fn() -> Outcome + use<> {
        let ccl = self.ccl;
        let get = State::resolve(ccl.library, 0).ok().map(|calls| calls.get);
        let handle = self.live_handle.as_ref().map(Rc::downgrade).unwrap_or_default();
        move || {
            let Some((get, handle)) = get.zip(handle.upgrade()) else { return Ok(()) };
            let mut state = 0;
            call!(ccl, get, *handle, &raw mut state)?;
            ccl.check(get.name, state)
        }
    }

    pub fn finalize(&self) -> Outcome {
        call!(self.ccl, NonBlocking::resolve(self.ccl.library, 0)?.finalize, self.handle)
    }

    /// One element, from a rank that does not exist.
    pub fn broadcast_from_invalid_root(&self, buffer: Address, stream: &dyn Stream) -> Reply {
        let dtype = dtype_code(Dtype::F32);
        // SAFETY: the handles are alive, and the library is required to check the root.
        Reply(self.ccl.api.broadcast.traced(|broadcast| unsafe {
            broadcast(buffer, buffer, 1, dtype, self.ranks, self.handle, stream.handle())
        }))
    }
}
