//! Which results a limit is about.

use crate::judge::routes::Twins;
use crate::model::{
    Access, Algo, Document, Dtype, Engine, Launch, LinkClass, Measurement, Memory, Op, Order, Packet, Pattern, Route,
    Settings, Test,
};
use crate::units;
use clap::{Args, ValueEnum};
use itertools::Itertools;
use std::fmt;
use std::ops::RangeInclusive;

/// A collective's size is rounded down to give each rank whole vectors of this many bytes.
const ROUNDING_PER_RANK: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Between {
    /// Every rank on a GPU of its own
    Gpus,
    /// A GPU and host memory, or a GPU and a core
    GpuAndHost,
    SameGpu,
    Cores,
}

impl Between {
    pub fn phrase(self) -> &'static str {
        match self {
            Self::Gpus => "between GPUs",
            Self::GpuAndHost => "between a GPU and the host",
            Self::SameGpu => "within a GPU",
            Self::Cores => "between CPU cores",
        }
    }

    fn of(row: &Measurement, document: &Document) -> Self {
        let gpus = row.devices.iter().filter(|id| document.device(id).is_some_and(|device| device.is_gpu())).count();
        match gpus {
            0 => Self::Cores,
            _ if gpus < row.devices.len() => Self::GpuAndHost,
            2.. if row.route != Some(Route::Local) && row.devices.iter().all_unique() => Self::Gpus,
            _ => Self::SameGpu,
        }
    }
}

fn parse_test(text: &str) -> Result<Test, String> {
    let collectives = Op::value_variants().iter().map(|&op| Test::Collective(op));
    let mut tests = [Test::Latency, Test::Signal, Test::Bandwidth].into_iter().chain(collectives);
    tests.clone().find(|test| test.to_string() == text).ok_or_else(|| format!("there are {}", tests.join(", ")))
}

/// `8G`, `64M..1G`, `64M..` or `..4K`.
fn parse_sizes(text: &str) -> Result<RangeInclusive<u64>, String> {
    let Some((first, last)) = text.split_once("..") else { return units::parse_size(text).map(|size| size..=size) };
    let end = |text: &str, open| if text.trim().is_empty() { Ok(open) } else { units::parse_size(text) };
    let sizes = end(first, 0)?..=end(last, u64::MAX)?;
    if sizes.is_empty() { Err("the range runs backwards".into()) } else { Ok(sizes) }
}

#[derive(Args, Clone, Debug)]
pub struct Scope {
    #[arg(long, value_parser = parse_test)]
    pub test: Test,
    #[arg(long, value_parser = parse_sizes)]
    sizes: Option<RangeInclusive<u64>>,
    #[arg(long)]
    class: Option<LinkClass>,
    #[arg(long)]
    lanes: Option<u32>,
    #[arg(long)]
    between: Option<Between>,
    #[arg(long)]
    route: Option<Route>,
    #[arg(long)]
    ranks: Option<usize>,
    #[arg(long)]
    algo: Option<Algo>,
    #[arg(long)]
    dtype: Option<Dtype>,
    #[arg(long)]
    memory: Option<Memory>,
    #[arg(long)]
    launch: Option<Launch>,
    #[arg(long)]
    engine: Option<Engine>,
    #[arg(long)]
    access: Option<Access>,
    #[arg(long)]
    pattern: Option<Pattern>,
    #[arg(long)]
    order: Option<Order>,
    #[arg(long)]
    packet: Option<Packet>,
    #[arg(long)]
    window: Option<u32>,
    #[arg(long)]
    channels: Option<u32>,
    #[arg(long)]
    both_ways: bool,
    #[arg(long)]
    summed: bool,
    #[arg(long)]
    under_load: bool,
}

pub enum Fit {
    Outside,
    Inside,
    /// It may be one of the limit's, or should have been, but its figure cannot stand for it.
    Doubtful(&'static str),
}

impl Scope {
    /// Links, unless the limit says otherwise.
    pub fn between(&self) -> Between {
        self.between.unwrap_or(match (self.pattern, self.route) {
            (Some(Pattern::Host | Pattern::HostAll), _) => Between::GpuAndHost,
            (Some(Pattern::Within), _) | (_, Some(Route::Local)) => Between::SameGpu,
            _ => Between::Gpus,
        })
    }

    pub fn names_a_link(&self) -> bool {
        self.class.is_some() || self.lanes.is_some()
    }

    fn settings(&self) -> Settings {
        let Self { algo, dtype, memory, launch, engine, access, pattern, order, packet, window, channels, .. } = *self;
        let [both_ways, summed, under_load] =
            [self.both_ways, self.summed, self.under_load].map(|on| on.then_some(true));
        let named = Settings { algo, dtype, memory, launch, engine, access, pattern, order, ..Default::default() };
        Settings { packet, window, channels, both_ways, summed, under_load, ..named }
    }

    /// A sum, a share of a busy link and a round trip are other quantities, which a limit must ask for.
    fn is_about(&self, row: &Measurement) -> bool {
        let settings = &row.settings;
        let is_alone = !settings.pattern.is_some_and(Pattern::is_contended);
        let is_round_trip = row.test == Test::Latency && settings.access == Some(Access::Read);
        let modes = [settings.both_ways, settings.summed, settings.under_load].map(|mode| mode == Some(true));
        row.test == self.test
            && modes == [self.both_ways, self.summed, self.under_load]
            && (is_alone || self.pattern.is_some())
            && (!is_round_trip || self.access.is_some())
            && self.ranks.map_or(settings.subset.is_none(), |ranks| ranks == row.devices.len())
            && self.route.is_none_or(|route| row.route == Some(route))
            && self.covers_size(row)
            && self.covers_settings(row)
    }

    fn covers_settings(&self, row: &Measurement) -> bool {
        let access = row.settings.access.or((row.test == Test::Latency).then_some(Access::Write));
        let actual = Settings { access, ..row.settings.clone() }.by_name();
        self.settings().by_name().iter().all(|(name, wanted)| actual.get(name) == Some(wanted))
    }

    fn covers_size(&self, row: &Measurement) -> bool {
        let is_cut_up = matches!(row.test, Test::Collective(op) if op.has_pieces());
        let unit = if is_cut_up { ROUNDING_PER_RANK * row.devices.len() as u64 } else { 1 };
        let covers = |sizes: &RangeInclusive<u64>, size| {
            sizes.contains(&size) || size > 0 && size == sizes.start() / unit * unit
        };
        self.sizes.as_ref().is_none_or(|sizes| row.size_bytes.is_some_and(|size| covers(sizes, size)))
    }

    pub fn fit(&self, row: &Measurement, document: &Document, twins: &Twins) -> Fit {
        if !self.is_about(row) || Between::of(row, document) != self.between() {
            return Fit::Outside;
        }
        let is_fallback = self.route.is_none() && row.route == Some(Route::Host);
        if is_fallback && twins.by_peer(row).is_some() {
            return Fit::Outside;
        }
        if !self.names_a_link() {
            return Fit::Inside;
        }
        let mut fit = Fit::Inside;
        for [from, to] in row.devices.iter().array_combinations() {
            let link = document.link(from, to);
            let class =
                link.map(|link| link.class).filter(|&class| class != LinkClass::Unknown || self.class == Some(class));
            let lanes = link.and_then(|link| link.lanes);
            let agreement =
                [self.class.map(|wanted| Some(class? == wanted)), self.lanes.map(|wanted| Some(lanes? == wanted))];
            if agreement.contains(&Some(Some(false))) {
                return Fit::Outside;
            } else if agreement.contains(&Some(None)) {
                fit = Fit::Doubtful("the class or width of its link is unknown");
            }
        }
        if is_fallback { Fit::Doubtful("it went through the host, not over the link") } else { fit }
    }

    /// Where there are results that it would cover, if it did not ask for other ends.
    pub fn other_ends(&self, document: &Document) -> Option<Between> {
        let ends = document.results.iter().filter(|row| self.is_about(row)).map(|row| Between::of(row, document));
        ends.into_iter().find(|&ends| ends != self.between())
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let sizes = self.sizes.as_ref().map(|sizes| match (*sizes.start(), *sizes.end()) {
            (first, last) if first == last => units::size(first),
            (first, u64::MAX) => format!("{} or more", units::size(first)),
            (0, last) => format!("up to {}", units::size(last)),
            (first, last) => format!("{} to {}", units::size(first), units::size(last)),
        });
        let own = [
            sizes,
            self.class.map(|class| class.to_string()),
            self.lanes.map(|lanes| format!("{lanes} lanes")),
            self.between.map(|between| between.to_string()),
            self.route.map(|route| format!("{route} route")),
            self.ranks.map(|ranks| format!("{ranks} ranks")),
        ];
        let terms = own.into_iter().flatten().chain(Settings::in_words([&self.settings()])).join(", ");
        if terms.is_empty() { self.test.fmt(out) } else { write!(out, "{} ({terms})", self.test) }
    }
}
