//! A host thread that copies and signals for a running kernel, which posts requests to a queue in pinned memory.
//!
//! The kernel may be waiting for these copies, so they must never wait for it. They have a stream to themselves, the
//! rank queues no copy of its own behind a kernel, and each kind of copy is made once before any kernel spins.

mod batch;
mod queue;
mod server;

use super::Rank;
use crate::backend::{Address, Purpose};
use crate::error::{Fault, Outcome};
use crate::poll::poll;
use crate::units;
use queue::Queue;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// What the rank's thread and the proxy's have in common.
struct Shared {
    queue: Queue,
    is_ready: AtomicBool,
    must_stop: AtomicBool,
    /// Set by the rank, to have `Queue::finished` brought up to date.
    is_awaited: AtomicBool,
    failure: OnceLock<Fault>,
}

pub(super) struct Proxy {
    shared: Arc<Shared>,
    /// Gives whether all its copies have finished.
    thread: JoinHandle<bool>,
}

impl Rank<'_> {
    /// Starts the rank's proxy, and gives its queue. All ranks call this together, before any kernel spins.
    pub fn start_proxy(&self) -> Outcome<Address> {
        let spare = self.allocate(server::SPARE_BYTES, Purpose::Private)?;
        self.slow_step("start its proxy thread", || {
            let no_resource = |error: std::io::Error| Fault::no_resource(error.to_string());
            let queue = Queue::new().map_err(no_resource)?;
            let address = self.keep(self.open.device.pin(&queue.memory)?);
            let shared = Arc::new(Shared {
                queue,
                is_ready: false.into(),
                must_stop: false.into(),
                is_awaited: false.into(),
                failure: OnceLock::new(),
            });
            let device = self.open.device.clone();
            let theirs = shared.clone();
            let thread = thread::Builder::new()
                .name("proxy".into())
                .spawn(move || server::run(&*device, &theirs, address, spare));
            self.proxy.replace(Some(Proxy { shared: shared.clone(), thread: thread.map_err(no_resource)? }));
            let is_ready = || {
                self.group.check_peers()?;
                self.check_proxy().map(|()| shared.is_ready.load(Ordering::Acquire).then_some(address))
            };
            poll(self.group.timeout(), is_ready)?.ok_or_else(|| timed_out(self.group.timeout()))
        })
    }

    /// Fails if the proxy has.
    pub(super) fn check_proxy(&self) -> Outcome {
        let Some(Proxy { shared, thread }) = &*self.proxy.borrow() else { return Ok(()) };
        let has_ended = thread.is_finished();
        match shared.failure.get() {
            Some(fault) => Err(fault.clone().during("its proxy thread failed")),
            None if has_ended => Err(Fault::failed("its proxy thread died")),
            None => Ok(()),
        }
    }

    /// Whether all that kernels have posted so far has been carried out, waiting at most `timeout` for that.
    pub(super) fn proxy_finishes_within(&self, timeout: Duration) -> Outcome<bool> {
        let Some(Proxy { shared, .. }) = &*self.proxy.borrow() else { return Ok(true) };
        let is_idle = || {
            self.check_proxy()?;
            let is_behind = shared.queue.request(shared.queue.finished()).is_some();
            shared.is_awaited.store(is_behind, Ordering::Relaxed);
            Ok::<_, Fault>((!is_behind).then_some(()))
        };
        Ok(poll(timeout, is_idle)?.is_some())
    }

    /// False if the proxy, or a copy of its, may still use memory after `timeout`.
    pub(super) fn stop_proxy(&self, timeout: Duration) -> bool {
        let Some(Proxy { shared, thread }) = self.proxy.take() else { return true };
        shared.must_stop.store(true, Ordering::Relaxed);
        let Ok(ended) = poll(timeout, || Ok::<_, Infallible>(thread.is_finished().then_some(())));
        ended.is_some() && thread.join().unwrap_or(false)
    }
}

pub(super) fn timed_out(timeout: Duration) -> Fault {
    Fault::timeout(format!("the copies of its proxy thread did not finish within {}", units::duration(timeout)))
}
