//! Which results a limit is about.

use crate::judge::routes::PeerRouteRows;
use crate::model::*;
use crate::units;
use clap::{Args, ValueEnum};
use itertools::Itertools;
use std::fmt;
use std::ops::RangeInclusive;
use strum::IntoEnumIterator;

/// A collective's size is rounded down to give each rank whole vectors of this many bytes.
const ROUNDING_PER_RANK: u64 = 16;

fn between(key: &CaseKey) -> Between {
    match key.parties.iter().filter(|endpoint| endpoint.is_gpu()).count() {
        0 => Between::Cores,
        gpus if gpus < key.parties.len() => Between::GpuAndHost,
        2.. if key.route != Some(Route::Local) && key.parties.iter().all_unique() => Between::Gpus,
        _ => Between::SameGpu,
    }
}

/// Any test that has a figure and that p2pbench runs.
fn parse_test(text: &str) -> Result<Test, String> {
    let collectives = Op::value_variants().iter().map(|&op| Test::Collective(op));
    let mut tests = Test::iter().filter(|test| test.metric().is_some()).chain(collectives);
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
    sharing: Option<Sharing>,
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
    /// The limit may cover it, but cannot be judged by its figure.
    Doubtful(Untested),
}

impl Scope {
    /// Results between two GPUs, unless the limit says otherwise.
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

    /// The settings that a result must have.
    fn settings(&self) -> impl Iterator<Item = Setting> {
        let named = [
            self.sharing.map(Setting::Sharing),
            self.algo.map(Setting::Algo),
            self.dtype.map(Setting::Dtype),
            self.memory.map(Setting::Memory),
            self.launch.map(Setting::Launch),
            self.engine.map(Setting::Engine),
            self.access.map(Setting::Access),
            self.pattern.map(Setting::Pattern),
            self.order.map(Setting::Order),
            self.packet.map(Setting::Packet),
            self.window.map(Setting::Window),
            self.channels.map(Setting::Channels),
            self.both_ways.then_some(Setting::BothWays(true)),
            self.summed.then_some(Setting::Summed(true)),
            self.under_load.then_some(Setting::UnderLoad(true)),
        ];
        named.into_iter().flatten()
    }

    /// Whether the test and settings match. Sums, contended transfers and read round trips are different quantities,
    /// and match only if the limit names them.
    fn is_about(&self, key: &CaseKey) -> bool {
        let spec = &key.spec;
        key.test() == self.test
            && [spec.is_both_ways(), spec.is_sum(), spec.is_under_load()]
                == [self.both_ways, self.summed, self.under_load]
            && (!spec.is_contended() || self.pattern.is_some())
            && (!spec.is_read_latency() || self.access.is_some())
            && self.ranks.map_or(!key.is_subset, |ranks| ranks == key.parties.len())
            && self.route.is_none_or(|route| key.route == Some(route))
            && self.covers_size(key)
            && self.covers_settings(key)
    }

    fn covers_settings(&self, key: &CaseKey) -> bool {
        let mut actual = key.settings();
        actual.push(Setting::Sharing(key.sharing));
        // A latency names its access only if it is a read.
        if matches!(key.spec, Spec::Latency(spec) if !spec.is_read) {
            actual.push(Setting::Access(Access::Write));
        }
        self.settings().all(|wanted| actual.contains(&wanted))
    }

    fn covers_size(&self, key: &CaseKey) -> bool {
        let has_pieces = key.spec.collective().is_some_and(|spec| spec.op.has_pieces());
        let unit = if has_pieces { ROUNDING_PER_RANK * key.parties.len() as u64 } else { 1 };
        let covers = |sizes: &RangeInclusive<u64>, size| {
            sizes.contains(&size) || size > 0 && size == sizes.start() / unit * unit
        };
        self.sizes.as_ref().is_none_or(|sizes| key.size_bytes.is_some_and(|size| covers(sizes, size)))
    }

    pub fn fit(&self, key: &CaseKey, document: &Document, by_peer: &PeerRouteRows) -> Fit {
        if !self.is_about(key) || between(key) != self.between() {
            return Fit::Outside;
        }
        let is_fallback = self.route.is_none() && key.route == Some(Route::Host);
        if is_fallback && by_peer.twin_of(key).is_some() {
            return Fit::Outside;
        }
        if !self.names_a_link() {
            return Fit::Inside;
        }
        let mut fit = Fit::Inside;
        for [from, to] in key.parties.iter().array_combinations() {
            let link = document.link(from, to);
            let class =
                link.map(|link| link.class).filter(|&class| class != LinkClass::Unknown || self.class == Some(class));
            let lanes = link.and_then(|link| link.lanes);
            let agreement =
                [self.class.map(|wanted| Some(class? == wanted)), self.lanes.map(|wanted| Some(lanes? == wanted))];
            if agreement.contains(&Some(Some(false))) {
                return Fit::Outside;
            } else if agreement.contains(&Some(None)) {
                fit = Fit::Doubtful(Untested::UnknownLink);
            }
        }
        if is_fallback { Fit::Doubtful(Untested::WentThroughHost) } else { fit }
    }

    /// A value of `between` with which it would cover some result.
    pub fn other_ends(&self, document: &Document) -> Option<Between> {
        let keys = document.results.iter().map(|row| &row.key);
        keys.filter(|key| self.is_about(key)).map(between).find(|&ends| ends != self.between())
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
        let terms = own.into_iter().flatten().chain(settings_in_words(self.settings())).join(", ");
        if terms.is_empty() { self.test.fmt(out) } else { write!(out, "{} ({terms})", self.test) }
    }
}
