//! Rows that have no figure: their status, and each reason once.

use super::facets::{FacetName, Facets};
use super::{RowSet, distinct, grouped, parties};
use crate::model::{Document, Endpoint, Route, Row, Status, Test};
use crate::render::page::{Block, Cell, Tone};
use crate::render::text::{joined, or_blank, some_of};
use crate::units;
use itertools::Itertools;
use std::cell::LazyCell;

/// More reasons than this are counted, not listed.
const MOST_REASONS: usize = 24;

pub fn status_cell(status: Status) -> Cell {
    let tone = match status {
        Status::Ok => Tone::Good,
        _ if status.is_failure() => Tone::Bad,
        _ => Tone::Doubtful,
    };
    Cell::toned(status, tone)
}

/// For tables in which many columns of "unsupported" would not fit. The reason below them spells it out.
pub fn brief_cell(status: Status) -> Cell {
    let cell = status_cell(status);
    if status == Status::Unsupported { Cell { text: "n/a".into(), ..cell } } else { cell }
}

/// A row's figure, or its status where it is not `ok`.
pub fn figure_or_status(row: &Row, figure: impl Into<Cell>) -> Cell {
    if row.result.is_ok() { figure.into() } else { status_cell(row.status()) }
}

/// Whether it could not be measured because its two GPUs have no peer access.
fn lacks_peer_access(document: &Document, row: &Row) -> bool {
    let is_denied = |from, to| document.link(from, to).is_some_and(|link| link.peer_access == Some(false));
    let is_of_a_denied_pair = parties::ends(row).is_some_and(|(from, to)| is_denied(from, to) || is_denied(to, from));
    row.status() == Status::Unsupported && row.key.route != Some(Route::Host) && is_of_a_denied_pair
}

/// Why rows have no figure, and what was noted of those that have one.
pub fn reasons(document: &Document, rows: &RowSet) -> Vec<Block> {
    let namer = LazyCell::new(|| RowNamer::among(document, rows));
    let failed = rows.iter().copied().filter(|row| row.result.is_err());
    let (denied, failed): (Vec<_>, Vec<_>) = failed.partition(|row| lacks_peer_access(document, row));
    let mut groups = grouped(failed, |row| (row.status(), row.fault().map(|fault| &fault.reason)));
    groups.sort_by_key(|group| !group[0].is_failure());
    let item = |group: &Vec<&Row>| {
        let text = joined([namer.name(group), or_blank(group[0].fault())], ": ");
        Block::item(status_cell(group[0].status()), text)
    };
    let mut blocks = abridged(groups.iter().map(item), groups.len());
    for alike in grouped(denied, |row| row.key.parties.iter().map(Endpoint::vendor).all_equal()) {
        let is_one_vendor = alike[0].key.parties.iter().map(Endpoint::vendor).all_equal();
        let why = if is_one_vendor { "no peer access" } else { "different vendors" };
        blocks.push(Block::item(status_cell(Status::Unsupported), format!("{}: {why}", parties::pair_list(&alike))));
    }
    // The notes of `check` are routine, so they are left out.
    let noted = rows.iter().copied().filter(|row| row.result.is_ok() && row.test() != Test::Check);
    let noted = grouped(noted.filter(|row| row.details.note.is_some()), |row| &row.details.note);
    let note = |group: &Vec<&Row>| {
        let which = if group.len() == rows.len() { String::new() } else { namer.name(group) };
        Block::item(Cell::toned("note", Tone::Faint), joined([which, or_blank(group[0].details.note.as_ref())], ": "))
    };
    blocks.extend(abridged(noted.iter().map(note), noted.len()));
    blocks
}

/// Names some of a section's rows by what tells them from the rest.
pub struct RowNamer<'a> {
    facets: Facets<'a>,
    has_one_party: bool,
    every_size: Vec<u64>,
}

impl<'a> RowNamer<'a> {
    pub fn among(document: &'a Document, all: &RowSet) -> Self {
        Self {
            facets: Facets::of(document, all).without(FacetName::Path).without(FacetName::Size),
            has_one_party: all.iter().map(|row| &row.key.parties).all_equal(),
            every_size: sizes(all),
        }
    }

    pub fn name(&self, some: &RowSet) -> String {
        let Self { facets, has_one_party, every_size } = self;
        let who = if *has_one_party { String::new() } else { parties::pair_list(some) };
        let case = |rows: &Vec<&Row>| {
            let sizes = if every_size.len() > 1 { size_list(&sizes(rows), every_size) } else { String::new() };
            joined([facets.label(rows[0]), sizes], ", ")
        };
        let cases = distinct(grouped(some.iter().copied(), |row| row.key.settings()).iter().map(case));
        let separator = if cases.iter().any(|case| case.contains(',')) { "; " } else { ", " };
        let cases = if cases.len() <= 6 { joined(&cases, separator) } else { some_of(&cases, 2) };
        if who.is_empty() || cases.is_empty() { who + &cases } else { format!("{who} ({cases})") }
    }
}

pub fn sizes(rows: &RowSet) -> Vec<u64> {
    rows.iter().filter_map(|row| row.key.size_bytes).sorted().dedup().collect()
}

/// Lists the sizes: as a range if they are consecutive among `every` size, and otherwise one by one.
pub fn size_list(sizes: &[u64], every: &[u64]) -> String {
    match sizes {
        [first, _, .., last] if every.windows(sizes.len()).contains(&sizes) => {
            format!("{} to {}", units::size(*first), units::size(*last))
        }
        _ => some_of(sizes.iter().copied().map(units::size), 4),
    }
}

pub fn abridged(items: impl Iterator<Item = Block>, count: usize) -> Vec<Block> {
    let rest = (count > MOST_REASONS).then(|| format!("and {} more; JSON and CSV list them all", count - MOST_REASONS));
    items.take(MOST_REASONS).chain(rest.map(Block::Note)).collect()
}
