//! Whether an NVSwitch sums and broadcasts correctly: an allreduce by multicast among all GPUs, small and then large.

use super::task::buffer_bytes;
use crate::collective::{Choice, Links, MAX_RANKS, Method, Shape, Sweep};
use crate::error::Outcome;
use crate::model::{Algo, CaseKey, CheckSpec, Figures, KeyTemplate, Launch, Mechanism, Memory, Op, Route, Row, Spec};
use crate::rank::{Rank, Rows};
use crate::select::Selection;
use crate::suite::{Case, Measure, Task};
use crate::units::KIB;
use serde::{Deserialize, Serialize};
use std::cell::RefCell;

/// A broken path is touched only this much.
const FIRST_BYTES: u64 = 4 * KIB;
const SPEC: Spec = Spec::Check(CheckSpec { mechanism: Some(Mechanism::Multicast), packet: None });

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct MulticastCheck;

/// For the GPUs of each node or NVLink domain, if they have multicast. More than our kernels take go in equal groups.
pub fn cases(selection: &Selection) -> Vec<Case> {
    let domains = selection.domains(&selection.devices());
    let groups = domains.iter().flat_map(|gpus| gpus.chunks(gpus.len().div_ceil(gpus.len().div_ceil(MAX_RANKS))));
    let routed = groups.filter(|group| group.len() > 1).map(|group| selection.for_multicast(&selection.route(group)));
    let case = |routed| Case { optional: true, ..Case::new(&routed, Task::MulticastCheck(MulticastCheck)) };
    routed.filter(|routed| routed.refusal.is_none()).map(case).collect()
}

impl Measure for MulticastCheck {
    fn keys(&self, template: &KeyTemplate) -> Vec<CaseKey> {
        vec![template.key(SPEC, None)]
    }

    fn run(&self, rank: &Rank, rows: &Rows) -> Outcome {
        let shape = |size| Shape::plain(Op::Allreduce, rank.count(), size);
        let choice =
            Choice { algo: Algo::Multicast, route: Route::Peer, links: Links::Fabric, ring: None, blocks: None };
        let sweep = Sweep {
            shapes: [FIRST_BYTES, buffer_bytes(rank, Route::Peer)?].map(shape).into(),
            method: Method::Own(choice),
            memory: Memory::Device,
            launch: Launch::Stream,
            batch: Some(1),
            samples: Some(1),
            warm_up: 0,
            spans_nodes: false,
            per_rank: None,
            trace: None,
        };
        let sizes = RefCell::new(Vec::new());
        sweep.run(rank, &SPEC, &Rows::new(rows.template, &|row| sizes.borrow_mut().push(row)))?;
        let bytes_of = |row: Row| row.result.map(|_| row.details.bytes_verified.unwrap_or(0));
        let bytes = sizes.take().into_iter().map(bytes_of).sum::<Outcome<u64>>()?;
        let mut row = Row::new(rows.template.key(SPEC, None), Ok(Figures { verified: true, ..Figures::default() }));
        row.details.bytes_verified = Some(bytes);
        rows.deliver(row);
        Ok(())
    }

    /// The fault may be the switch's or the fabric manager's.
    fn judges_path(&self) -> bool {
        false
    }

    fn is_unrequested_multicast(&self) -> bool {
        true
    }
}
