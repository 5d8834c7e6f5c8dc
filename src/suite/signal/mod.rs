//! `signal`: its flags, and the cases that they make.

mod task;

pub use task::Signal;

use super::options::{FlagOptions, check_case_count, or_default};
use super::{Case, Request, Task, TestCommand};
use crate::error::Error;
use crate::model::Order;
use crate::select::Selection;
use clap::{Args, value_parser};
use std::time::Duration;
use task::{MAX_CHANNELS, MAX_WINDOW};

pub const COMMAND: TestCommand = TestCommand::new::<SignalOptions>(
    "signal",
    "Signals per second, each sent and awaited, for every ordered pair of GPUs",
    &["p2pbench signal --window 1,16 --order relaxed,acq-rel"],
);

const TIME_BUDGET: Duration = Duration::from_millis(200);
const DEFAULT_WINDOW: u32 = 16;

#[derive(Args, Clone, Debug, Default)]
pub struct WindowOptions {
    /// How many signals the sender may run ahead; 1 is ping-pong, and a list measures each [default: 16]
    #[arg(long, value_delimiter = ',', value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_WINDOW as i64))]
    pub window: Vec<u32>,

    /// How many semaphores are signalled side by side; a list measures each [default: 1]
    #[arg(long, value_delimiter = ',', value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_CHANNELS as i64))]
    pub channels: Vec<u32>,
}

#[derive(Args, Clone, Debug, Default)]
pub struct SignalOptions {
    #[command(flatten)]
    pub flags: FlagOptions,

    #[command(flatten)]
    pub flow: WindowOptions,
}

impl Request for SignalOptions {
    fn cases(&self, selection: &Selection) -> Result<Vec<Case>, Error> {
        let orders = or_default(&self.flags.order, Order::Relaxed);
        let windows = or_default(&self.flow.window, DEFAULT_WINDOW);
        let channel_counts = or_default(&self.flow.channels, 1);
        let pairs = selection.timed_pairs()?;
        check_case_count(&[orders.len(), windows.len(), channel_counts.len(), pairs.len()])?;
        let samples = self.flags.sampling.samples;
        let time_budget = selection.pair_time_budget(TIME_BUDGET);
        let mut cases = Vec::new();
        for (pair, order, window, channels) in itertools::iproduct!(&pairs, orders, windows, channel_counts) {
            let task = Task::Signal(Signal { route: pair.route, order, window, channels, samples, time_budget });
            cases.push(Case::new(pair, task));
        }
        Ok(cases)
    }
}
