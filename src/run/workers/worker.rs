//! A worker process: it opens one device, and runs its ranks of each case that it is sent.

use crate::backend;
use crate::child::Parent;
use crate::error::{Fault, Outcome};
use crate::group::{Group, Workspace};
use crate::machine::cores;
use crate::model::{FlagMemory, Row};
use crate::rank::Rows;
use crate::rank::{OpenDevice, Rank, RankContext, SET_UP_TIMEOUTS};
use crate::select::span_nodes;
use crate::suite::Case;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

#[derive(Serialize, Deserialize)]
pub(super) struct Assignment {
    pub case: Case,
    pub number: u64,
    /// The ranks that this process runs, each in a thread.
    pub ranks: Vec<usize>,
    pub workspace: Workspace,
    pub timeout: Duration,
    pub flag_memory: Option<FlagMemory>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum RankEvent {
    Step(String),
    /// The rank may now be silent for this long.
    Alive(Duration),
    Row(usize, Box<Row>),
    Done {
        fault: Option<Fault>,
        reusable: bool,
    },
}

pub fn serve(parent: Parent) {
    // Exit on a panic, which would otherwise leave the other ranks in this process waiting.
    let report_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report_panic(panic);
        std::process::exit(101);
    }));
    let parent = Arc::new(parent);
    let device = OnceLock::new();
    for assignment in parent.messages::<Assignment>() {
        cores::move_near(&assignment.case.slots[assignment.ranks[0]].device);
        std::thread::scope(|scope| {
            for &rank in &assignment.ranks {
                let assignment = &assignment;
                let parent = &parent;
                let device = &device;
                // The thread's name is what the log shows of the rank.
                let name = format!("rank {rank} {}", assignment.case.slots[rank].device.endpoint());
                let thread = std::thread::Builder::new().name(name).spawn_scoped(scope, move || {
                    let (outcome, reusable) = run(assignment, rank, parent, device);
                    parent.send(&(rank, RankEvent::Done { fault: outcome.err(), reusable }));
                });
                thread.expect("a rank's thread starts");
            }
        });
    }
}

/// Runs one rank of a case. Also tells whether this process can take another case.
fn run(
    assignment: &Assignment,
    index: usize,
    parent: &Arc<Parent>,
    device: &OnceLock<Outcome<OpenDevice>>,
) -> (Outcome, bool) {
    let case = &assignment.case;
    let listener = parent.clone();
    let keep_alive = Box::new(move |timeout| {
        listener.send(&(index, RankEvent::Alive(timeout)));
        Ok(())
    });
    let set_up_timeout = assignment.timeout * SET_UP_TIMEOUTS;
    let group = match Group::new(
        assignment.workspace.store_of_case(assignment.number),
        index,
        case.names(),
        set_up_timeout,
        keep_alive,
    ) {
        Ok(group) => group,
        Err(fault) => return (Err(fault), true),
    };
    let devices: Vec<_> = case.slots.iter().map(|slot| slot.device.clone()).collect();
    let context = RankContext {
        group: &group,
        devices: &devices,
        memory_folder: &assignment.workspace.memory_dir,
        spans_nodes: span_nodes(&case.slots),
        sharing: case.template.sharing,
        timeout: assignment.timeout,
        announce: &|step| parent.send(&(index, RankEvent::Step(step.into()))),
        step: &RefCell::default(),
    };
    context.step("open its device");
    let device = device.get_or_init(|| backend::open(devices[index].id, assignment.flag_memory).map(OpenDevice::new));
    let rank = match device.as_ref().map_err(Clone::clone).and_then(|device| Rank::open(device, context)) {
        Ok(rank) => rank,
        Err(fault) => {
            let fault = context.abort(fault);
            context.close_unopened();
            return (Err(fault), true);
        }
    };
    let delivered = Cell::new(0);
    let deliver = |row| parent.send(&(index, RankEvent::Row(delivered.replace(delivered.get() + 1), Box::new(row))));
    let outcome = rank.get_ready().and_then(|()| case.task.run(&rank, &Rows::new(&case.template, &deliver)));
    let outcome = outcome.map_err(|fault| context.abort(fault));
    let reusable = rank.close(outcome.is_ok());
    (outcome, reusable)
}
