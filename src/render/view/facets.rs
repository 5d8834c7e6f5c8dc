//! How figures were taken, in words. What all rows share is said once; what differs becomes a column.

use super::{RowSet, distinct, paths};
use crate::model::{Access, Algo, Axis, ClassCase, Document, Engine, Packet, Pattern, Row, Setting, Test};
use crate::render::page::TableBuilder;
use crate::render::text::{joined, or_blank};
use crate::units;
use itertools::Itertools;

/// Something about a row that a table may have to say.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum FacetName {
    Path,
    Size,
    Setting(Axis),
}

/// The order in which settings are said, after the path and the size. Any other follows these.
const ORDER: [Axis; 14] = [
    Axis::Pattern,
    Axis::Summed,
    Axis::BothWays,
    Axis::Engine,
    Axis::Access,
    Axis::Algo,
    Axis::Plan,
    Axis::Emulated,
    Axis::MaxBlocks,
    Axis::Dtype,
    Axis::Reduce,
    Axis::UnderLoad,
    Axis::Packet,
    Axis::Order,
];

impl From<Axis> for FacetName {
    fn from(axis: Axis) -> Self {
        Self::Setting(axis)
    }
}

impl FacetName {
    fn position(self) -> usize {
        match self {
            Self::Path => 0,
            Self::Size => 1,
            Self::Setting(axis) => 2 + ORDER.iter().position(|&known| known == axis).unwrap_or(ORDER.len()),
        }
    }

    fn heading(self) -> String {
        match self {
            Self::Path => "path".into(),
            Self::Size => "size".into(),
            Self::Setting(axis) => axis.name().trim_end_matches("_ns").replace('_', " "),
        }
    }
}

#[derive(Clone, PartialEq)]
struct Facet {
    name: FacetName,
    /// As a table cell.
    value: String,
    /// As part of a sentence.
    phrase: String,
}

/// A setting in a sentence. Empty where there is nothing to say.
fn phrase(test: Test, setting: &Setting, value: &str) -> String {
    let words = match setting {
        Setting::UnderLoad(true) => "under load",
        Setting::BothWays(true) => "both ways at once",
        Setting::Emulated(true) => "emulated",
        Setting::MaxBlocks(1) => "1 block",
        Setting::MaxBlocks(_) => return format!("up to {value} blocks"),
        Setting::Summed(true) => "summed",
        Setting::InPlace(true) => "in place",
        Setting::InPlace(false) => "out of place",
        Setting::BothWays(false) | Setting::Algo(Algo::Plan) => "",
        Setting::Access(Access::Read) if test == Test::Latency => "read",
        Setting::Access(Access::Read) => "receiver reads",
        Setting::Access(Access::Write) => "sender writes",
        Setting::Engine(Engine::Copy) => "copy engine",
        Setting::Engine(Engine::Kernel) => "copy kernel",
        Setting::Sharing(sharing) => return format!("shared by {}", sharing.title()),
        Setting::Packet(Packet::None) => "data then flag",
        Setting::Packet(_) => return format!("{} packets", value.to_uppercase()),
        Setting::Pattern(Pattern::Pairs) => "one pair at a time",
        Setting::Pattern(Pattern::Host) => "one GPU at a time",
        Setting::Pattern(Pattern::Within) => "within a device",
        Setting::Pattern(Pattern::HostAll) => "all GPUs at once",
        Setting::Algo(_) | Setting::Dtype(_) | Setting::Reduce(_) | Setting::Pattern(_) => value,
        Setting::Mechanism(_) | Setting::Contract(_) | Setting::Method(_) => value,
        Setting::Order(_) | Setting::Memory(_) | Setting::Launch(_) => return format!("{value} {}", setting.axis()),
        _ => return format!("{} {value}", FacetName::from(setting.axis()).heading()),
    };
    words.into()
}

fn of_setting(test: Test, setting: &Setting) -> Facet {
    let value = match (setting, setting.switch()) {
        (Setting::DelayNs(ns), _) => units::time(*ns as f64),
        (_, Some(on)) => if on { "yes" } else { "no" }.into(),
        _ => setting.to_string(),
    };
    Facet { name: setting.axis().into(), phrase: phrase(test, setting, &value), value }
}

/// Settings in a sentence, in their usual order.
pub fn phrases(test: Test, settings: &[Setting]) -> Vec<String> {
    let facets = settings.iter().map(|setting| of_setting(test, setting)).filter(|facet| !facet.phrase.is_empty());
    facets.sorted_by_key(|facet| facet.name.position()).map(|facet| facet.phrase).collect()
}

/// What some cases of one test share, and for each what tells it from the others.
pub fn class_labels(cases: &[&ClassCase]) -> (String, Vec<String>) {
    let words = |case: &&ClassCase| {
        let start = [case.test.to_string(), case.path.to_string(), or_blank(case.size_bytes.map(units::size))];
        start.into_iter().chain(phrases(case.test, &case.settings)).collect_vec()
    };
    let all = cases.iter().map(words).collect_vec();
    let shared = all[0].iter().filter(|word| all.iter().all(|words| words.contains(word))).collect_vec();
    let label = |words: &Vec<String>| joined(words.iter().filter(|word| !shared.contains(word)), ", ");
    (joined(&shared, " · "), all.iter().map(label).collect())
}

fn facets(document: &Document, row: &Row) -> Vec<Facet> {
    let plain = |name, value: String| Facet { name, phrase: value.clone(), value };
    let mut facets = vec![
        plain(FacetName::Path, paths::path(document, row)),
        plain(FacetName::Size, or_blank(row.key.size_bytes.map(units::size))),
    ];
    facets.extend(row.key.settings().iter().map(|setting| of_setting(row.test(), setting)));
    facets.retain(|facet| !facet.phrase.is_empty());
    facets
}

/// The facets of a set of rows, divided into those that they share and those that tell them apart.
pub struct Facets<'a> {
    document: &'a Document,
    shared: Vec<Facet>,
    varying: Vec<FacetName>,
}

impl<'a> Facets<'a> {
    pub fn of(document: &'a Document, rows: &RowSet) -> Self {
        let all: Vec<Vec<Facet>> = rows.iter().map(|row| facets(document, row)).collect();
        let mut names = distinct(all.iter().flatten().map(|facet| facet.name));
        names.sort_by_key(|name| name.position());
        let mut divided = Self { document, shared: Vec::new(), varying: Vec::new() };
        for name in names {
            match all[0].iter().find(|facet| facet.name == name) {
                Some(first) if all.iter().all(|facets| facets.contains(first)) => divided.shared.push(first.clone()),
                _ => divided.varying.push(name),
            }
        }
        divided
    }

    /// Leaves out a facet that is shown some other way.
    pub fn without(mut self, name: impl Into<FacetName>) -> Self {
        let name = name.into();
        self.shared.retain(|facet| facet.name != name);
        self.varying.retain(|&varying| varying != name);
        self
    }

    /// Leaves out what a wider set of rows has already said.
    pub fn within(mut self, wider: &Self) -> Self {
        self.shared.retain(|facet| !wider.shared.contains(facet));
        self
    }

    /// The path, if all have the same, and the rest of what they share.
    pub fn path_and_rest(&self) -> [String; 2] {
        let phrases = |is_path| self.shared.iter().filter(move |it| (it.name == FacetName::Path) == is_path);
        [true, false].map(|is_path| joined(phrases(is_path).map(|facet| &facet.phrase), " · "))
    }

    pub fn shares(&self, name: FacetName) -> bool {
        self.shared.iter().any(|facet| facet.name == name)
    }

    pub fn shared(&self) -> String {
        joined(self.shared.iter().map(|facet| &facet.phrase), " · ")
    }

    /// What tells this row from the others.
    pub fn label(&self, row: &Row) -> String {
        let own = facets(self.document, row);
        let find = |&name: &FacetName| own.iter().find(|facet| facet.name == name);
        joined(self.varying.iter().filter_map(find).map(|facet| &facet.phrase), ", ")
    }

    pub fn add_columns<'r, Line>(&self, table: &mut TableBuilder<'r, Line>, row: impl Fn(&'r Line) -> &'r Row) {
        for &name in &self.varying {
            let value = |line| facets(self.document, row(line)).into_iter().find(|facet| facet.name == name);
            let is_off_when_absent =
                matches!(name, FacetName::Setting(Axis::UnderLoad | Axis::BothWays | Axis::Summed));
            let absent = if is_off_when_absent { "no" } else { "" };
            table.key(&name.heading(), |line| value(line).map_or(absent.into(), |facet| facet.value));
        }
    }
}

/// What a sample is, where it is not a single operation.
pub fn batching(rows: &RowSet, operations: &str) -> String {
    let batches = || rows.iter().filter_map(|row| row.time_ns()?.batch);
    match batches().min().zip(batches().max()) {
        Some((least, most)) if least < most => format!("a sample is the mean of {least} to {most} {operations}"),
        Some((_, all @ 2..)) => format!("a sample is the mean of {all} {operations}"),
        _ => String::new(),
    }
}

pub fn verification(rows: &RowSet) -> String {
    let measured = || rows.iter().filter(|row| row.result.is_ok());
    match (measured().filter(|row| row.is_verified()).count(), measured().count()) {
        (_, 0) => String::new(),
        (0, _) => "not verified".into(),
        (verified, all) if verified == all => "verified".into(),
        (verified, all) => format!("{} of {all} not verified", all - verified),
    }
}
