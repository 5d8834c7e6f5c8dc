//! `check`.

use super::contract::ContractOptions;
use super::routes::Routed;
use super::{Request, Selection};
use crate::collective::Links;
use crate::error::{Error, Fault};
use crate::measure::Task;
use crate::measure::check::{Check, DIRECT_MECHANISMS};
use crate::model::{Measurement, Mechanism, Packet, Route, Settings, Test};
use crate::supervise::{Case, RankSlot};
use crate::topology;
use clap::Args;

/// Every mechanism between every ordered pair.
#[derive(Args, Clone, Debug, Default)]
pub struct CheckOptions {
    #[command(flatten)]
    pub library: ContractOptions,
}

impl Request for CheckOptions {
    fn cases(&self, selection: &Selection) -> Result<Vec<Case>, Error> {
        if self.library.ccl {
            return self.library.cases(selection);
        }
        let mut pairs = selection.pairs.clone();
        // A lone GPU is paired with a core in one direction only.
        let reversed = selection.pairs.iter().map(|[from, to]| [to.clone(), from.clone()]);
        pairs.extend(reversed.filter(|pair| pair[0].device != pair[1].device && !selection.pairs.contains(pair)));
        Ok(pairs.iter().flat_map(|pair| cases_of(selection, pair)).collect())
    }
}

/// With a CPU core at one end, the direct way is through host memory already and needs no control.
fn cases_of(selection: &Selection, pair: &[RankSlot; 2]) -> Vec<Case> {
    if pair.iter().any(|slot| !slot.device.is_gpu()) {
        return vec![direct(selection, selection.route(pair))];
    }
    let same_gpu = pair[0].device.is(&pair[1].device);
    let is_exclusive = topology::is_exclusive(&selection.machine.findings, pair[0].device.label());
    let refusal = (same_gpu && is_exclusive && !pair[0].device.abilities.processes_overlap)
        .then(|| Fault::unsupported("the GPU's compute mode admits only one process"));
    let by = |route| selection.route_by(pair, Some(route)).refusing(refusal.clone());
    match selection.route {
        Some(Route::Host) => vec![control(selection, by(Route::Host))],
        Some(forced) => vec![direct(selection, by(forced))],
        None => {
            let mapped = if same_gpu { Route::Local } else { Route::Peer };
            vec![direct(selection, by(mapped)), control(selection, by(Route::Host))]
        }
    }
}

/// A way that is known beforehand not to exist is no gap in the verdict, unless `--route` asked for it.
fn row(selection: &Selection, pair: &Routed, mechanism: Mechanism, packet: Option<Packet>) -> Measurement {
    let row = pair.row(Test::Check, None, Settings { mechanism: Some(mechanism), packet, ..Default::default() });
    Measurement { optional: pair.refusal.is_some() && selection.route.is_none(), ..row }
}

fn direct(selection: &Selection, pair: Routed) -> Case {
    let in_packets = pair.links == Links::Unordered;
    let packet = |mechanism| (mechanism == Mechanism::Ordering && in_packets).then_some(Packet::Ll8);
    let rows = DIRECT_MECHANISMS.map(|mechanism| row(selection, &pair, mechanism, packet(mechanism)));
    pair.case(Task::Check(Check::Direct { route: pair.route, in_packets }), rows.into())
}

fn control(selection: &Selection, pair: Routed) -> Case {
    pair.case(Task::Check(Check::ThroughHost), vec![row(selection, &pair, Mechanism::HostRoute, None)])
}
