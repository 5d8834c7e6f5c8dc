//! A result's rows by subject, and their medians and caveats.

use super::choice::{self, Choice, data_path};
use crate::model::{Caveat, DataPath, Document, Row, Subject};
use itertools::Itertools;
use std::borrow::Cow;
use std::collections::BTreeMap;

/// A result's rows that were tried, with repeats merged.
pub struct RowsBySubject<'a> {
    pub document: &'a Document,
    rows: BTreeMap<Subject, Vec<&'a Row>>,
}

impl<'a> RowsBySubject<'a> {
    /// `merged` are the document's rows as `repeats::merged` gives them.
    pub fn new(document: &'a Document, merged: &'a [Cow<Row>]) -> Self {
        let mut rows: BTreeMap<_, Vec<&Row>> = BTreeMap::new();
        for row in merged.iter().filter(|row| row.status().was_tried()) {
            if let Some(subject) = choice::subject(row) {
                rows.entry(subject).or_default().push(row);
            }
        }
        Self { document, rows }
    }

    pub fn subjects(&self) -> impl Iterator<Item = Subject> {
        self.rows.keys().copied()
    }

    /// The rows that crossed a link. If none did, those on one GPU, else between a GPU and a core, else between cores.
    pub fn rows(&self, subject: Subject, sizes: impl std::ops::RangeBounds<u64>) -> Vec<&Row> {
        let rows = self.rows.get(&subject).into_iter().flatten().copied();
        let rows = rows.filter(|row| row.key.size_bytes.is_none_or(|size| sizes.contains(&size)));
        rows.min_set_by_key(|row| self.non_link_path(row))
    }

    /// What a row crossed, if that is no link.
    pub fn non_link_path(&self, row: &Row) -> Option<DataPath> {
        Some(data_path(self.document, row)).filter(|data_path| !data_path.is_link())
    }
}

fn median(figures: impl Iterator<Item = f64>) -> Option<f64> {
    let sorted = figures.sorted_by(f64::total_cmp).collect_vec();
    sorted.get(sorted.len().saturating_sub(1) / 2).copied()
}

pub fn typical_ns(rows: &[&Row]) -> Option<f64> {
    median(rows.iter().filter_map(|row| row.time_ns()?.typical()))
}

/// The median over the rows: busbw for a collective, and for a sum the part that falls to each sender.
pub fn gb_per_s(rows: &[&Row]) -> Option<f64> {
    median(rows.iter().filter_map(|row| match row.key.spec.is_sum() {
        _ if row.test().is_collective() => row.bus_gb_per_s(),
        true => Some(row.gb_per_s()? / row.key.parties.len() as f64),
        false => row.gb_per_s(),
    }))
}

/// The caveats of each column's chosen rows. Those about size and failed rows are added later.
pub fn caveats(by_subject: &[RowsBySubject], choices: &[Option<Choice>]) -> Vec<Vec<Caveat>> {
    let first = choices.iter().flatten().next();
    let of = |(by_subject, choice): (&RowsBySubject, &Option<Choice>)| {
        let (Choice { method, rows }, first) = choice.as_ref().zip(first)?;
        let is_via_host = rows.iter().all(|row| data_path(by_subject.document, row) == DataPath::ViaHost);
        let usual_ranks = match by_subject.non_link_path(rows[0]) {
            Some(_) => first.method.ranks,
            None => Some(by_subject.document.gpus().len()),
        };
        let runs = rows.iter().map(|row| row.key.run).unique().count();
        let more = [
            rows.iter().filter_map(|row| row.time_ns()).any(|time| time.p50.is_none()).then_some(Caveat::Mean),
            method.ranks.filter(|&ranks| Some(ranks) != usual_ranks).map(Caveat::Ranks),
            (runs > 1).then_some(Caveat::Runs(runs)),
            is_via_host.then_some(Caveat::ViaHost),
        ];
        Some(method.caveats(&first.method).into_iter().chain(more.into_iter().flatten()).collect())
    };
    by_subject.iter().zip(choices).map(|column| of(column).unwrap_or_default()).collect()
}
