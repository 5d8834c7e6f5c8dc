//! The proxy thread. It sets no deadlines: the rank has one for each wait, and exits if the thread does not stop.

use super::Shared;
use super::batch::{Batch, Transfer};
use super::queue::QUEUE_LENGTH;
use crate::backend::{Address, Device, Stream};
use crate::error::Outcome;
use crate::units::{KIB, MIB};
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

/// After this long with nothing to do, the thread sleeps between polls. That is longer than the gap between samples.
const SPINNING: Duration = Duration::from_millis(5);
const SLEEP: Duration = Duration::from_micros(20);
/// A driver copies within a GPU by kernels of its own, which it picks by size and alignment and may load on first use.
const FIRST_COPIES: [u64; 6] = [4, 16, 4 * KIB + 4, 64 * KIB, MIB - 4, MIB];
/// Device memory for those copies.
pub const SPARE_BYTES: u64 = 2 * MIB;

/// Serves requests until it is told to stop. Gives whether all its copies have finished.
pub fn run(device: &dyn Device, shared: &Shared, queue: Address, spare: Address) -> bool {
    let fail = |fault| drop(shared.failure.set(fault));
    let Ok(stream) = device.enter().and_then(|()| device.stream()).map_err(fail) else { return true };
    let server = Server { stream: &*stream, shared, queue };
    server.warm_up(spare).and_then(|()| server.serve()).unwrap_or_else(fail);
    server.finish_copies().is_ok()
}

struct Server<'a> {
    stream: &'a dyn Stream,
    shared: &'a Shared,
    /// The queue's address on the device.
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
        let Shared { queue, must_stop, is_awaited, .. } = self.shared;
        let mut ticket = 0;
        let mut last_work = Instant::now();
        while !must_stop.load(Ordering::Relaxed) {
            let batch = Batch::of((ticket..).map_while(|ticket| queue.request(ticket)));
            let must_report = if batch.request_count() > 0 {
                self.enqueue(&batch, ticket)?;
                ticket += batch.request_count();
                last_work = Instant::now();
                batch.flushes() || ticket - queue.finished() >= QUEUE_LENGTH / 2
            } else {
                pause(last_work);
                ticket > queue.finished() && is_awaited.load(Ordering::Relaxed)
            };
            if must_report {
                self.finish_copies()?;
                queue.set_finished(ticket);
            }
        }
        Ok(())
    }

    /// The stream keeps the signals behind the data.
    fn enqueue(&self, batch: &Batch, first_ticket: u64) -> Outcome {
        let stage = |index, value| self.queue + self.shared.queue.stage_signal(first_ticket + index, value);
        let mut transfers = batch.data().into_iter().chain(batch.signals(stage));
        transfers.try_for_each(|Transfer { to, from, bytes }| self.stream.copy(to, from, bytes))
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
    if idle_since.elapsed() < SPINNING { thread::yield_now() } else { thread::sleep(SLEEP) }
}
