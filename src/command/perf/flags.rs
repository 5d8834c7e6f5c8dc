//! The flags of nccl-tests and rccl-tests, with their defaults.

use crate::collective::perf::{Average, Blocking, Method};
use crate::error::Error;
use crate::group::JoinTarget;
use crate::logging::Verbosity;
use crate::model::{Dtype, Memory, Reduce, Register, Vendor};
use crate::select::MAX_LOCAL_RANKS;
use crate::units;
use clap::{Parser, ValueEnum};
use std::path::PathBuf;
use std::time::Duration;

/// Far more of anything than a run could finish.
const MOST: u32 = 100_000_000;

/// In C's notation, as nccl-tests reads it: 0x is hexadecimal, 0b binary, and a leading 0 octal.
pub fn parse_integer(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let prefixed = [("0x", 16), ("0b", 2), ("0", 8)].into_iter().find_map(|(prefix, radix)| {
        text.strip_prefix(prefix).filter(|digits| !digits.is_empty()).map(|digits| (digits, radix))
    });
    let (digits, radix) = prefixed.unwrap_or((&text, 10));
    u64::from_str_radix(digits, radix).ok()
}

fn between<const LEAST: u32, const GREATEST: u32>(text: &str) -> Result<u32, String> {
    let number = parse_integer(text).and_then(|number| u32::try_from(number).ok());
    number
        .filter(|number| (LEAST..=GREATEST).contains(number))
        .ok_or(format!("expected a number from {LEAST} to {GREATEST}"))
}

fn switch(text: &str) -> Result<bool, String> {
    between::<0, MOST>(text).map(|number| number > 0)
}

fn size(text: &str) -> Result<u64, String> {
    // Plain numbers are read as C reads them: 0 and 1e6 are sizes too.
    let plain = text.trim().parse::<f64>().ok().filter(|&bytes| (0.0..1e15).contains(&bytes));
    plain.map_or_else(|| units::parse_size(text), |bytes| Ok(bytes as u64))
}

#[derive(Clone, Copy, Debug)]
pub enum OneOrAll<T> {
    One(T),
    All,
}

impl<T> OneOrAll<T> {
    pub fn among(self, all: impl IntoIterator<Item = T>) -> Vec<T> {
        match self {
            Self::One(one) => vec![one],
            Self::All => all.into_iter().collect(),
        }
    }
}

fn named_or_all<T: ValueEnum>(text: &str, names: impl Iterator<Item = String>) -> Result<OneOrAll<T>, String> {
    if text == "all" {
        return Ok(OneOrAll::All);
    }
    T::from_str(text, true)
        .map(OneOrAll::One)
        .map_err(|_| format!("expected {}, or all", names.collect::<Vec<_>>().join(", ")))
}

fn dtype(text: &str) -> Result<OneOrAll<Dtype>, String> {
    named_or_all(text, Dtype::IN_LIBRARY_ORDER.iter().map(|dtype| dtype.name_in_nccl_tests().into()))
}

fn reduce(text: &str) -> Result<OneOrAll<Reduce>, String> {
    named_or_all(text, Reduce::IN_LIBRARY_ORDER.iter().map(Reduce::to_string))
}

fn root(text: &str) -> Result<OneOrAll<usize>, String> {
    if matches!(text, "all" | "-1") {
        Ok(OneOrAll::All)
    } else {
        between::<0, MOST>(text).map(|root| OneOrAll::One(root as usize))
    }
}

/// The letter is nccl-tests' `--stream_null` and rccl-tests' `--memory_type`.
fn memory(text: &str) -> Result<Memory, String> {
    match text {
        "0" | "coarse" => Ok(Memory::Device),
        "host" => Ok(Memory::Host),
        "managed" => Ok(Memory::Managed),
        _ => Err("p2pbench has coarse, host and managed memory, and never uses the null stream".into()),
    }
}

fn only_0(text: &str) -> Result<u32, String> {
    between::<0, 0>(text).map_err(|_| "p2pbench does not have this feature, and takes only 0".into())
}

fn only_1(text: &str) -> Result<u32, String> {
    between::<1, 1>(text).map_err(|_| "p2pbench does not have this feature, and takes only 1".into())
}

fn never(_: &str) -> Result<u32, String> {
    Err("p2pbench does not have this feature".into())
}

/// p2pbench, standing in for this program of nccl-tests or rccl-tests
///
/// It times NCCL or RCCL, and checks its results exactly. Under srun, mpirun or torchrun it joins the launcher's job.
#[derive(Parser)]
#[command(args_override_self = true, infer_long_args = true, rename_all = "snake_case", max_term_width = 120)]
#[command(after_help = "\
Environment:
  NCCL_TESTS_DEVICE      the first GPU of every task
  NCCL_TESTS_SPLIT       divide the tasks into groups that run at once: AND, OR, MOD or DIV, and a number
  NCCL_TESTS_SPLIT_MASK  the same as AND, with a hexadecimal number
  NCCL_TESTS_MIN_BW      fail if the average busbw is below 90% of this
  P2PBENCH_CCL_LIBRARY   the NCCL or RCCL file to load")]
pub struct Flags {
    /// Threads in each task
    #[arg(short = 't', long, value_name = "N", default_value = "1", value_parser = between::<1, { MAX_LOCAL_RANKS as u32 }>)]
    pub nthreads: u32,
    /// GPUs for each thread
    #[arg(short = 'g', long, value_name = "N", default_value = "1", value_parser = between::<1, { MAX_LOCAL_RANKS as u32 }>)]
    pub ngpus: u32,
    /// The first size
    #[arg(short = 'b', long, value_name = "SIZE", default_value = "32M", value_parser = size)]
    pub minbytes: u64,
    /// The last size
    #[arg(short = 'e', long, value_name = "SIZE", default_value = "32M", value_parser = size)]
    pub maxbytes: u64,
    /// What is added from one size to the next
    #[arg(short = 'i', long, value_name = "SIZE", default_value = "1M", value_parser = size)]
    pub stepbytes: u64,
    /// Above 1, the factor from one size to the next, in place of -i
    #[arg(short = 'f', long, value_name = "N", default_value = "1", value_parser = between::<0, MOST>)]
    pub stepfactor: u32,
    /// Timed iterations
    #[arg(short = 'n', long, value_name = "N", default_value = "20", value_parser = between::<1, MOST>)]
    pub iters: u32,
    /// Operations in each iteration, as one group
    #[arg(short = 'm', long, value_name = "N", default_value = "1", value_parser = between::<1, 10_000>)]
    pub agg_iters: u32,
    /// Untimed iterations [default: 1, or 5 on AMD GPUs]
    #[arg(short = 'w', long, value_name = "N", value_parser = between::<0, MOST>)]
    pub warmup_iters: Option<u32>,
    /// How often to go through the sizes
    #[arg(short = 'N', long, value_name = "N", default_value = "1", value_parser = between::<1, MOST>)]
    pub run_cycles: u32,
    /// Operations whose result is checked
    #[arg(short = 'c', long, value_name = "N", default_value = "1", value_parser = between::<0, MOST>)]
    pub check: u32,
    /// sum, prod, max, min, avg, mulsum or all
    #[arg(short = 'o', long, default_value = "sum", value_parser = reduce)]
    pub op: OneOrAll<Reduce>,
    /// A type such as int8, half, bfloat16, double or f8e4m3, or all
    #[arg(short = 'd', long, value_name = "TYPE", default_value = "float", value_parser = dtype)]
    pub datatype: OneOrAll<Dtype>,
    /// A rank, or all
    #[arg(short = 'r', long, default_value = "0", value_parser = root, allow_negative_numbers = true)]
    pub root: OneOrAll<usize>,
    /// After each iteration: 1 waits for it and for all ranks, 2 only for it, and 3 does not time the wait for the
    /// ranks
    #[arg(short = 'z', long, value_name = "0-3", default_value = "0", value_parser = between::<0, 3>)]
    pub blocking: u32,
    /// Capture the iterations as a graph, and launch it N times
    #[arg(short = 'G', long, value_name = "N", default_value = "0", value_parser = between::<0, 1_000_000>)]
    pub cudagraph: u32,
    /// Whose time to print: 0 is rank 0's, 1 the mean, 2 the least and 3 the greatest
    #[arg(short = 'a', long, value_name = "0-3", default_value = "1", value_parser = between::<0, 3>)]
    pub average: u32,
    /// Register the buffers: 1 with ncclCommRegister, 2 as symmetric windows
    #[arg(short = 'R', long, value_name = "0-2", default_value = "0", value_parser = between::<0, 2>)]
    pub local_register: u32,
    /// The longest wait for the device. With 0 it follows the size
    #[arg(short = 'T', long, value_name = "SECONDS", default_value = "0", value_parser = between::<0, 1_000_000>)]
    pub timeout: u32,
    /// Also write JSON to FILE, or to FILE.0, FILE.1 and so on if it exists
    #[arg(short = 'J', long, value_name = "FILE")]
    pub output_file: Option<PathBuf>,
    /// Print the host's time to queue an operation in place of its time
    #[arg(short = 'C', long, value_name = "0|1", default_value = "0", value_parser = switch, action = clap::ArgAction::Set)]
    pub report_cputime: bool,
    /// End each row with the time of day, in UTC
    #[arg(short = 'S', long, value_name = "0|1", default_value = "0", value_parser = switch, action = clap::ArgAction::Set)]
    pub report_timestamps: bool,
    /// Has no effect: ranks always set up in parallel
    #[arg(short = 'p', long, value_name = "0|1", default_value = "0", value_parser = switch, action = clap::ArgAction::Set)]
    pub parallel_init: bool,
    /// NCCL's CTA policy
    #[arg(short = 'x', long, value_name = "0-2", value_parser = between::<0, 2>)]
    pub cta_policy: Option<u32>,
    /// Begin the buffers at this element
    #[arg(short = 'u', long, value_name = "N", default_value = "0", value_parser = between::<0, 1_000_000>)]
    pub unalign: u32,
    /// coarse, host or managed, as in rccl-tests
    #[arg(short = 'y', short_alias = 'Y', long, alias = "stream_null", value_name = "KIND", default_value = "coarse", value_parser = memory)]
    pub memory_type: Memory,

    /// Where the tasks meet if the launcher does not say: HOST:PORT of the first, or a directory that all share
    #[arg(long, value_name = "HOST:PORT|DIR", num_args = 0..=1)]
    #[arg(default_value = JoinTarget::PLAIN, default_missing_value = JoinTarget::PLAIN, hide_default_value = true)]
    pub join: JoinTarget,
    /// Do not join the launcher's job, like a build of nccl-tests without MPI
    #[arg(long, conflicts_with = "join")]
    pub alone: bool,

    #[command(flatten)]
    refused: Refused,
    #[command(flatten)]
    pub verbosity: Verbosity,
}

/// Flags of either suite that are taken only where they ask for nothing. The others are refused by name.
#[derive(clap::Args)]
#[command(rename_all = "snake_case")]
struct Refused {
    #[arg(short = 'D', long, hide = true, value_parser = only_0)]
    device_implementation: Option<u32>,
    /// It matters only with -D.
    #[arg(short = 'V', long, hide = true)]
    device_cta_count: Option<u32>,
    #[arg(short = 'M', long, hide = true, value_parser = only_0)]
    memory: Option<u32>,
    #[arg(short = 'I', long, hide = true, value_parser = only_0)]
    per_iter_timing: Option<u32>,
    #[arg(short = 'K', long, hide = true, value_parser = only_0)]
    per_iter_skip: Option<u32>,
    #[arg(short = 's', long, hide = true, value_parser = only_1)]
    stress_cycles: Option<u32>,
    #[arg(short = 'O', long, hide = true, value_parser = only_1)]
    out_of_place: Option<u32>,
    #[arg(short = 'F', long, hide = true, value_parser = only_0)]
    cache_flush: Option<u32>,
    #[arg(short = 'E', long, hide = true, value_parser = only_0)]
    rotating_tensor: Option<u32>,
    #[arg(long, hide = true, value_parser = never)]
    cumask: Option<u32>,
}

impl Flags {
    /// Refuses flags that contradict each other.
    pub fn check(&self) -> Result<(), Error> {
        let problem = if self.minbytes > self.maxbytes {
            format!("-b (minbytes) is above -e (maxbytes): {} > {}", self.minbytes, self.maxbytes)
        } else if self.next_size(self.minbytes) == self.minbytes && self.minbytes < self.maxbytes {
            "the sizes never grow: -i must be above 0, and so must -b with -f".into()
        } else if self.cudagraph > 0 && matches!(self.blocking, 1 | 2) {
            format!("-z {} waits for each operation, which the graph of -G cannot do", self.blocking)
        } else {
            return Ok(());
        };
        Err(Error::Usage(problem))
    }

    pub fn gpus_per_task(&self) -> usize {
        (self.nthreads * self.ngpus) as usize
    }

    fn next_size(&self, size: u64) -> u64 {
        if self.stepfactor > 1 { size.saturating_mul(self.stepfactor.into()) } else { size + self.stepbytes }
    }

    /// Up to `most`, which may be less than was asked for.
    pub fn sizes(&self, most: u64) -> impl Iterator<Item = u64> {
        let next = move |&size: &u64| Some(self.next_size(size)).filter(|&next| size < next && next <= most);
        std::iter::successors(Some(self.minbytes.min(most)), next)
    }

    pub fn register(&self) -> Option<Register> {
        [None, Some(Register::Local), Some(Register::Symmetric)][self.local_register as usize]
    }

    pub fn method(&self, vendor: Vendor) -> Method {
        // As in nccl-tests, a graph turns -z 3 off.
        let blocking = if self.cudagraph > 0 { 0 } else { self.blocking };
        Method {
            iterations: self.iters,
            aggregated: self.agg_iters,
            warm_up: self.warmup_iters.unwrap_or(if vendor == Vendor::Hip { 5 } else { 1 }),
            checks: self.check,
            graph_launches: self.cudagraph,
            blocking: Blocking::from_repr(blocking as usize).expect("the flag is in range"),
            average: Average::from_repr(self.average as usize).expect("the flag is in range"),
            gpus_per_thread: self.ngpus as usize,
            timeout: (self.timeout > 0).then(|| Duration::from_secs(self.timeout.into())),
        }
    }
}
