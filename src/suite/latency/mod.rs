//! `latency`: its flags, and the cases that they make.

mod bounce;
mod read;

pub use bounce::Latency;
pub use read::ReadLatency;

use super::options::{FlagOptions, Sizes, check_case_count, or_default};
use super::{Case, Request, Task, TestCommand};
use crate::collective::Links;
use crate::error::{Error, Fault};
use crate::model::{Access, Order, Packet};
use crate::select::{Routed, Selection};
use crate::units;
use bounce::{MAX_PAYLOAD, Message, RoundTrips, order_of};
use clap::{Args, value_parser};
use itertools::iproduct;
use std::time::Duration;

pub const COMMAND: TestCommand = TestCommand {
    sizes_add_a_payload: true,
    ..TestCommand::new::<LatencyOptions>(
        "latency",
        "One-way latency for every ordered pair of GPUs",
        &["p2pbench latency --under-load", "p2pbench latency --sizes 8..4K --packet ll8,ll16"],
    )
};

const TIME_BUDGET: Duration = Duration::from_millis(400);
const MAX_DELAY: Duration = Duration::from_millis(100);

fn parse_delay(text: &str) -> Result<Duration, String> {
    let delay = units::parse_duration(text)?;
    if delay > MAX_DELAY { Err(format!("it must be at most {}", units::duration(MAX_DELAY))) } else { Ok(delay) }
}

fn order_rule(packet: Packet) -> String {
    format!("--packet {packet} goes with --order {}", order_of(packet))
}

#[derive(Args, Clone, Debug, Default)]
pub struct MessageOptions {
    /// Carry a verified payload of each size, such as 64 or 8..4K, up to 1M [default: only the signal]
    #[arg(long)]
    pub sizes: Option<Sizes>,

    /// How the payload travels; a list measures each [default: ll16, or ll8 for a size that needs it]
    #[arg(long, value_delimiter = ',', requires = "sizes")]
    pub packet: Vec<Packet>,

    /// Make the responder wait this long on the device; one-way latency must rise by half of it
    #[arg(long, value_name = "TIME", value_parser = parse_delay)]
    pub delay: Option<Duration>,

    /// Round trips between two clock stamps; each sample is then their mean [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1000))]
    pub batch: Option<u32>,
}

#[derive(Args, Clone, Debug, Default)]
pub struct LatencyOptions {
    #[command(flatten)]
    pub flags: FlagOptions,

    #[command(flatten)]
    pub message: MessageOptions,

    /// Time a write to the peer, one way, or a read of its memory, there and back [default: write]
    #[arg(long)]
    pub access: Option<Access>,

    /// Measure again while copies keep the same links full
    #[arg(long)]
    pub under_load: bool,
}

impl LatencyOptions {
    pub fn messages(&self) -> Result<Vec<Message>, Error> {
        if self.access == Some(Access::Read)
            && (self.message.sizes.is_some() || self.message.delay.is_some() || !self.flags.order.is_empty())
        {
            return Err(Error::Usage(
                "--access read has no responder, so it takes no --sizes, --delay or --order".into(),
            ));
        }
        let orders = or_default(&self.flags.order, Order::Relaxed);
        let Some(Sizes(sizes)) = &self.message.sizes else {
            return Ok(orders.into_iter().map(Message::Flag).collect());
        };
        let mut messages = Vec::new();
        for &bytes in sizes {
            let packets = match &self.message.packet[..] {
                [] => {
                    let relaxed = if bytes % 8 == 0 { Packet::Ll16 } else { Packet::Ll8 };
                    orders.iter().map(|&order| if order == Order::Relaxed { relaxed } else { Packet::None }).collect()
                }
                given => or_default(given, Packet::Ll16),
            };
            for packet in packets {
                self.check_payload(packet, bytes)?;
                let has_both_lists = !self.message.packet.is_empty() && !self.flags.order.is_empty();
                let orders = if has_both_lists { orders.clone() } else { vec![order_of(packet)] };
                messages.extend(orders.into_iter().map(|order| Message::Payload { order, packet, bytes }));
            }
        }
        Ok(messages)
    }

    fn check_payload(&self, packet: Packet, bytes: u64) -> Result<(), Error> {
        let size = units::size(bytes);
        let order = order_of(packet);
        let problem = if bytes > MAX_PAYLOAD {
            format!("--sizes: {size} is more than the {} that a latency payload can be", units::size(MAX_PAYLOAD))
        } else if !bytes.is_multiple_of(packet.unit_bytes()) {
            format!(
                "--sizes: {bytes} B is not a multiple of the {} B that --packet {packet} sends",
                packet.unit_bytes()
            )
        } else if !self.flags.order.is_empty() && !self.flags.order.contains(&order) {
            order_rule(packet)
        } else {
            return Ok(());
        };
        Err(Error::Usage(problem))
    }

    fn bouncing(&self, pair: &Routed, message: Message, trips: RoundTrips) -> Case {
        let is_plain_data = matches!(message, Message::Payload { packet: Packet::None, .. });
        let refusal = (is_plain_data && pair.links == Links::Unordered).then(Links::disorder);
        let task = Task::Latency(Latency { trips, message, delay: self.message.delay });
        let case = Case::new(&pair.clone().refusing(refusal), task);
        match message {
            // Two lists also make combinations that do not exist, which are shown and do not count.
            Message::Payload { order, packet, .. } if order != order_of(packet) => {
                Case { refusal: Some(Fault::unsupported(order_rule(packet))), optional: true, ..case }
            }
            _ => case,
        }
    }
}

fn reading(pair: &Routed, trips: RoundTrips) -> Case {
    let refusal =
        (!pair.slots[0].device.is_gpu()).then(|| Fault::unsupported("a CPU core would read from its own cache"));
    Case::new(&pair.clone().refusing(refusal), Task::ReadLatency(ReadLatency(trips)))
}

impl Request for LatencyOptions {
    fn cases(&self, selection: &Selection) -> Result<Vec<Case>, Error> {
        let messages = self.messages()?;
        let pairs = selection.timed_pairs()?;
        let time_budget = selection.pair_time_budget(TIME_BUDGET);
        check_case_count(&[messages.len(), pairs.len()])?;
        let reads = self.access == Some(Access::Read);
        let batch = self.message.batch.unwrap_or(1);
        let samples = self.flags.sampling.samples;
        let case = |(pair, &message, under_load): (&Routed, &Message, bool)| {
            let has_no_engine = under_load && !pair.slots.iter().any(|slot| slot.device.is_gpu());
            let pair = pair
                .clone()
                .refusing(has_no_engine.then(|| Fault::unsupported("only a GPU can load a link meanwhile")));
            let trips = RoundTrips { route: pair.route, batch, samples, time_budget, under_load };
            if reads { reading(&pair, trips) } else { self.bouncing(&pair, message, trips) }
        };
        Ok(iproduct!(&pairs, &messages, [false].into_iter().chain(self.under_load.then_some(true))).map(case).collect())
    }
}
