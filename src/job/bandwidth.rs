//! `bandwidth`.

use super::options::{SampleOptions, Sizes, or_default};
use super::routes::Routed;
use super::{Request, Selection, check_case_count};
use crate::error::{Error, Fault};
use crate::measure::Task;
use crate::measure::bandwidth::{Bandwidth, End, Flow, Round};
use crate::model::{Access, Engine, HOST, Measurement, Pattern, Route, Settings, Test};
use crate::supervise::{Case, RankSlot};
use crate::units::MIB;
use clap::Args;
use itertools::{Itertools, iproduct};
use std::time::Duration;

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

fn device(rank: usize) -> End {
    End { rank, on_host: false }
}

fn host(rank: usize) -> End {
    End { rank, on_host: true }
}

/// The transfers that run together, for each set of them that the pattern has among `ranks`.
fn transfers(pattern: Pattern, ranks: usize, both_ways: bool) -> Vec<Vec<(End, End)>> {
    // Each rank starts at a different peer.
    let others = |rank: usize| (1..ranks).map(move |distance| device((rank + distance) % ranks));
    let with_host = || (0..ranks).map(|rank| (host(rank), device(rank)));
    let one_way: Vec<Vec<_>> = match pattern {
        Pattern::Within => return vec![vec![(device(0), device(0))]],
        Pattern::AllToAll => {
            return vec![
                iproduct!(1..ranks, 0..ranks)
                    .map(|(distance, from)| (device(from), device((from + distance) % ranks)))
                    .collect(),
            ];
        }
        Pattern::Pairs => vec![vec![(device(0), device(1))], vec![(device(1), device(0))]],
        Pattern::Host | Pattern::HostAll => {
            vec![with_host().collect(), with_host().map(|(from, to)| (to, from)).collect()]
        }
        Pattern::OneToAll => (0..ranks).map(|from| others(from).map(|to| (device(from), to)).collect()).collect(),
        Pattern::AllToOne => (0..ranks).map(|to| others(to).map(|from| (from, device(to))).collect()).collect(),
    };
    match pattern {
        _ if !both_ways => one_way,
        Pattern::Pairs | Pattern::Host | Pattern::HostAll => vec![one_way.concat()],
        _ => one_way
            .iter()
            .map(|set| set.iter().copied().chain(set.iter().map(|&(from, to)| (to, from))).collect())
            .collect(),
    }
}

fn is_between_devices(pattern: Pattern) -> bool {
    !matches!(pattern, Pattern::Host | Pattern::HostAll | Pattern::Within)
}

/// One for each flow, and then the sum's, which lists the senders before the receivers.
fn rows(ranks: &Routed, round: &Round, settings: &Settings) -> Vec<Measurement> {
    let label = |end: End| if end.on_host { HOST.into() } else { ranks.slots[end.rank].device.label().to_owned() };
    let row = |devices, settings| Measurement { devices, ..ranks.row(Test::Bandwidth, Some(round.size), settings) };
    let mut rows: Vec<_> =
        round.flows.iter().map(|flow| row(vec![label(flow.from), label(flow.to)], settings.clone())).collect();
    if round.flows.len() > 1 {
        let ends =
            round.flows.iter().map(|flow| flow.from).chain(round.flows.iter().map(|flow| flow.to)).map(label).unique();
        rows.push(row(ends.collect(), Settings { summed: Some(true), ..settings.clone() }));
    }
    rows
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
        let mut rounds = Vec::new();
        let mut all_rows = Vec::new();
        for (engine, access, both_ways, &size) in
            iproduct!(or_default(&self.engine, Engine::Copy), accesses, ways, sizes)
        {
            let settings =
                Settings { engine: Some(engine), access, pattern: Some(pattern), both_ways, ..Default::default() };
            for set in transfers(pattern, ranks.slots.len(), both_ways == Some(true)) {
                let flow = |(from, to): (End, End)| Flow {
                    from,
                    to,
                    mover: if access == Some(Access::Read) { to } else { from }.rank,
                };
                let round = Round { flows: set.into_iter().map(flow).collect(), engine, size };
                all_rows.extend(rows(ranks, &round, &settings));
                rounds.push(round);
            }
        }
        ranks.case(
            Task::Bandwidth(Bandwidth { route: ranks.route, rounds, samples: self.sampling.samples, time_budget }),
            all_rows,
        )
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
    // Several ranks on a lone device stand in for peers only where the user dealt them.
    let ranks = if devices.len() > 1 { &devices } else { &selection.ranks };
    let lone =
        (devices.len() == 1 && selection.route.is_none()).then(|| Fault::unsupported("there is only one device"));
    match pattern {
        Pattern::Within => devices.chunks(1).map(|slot| apart(slot, Route::Local)).collect(),
        Pattern::Host => devices.chunks(1).map(|slot| apart(slot, Route::Host)).collect(),
        Pattern::HostAll => vec![apart(&devices, Route::Host)],
        Pattern::Pairs => {
            ranks.iter().cloned().combinations(2).map(|pair| selection.route(&pair).refusing(lone.clone())).collect()
        }
        _ => vec![selection.route(ranks).refusing(lone)],
    }
}

impl Request for BandwidthOptions {
    fn cases(&self, selection: &Selection) -> Result<Vec<Case>, Error> {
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
                let mut case = self.case(&ranks, pattern, &sizes, time_budget);
                // More peers than a GPU can map at once is no fault of a run that did not ask for that.
                let optional = self.pattern.is_empty() && pattern == Pattern::AllToAll;
                case.rows.iter_mut().for_each(|row| row.optional = optional);
                cases.push(case);
            }
        }
        Ok(cases)
    }
}
