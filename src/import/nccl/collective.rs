//! Infers a table's collective and rank count from its columns, where the log does not state them.

use super::Run;
use super::table::{Cells, ErrorColumn, TableRow};
use crate::model::{Dtype, Op, Program};
use clap::ValueEnum;
use itertools::Itertools;
use strum::VariantArray;

/// A collective that a table may be of.
#[derive(Clone, Copy)]
pub struct Candidate(pub Op);

fn candidates() -> impl Iterator<Item = Candidate> {
    Op::VARIANTS.iter().copied().map(Candidate)
}

/// The largest rank count that is tried against the rates. Beyond it, all counts give the same printed rates.
pub const MOST_RANKS: usize = 4096;

#[derive(Clone, Copy)]
pub enum RankCount {
    Exactly(usize),
    Between { least: usize, most: Option<usize> },
}

pub struct Inference {
    pub collective: Candidate,
    /// Other collectives that fit the table equally well, but are less often run.
    pub others: Vec<Op>,
    pub ranks: RankCount,
}

pub fn named(program: Option<&str>) -> Option<Op> {
    Program::named(program?).map(Program::op)
}

impl Inference {
    /// The ratios of a row's columns depend on the collective and the count of ranks, and often tell both.
    pub fn of(run: &Run, rows: &[TableRow]) -> Result<Self, String> {
        let largest = rows.iter().max_by_key(|row| row.size).expect("there is a row");
        let least = run.ranks.least_count();
        let per_process = run.options.as_ref().map_or(1, |options| options.ranks_per_process.max(1));
        let listed = run.ranks.is_closed().then_some(least);
        let ops: Vec<_> = candidates().filter(|each| each.fits_kind(largest)).collect();
        // A size that is divided among the ranks tells their count, given the width of an element.
        let bytes = largest.count.and_then(|count| largest.size.checked_div(count)).unwrap_or(0);
        let by_pieces = [1, 2, 4, 8].map(|width| (bytes / width) as usize);
        let beyond = by_pieces.into_iter().chain([least]).filter(|&count| count > MOST_RANKS && count >= least);
        let possible = (least..=MOST_RANKS).chain(beyond.unique());
        // Test a sample of rows first. It rules out most combinations of collective and rank count cheaply.
        let some_rows = || [largest].into_iter().chain(rows.iter().rev().step_by(rows.len().div_ceil(64)));
        let among = |counts: &mut dyn Iterator<Item = usize>| {
            let pairs = counts.flat_map(|count| ops.iter().map(move |&each| (each, count)));
            let fitting = pairs.filter(|&(each, count)| some_rows().all(|row| each.fits(row, count)));
            Self::choose(fitting.collect(), named(run.program.as_deref()), rows)
        };
        // An ellipsis after the rank list need not stand for more ranks. Accept the listed count if the rates allow
        // only counts close to it.
        let settled = |inference: Self| match inference.ranks {
            RankCount::Between { least: low, most: Some(most) } if low == least && most - least <= least / 16 => {
                Self { ranks: RankCount::Exactly(least), ..inference }
            }
            _ => inference,
        };
        among(&mut listed.into_iter().filter(|count| count % per_process == 0))
            .or_else(|| among(&mut possible.filter(|count| count % per_process == 0)).map(settled))
            .or_else(|| among(&mut listed.into_iter()))
            .ok_or_else(|| {
                let misfit = |each: Candidate| rows.iter().position(|row| !each.fits(row, least));
                let row = listed.and_then(|_| candidates().filter_map(misfit).max()).map_or(largest, |at| &rows[at]);
                let cause = "the size, time and busbw fit no collective on any count of ranks; a figure is altered";
                format!("line {}: {cause}", row.line)
            })
    }

    /// Picks among the combinations that fit all rows. The program's name, if the log has it, decides between
    /// collectives.
    fn choose(mut fitting: Vec<(Candidate, usize)>, named: Option<Op>, rows: &[TableRow]) -> Option<Self> {
        let fits_all = |&&(each, count): &&(Candidate, usize)| rows.iter().all(|row| each.fits(row, count));
        if fitting.iter().any(|(each, _)| Some(each.0) == named) {
            fitting.retain(|(each, _)| Some(each.0) == named);
        }
        fitting.sort_by_key(|&(each, count)| (each.0, count));
        let mut ops = Vec::new();
        let mut counts = Vec::new();
        for of_op in fitting.chunk_by(|one, next| one.0.0 == next.0.0) {
            let Some((first, last)) = of_op.iter().find(fits_all).zip(of_op.iter().rfind(fits_all)) else { continue };
            ops.push(first.0.0);
            counts.extend([first.1, last.1]);
        }
        let (least, most) = counts.into_iter().minmax().into_option()?;
        let ranks = if least == most {
            RankCount::Exactly(least)
        } else {
            RankCount::Between { least, most: Some(most).filter(|&most| most < MOST_RANKS / 2) }
        };
        Some(Self { collective: Candidate(ops.remove(0)), others: ops, ranks })
    }
}

impl Candidate {
    fn fits(self, row: &TableRow, ranks: usize) -> bool {
        row.figures.iter().all(|figures| self.fits_rate(row.size, figures, ranks))
            && self.fits_count(row, ranks)
            && self.fits_kind(row)
    }

    fn fits_count(self, row: &TableRow, ranks: usize) -> bool {
        let Some(count) = row.count else { return true };
        let shares = if self.0.has_pieces() { ranks as u128 } else { 1 };
        let is_width = |width: u128| u128::from(count) * shares * width == u128::from(row.size);
        element_bytes(&row.element).map_or_else(|| [1, 2, 4, 8].into_iter().any(is_width), is_width)
    }

    /// Checks the columns that do not depend on the rank count: redop, root, and which halves were verified.
    fn fits_kind(self, row: &TableRow) -> bool {
        // The tool never checks an in-place result that the library does not support.
        let fits_checks = match &row.figures[..] {
            [apart, in_place] if apart.check != ErrorColumn::Unchecked => {
                self.0.has_in_place_form_in_ccl() == (in_place.check != ErrorColumn::Unchecked)
            }
            _ => true,
        };
        let fits_root = self.0.has_root() == row.root.is_some_and(|root| root >= 0);
        fits_checks && fits_root && self.fits_operation(row)
    }

    fn fits_operation(self, row: &TableRow) -> bool {
        let is_alltoall = self.0 == Op::Alltoall;
        match row.operation.as_deref() {
            _ if self.0 == Op::Sendrecv => true,
            // When each program had a header of its own, alltoall's had a column that it left blank.
            None => !self.0.reduces() && !is_alltoall,
            Some("") if row.root.is_none() => is_alltoall,
            Some("" | "none") => !self.0.reduces(),
            Some(_) => self.0.reduces(),
        }
    }

    /// Size over time. Until 2020, allgather and reduce-scatter printed busbw in this column too.
    pub fn algbw(self, size: u64, figures: &Cells) -> f64 {
        let rate = size as f64 / figures.microseconds / 1e3;
        let is_busbw = self.0.has_pieces() && !figures.is_cpu_time && figures.algbw == figures.busbw;
        if is_busbw && rate.is_finite() { (rate * 100.0).round() / 100.0 } else { figures.algbw }
    }

    fn fits_rate(self, size: u64, figures: &Cells, ranks: usize) -> bool {
        let factor = self.0.bus_factor(ranks);
        let (rate, error) = if figures.is_cpu_time {
            (figures.algbw, 0.005)
        } else {
            let rate = size as f64 / figures.microseconds / 1e3;
            (rate, rate * figures.rounding / figures.microseconds)
        };
        size == 0 || (rate * factor - figures.busbw).abs() <= error * factor + 0.006 + figures.busbw * 1e-4
    }
}

fn element_bytes(element: &str) -> Option<u128> {
    Dtype::from_str(element, false).ok().map(|dtype| dtype.bytes().into())
}
