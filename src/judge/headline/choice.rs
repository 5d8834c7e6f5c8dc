//! Which of a result's rows stand for a headline figure: those measured most like the other results' rows.

use crate::model::{
    Access, Algo, Axis, Caveat, DataPath, Document, Dtype, Endpoint, Engine, Launch, LinkClass, LinkKind, Memory,
    Order, Pattern, Reduce, Route, Row, Setting, Spec, Subject,
};
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

/// What a command measures unless it is told otherwise.
const DEFAULTS: [Setting; 9] = [
    Setting::Order(Order::Relaxed),
    Setting::Engine(Engine::Copy),
    Setting::Access(Access::Write),
    Setting::Algo(Algo::Auto),
    Setting::Dtype(Dtype::F32),
    Setting::Reduce(Reduce::Sum),
    Setting::InPlace(false),
    Setting::Memory(Memory::Device),
    Setting::Launch(Launch::Graph),
];
/// Settings that do not distinguish methods: a backend chooses them, they only number a run, or another field covers
/// them.
const NOT_OF_THE_METHOD: [Axis; 7] =
    [Axis::FlagMemory, Axis::Subset, Axis::Method, Axis::Pattern, Axis::Summed, Axis::BothWays, Axis::Run];

pub fn subject(row: &Row) -> Option<Subject> {
    let key = &row.key;
    match (&key.spec, &key.parties[..]) {
        (spec, _) if key.is_subset || spec.is_both_ways() || spec.is_under_load() || spec.is_emulated() => None,
        (Spec::Latency(spec), [from, to]) => {
            let is_plain = spec.delay_ns.unwrap_or(0) == 0 && !from.is_host_memory() && !to.is_host_memory();
            is_plain.then_some(Subject::Latency)
        }
        (Spec::Bandwidth(spec), parties) => match (spec.pattern.unwrap_or(Pattern::Pairs), spec.summed, parties) {
            (Pattern::AllToAll, true, _) => Some(Subject::AllToAll),
            (Pattern::AllToAll, false, _) => Some(Subject::AllToAllPairs),
            (Pattern::Host, false, [Endpoint::HostMemory, _]) => Some(Subject::FromHost),
            (Pattern::Host, false, [_, Endpoint::HostMemory]) => Some(Subject::ToHost),
            (Pattern::Pairs | Pattern::Within, false, [_, _]) => Some(Subject::Pairs),
            _ => None,
        },
        (Spec::Collective(spec), _) => Some(Subject::Collective(spec.op)),
        _ => None,
    }
}

pub fn data_path(document: &Document, row: &Row) -> DataPath {
    let parties = &row.key.parties;
    let unknown = LinkKind { class: LinkClass::Unknown, lanes: None };
    match &parties[..] {
        _ if parties.known_count().is_none() => DataPath::Link(unknown),
        _ if !parties.iter().any(Endpoint::is_gpu) => DataPath::Cores,
        _ if row.key.involves_a_core() => DataPath::GpuAndCore,
        _ if row.key.route == Some(Route::Local) || parties.iter().all_equal() => DataPath::SameGpu,
        _ if parties.contains(&Endpoint::HostMemory) => {
            DataPath::HostLink { nominal_gb_per_s: row.details.nominal_gb_per_s.map(|rate| rate.round() as u32) }
        }
        _ if row.key.route == Some(Route::Host) => DataPath::ViaHost,
        [from, to] => DataPath::Link(document.link(from, to).map_or(unknown, |link| link.kind())),
        _ => DataPath::Link(unknown),
    }
}

/// How rows were measured, leaving out where, and what a backend chooses by itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Method {
    tool: Option<String>,
    is_read: bool,
    settings: Vec<Setting>,
    pub size_bytes: Option<u64>,
    /// Only where all take part at once.
    pub ranks: Option<usize>,
}

impl Method {
    fn of(row: &Row) -> Self {
        let key = &row.key;
        let is_read = key.spec.is_read_latency();
        let mut settings = key.settings();
        settings.retain(|setting| !NOT_OF_THE_METHOD.contains(&setting.axis()) && !is_read);
        let ranks = (key.test().is_collective() || key.spec.is_sum()).then(|| key.parties.known_count()).flatten();
        Self { tool: key.method.clone(), is_read, settings, size_bytes: key.size_bytes, ranks }
    }

    /// The settings that differ. One that only a single side states is ignored if it is the default, or if the tools
    /// differ, since other tools state few settings.
    fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = [Option<&'a Setting>; 2]> {
        let axes = self.settings.iter().chain(&other.settings).map(Setting::axis).unique();
        let sides = axes.map(move |axis| [self, other].map(|side| side.settings.iter().find(|it| it.axis() == axis)));
        sides.filter(|sides| match *sides {
            [Some(own), Some(theirs)] => own != theirs,
            [own, theirs] => self.tool == other.tool && own.or(theirs).is_some_and(|only| !DEFAULTS.contains(only)),
        })
    }

    /// Whether the two are comparable. Graph against stream launch is a small difference, and only gets a footnote.
    fn is_like(&self, other: &Self) -> bool {
        let mut differences = self.differences(other).flatten().flatten();
        self.is_read == other.is_read && differences.all(|setting| setting.axis() == Axis::Launch)
    }

    /// `first` is the method of the first figure beside it.
    pub fn caveats(&self, first: &Self) -> Vec<Caveat> {
        let is_by_library = self.settings.contains(&Setting::Algo(Algo::Ccl));
        let own = [
            self.tool.clone().map(Caveat::Tool),
            self.is_read.then_some(Caveat::ReadRoundTrip),
            (is_by_library && self.tool.is_none()).then_some(Caveat::ByLibrary),
        ];
        let differences = self.differences(first).filter(|[own, _]| *own != Some(&Setting::Algo(Algo::Ccl)));
        let differences = differences.filter(|_| self.is_read == first.is_read);
        own.into_iter().flatten().chain(differences.map(|sides| Caveat::Setting(sides.map(|it| it.cloned())))).collect()
    }
}

/// Which sizes to take.
#[derive(Clone, Copy, PartialEq)]
pub enum Sizes {
    Smallest,
    Largest,
    /// A whole curve.
    All,
}

pub struct Choice<'a> {
    pub method: Method,
    pub rows: Vec<&'a Row>,
}

/// Drops a pair's host-route row if it also has a direct one, which is the route that jobs would take.
fn by_best_route(mut rows: Vec<&Row>) -> Vec<&Row> {
    let direct = rows.iter().filter(|row| row.key.route != Some(Route::Host));
    let direct: std::collections::HashSet<_> = direct.map(|row| (&row.key.parties, row.key.size_bytes)).collect();
    rows.retain(|row| row.key.route != Some(Route::Host) || !direct.contains(&(&row.key.parties, row.key.size_bytes)));
    rows
}

fn candidates<'a>(rows: &[&'a Row], sizes: Sizes) -> Vec<Choice<'a>> {
    let mut by_method: BTreeMap<Method, Vec<&Row>> = BTreeMap::new();
    for &row in rows {
        let size_bytes = row.key.size_bytes.filter(|_| sizes != Sizes::All);
        by_method.entry(Method { size_bytes, ..Method::of(row) }).or_default().push(row);
    }
    let all = by_method.into_iter().map(|(method, rows)| Choice { method, rows: by_best_route(rows) });
    all.filter(|choice| sizes != Sizes::All || !choice.rows.iter().map(|row| row.key.size_bytes).all_equal()).collect()
}

/// One choice for each column, from its rows of one subject.
pub fn choose<'a>(columns: &[Vec<&'a Row>], sizes: Sizes) -> Vec<Option<Choice<'a>>> {
    let columns: Vec<_> = columns.iter().map(|rows| candidates(rows, sizes)).collect();
    let by_size: Vec<HashMap<Option<u64>, Vec<Method>>> = columns
        .iter()
        .map(|choices| choices.iter().map(|choice| (choice.method.size_bytes, choice.method.clone())).into_group_map())
        .collect();
    let mut first: Option<Method> = None;
    let choose = |choices: Vec<Choice<'a>>| {
        let merit = |Choice { method, rows }: &Choice| {
            // A tool that prints no size matches any size.
            let at_this_size = || by_size.iter().filter_map(|own| own.get(&method.size_bytes).or(own.get(&None)));
            let is_direct = rows.iter().any(|row| row.key.route != Some(Route::Host));
            let size = method.size_bytes.map(|size| if sizes == Sizes::Smallest { u64::MAX - size } else { size });
            (
                !method.is_read,
                first.as_ref().map(|first| (first.size_bytes == method.size_bytes, first.is_like(method))),
                at_this_size().count(),
                at_this_size().filter(|others| others.iter().any(|other| other.is_like(method))).count(),
                Reverse(method.settings.iter().filter(|setting| !DEFAULTS.contains(setting)).count()),
                (is_direct, method.ranks, size, rows.len()),
            )
        };
        let best = choices.into_iter().rev().max_by_key(merit)?;
        first.get_or_insert_with(|| best.method.clone());
        Some(best)
    };
    columns.into_iter().map(choose).collect()
}
