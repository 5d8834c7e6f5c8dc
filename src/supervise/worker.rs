//! A worker process: it opens one device, and runs its ranks of each case that it is sent.

use super::Case;
use crate::backend;
use crate::child::Parent;
use crate::error::{Fault, Outcome};
use crate::group::{Folders, Group};
use crate::machine::cores;
use crate::measure::Rows;
use crate::rank::{OpenDevice, Place, Rank, SET_UP_TIMEOUTS};
use crate::record::{FlagMemory, Measurement};
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub case: Case,
    pub number: u64,
    /// The ranks that this process runs, each in a thread.
    pub ranks: Vec<usize>,
    pub folders: Folders,
    pub timeout: Duration,
    pub flag_memory: Option<FlagMemory>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Event {
    Trying(String),
    /// The rank may now be silent for this long.
    Alive(Duration),
    Row(usize, Box<Measurement>),
    Done {
        fault: Option<Fault>,
        reusable: bool,
    },
}

pub fn serve(parent: Parent) {
    // One rank's panic must not leave its fellow threads waiting.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::exit(101);
    }));
    let (parent, device) = (Arc::new(parent), OnceLock::new());
    for order in parent.messages::<Order>() {
        cores::settle_near(&order.case.seats[order.ranks[0]].device);
        std::thread::scope(|scope| {
            for &rank in &order.ranks {
                let (order, parent, device) = (&order, &parent, &device);
                scope.spawn(move || {
                    let (outcome, reusable) = run(order, rank, parent, device);
                    parent.send(&(rank, Event::Done { fault: outcome.err(), reusable }));
                });
            }
        });
    }
}

/// Also tells whether this process can take another case.
fn run(order: &Order, index: usize, parent: &Arc<Parent>, device: &OnceLock<Outcome<OpenDevice>>) -> (Outcome, bool) {
    let (case, listener) = (&order.case, parent.clone());
    let pulse = Box::new(move |patience| {
        listener.send(&(index, Event::Alive(patience)));
        Ok(())
    });
    let patience = order.timeout * SET_UP_TIMEOUTS;
    let group = match Group::new(order.folders.of_case(order.number), index, case.names(), patience, pulse) {
        Ok(group) => group,
        Err(fault) => return (Err(fault), true),
    };
    let devices: Vec<_> = case.seats.iter().map(|seat| seat.device.clone()).collect();
    let place = Place {
        group: &group,
        devices: &devices,
        memory_folder: &order.folders.memory,
        timeout: order.timeout,
        announce: &|attempt| parent.send(&(index, Event::Trying(attempt.into()))),
        attempt: &RefCell::default(),
    };
    place.step("open its device");
    let device = device.get_or_init(|| backend::open(devices[index].id, order.flag_memory).map(OpenDevice::new));
    let rank = match device.as_ref().map_err(Clone::clone).and_then(|device| Rank::open(device, place)) {
        Ok(rank) => rank,
        Err(fault) => {
            let fault = place.give_up(fault);
            place.leave_empty_handed();
            return (Err(fault), true);
        }
    };
    let delivered = Cell::new(0);
    let deliver = |row| parent.send(&(index, Event::Row(delivered.replace(delivered.get() + 1), Box::new(row))));
    let outcome = rank.get_ready().and_then(|()| case.task.run(&rank, &mut Rows::new(&case.rows, &deliver)));
    let outcome = outcome.map_err(|fault| place.give_up(fault));
    let reusable = rank.close(outcome.is_ok());
    (outcome, reusable)
}
