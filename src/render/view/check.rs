//! Whether data arrives intact: pairs by mechanism, and the checks of NCCL or RCCL.

use super::failures::{self, brief_cell, status_cell};
use super::{RowSet, distinct, grouped, matrix, parties, paths};
use crate::model::{CclCheck, Document, Mechanism, Row, Spec, Status};
use crate::render::page::{Block, Kind, Section, TableBuilder};
use crate::render::text::{counted, joined, or_blank};

/// More pairs than this with the same outcome share one line.
const MOST_LISTED: usize = 2;

pub fn sections(document: &Document, rows: &RowSet) -> Vec<Section> {
    let kinds = grouped(rows.iter().copied(), |row| ccl_check(row).is_some());
    let section = |rows: &Vec<&Row>| match ccl_check(rows[0]) {
        Some(_) => ccl_checks(document, rows),
        None => mechanisms(document, rows),
    };
    kinds.iter().map(section).collect()
}

fn ccl_check(row: &Row) -> Option<CclCheck> {
    if let Spec::CclCheck(spec) = row.key.spec { Some(spec.check) } else { None }
}

fn ccl_checks(document: &Document, rows: &RowSet) -> Section {
    let mut table = TableBuilder::new(rows);
    table.key("contract", |row| or_blank(ccl_check(row)));
    table.word(0, "status", |row| status_cell(row.status()));
    table.add(Kind::Prose, 0, "seen", |row| {
        or_blank(row.fault().map(|fault| &fault.reason).or(row.details.note.as_ref()))
    });
    let libraries = distinct(rows.iter().filter_map(|row| row.details.algorithm.clone()));
    let ranks = joined([counted(rows[0].key.parties.len(), "rank"), parties::who(rows[0])], " on ");
    let about = joined(libraries.into_iter().chain([ranks, paths::path(document, rows[0])]), " · ");
    Section::new("Library check", about, vec![table.captioned("")])
}

/// A failure if there is one; else `ok` only where nothing was left out.
fn worst<'a>(rows: impl Iterator<Item = &'a &'a Row>) -> Option<Status> {
    rows.map(|row| row.status())
        .max_by_key(|&status| (status.is_failure(), status != Status::Ok, status == Status::Corrupt))
}

fn heading(mechanism: Option<Mechanism>) -> &'static str {
    match mechanism {
        Some(Mechanism::Ipc) => "IPC",
        Some(Mechanism::Vmm) => "VMM",
        Some(Mechanism::Fabric) => "fabric",
        Some(Mechanism::CopyEngine) => "copy",
        Some(Mechanism::KernelRead) => "read",
        Some(Mechanism::KernelWrite) => "write",
        Some(Mechanism::Ordering) => "order",
        Some(Mechanism::AllMemory) => "range",
        Some(Mechanism::HostRoute) => "host",
        Some(Mechanism::Multicast) => "multicast",
        None => "status",
    }
}

struct PairLine {
    who: String,
    path: String,
    outcomes: Vec<Option<Status>>,
}

fn mechanisms(document: &Document, rows: &RowSet) -> Section {
    let mut mechanisms = distinct(rows.iter().map(|row| row.key.spec.mechanism()));
    mechanisms.sort_unstable();
    let pairs = grouped(rows.iter().copied(), |row| &row.key.parties);
    let line = |pair: &Vec<&Row>| {
        let direct = pair.iter().find(|row| row.key.spec.mechanism() != Some(Mechanism::HostRoute)).unwrap_or(&pair[0]);
        let outcome =
            |mechanism: &Option<Mechanism>| worst(pair.iter().filter(|row| row.key.spec.mechanism() == *mechanism));
        PairLine {
            who: parties::who(direct),
            path: paths::path(document, direct),
            outcomes: mechanisms.iter().map(outcome).collect(),
        }
    };
    let each: Vec<PairLine> = pairs.iter().map(line).collect();
    let alike = grouped(&each, |line| (&line.path, &line.outcomes));
    let mut lines: Vec<(String, &PairLine)> = Vec::new();
    for group in &alike {
        match group.len() {
            ..=MOST_LISTED => lines.extend(group.iter().map(|line| (line.who.clone(), *line))),
            count => lines.push((counted(count, "pair"), group[0])),
        }
    }
    let crossed = distinct(each.iter().map(|line| line.path.as_str()));
    let mut table = TableBuilder::new(&lines);
    table.key("", |(who, _)| who.clone());
    if crossed.len() > 1 {
        table.key("path", |(_, line)| line.path.clone());
    }
    for (index, mechanism) in mechanisms.iter().enumerate() {
        table.word(0, heading(*mechanism), |(_, line)| line.outcomes[index].map(brief_cell).unwrap_or_default());
    }
    let mut blocks = vec![table.captioned("")];
    let hides_failures = |group: &Vec<&PairLine>| {
        group.len() > MOST_LISTED && group[0].outcomes.iter().flatten().any(|status| status.is_failure())
    };
    if alike.len() > 1 && alike.iter().any(hides_failures) {
        blocks.push(worst_by_pair(document, &pairs));
    }
    blocks.extend(failures::reasons(document, rows));
    let shared = if let [only] = crossed[..] { only } else { "" };
    Section::new("Check", joined(["does data arrive intact?", shared], " · "), blocks)
}

fn worst_by_pair(document: &Document, pairs: &[Vec<&Row>]) -> Block {
    let cells = pairs.iter().filter_map(|pair| Some((parties::ends(pair[0])?, brief_cell(worst(pair.iter())?))));
    matrix::grid(&document.devices, "the worst outcome of each pair".into(), &cells.collect())
}
