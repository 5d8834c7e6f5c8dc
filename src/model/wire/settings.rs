//! The settings of every test in one flat object, and the way from there to each test's own spec.

use crate::model::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// How a figure was taken. Two results are comparable only where these are equal.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    pub mechanism: Option<Mechanism>,
    /// What a row of `check --ccl` expects of NCCL or RCCL.
    pub contract: Option<CclCheck>,
    pub order: Option<Order>,
    pub packet: Option<Packet>,
    pub delay_ns: Option<u64>,
    pub under_load: Option<bool>,
    pub window: Option<u32>,
    pub channels: Option<u32>,
    pub engine: Option<Engine>,
    /// For latency, `read` is a whole round trip; every other latency is one way.
    pub access: Option<Access>,
    pub pattern: Option<Pattern>,
    /// Whether the opposite direction was busy at the same time.
    pub both_ways: Option<bool>,
    /// Whether the figure is the sum of concurrent transfers among its devices.
    pub summed: Option<bool>,
    /// The algorithm that was asked for; `details.algorithm` is the one that ran.
    pub algo: Option<Algo>,
    /// The name of the execution plan that ran.
    pub plan: Option<String>,
    /// Whether plain loads and stores stood in for the plan's switch channels. Such a time is compared with nothing.
    pub emulated: Option<bool>,
    /// The limit of `--blocks`, where it listed several; `details.blocks` is how many ran.
    pub max_blocks: Option<u32>,
    pub dtype: Option<Dtype>,
    pub reduce: Option<Reduce>,
    /// The root of a broadcast, reduce, gather or scatter. Absent for rank 0.
    pub root: Option<u32>,
    pub in_place: Option<bool>,
    pub memory: Option<Memory>,
    pub flag_memory: Option<FlagMemory>,
    /// How a peer's device memory was opened. Absent for IPC, and where none was.
    pub sharing: Option<Sharing>,
    pub register: Option<Register>,
    pub launch: Option<Launch>,
    /// Whether its GPUs are one of many sets that ran in turn, to find the best.
    pub subset: Option<bool>,
    /// Another tool's way of measuring. Absent for p2pbench's own.
    pub method: Option<String>,
    /// From 1, where another tool's file holds several runs of the case.
    pub run: Option<u32>,
}

impl FromIterator<Setting> for Settings {
    fn from_iter<I: IntoIterator<Item = Setting>>(settings: I) -> Self {
        let mut flat = Self::default();
        for setting in settings {
            match setting {
                Setting::Mechanism(value) => flat.mechanism = Some(value),
                Setting::Contract(value) => flat.contract = Some(value),
                Setting::Order(value) => flat.order = Some(value),
                Setting::Packet(value) => flat.packet = Some(value),
                Setting::DelayNs(value) => flat.delay_ns = Some(value),
                Setting::UnderLoad(value) => flat.under_load = Some(value),
                Setting::Window(value) => flat.window = Some(value),
                Setting::Channels(value) => flat.channels = Some(value),
                Setting::Engine(value) => flat.engine = Some(value),
                Setting::Access(value) => flat.access = Some(value),
                Setting::Pattern(value) => flat.pattern = Some(value),
                Setting::BothWays(value) => flat.both_ways = Some(value),
                Setting::Summed(value) => flat.summed = Some(value),
                Setting::Algo(value) => flat.algo = Some(value),
                Setting::Plan(value) => flat.plan = Some(value),
                Setting::Emulated(value) => flat.emulated = Some(value),
                Setting::MaxBlocks(value) => flat.max_blocks = Some(value),
                Setting::Dtype(value) => flat.dtype = Some(value),
                Setting::Reduce(value) => flat.reduce = Some(value),
                Setting::Root(value) => flat.root = Some(value),
                Setting::InPlace(value) => flat.in_place = Some(value),
                Setting::Memory(value) => flat.memory = Some(value),
                Setting::FlagMemory(value) => flat.flag_memory = Some(value),
                Setting::Sharing(value) => flat.sharing = Some(value),
                Setting::Register(value) => flat.register = Some(value),
                Setting::Launch(value) => flat.launch = Some(value),
                Setting::Subset(value) => flat.subset = Some(value),
                Setting::Method(value) => flat.method = Some(value),
                Setting::Run(value) => flat.run = Some(value),
            }
        }
        flat
    }
}

impl Settings {
    /// Settings that the test does not have are ignored, as unknown fields are.
    pub(super) fn spec(&self, test: Test) -> Spec {
        let Self { order, packet, access, memory, .. } = *self;
        match test {
            Test::Check => match self.contract {
                Some(check) => Spec::CclCheck(CclCheckSpec { check, memory }),
                None => Spec::Check(CheckSpec { mechanism: self.mechanism, packet }),
            },
            Test::Latency => Spec::Latency(LatencySpec {
                is_read: access == Some(Access::Read),
                order,
                packet,
                delay_ns: self.delay_ns,
                under_load: self.under_load == Some(true),
            }),
            Test::Signal => Spec::Signal(SignalSpec { order, window: self.window, channels: self.channels }),
            Test::Bandwidth => Spec::Bandwidth(BandwidthSpec {
                engine: self.engine,
                access,
                pattern: self.pattern,
                both_ways: self.both_ways,
                summed: self.summed == Some(true),
            }),
            Test::Collective(op) => Spec::Collective(CollectiveSpec {
                op,
                algo: self.algo,
                plan: self.plan.clone(),
                emulated: self.emulated == Some(true),
                max_blocks: self.max_blocks,
                packet,
                dtype: self.dtype,
                reduce: self.reduce,
                root: self.root,
                in_place: self.in_place,
                memory,
                register: self.register,
                launch: self.launch,
            }),
        }
    }
}
