//! `sweep --plan`. The plan decides the collective, the reduction, the placement and the number of ranks.

use super::{SweepOptions, SweepTask};
use crate::collective::Method;
use crate::collective::plan::{self, PlanRun};
use crate::error::Error;
use crate::model::{Algo, Dtype, Packet, Reduce};
use crate::plan::{MAX_FILE_BYTES, Plan};
use crate::select::{Routed, Selection};
use crate::suite::options::{Sizes, check_case_count, or_default};
use crate::suite::{Case, Task};
use crate::text;
use clap::Args;
use itertools::{Itertools, iproduct};
use std::path::{Path, PathBuf};

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Execution plans")]
pub struct PlanOptions {
    /// Run an MSCCL++ JSON plan, which sets the collective and the number of ranks; repeat it, or add --algo, to put
    /// others beside it
    #[arg(long, value_name = "FILE", num_args = 1..)]
    pub plan: Vec<PathBuf>,

    /// For a plan that uses packets: ll8, ll16 or both [default: ll16]
    #[arg(long, requires = "plan", value_delimiter = ',', hide_possible_values = true)]
    pub packet: Vec<Packet>,
}

/// A plan that has passed validation.
struct PlanFile<'a> {
    path: &'a Path,
    /// What its rows call it.
    name: String,
    text: String,
    plan: Plan,
}

impl SweepOptions {
    /// The plans' cases, and then those of any `--algo`, on the same ranks and with the same settings.
    pub(super) fn plan_cases(&self, selection: &Selection) -> Result<Vec<Case>, Error> {
        let files = PlanFile::read_all(&self.plans.plan)?;
        let mut cases = Vec::new();
        // Plans for the same collective share the rows beside them, at all of their sizes.
        let mut beside: Vec<(Selection, SweepOptions)> = Vec::new();
        for file in &files {
            let selection = selection.with_rank_count(file.plan.rank_count()).map_err(|error| file.refuse(error))?;
            let options = file.complete(self, &selection)?;
            cases.extend(file.cases(&options, &selection)?);
            check_case_count(&[cases.iter().map(|case| case.keys().len()).sum()])?;
            let collective = |ranks: &Selection, of: &Self| (ranks.ranks.len(), of.op[0], of.reduce[0], of.in_place);
            match beside.iter_mut().find(|(ranks, other)| collective(ranks, other) == collective(&selection, &options))
            {
                Some((_, other)) => {
                    let sizes = other.sizes(&selection)?.into_iter().merge(options.sizes(&selection)?);
                    other.sizes = Some(Sizes(sizes.dedup().collect()));
                }
                None => beside.push((selection, options)),
            }
        }
        for (selection, options) in &beside {
            cases.extend(options.cases_by(selection, |routed, algo, shapes| match algo {
                Algo::Plan => Vec::new(),
                _ => options.cases_of(routed, selection.spans_nodes, algo, &shapes),
            })?);
        }
        Ok(cases)
    }
}

impl<'a> PlanFile<'a> {
    fn read(path: &'a Path) -> Result<Self, Error> {
        let text = text::read(path, MAX_FILE_BYTES).map_err(Error::Usage)?;
        let plan = Plan::parse(&text).map_err(|error| Error::Usage(format!("{}: {error}", text::name(path))))?;
        Ok(Self { path, name: plan.name.clone(), text, plan })
    }

    /// Plans that have the same name go by their paths.
    fn read_all(paths: &'a [PathBuf]) -> Result<Vec<Self>, Error> {
        let mut files: Vec<_> = paths.iter().unique().map(|path| Self::read(path)).try_collect()?;
        let shared = files.iter().map(|file| file.name.clone()).duplicates().collect_vec();
        for file in files.iter_mut().filter(|file| shared.contains(&file.name)) {
            file.name = text::name(file.path).replace(char::is_control, " ");
        }
        Ok(files)
    }

    /// `options` are complete.
    fn cases(&self, options: &SweepOptions, selection: &Selection) -> Result<Vec<Case>, Error> {
        let packets = self.packets(&options.plans)?;
        // Packets change only which sizes are skipped, and the smaller skip the fewest.
        for geometry in options.sizes(selection)?.into_iter().filter_map(|size| self.plan.at(size, Packet::Ll8).ok()) {
            geometry.check_progress().map_err(|error| self.refuse(error))?;
        }
        let devices: Vec<_> = selection.ranks.iter().map(|slot| slot.device.clone()).collect();
        plan::check_residency(&self.plan, &devices).map_err(|error| self.refuse(error))?;
        options.cases_by(selection, |routed, algo, mut shapes| {
            if algo != Algo::Plan {
                return Vec::new();
            }
            let distance = self.plan.distance();
            shapes.iter_mut().for_each(|shape| shape.distance = distance);
            let by_switch = self.by_multicast(selection, routed, shapes[0].dtype);
            let routed = by_switch.as_ref().unwrap_or(routed);
            let cases = iproduct!(options.cases_of(routed, selection.spans_nodes, algo, &shapes), &packets);
            cases.map(|(case, &packet)| self.fill_in(case, routed, packet, by_switch.is_some())).collect()
        })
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
    fn fill_in(&self, mut case: Case, routed: &Routed, packet: Packet, multicast: bool) -> Case {
        let devices: Vec<_> = routed.slots.iter().map(|slot| slot.device.clone()).collect();
        let Task::Sweep(SweepTask { spec, sweep }) = &mut case.task else { unreachable!("a sweep's case") };
        let route = routed.route;
        sweep.method = Method::Plan(PlanRun { text: self.text.clone(), packet, route, multicast });
        case.refusal = case.refusal.or(plan::obstacle(&self.plan, route, routed.links, sweep.memory, &devices));
        spec.plan = Some(self.name.clone());
        spec.emulated = self.plan.has_switches() && !multicast;
        spec.packet = self.plan.packets.then_some(packet);
        case
    }
}
