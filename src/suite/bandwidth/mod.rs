//! `bandwidth`: its flags, and the cases that they make.

mod cover;
mod lanes;
mod layout;
mod pass;
mod relay;
mod round;
mod task;

pub use task::Bandwidth;

use super::options::{SampleOptions, Sizes, check_case_count, or_default};
use super::{Case, Request, Task, TestCommand};
use crate::error::{Error, Fault};
use crate::model::{Access, Engine, Pattern, Route};
use crate::select::{RankSlot, Routed, Selection};
use crate::units::MIB;
use clap::Args;
use itertools::{Itertools, iproduct};
use round::Round;
use std::time::Duration;

pub const COMMAND: TestCommand = TestCommand::new::<BandwidthOptions>(
    "bandwidth",
    "Copy bandwidth for every pair, alone and under contention",
    &[
        "p2pbench bandwidth --pattern host,host-all",
        "p2pbench bandwidth --engine copy,kernel --access write,read --both-ways",
    ],
);

const TIME_BUDGET: Duration = Duration::from_millis(100);
const GPU_SIZE: u64 = 256 * MIB;
/// More have so many pairs that slow links would take minutes at the full size.
const FEW_GPUS: usize = 4;
const CPU_SIZE: u64 = 8 * MIB;
/// Data is verified in words of this size.
const WORD: u64 = 4;

#[derive(Args, Clone, Debug, Default)]
pub struct BandwidthOptions {
    /// The size of each copy, such as 512M or 4K..1Gx4 (in steps of 4x)
    /// [default: 256M; 64M for over 4 GPUs; less where memory is short]
    #[arg(long)]
    pub sizes: Option<Sizes>,

    /// Which transfers run at once; a list measures each [default: pairs,all-to-all, or with one GPU host,within]
    #[arg(long, value_delimiter = ',')]
    pub pattern: Vec<Pattern>,

    /// What moves the data: a copy engine or a kernel; a list measures each [default: copy]
    #[arg(long, value_delimiter = ',')]
    pub engine: Vec<Engine>,

    /// Whether the sender writes or the receiver reads; a list measures each [default: write]
    #[arg(long, value_delimiter = ',')]
    pub access: Vec<Access>,

    /// Run the opposite direction at the same time; `--both-ways=false,true` measures each
    #[arg(long, value_delimiter = ',', num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    pub both_ways: Vec<bool>,

    #[command(flatten)]
    pub sampling: SampleOptions,
}

fn is_between_devices(pattern: Pattern) -> bool {
    !matches!(pattern, Pattern::Host | Pattern::HostAll | Pattern::Within)
}

impl BandwidthOptions {
    /// By default, as large as lets all-to-all fit in half of the smallest GPU.
    fn sizes(&self, devices: &[RankSlot]) -> Result<Vec<u64>, Error> {
        let Some(Sizes(sizes)) = &self.sizes else {
            let fitting = |slot: &RankSlot| {
                slot.device.record.memory_bytes.map_or(CPU_SIZE, |bytes| bytes / 6 / devices.len() as u64)
            };
            let largest = if devices.len() > FEW_GPUS { GPU_SIZE / 4 } else { GPU_SIZE };
            return Ok(vec![1 << devices.iter().map(fitting).fold(largest, u64::min).max(MIB).ilog2()]);
        };
        match sizes.iter().find(|size| !size.is_multiple_of(WORD)) {
            Some(size) => Err(Error::Usage(format!("--sizes: {size} B is not a multiple of {WORD}"))),
            None => Ok(sizes.clone()),
        }
    }

    fn case(&self, ranks: &Routed, pattern: Pattern, sizes: &[u64], time_budget: Duration) -> Case {
        // On the host route both sides copy, and against host memory only the GPU can.
        let has_choice = is_between_devices(pattern) && ranks.route != Route::Host;
        let accesses = if has_choice {
            or_default(&self.access, Access::Write).into_iter().map(Some).collect()
        } else {
            vec![None]
        };
        let has_ways = !matches!(pattern, Pattern::AllToAll | Pattern::Within);
        let ways =
            if has_ways { or_default(&self.both_ways, false).into_iter().map(Some).collect() } else { vec![None] };
        let axes = iproduct!(or_default(&self.engine, Engine::Copy), accesses, ways, sizes);
        let rounds = axes.flat_map(|(engine, access, both_ways, &size)| {
            Round::all(pattern, ranks.slots.len(), engine, access, both_ways, size)
        });
        let task =
            Bandwidth { route: ranks.route, rounds: rounds.collect(), samples: self.sampling.samples, time_budget };
        Case::new(ranks, Task::Bandwidth(task))
    }
}

/// The sets of ranks that each make a case.
fn groups(selection: &Selection, pattern: Pattern) -> Vec<Routed> {
    let devices = selection.devices();
    let apart = |slots: &[RankSlot], route| {
        let has_cpu = route == Route::Host && slots.iter().any(|slot| !slot.device.is_gpu());
        let refusal = has_cpu.then(|| Fault::unsupported("a CPU core has no memory but the host's"));
        Routed::apart(slots, route).refusing(refusal)
    };
    // Several ranks on a lone device stand in for peers only where the user asked for a route.
    let domains = selection.domains(if devices.len() > 1 { &devices } else { &selection.ranks });
    let lone =
        (devices.len() == 1 && selection.route.is_none()).then(|| Fault::unsupported("there is only one device"));
    match pattern {
        Pattern::Within => devices.chunks(1).map(|slot| apart(slot, Route::Local)).collect(),
        Pattern::Host => devices.chunks(1).map(|slot| apart(slot, Route::Host)).collect(),
        Pattern::HostAll => {
            let by_node =
                devices.iter().cloned().into_group_map_by(|slot| slot.node).into_iter().sorted_by_key(|it| it.0);
            by_node.map(|(_, slots)| apart(&slots, Route::Host)).collect()
        }
        Pattern::Pairs => {
            let pairs = domains.iter().flat_map(|domain| domain.iter().cloned().combinations(2));
            pairs.map(|pair| selection.route(&pair).refusing(lone.clone())).collect()
        }
        _ => domains.iter().filter(|it| it.len() > 1).map(|it| selection.route(it).refusing(lone.clone())).collect(),
    }
}

impl Request for BandwidthOptions {
    fn covers_pairs(&self) -> bool {
        self.pattern.is_empty() || self.pattern.iter().copied().any(is_between_devices)
    }

    fn cases(&self, selection: &Selection) -> Result<Vec<Case>, Error> {
        // A job with too many ranks is refused here.
        selection.pairs()?;
        let devices = selection.devices();
        let sizes = self.sizes(&devices)?;
        let patterns = match (&self.pattern[..], &devices[..]) {
            (_, []) => Vec::new(),
            ([], [only]) if selection.route.is_none() => {
                only.device.is_gpu().then_some(Pattern::Host).into_iter().chain([Pattern::Within]).collect()
            }
            ([], _) => vec![Pattern::Pairs, Pattern::AllToAll],
            (given, _) => given.iter().copied().unique().collect(),
        };
        check_case_count(&[patterns.len(), sizes.len(), devices.len(), devices.len()])?;
        let mut cases = Vec::new();
        for pattern in patterns {
            let time_budget =
                if pattern == Pattern::Pairs { selection.pair_time_budget(TIME_BUDGET) } else { TIME_BUDGET };
            for ranks in groups(selection, pattern) {
                // A GPU may be unable to map all of its peers at once. That counts only if the user named this pattern.
                let optional = self.pattern.is_empty() && pattern == Pattern::AllToAll;
                cases.push(Case { optional, ..self.case(&ranks, pattern, &sizes, time_budget) });
            }
        }
        Ok(cases)
    }
}
