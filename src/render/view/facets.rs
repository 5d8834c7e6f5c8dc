//! How figures were taken, in words. What all rows share is said once; what differs becomes a column.

use super::{Rows, distinct, paths};
use crate::model::{Document, Measurement, Status, Test};
use crate::render::page::TableOf;
use crate::render::text::{joined, shown};
use crate::units;

/// The order in which facets are said. Any other setting follows these.
const ORDER: &str = "path size pattern summed both_ways engine access algo plan dtype reduce under_load packet order";

#[derive(Clone, PartialEq)]
struct Facet {
    name: String,
    /// Under a heading.
    value: String,
    /// In a sentence.
    phrase: String,
}

/// For settings whose spelling as a flag would not explain itself. Empty where there is nothing to say.
fn own_words(test: Test, name: &str, value: &str) -> Option<&'static str> {
    Some(match (name, value) {
        ("under_load", "true") => "under load",
        ("under_load", _) => "idle",
        ("both_ways", "true") => "both ways at once",
        ("summed", "true") => "summed",
        ("in_place", "true") => "in place",
        ("in_place", _) => "out of place",
        ("both_ways" | "summed", _) | ("algo", "plan") => "",
        ("access", _) if test == Test::Latency => {
            if value == "read" {
                "read"
            } else {
                ""
            }
        }
        ("access", "read") => "receiver reads",
        ("access", _) => "sender writes",
        ("engine", "copy") => "copy engine",
        ("engine", _) => "copy kernel",
        ("packet", "none") => "data then flag",
        ("pattern", "pairs") => "one pair at a time",
        ("pattern", "host") => "one GPU at a time",
        ("pattern", "within") => "within a device",
        ("pattern", "host-all") => "all GPUs at once",
        _ => return None,
    })
}

fn setting(test: Test, name: &str, plain: &str) -> Facet {
    let value = match (name, plain) {
        ("delay_ns", _) => shown(plain.parse().ok().map(units::time)),
        (_, "true") => "yes".into(),
        (_, "false") => "no".into(),
        _ => plain.into(),
    };
    let phrase = own_words(test, name, plain).map(String::from).unwrap_or_else(|| match name {
        "algo" | "dtype" | "reduce" | "pattern" | "mechanism" | "contract" | "method" => value.clone(),
        "order" | "memory" | "launch" => format!("{value} {name}"),
        "packet" => format!("{} packets", value.to_uppercase()),
        _ => format!("{} {value}", heading(name)),
    });
    Facet { name: name.into(), value, phrase }
}

fn heading(name: &str) -> String {
    name.trim_end_matches("_ns").replace('_', " ")
}

fn facets(document: &Document, row: &Measurement) -> Vec<Facet> {
    let said = |name: &str, value: String| Facet { name: name.into(), phrase: value.clone(), value };
    let mut facets =
        vec![said("path", paths::path(document, row)), said("size", shown(row.size_bytes.map(units::size)))];
    facets.extend(row.settings.by_name().iter().map(|(name, value)| setting(row.test, name, value)));
    facets.retain(|facet| !facet.phrase.is_empty());
    facets
}

/// The facets of a set of rows, divided into those that they share and those that tell them apart.
pub struct Facets<'a> {
    document: &'a Document,
    shared: Vec<Facet>,
    varying: Vec<String>,
}

impl<'a> Facets<'a> {
    pub fn of(document: &'a Document, rows: &Rows) -> Self {
        let all: Vec<Vec<Facet>> = rows.iter().map(|row| facets(document, row)).collect();
        let mut names = distinct(all.iter().flatten().map(|facet| &facet.name));
        names.sort_by_key(|name| ORDER.split(' ').position(|known| known == *name).unwrap_or(usize::MAX));
        let mut divided = Self { document, shared: Vec::new(), varying: Vec::new() };
        for name in names {
            match all[0].iter().find(|facet| &facet.name == name) {
                Some(first) if all.iter().all(|facets| facets.contains(first)) => divided.shared.push(first.clone()),
                _ => divided.varying.push(name.clone()),
            }
        }
        divided
    }

    /// Leaves out a facet that is shown some other way.
    pub fn without(mut self, name: &str) -> Self {
        self.shared.retain(|facet| facet.name != name);
        self.varying.retain(|varying| varying != name);
        self
    }

    /// Leaves out what a wider set of rows has already said.
    pub fn within(mut self, wider: &Self) -> Self {
        self.shared.retain(|facet| !wider.shared.contains(facet));
        self
    }

    pub fn shared(&self) -> String {
        joined(self.shared.iter().map(|facet| &facet.phrase), " · ")
    }

    /// What tells this row from the others.
    pub fn label(&self, row: &Measurement) -> String {
        let own = facets(self.document, row);
        let find = |name: &String| own.iter().find(|facet| &facet.name == name);
        joined(self.varying.iter().filter_map(find).map(|facet| &facet.phrase), ", ")
    }

    pub fn add_columns<'r, Row>(&self, table: &mut TableOf<'r, Row>, row: impl Fn(&'r Row) -> &'r Measurement) {
        for name in &self.varying {
            let value = |line| facets(self.document, row(line)).into_iter().find(|facet| &facet.name == name);
            let absent = if ["under_load", "both_ways", "summed"].contains(&name.as_str()) { "no" } else { "" };
            table.key(&heading(name), |line| value(line).map_or(absent.into(), |facet| facet.value));
        }
    }
}

/// What a sample is, where it is not a single operation.
pub fn batching(rows: &Rows, operations: &str) -> String {
    let batches = || rows.iter().filter_map(|row| row.time_ns?.batch);
    match batches().min().zip(batches().max()) {
        Some((least, most)) if least < most => format!("a sample is the mean of {least} to {most} {operations}"),
        Some((_, all @ 2..)) => format!("a sample is the mean of {all} {operations}"),
        _ => String::new(),
    }
}

pub fn verification(rows: &Rows) -> String {
    let measured = || rows.iter().filter(|row| row.status == Status::Ok);
    match (measured().filter(|row| row.verified).count(), measured().count()) {
        (_, 0) => String::new(),
        (0, _) => "not verified".into(),
        (verified, all) if verified == all => "verified".into(),
        (verified, all) => format!("{} of {all} not verified", all - verified),
    }
}
