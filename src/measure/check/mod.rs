//! Whether data from rank 0 arrives intact at rank 1, by each mechanism in turn.
//!
//! Wrong or missing data spoils one row, and the next mechanism is still tried. Only a fault that leaves the ranks
//! unable to go on, such as a stuck device, ends the case.

mod ordering;
mod transfer;

use crate::backend::{Address, Purpose};
use crate::error::{Fault, Outcome};
use crate::model::{Measurement, Mechanism, Route};
use crate::rank::Rank;
use crate::rank::Rows;
use crate::units::{KIB, MIB};
use ordering::OrderingTest;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use transfer::Mover;

const SENDER: usize = 0;
const RECEIVER: usize = 1;

/// The rows of `Check::Direct`, in the order in which they run: a read from a dead link is likelier to hang.
pub const DIRECT_MECHANISMS: [Mechanism; 5] =
    [Mechanism::Ipc, Mechanism::CopyEngine, Mechanism::KernelWrite, Mechanism::KernelRead, Mechanism::Ordering];

const BYTES_PER_MULTIPROCESSOR: u64 = 128 * KIB;
const MOST_DEVICE_BYTES: u64 = 16 * MIB;
/// Pinning is slow, and shared host memory can be scarce.
const MOST_HOST_BYTES: u64 = MIB;
const ORDERING_BUDGET: Duration = Duration::from_millis(40);
const CONTROL_ORDERING_BUDGET: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Check {
    /// One rank touches the other's memory. `in_packets` is for links that promise no order outside a packet.
    Direct { route: Route, in_packets: bool },
    /// The control: the data passes through host memory, as a library's does without peer access.
    ThroughHost,
}

/// How one mechanism did, where the ranks can go on either way.
type Trial = Result<Passed, Fault>;

struct Passed {
    bytes: u64,
    note: Option<String>,
}

fn recorded(trial: Trial, mut row: Measurement) -> Measurement {
    match trial {
        Ok(Passed { bytes, note }) => {
            (row.verified, row.details.bytes_verified, row.details.note) = (true, Some(bytes), note);
            row
        }
        Err(fault) => fault.fail_row(row),
    }
}

/// Deadlines well short of `--timeout`, since a machine can have dozens of dead pairs and these steps are small.
#[derive(Clone, Copy)]
struct Deadlines {
    set_up: Duration,
    opening: Duration,
    transfer: Duration,
}

impl Deadlines {
    fn within(timeout: Duration) -> Self {
        let share = |divisor| (timeout / divisor).max(timeout.min(Duration::from_secs(1)));
        Self { set_up: timeout, opening: share(5), transfer: share(10) }
    }
}

impl Check {
    pub fn run(self, rank: &Rank, rows: &mut Rows) -> Outcome {
        let deadlines = Deadlines::within(rank.group.timeout());
        match self {
            Self::Direct { route, in_packets } => direct(rank, rows, route, in_packets, deadlines),
            Self::ThroughHost => rows.fill(|row| Ok(recorded(through_host(rank, deadlines)?, row))),
        }
    }
}

/// Enough for every multiprocessor to take part, as far as the memory allows.
fn buffer_bytes(rank: &Rank, route: Route) -> Outcome<u64> {
    let wanted = u64::from(fewest_multiprocessors(rank).max(2)) * BYTES_PER_MULTIPROCESSOR;
    let most = if route == Route::Host { MOST_HOST_BYTES } else { MOST_DEVICE_BYTES };
    let room = rank.room(Purpose::Private)? / 4 / BYTES_PER_MULTIPROCESSOR * BYTES_PER_MULTIPROCESSOR;
    Ok(wanted.min(most).min(room).max(BYTES_PER_MULTIPROCESSOR))
}

/// Such as "writes from cuda:0 to cuda:1".
fn traffic(rank: &Rank, noun: &str) -> String {
    format!("{noun} from {} to {}", rank.devices[SENDER].label(), rank.devices[RECEIVER].label())
}

fn fewest_multiprocessors(rank: &Rank) -> u32 {
    rank.devices.iter().map(|device| device.abilities.multiprocessors).min().unwrap_or(1)
}

/// Memory of `owner`, as this rank sees it. Only the other rank opens it, so that a failure has a direction.
fn offer(rank: &Rank, owner: usize, bytes: u64, route: Route, deadlines: Deadlines) -> Outcome<Address> {
    rank.group.set_timeout(if route == Route::Host { deadlines.set_up } else { deadlines.opening })?;
    let addresses = rank.share(if rank.index() == owner { bytes } else { 0 }, route)?;
    rank.group.set_timeout(deadlines.transfer)?;
    Ok(addresses[owner])
}

fn direct(rank: &Rank, rows: &mut Rows, route: Route, in_packets: bool, deadlines: Deadlines) -> Outcome {
    let bytes = buffer_bytes(rank, route)?;
    let own = rank.allocate(bytes, Purpose::Private)?;
    let mut fill = |trial: Outcome<Trial>| rows.fill(|row| Ok(recorded(trial?, row)));

    let inbox = offer(rank, RECEIVER, bytes, route, deadlines)?;
    let note = format!("{} opened the memory of {}", rank.group.name(SENDER), rank.group.name(RECEIVER));
    fill(Ok(Ok(Passed { bytes: 0, note: Some(note) })))?;
    fill(transfer::push(rank, Mover::Engine, own, inbox, bytes))?;
    fill(transfer::push(rank, Mover::Kernel, own, inbox, bytes))?;
    let outbox = offer(rank, SENDER, bytes, route, deadlines)?;
    fill(transfer::pull(rank, outbox, own, bytes))?;
    fill(OrderingTest::prepare(rank, deadlines)?.run(rank, inbox, in_packets, ORDERING_BUDGET))
}

fn through_host(rank: &Rank, deadlines: Deadlines) -> Outcome<Trial> {
    let bytes = buffer_bytes(rank, Route::Host)?;
    let own = rank.allocate(bytes, Purpose::Private)?;
    let stage = offer(rank, RECEIVER, bytes, Route::Host, deadlines)?;
    let mut moved = 0;
    for mover in [Mover::Engine, Mover::Kernel] {
        match transfer::relay(rank, mover, own, stage, bytes)? {
            Ok(passed) => moved += passed.bytes,
            failed => return Ok(failed),
        }
    }
    let tested = OrderingTest::prepare(rank, deadlines)?.run(rank, stage, false, CONTROL_ORDERING_BUDGET)?;
    Ok(tested.map(|passed| Passed { bytes: passed.bytes + moved, ..passed }))
}
