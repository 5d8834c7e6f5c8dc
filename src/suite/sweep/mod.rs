//! `sweep`: the cases that its flags make. The ranks run them in `crate::collective`.

mod flags;
mod multicast;
mod plan;
mod task;
mod trace;

pub use task::SweepTask;

use super::options::{SampleOptions, Sizes, check_case_count, or_default};
use super::{Case, Request, Task, TestCommand};
use crate::collective::{Choice, MAX_RANKS, Method, Shape, Sweep};
use crate::error::{Error, Fault};
use crate::model::{Algo, CollectiveSpec, Dtype, Launch, Memory, Op, Reduce, Route};
use crate::select::{RankSlot, Routed, Selection, span_nodes};
use crate::units::{self, GIB, KIB, MIB};
use flags::{RangeOptions, SweepOptions};
use itertools::{Itertools, iproduct};
use std::path::PathBuf;

pub const COMMAND: TestCommand = TestCommand {
    takes_subsets: true,
    ..TestCommand::new::<SweepOptions>(
        "sweep",
        "Time and bandwidth of allreduce, or another collective, at each size\n\n\
         As in nccl-tests, algbw is the size over the time, and busbw scales that to what each link carries.",
        &[
            "p2pbench sweep --sizes 1K..1G --algo auto,ccl",
            "p2pbench sweep -b 8 -e 128M -f 2 -g 8 --format nccl-tests",
            "p2pbench sweep --plan allreduce.json --sizes 1M --algo ccl",
            "srun -N 2 --ntasks-per-node 8 p2pbench sweep --join",
        ],
    )
};

impl SweepOptions {
    fn sizes(&self, selection: &Selection) -> Result<Vec<u64>, Error> {
        if let Some(Sizes(sizes)) = &self.sizes {
            return Ok(sizes.clone());
        }
        let RangeOptions { first, last, factor } = self.range;
        let usual_last = if selection.ranks.iter().all(|slot| slot.device.is_gpu()) { GIB } else { 16 * MIB };
        let last = last.unwrap_or(usual_last.max(first.unwrap_or(0)));
        let sizes = units::size_range(first.unwrap_or(KIB.min(last)), last, factor.unwrap_or(2));
        sizes.map_err(|problem| Error::Usage(format!("-b, -e and -f: {problem}")))
    }

    /// `auto` is the library wherever our kernels cannot run.
    fn algos(&self, selection: &Selection, shape: &Shape) -> Vec<Algo> {
        let ranks = &selection.ranks;
        let is_out_of_reach = selection.spans_nodes && (ranks.len() > MAX_RANKS || selection.domains(ranks).len() > 1);
        let needs_library = is_out_of_reach || shape.beyond_own_kernels().is_some();
        let resolve = |algo| if algo == Algo::Auto && needs_library { Algo::Ccl } else { algo };
        or_default(&self.algo, Algo::Auto).into_iter().map(resolve).unique().collect()
    }

    /// Refuses flags that do not suit the algorithms which will run.
    fn check_algos(&self, selection: &Selection, algos: &[Algo]) -> Result<(), Error> {
        let ranks = selection.ranks.len();
        let problem = if self.register.is_some() && !algos.contains(&Algo::Ccl) {
            "--register goes with --algo ccl".into()
        } else if algos.contains(&Algo::Plan) && self.plans.plan.is_empty() {
            "--algo plan is not an algorithm; name a plan with --plan".into()
        } else if ranks > MAX_RANKS && !selection.spans_nodes && algos != [Algo::Ccl] {
            format!("our kernels take up to {MAX_RANKS} ranks, not {ranks}; use --algo ccl, or fewer --ranks")
        } else if selection.route.is_some() && algos == [Algo::Ccl] {
            "--route is for our kernels; the library picks its own".into()
        } else {
            return Ok(());
        };
        Err(Error::Usage(problem))
    }

    /// Each combination of the lists that describe the operation, still without a size.
    fn shapes(&self, ranks: usize) -> Result<Vec<Shape>, Error> {
        let ops = or_default(&self.op, Op::Allreduce);
        let dtypes = or_default(&self.dtype, Dtype::F32);
        let reduces = or_default(&self.reduce, Reduce::Sum);
        let roots = or_default(&self.root, 0);
        check_case_count(&[ops.len(), dtypes.len(), reduces.len(), roots.len()])?;
        if let Some(root) = roots.iter().find(|&&root| root >= ranks && ranks > 0) {
            return Err(Error::Usage(format!("--root {root} is not among the {ranks} ranks, which count from 0")));
        }
        let shape = |(op, dtype, reduce, root): (Op, _, _, _)| Shape {
            op,
            dtype,
            reduce: if op.reduces() { reduce } else { Reduce::Sum },
            root: if op.has_root() { root } else { 0 },
            distance: 1,
            in_place: self.in_place,
            ranks,
            size: 0,
        };
        Ok(iproduct!(ops, dtypes, reduces, roots).map(shape).unique_by(|shape| CollectiveSpec::from(shape)).collect())
    }

    /// One for each `--launch` and, for our algorithms, each `--blocks`.
    fn cases_of(&self, ranks: &Routed, spans_nodes: bool, algo: Algo, shapes: &[Shape]) -> Vec<Case> {
        let limits = self.blocks.iter().filter(|_| !matches!(algo, Algo::Ccl | Algo::Plan)).map(|&limit| Some(limit));
        let ways = iproduct!(or_default(&self.launch, Launch::Graph), or_default(&limits.collect_vec(), None));
        ways.map(|(launch, blocks)| self.case(ranks, spans_nodes, algo, shapes.into(), launch, blocks)).collect()
    }

    fn case(
        &self,
        ranks: &Routed,
        spans_nodes: bool,
        algo: Algo,
        shapes: Vec<Shape>,
        launch: Launch,
        blocks: Option<u32>,
    ) -> Case {
        let memory = self.memory.unwrap_or(Memory::Device);
        let lack = shapes[0]
            .beyond_own_kernels()
            .map(|what| Fault::unsupported(format!("p2pbench's own kernels have no {what}; use --algo ccl")));
        let register = self.register.filter(|_| algo == Algo::Ccl);
        let spec = CollectiveSpec {
            algo: Some(algo),
            memory: Some(memory),
            launch: Some(launch),
            // A single limit is not part of the case, so that runs with different limits can be compared.
            max_blocks: blocks.filter(|_| !self.blocks.iter().all_equal()),
            register,
            ..CollectiveSpec::from(&shapes[0])
        };

        let method = match algo {
            Algo::Ccl => Method::Library { register },
            _ => Method::Own(Choice { algo, route: ranks.route, links: ranks.links, ring: ranks.ring.clone(), blocks }),
        };
        let sweep = Sweep {
            shapes,
            method,
            memory,
            launch,
            batch: self.batch,
            samples: self.sampling.samples,
            warm_up: self.warm_up.unwrap_or(1),
            spans_nodes: spans_nodes && algo == Algo::Ccl,
            per_rank: self.per_rank.clone(),
            trace: None,
        };
        let task = Task::Sweep(SweepTask { spec, sweep });
        if algo == Algo::Ccl { Case::by_library(ranks, task) } else { Case::new(&ranks.clone().refusing(lack), task) }
    }

    /// Calls `cases` for each combination of the options that are lists.
    fn cases_by(
        &self,
        selection: &Selection,
        cases: impl Fn(&Routed, Algo, Vec<Shape>) -> Vec<Case>,
    ) -> Result<Vec<Case>, Error> {
        let sizes = self.sizes(selection)?;
        let with_algos = |shape: Shape| self.algos(selection, &shape).into_iter().map(move |algo| (shape, algo));
        let runs = self.shapes(selection.ranks.len())?.into_iter().flat_map(with_algos).collect_vec();
        self.check_algos(selection, &runs.iter().map(|&(_, algo)| algo).unique().collect_vec())?;
        check_case_count(&[sizes.len(), runs.len(), self.launch.len().max(1), self.blocks.len().max(1)])?;
        if let Some((size, dtype)) = iproduct!(&sizes, runs.iter().map(|(shape, _)| shape.dtype))
            .find(|(size, dtype)| !size.is_multiple_of(dtype.bytes()))
        {
            return Err(Error::Usage(format!("--sizes: {size} B is not a whole number of {dtype} elements")));
        }
        if selection.ranks.is_empty() {
            return Ok(Vec::new());
        }
        let too_many = || Fault::unsupported(format!("our kernels take up to {MAX_RANKS} ranks; use --algo ccl"));
        let routed = selection.route(&selection.ranks).refusing((selection.ranks.len() > MAX_RANKS).then(too_many));
        let case = |(shape, algo): (Shape, Algo)| {
            let shapes = sizes.iter().map(|&size| Shape { size, ..shape }.fitted());
            let routed = match algo {
                Algo::Multicast => selection.for_multicast(&routed),
                _ => selection.with_ring(&routed, algo, shape.op),
            };
            let cases = cases(&routed, algo, shapes.dedup_by(|one, next| one.size == next.size).collect());
            cases.into_iter().map(move |case| multicast::with_candidate(selection, &routed, case))
        };
        Ok(runs.into_iter().flat_map(case).collect())
    }
}

/// One allreduce through NCCL or RCCL, among ranks that may be on any nodes.
pub fn library_allreduce(slots: &[RankSlot], size: u64, samples: Option<u64>) -> Case {
    let options = SweepOptions { sampling: SampleOptions { samples }, ..SweepOptions::default() };
    let shape = Shape::plain(Op::Allreduce, slots.len(), size).fitted();
    options.case(&Routed::apart(slots, Route::Peer), span_nodes(slots), Algo::Ccl, vec![shape], Launch::Graph, None)
}

impl Request for SweepOptions {
    fn covers_pairs(&self) -> bool {
        false
    }

    fn cases(&self, selection: &Selection) -> Result<Vec<Case>, Error> {
        let mut cases = if self.plans.plan.is_empty() {
            self.cases_by(selection, |routed, algo, shapes| {
                self.cases_of(routed, selection.spans_nodes, algo, &shapes)
            })?
        } else {
            self.plan_cases(selection)?
        };
        if let Some(path) = &self.trace {
            trace::assign(&mut cases, path)?;
        }
        Ok(cases)
    }

    fn inputs(&self) -> &[PathBuf] {
        &self.plans.plan
    }

    /// By the library unless something else is named, and also in place, for the second half of the columns.
    fn nccl_tests_cases(&self, selection: &Selection) -> Result<Vec<Case>, Error> {
        if !self.plans.plan.is_empty() {
            return self.cases(selection);
        }
        let options = Self { algo: or_default(&self.algo, Algo::Ccl), ..self.clone() };
        let mut cases = options.cases(selection)?;
        if !self.in_place {
            let in_place = Self { in_place: true, per_rank: None, trace: None, ..options }.cases(selection)?;
            // Not every operation has such a form.
            cases.extend(in_place.into_iter().map(|case| Case { optional: true, ..case }));
        }
        Ok(cases)
    }
}
