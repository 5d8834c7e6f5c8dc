//! A host thread that copies and signals for a running kernel, which posts requests to a queue in pinned memory.
//!
//! The kernel may be waiting for these copies, so they must never wait for it. They have a stream to themselves, the
//! rank queues no copy of its own behind a kernel, and each kind of copy is made once before any kernel spins.

use super::Rank;
use crate::backend::{Address, Device, HostMemory, Purpose, Stream};
use crate::error::{Fault, Outcome};
use crate::poll::poll;
use crate::units::{self, KIB, MIB};
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

// The queue of kernels/include/plan_port.h, in words.
const QUEUE_LENGTH: u64 = 256;
const ENTRY_WORDS: usize = 8;
const FINISHED: usize = QUEUE_LENGTH as usize * ENTRY_WORDS;
const FLAG_VALUE: usize = 4;
const POSTED: usize = 6;

/// After this long with nothing to do, the thread sleeps between looks. That is longer than the gap between samples.
const SPINNING: Duration = Duration::from_millis(5);
const NAP: Duration = Duration::from_micros(20);
/// A driver copies within a GPU by kernels of its own, which it picks by size and alignment and may load on first use.
const FIRST_COPIES: [u64; 6] = [4, 16, 4 * KIB + 4, 64 * KIB, MIB - 4, MIB];

/// What the rank's thread and the proxy's have in common.
struct Shared {
    queue: HostMemory,
    is_ready: AtomicBool,
    must_stop: AtomicBool,
    /// Set by the rank, to have `FINISHED` brought up to date.
    is_awaited: AtomicBool,
    failure: OnceLock<Fault>,
}

impl Shared {
    fn finished(&self) -> &AtomicU64 {
        &self.queue.words()[FINISHED]
    }

    /// The words of the request with this ticket, if it has been posted.
    fn request(&self, ticket: u64) -> Option<[u64; POSTED]> {
        let entry = &self.queue.words()[first_word(ticket)..];
        let is_posted = entry[POSTED].load(Ordering::Acquire) == ticket + 1;
        is_posted.then(|| std::array::from_fn(|word| entry[word].load(Ordering::Relaxed)))
    }
}

fn first_word(ticket: u64) -> usize {
    (ticket % QUEUE_LENGTH) as usize * ENTRY_WORDS
}

pub(super) struct Proxy {
    shared: Arc<Shared>,
    /// Gives whether all its copies have finished.
    thread: JoinHandle<bool>,
}

impl Rank<'_> {
    /// Starts the rank's proxy, and gives its queue. All ranks call this together, before any kernel spins.
    pub fn start_proxy(&self) -> Outcome<Address> {
        let spare = self.allocate(2 * MIB, Purpose::Private)?;
        self.slow_step("start its proxy thread", || {
            let no_resource = |error: std::io::Error| Fault::no_resource(error.to_string());
            let queue = HostMemory::anonymous(8 * FINISHED as u64 + 4 * KIB).map_err(no_resource)?;
            let address = self.keep(self.open.device.pin(&queue)?);
            let shared = Arc::new(Shared {
                queue,
                is_ready: false.into(),
                must_stop: false.into(),
                is_awaited: false.into(),
                failure: OnceLock::new(),
            });
            let device = self.open.device.clone();
            let theirs = shared.clone();
            let thread =
                thread::Builder::new().name("proxy".into()).spawn(move || run(&*device, &theirs, address, spare));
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
            let is_behind = shared.request(shared.finished().load(Ordering::Acquire)).is_some();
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

/// The thread. It sets no deadlines: the rank has one for each wait, and exits if the thread does not stop.
fn run(device: &dyn Device, shared: &Shared, queue: Address, spare: Address) -> bool {
    let fail = |fault| drop(shared.failure.set(fault));
    let Ok(stream) = device.enter().and_then(|()| device.stream()).map_err(fail) else { return true };
    let server = Server { stream: &*stream, shared, queue };
    server.warm_up(spare).and_then(|()| server.serve()).unwrap_or_else(fail);
    server.finish_copies().is_ok()
}

struct Server<'a> {
    stream: &'a dyn Stream,
    shared: &'a Shared,
    /// As the device sees it.
    queue: Address,
}

impl Server<'_> {
    fn warm_up(&self, spare: Address) -> Outcome {
        FIRST_COPIES.into_iter().try_for_each(|bytes| self.stream.copy(spare + MIB, spare, bytes))?;
        self.stream.copy(spare, self.queue, 8)?;
        self.finish_copies()?;
        self.shared.is_ready.store(true, Ordering::Release);
        Ok(())
    }

    fn serve(&self) -> Outcome {
        let shared = self.shared;
        let mut ticket = 0;
        let mut finished = 0;
        let mut last_work = Instant::now();
        while !shared.must_stop.load(Ordering::Relaxed) {
            let must_report = if let Some([from, to, bytes, flag, _, flush]) = shared.request(ticket) {
                if bytes > 0 {
                    self.stream.copy(to, from, bytes)?;
                }
                // The stream keeps the signal behind the data. The entry is not reused until this has been copied.
                if flag != 0 {
                    self.stream.copy(flag, self.queue + 8 * (first_word(ticket) + FLAG_VALUE) as u64, 8)?;
                }
                ticket += 1;
                last_work = Instant::now();
                flush != 0 || ticket - finished >= QUEUE_LENGTH / 2
            } else {
                pause(last_work);
                ticket > finished && shared.is_awaited.load(Ordering::Relaxed)
            };
            if must_report {
                self.finish_copies()?;
                finished = ticket;
                shared.finished().store(finished, Ordering::Release);
            }
        }
        Ok(())
    }

    fn finish_copies(&self) -> Outcome {
        let began = Instant::now();
        while !self.stream.finishes_within(Duration::ZERO)? {
            pause(began);
        }
        Ok(())
    }
}

fn pause(idle_since: Instant) {
    if idle_since.elapsed() < SPINNING { thread::yield_now() } else { thread::sleep(NAP) }
}
