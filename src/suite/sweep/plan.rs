//! `sweep --plan`. The plan decides the collective, the reduction, the placement and the number of ranks.

use super::{SweepOptions, SweepTask};
use crate::collective::Method;
use crate::collective::plan::{self, PlanRun};
use crate::error::Error;
use crate::model::{Algo, Dtype, Packet, Reduce};
use crate::plan::{MAX_FILE_BYTES, Plan};
use crate::select::{Routed, Selection};
use crate::suite::options::{Sizes, or_default};
use crate::suite::{Case, Task};
use crate::text;
use clap::Args;
use itertools::Itertools;
use std::path::{Path, PathBuf};

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Execution plans")]
pub struct PlanOptions {
    /// Run an MSCCL++ JSON plan, which sets the collective and the number of ranks; --algo adds others beside it
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,

    /// For a plan that uses packets: ll8, ll16 or both [default: ll16]
    #[arg(long, requires = "plan", value_delimiter = ',', hide_possible_values = true)]
    pub packet: Vec<Packet>,

    /// Write a timeline of the plan's operations at each size, for ui.perfetto.dev
    #[arg(long, requires = "plan", value_name = "FILE")]
    pub trace: Option<PathBuf>,
}

/// A plan that has passed validation.
struct PlanFile<'a> {
    path: &'a Path,
    text: String,
    plan: Plan,
}

impl SweepOptions {
    /// The plan's cases, and then those of any `--algo`, on the same ranks and with the same settings.
    pub(super) fn plan_cases(&self, path: &Path, selection: &Selection) -> Result<Vec<Case>, Error> {
        let file = PlanFile::read(path)?;
        let selection = selection.with_rank_count(file.plan.rank_count()).map_err(|error| file.refuse(error))?;
        let options = file.complete(self, &selection)?;
        let packets = file.packets(&self.plans)?;
        let sizes = options.sizes(&selection)?;
        // Packets change only which sizes are skipped, and the smaller skip the fewest.
        for geometry in sizes.iter().filter_map(|&size| file.plan.at(size, Packet::Ll8).ok()) {
            geometry.check_progress().map_err(|error| file.refuse(error))?;
        }
        let devices: Vec<_> = selection.ranks.iter().map(|slot| slot.device.clone()).collect();
        plan::check_residency(&file.plan, &devices).map_err(|error| file.refuse(error))?;

        let cases = options.cases_by(&selection, |routed, algo, shapes| match algo {
            Algo::Plan => {
                let by_switch = file.by_multicast(&selection, routed, shapes[0].dtype);
                let routed = by_switch.as_ref().unwrap_or(routed);
                let case = options.case(routed, selection.spans_nodes, algo, shapes);
                packets
                    .iter()
                    .map(|&packet| file.fill_in(case.clone(), routed, packet, by_switch.is_some(), &self.plans))
                    .collect()
            }
            _ => vec![options.case(routed, selection.spans_nodes, algo, shapes)],
        })?;
        if let Some(trace) = &self.plans.trace {
            file.check_trace(trace, options.dtype.len().max(1) * packets.len())?;
        }
        Ok(cases)
    }
}

impl<'a> PlanFile<'a> {
    fn read(path: &'a Path) -> Result<Self, Error> {
        let text = text::read(path, MAX_FILE_BYTES).map_err(Error::Usage)?;
        let plan = Plan::parse(&text).map_err(|error| Error::Usage(format!("{}: {error}", text::name(path))))?;
        Ok(Self { path, text, plan })
    }

    fn refuse(&self, problem: String) -> Error {
        Error::Usage(format!("{}: {problem}", text::name(self.path)))
    }

    /// The options with what the plan decides filled in.
    fn complete(&self, options: &SweepOptions, selection: &Selection) -> Result<SweepOptions, Error> {
        let plan = &self.plan;
        let reduce = plan.reduce.unwrap_or(Reduce::Sum);
        if let Some(op) = options.op.iter().find(|&&op| op != plan.op) {
            return Err(self.refuse(format!("the plan is for {}, not --op {op}", plan.op)));
        }
        if let Some(other) = options.reduce.iter().find(|&&other| plan.op.reduces() && other != reduce) {
            return Err(self.refuse(format!("the plan's reduce_op is {reduce}, not --reduce {other}")));
        }
        if options.in_place && !plan.in_place {
            return Err(self.refuse("the plan works out of place, not --in-place".into()));
        }
        let are_named = options.sizes.is_some() || options.range.first.or(options.range.last).is_some();
        let sizes = options.sizes(selection)?;
        let sizes = Sizes(if are_named { sizes } else { plan.sizes_near(&sizes) });
        Ok(SweepOptions {
            sizes: Some(sizes),
            op: vec![plan.op],
            algo: [Algo::Plan].into_iter().chain(options.algo.iter().copied()).unique().collect(),
            reduce: vec![reduce],
            in_place: plan.in_place,
            ..options.clone()
        })
    }

    fn packets(&self, options: &PlanOptions) -> Result<Vec<Packet>, Error> {
        if options.packet.contains(&Packet::None) {
            return Err(Error::Usage("--packet is ll8 or ll16; whether a plan uses packets is up to the plan".into()));
        }
        Ok(or_default(if self.plan.packets { &options.packet } else { &[] }, Packet::Ll16))
    }

    /// The ranks as multicast needs them, if the plan has switch channels and they need not be emulated.
    fn by_multicast(&self, selection: &Selection, routed: &Routed, dtype: Dtype) -> Option<Routed> {
        let is_wanted = self.plan.has_switches() && self.plan.suits_multicast(dtype);
        is_wanted.then(|| selection.for_multicast(routed)).filter(|routed| routed.refusal.is_none())
    }

    /// Makes a sweep's case run the plan.
    fn fill_in(&self, mut case: Case, routed: &Routed, packet: Packet, multicast: bool, options: &PlanOptions) -> Case {
        let devices: Vec<_> = routed.slots.iter().map(|slot| slot.device.clone()).collect();
        let Task::Sweep(SweepTask { spec, sweep }) = &mut case.task else { unreachable!("a sweep's case") };
        let route = routed.route;
        let trace = options.trace.clone();
        sweep.method = Method::Plan(PlanRun { text: self.text.clone(), packet, route, multicast, trace });
        case.refusal = case.refusal.or(plan::obstacle(&self.plan, route, routed.links, sweep.memory, &devices));
        spec.plan = Some(self.plan.name.clone());
        spec.emulated = self.plan.has_switches() && !multicast;
        spec.packet = self.plan.packets.then_some(packet);
        case
    }

    fn check_trace(&self, trace: &Path, runs: usize) -> Result<(), Error> {
        let problem = if runs > 1 {
            "it takes one --dtype and one --packet"
        } else if trace.canonicalize().is_ok_and(|trace| self.path.canonicalize().is_ok_and(|plan| plan == trace)) {
            "it would overwrite the plan"
        } else {
            return Ok(());
        };
        Err(Error::Usage(format!("--trace: {problem}")))
    }
}
