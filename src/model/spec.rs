//! What each test measured, and how. A saved or imported result need not state every setting, hence the options.

use super::settings::*;
use super::{Dtype, Metric, Op, Reduce};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumDiscriminants, IntoStaticStr, VariantArray};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Spec {
    Check(CheckSpec),
    CclCheck(CclCheckSpec),
    Latency(LatencySpec),
    Signal(SignalSpec),
    Bandwidth(BandwidthSpec),
    Collective(CollectiveSpec),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CheckSpec {
    pub mechanism: Option<Mechanism>,
    pub packet: Option<Packet>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CclCheckSpec {
    pub check: CclCheck,
    pub memory: Option<Memory>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LatencySpec {
    /// The round trip of a read, where every other latency is one way.
    pub is_read: bool,
    pub order: Option<Order>,
    pub packet: Option<Packet>,
    pub delay_ns: Option<u64>,
    pub under_load: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SignalSpec {
    pub order: Option<Order>,
    pub window: Option<u32>,
    pub channels: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BandwidthSpec {
    pub engine: Option<Engine>,
    pub access: Option<Access>,
    pub pattern: Option<Pattern>,
    /// Whether the opposite direction was busy at the same time; `None` where the pattern leaves no choice.
    pub both_ways: Option<bool>,
    /// Whether the figure is the sum of concurrent transfers.
    pub summed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CollectiveSpec {
    pub op: Op,
    pub algo: Option<Algo>,
    /// The name of the execution plan.
    pub plan: Option<String>,
    /// Whether plain loads and stores stood in for the plan's switch channels.
    pub emulated: bool,
    /// The most blocks that our kernels could take, where a sweep tried several limits.
    pub max_blocks: Option<u32>,
    pub packet: Option<Packet>,
    pub dtype: Option<Dtype>,
    pub reduce: Option<Reduce>,
    /// `None` for rank 0.
    pub root: Option<u32>,
    pub in_place: Option<bool>,
    pub memory: Option<Memory>,
    pub register: Option<Register>,
    pub launch: Option<Launch>,
}

/// A result's kind, as files and limits name it. `Test::iter` leaves out the collectives.
#[derive(
    Clone,
    Copy,
    Debug,
    IntoStaticStr,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::EnumIter,
)]
#[serde(rename_all = "kebab-case", expecting = "expected a test such as latency, bandwidth or allreduce")]
#[strum(serialize_all = "kebab-case")]
pub enum Test {
    Check,
    Latency,
    Signal,
    Bandwidth,
    #[serde(untagged)]
    #[strum(disabled)]
    Collective(Op),
}

/// One setting of a case, for code that lists or matches the settings of any test. It displays as its value.
#[derive(Clone, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Hash, EnumDiscriminants)]
#[strum_discriminants(name(Axis), derive(Display, PartialOrd, Ord, Hash, IntoStaticStr, VariantArray))]
#[strum_discriminants(strum(serialize_all = "snake_case"))]
pub enum Setting {
    #[strum(transparent)]
    Mechanism(Mechanism),
    #[strum(transparent)]
    Contract(CclCheck),
    #[strum(transparent)]
    Order(Order),
    #[strum(transparent)]
    Packet(Packet),
    #[strum(transparent)]
    DelayNs(u64),
    #[strum(transparent)]
    UnderLoad(bool),
    #[strum(transparent)]
    Window(u32),
    #[strum(transparent)]
    Channels(u32),
    #[strum(transparent)]
    Engine(Engine),
    #[strum(transparent)]
    Access(Access),
    #[strum(transparent)]
    Pattern(Pattern),
    #[strum(transparent)]
    BothWays(bool),
    #[strum(transparent)]
    Summed(bool),
    #[strum(transparent)]
    Algo(Algo),
    #[strum(transparent)]
    Plan(String),
    #[strum(transparent)]
    Emulated(bool),
    #[strum(transparent)]
    MaxBlocks(u32),
    #[strum(transparent)]
    Dtype(Dtype),
    #[strum(transparent)]
    Reduce(Reduce),
    #[strum(transparent)]
    Root(u32),
    #[strum(transparent)]
    InPlace(bool),
    #[strum(transparent)]
    Memory(Memory),
    #[strum(transparent)]
    FlagMemory(FlagMemory),
    #[strum(transparent)]
    Register(Register),
    #[strum(transparent)]
    Launch(Launch),
    #[strum(transparent)]
    Subset(bool),
    #[strum(transparent)]
    Method(String),
    #[strum(transparent)]
    Run(u32),
    #[strum(transparent)]
    Sharing(Sharing),
}

impl Setting {
    pub fn axis(&self) -> Axis {
        self.into()
    }

    /// Whether it is on, if it is a switch.
    pub fn switch(&self) -> Option<bool> {
        match *self {
            Self::UnderLoad(on)
            | Self::Emulated(on)
            | Self::BothWays(on)
            | Self::Summed(on)
            | Self::InPlace(on)
            | Self::Subset(on) => Some(on),
            _ => None,
        }
    }
}

impl Axis {
    /// As JSON spells it.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl std::fmt::Display for Test {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        if let Self::Collective(op) = self { op.fmt(out) } else { out.pad(self.into()) }
    }
}

impl Test {
    pub fn is_collective(self) -> bool {
        matches!(self, Self::Collective(_))
    }

    /// The figure that it is judged by. A check has none.
    pub fn metric(self) -> Option<Metric> {
        match self {
            Self::Check => None,
            Self::Latency | Self::Collective(_) => Some(Metric::TimeNs),
            Self::Signal => Some(Metric::SignalsPerS),
            Self::Bandwidth => Some(Metric::GbPerS),
        }
    }
}

impl CollectiveSpec {
    /// With no setting known.
    pub fn of(op: Op) -> Self {
        Self {
            op,
            algo: None,
            plan: None,
            emulated: false,
            max_blocks: None,
            packet: None,
            dtype: None,
            reduce: None,
            root: None,
            in_place: None,
            memory: None,
            register: None,
            launch: None,
        }
    }
}

impl Spec {
    pub fn test(&self) -> Test {
        match self {
            Self::Check(_) | Self::CclCheck(_) => Test::Check,
            Self::Latency(_) => Test::Latency,
            Self::Signal(_) => Test::Signal,
            Self::Bandwidth(_) => Test::Bandwidth,
            Self::Collective(spec) => Test::Collective(spec.op),
        }
    }

    pub(super) fn settings(&self) -> Vec<Option<Setting>> {
        match self {
            Self::Check(spec) => vec![spec.mechanism.map(Setting::Mechanism), spec.packet.map(Setting::Packet)],
            Self::CclCheck(spec) => {
                vec![
                    Some(Setting::Contract(spec.check)),
                    Some(Setting::Algo(Algo::Ccl)),
                    spec.memory.map(Setting::Memory),
                ]
            }
            Self::Latency(spec) => vec![
                spec.is_read.then_some(Setting::Access(Access::Read)),
                spec.order.map(Setting::Order),
                spec.packet.map(Setting::Packet),
                spec.delay_ns.map(Setting::DelayNs),
                spec.under_load.then_some(Setting::UnderLoad(true)),
            ],
            Self::Signal(spec) => vec![
                spec.order.map(Setting::Order),
                spec.window.map(Setting::Window),
                spec.channels.map(Setting::Channels),
            ],
            Self::Bandwidth(spec) => vec![
                spec.engine.map(Setting::Engine),
                spec.access.map(Setting::Access),
                spec.pattern.map(Setting::Pattern),
                spec.both_ways.map(Setting::BothWays),
                spec.summed.then_some(Setting::Summed(true)),
            ],
            Self::Collective(spec) => vec![
                spec.algo.map(Setting::Algo),
                spec.plan.clone().map(Setting::Plan),
                spec.emulated.then_some(Setting::Emulated(true)),
                spec.max_blocks.map(Setting::MaxBlocks),
                spec.packet.map(Setting::Packet),
                spec.dtype.map(Setting::Dtype),
                spec.reduce.map(Setting::Reduce),
                spec.root.map(Setting::Root),
                spec.in_place.map(Setting::InPlace),
                spec.memory.map(Setting::Memory),
                spec.register.map(Setting::Register),
                spec.launch.map(Setting::Launch),
            ],
        }
    }

    /// The mechanism, if it is a check of a link.
    pub fn mechanism(&self) -> Option<Mechanism> {
        if let Self::Check(spec) = self { spec.mechanism } else { None }
    }

    pub fn collective(&self) -> Option<&CollectiveSpec> {
        if let Self::Collective(spec) = self { Some(spec) } else { None }
    }

    /// Whether it is a collective that NCCL or RCCL ran.
    pub fn is_by_library(&self) -> bool {
        self.collective().is_some_and(|spec| spec.algo == Some(Algo::Ccl))
    }

    /// Whether switch channels were emulated. Such a time says nothing about the machine or the plan, and is never
    /// compared.
    pub fn is_emulated(&self) -> bool {
        self.collective().is_some_and(|spec| spec.emulated)
    }

    pub fn bandwidth(&self) -> Option<&BandwidthSpec> {
        if let Self::Bandwidth(spec) = self { Some(spec) } else { None }
    }

    pub fn pattern(&self) -> Option<Pattern> {
        if let Self::Bandwidth(spec) = self { spec.pattern } else { None }
    }

    pub fn is_sum(&self) -> bool {
        matches!(self, Self::Bandwidth(spec) if spec.summed)
    }

    pub fn is_both_ways(&self) -> bool {
        matches!(self, Self::Bandwidth(spec) if spec.both_ways == Some(true))
    }

    pub fn is_under_load(&self) -> bool {
        matches!(self, Self::Latency(spec) if spec.under_load)
    }

    pub fn is_read_latency(&self) -> bool {
        matches!(self, Self::Latency(spec) if spec.is_read)
    }

    /// Whether several transfers shared the links, which they do unevenly even when all is well.
    pub fn is_contended(&self) -> bool {
        self.pattern().is_some_and(Pattern::is_contended)
    }

    /// Whether a pair had its link to itself, so that it can be compared with other links.
    pub fn has_link_to_itself(&self) -> bool {
        matches!(self.pattern(), None | Some(Pattern::Pairs | Pattern::Host)) && !self.is_sum() && !self.is_under_load()
    }
}
