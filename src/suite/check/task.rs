//! Whether data from rank 0 arrives intact at rank 1, by each mechanism in turn.
//!
//! Wrong or missing data fails one row, and the next mechanism is still tried. Only a fault that leaves the ranks
//! unable to go on, such as a stuck device, ends the case.

use super::ordering::OrderingTest;
use super::transfer::{self, Mover};
use crate::backend::{Address, Purpose};
use crate::error::{Fault, Outcome};
use crate::model::{CaseKey, CheckSpec, Figures, KeyTemplate, Mechanism, Packet, Route, Row, Sharing, Spec};
use crate::rank::{Rank, Rows};
use crate::suite::Measure;
use crate::units::{KIB, MIB};
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub const SENDER: usize = 0;
pub const RECEIVER: usize = 1;

/// The rows of `Check::Direct`, in the order in which they run: a read from a dead link is likelier to hang.
fn direct_mechanisms(sharing: Sharing) -> [Mechanism; 5] {
    use Mechanism::*;
    [Mechanism::opening(sharing), CopyEngine, KernelWrite, KernelRead, Ordering]
}

const BYTES_PER_MULTIPROCESSOR: u64 = 128 * KIB;
const MOST_DEVICE_BYTES: u64 = 16 * MIB;
/// Pinning is slow, and shared host memory can be scarce.
const MOST_HOST_BYTES: u64 = MIB;
const ORDERING_BUDGET: Duration = Duration::from_millis(40);
const BRIEF_ORDERING_BUDGET: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Check {
    /// One rank touches the other's memory. `in_packets` is for links that promise no order outside a packet.
    Direct { route: Route, in_packets: bool },
    /// The same in one row, for a second way of sharing memory on a link that `Direct` has checked.
    SecondSharing { route: Route, in_packets: bool },
    /// The control: the data passes through host memory, as a library's does without peer access.
    ThroughHost,
}

/// How one mechanism did, where the ranks can go on either way.
pub type Trial = Result<Passed, Fault>;

pub struct Passed {
    pub bytes: u64,
    pub note: Option<String>,
}

/// Deadlines well short of `--timeout`, since a machine can have dozens of dead pairs and these steps are small.
#[derive(Clone, Copy)]
pub struct Deadlines {
    pub set_up: Duration,
    pub opening: Duration,
    transfer: Duration,
}

impl Deadlines {
    pub fn within(timeout: Duration) -> Self {
        let share = |divisor| (timeout / divisor).max(timeout.min(Duration::from_secs(1)));
        Self { set_up: timeout, opening: share(5), transfer: share(10) }
    }
}

impl Check {
    fn key(self, template: &KeyTemplate, mechanism: Mechanism) -> CaseKey {
        let in_packets = mechanism == Mechanism::Ordering && matches!(self, Self::Direct { in_packets: true, .. });
        template
            .key(Spec::Check(CheckSpec { mechanism: Some(mechanism), packet: in_packets.then_some(Packet::Ll8) }), None)
    }
}

impl Measure for Check {
    fn keys(&self, template: &KeyTemplate) -> Vec<CaseKey> {
        match self {
            Self::Direct { .. } => {
                direct_mechanisms(template.sharing).map(|mechanism| self.key(template, mechanism)).into()
            }
            Self::SecondSharing { .. } => vec![self.key(template, Mechanism::opening(template.sharing))],
            Self::ThroughHost => vec![self.key(template, Mechanism::HostRoute)],
        }
    }

    fn run(&self, rank: &Rank, rows: &Rows) -> Outcome {
        let deadlines = Deadlines::within(rank.group.timeout());
        let deliver = |mechanism, trial: Trial| {
            let figures = trial.as_ref().map(|_| Figures { verified: true, ..Figures::default() });
            let mut row = Row::new(self.key(rows.template, mechanism), figures.map_err(Clone::clone));
            if let Ok(Passed { bytes, note }) = trial {
                row.details.bytes_verified = Some(bytes);
                row.details.note = note;
            }
            rows.deliver(row);
        };
        let sharing = rows.template.sharing;
        match *self {
            Self::Direct { route, in_packets } => {
                let mut mechanisms = direct_mechanisms(sharing).into_iter();
                let next = |trial| deliver(mechanisms.next().expect("one for each trial"), trial);
                direct(rank, route, in_packets, deadlines, ORDERING_BUDGET, next)
            }
            Self::SecondSharing { route, in_packets } => {
                let mut trials = Vec::new();
                let ended =
                    direct(rank, route, in_packets, deadlines, BRIEF_ORDERING_BUDGET, |trial| trials.push(trial));
                let bytes: Outcome<u64> = trials.into_iter().map(|trial| Ok(trial?.bytes)).sum();
                ended?;
                deliver(Mechanism::opening(sharing), bytes.map(|bytes| Passed { bytes, note: None }));
                Ok(())
            }
            Self::ThroughHost => through_host(rank, deadlines).map(|trial| deliver(Mechanism::HostRoute, trial)),
        }
    }

    /// Threads would not test IPC.
    fn needs_processes(&self) -> bool {
        true
    }

    fn probes_path(&self) -> bool {
        !matches!(self, Self::SecondSharing { .. })
    }
}

/// Enough for every multiprocessor to take part, as far as the memory allows.
pub fn buffer_bytes(rank: &Rank, route: Route) -> Outcome<u64> {
    let wanted = u64::from(fewest_multiprocessors(rank).max(2)) * BYTES_PER_MULTIPROCESSOR;
    let most = if route == Route::Host { MOST_HOST_BYTES } else { MOST_DEVICE_BYTES };
    let room = rank.room(Purpose::Private)? / 4 / BYTES_PER_MULTIPROCESSOR * BYTES_PER_MULTIPROCESSOR;
    Ok(wanted.min(most).min(room).max(BYTES_PER_MULTIPROCESSOR))
}

/// Such as "writes from cuda:0 to cuda:1".
pub fn traffic(rank: &Rank, noun: &str) -> String {
    format!("{noun} from {} to {}", rank.devices[SENDER].endpoint(), rank.devices[RECEIVER].endpoint())
}

pub fn fewest_multiprocessors(rank: &Rank) -> u32 {
    rank.devices.iter().map(|device| device.abilities.multiprocessors).min().unwrap_or(1)
}

/// Memory of `owner`, as this rank sees it. Only the other rank opens it, so that a failure has a direction.
pub fn offer(rank: &Rank, owner: usize, bytes: u64, route: Route, deadlines: Deadlines) -> Outcome<Address> {
    rank.group.set_timeout(if route == Route::Host { deadlines.set_up } else { deadlines.opening })?;
    let addresses = rank.share(if rank.index() == owner { bytes } else { 0 }, route)?;
    rank.group.set_timeout(deadlines.transfer)?;
    Ok(addresses[owner])
}

/// Gives `deliver` the trial of each of the direct mechanisms, in their order.
fn direct(
    rank: &Rank,
    route: Route,
    in_packets: bool,
    deadlines: Deadlines,
    ordering_budget: Duration,
    mut deliver: impl FnMut(Trial),
) -> Outcome {
    let bytes = buffer_bytes(rank, route)?;
    let own = rank.allocate(bytes, Purpose::Private)?;

    let inbox = offer(rank, RECEIVER, bytes, route, deadlines)?;
    let note = format!("{} opened the memory of {}", rank.group.name(SENDER), rank.group.name(RECEIVER));
    deliver(Ok(Passed { bytes: 0, note: Some(note) }));
    deliver(transfer::push(rank, Mover::Engine, own, inbox, bytes)?);
    deliver(transfer::push(rank, Mover::Kernel, own, inbox, bytes)?);
    let outbox = offer(rank, SENDER, bytes, route, deadlines)?;
    deliver(transfer::pull(rank, outbox, own, bytes)?);
    deliver(OrderingTest::prepare(rank, deadlines)?.run(rank, inbox, in_packets, ordering_budget)?);
    Ok(())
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
    let tested = OrderingTest::prepare(rank, deadlines)?.run(rank, stage, false, BRIEF_ORDERING_BUDGET)?;
    Ok(tested.map(|passed| Passed { bytes: passed.bytes + moved, ..passed }))
}
