//! Which collective a table is of. Only recent releases say, so it is worked out from the columns.

use super::table::{Cells, ErrorColumn, TableRow};
use crate::import::paste::Line;
use crate::import::pattern;
use crate::model::Op;
use strum::VariantArray;

/// An operation as a candidate for a table.
#[derive(Clone, Copy)]
pub struct Candidate(pub Op);

fn candidates() -> impl Iterator<Item = Candidate> {
    Op::VARIANTS.iter().copied().map(Candidate)
}

impl Candidate {
    /// The program's name, in the banner or in a command `above`, settles what the columns leave open.
    pub fn identify(above: &[Line], header: &Line, rows: &[TableRow], ranks: usize) -> Result<Self, String> {
        let named = above.iter().rev().find_map(|line| pattern!(r"\b[a-z_]+_perf").find(&line.text));
        let named = named.map(|name| name.as_str());
        if let Some(name @ ("alltoallv_perf" | "hypercube_perf")) = named {
            return Err(header.error(format!("{name} is not a collective that p2pbench knows")));
        }
        let misfits: Vec<_> = candidates().map(|each| rows.iter().position(|row| !each.fits(row, ranks))).collect();
        let fitting: Vec<_> = candidates().zip(&misfits).filter(|(_, at)| at.is_none()).map(|pair| pair.0).collect();
        match (fitting.iter().find(|each| Some(each.0.program()) == named), &fitting[..]) {
            (Some(only), _) | (None, [only]) => Ok(*only),
            (None, []) => {
                let row = &rows[misfits.into_iter().flatten().max().unwrap_or(0)];
                let cause = "the size, time and busbw fit no collective";
                Err(row.line.error(format!("{cause} of {ranks} ranks; a figure is altered, or Rank lines are missing")))
            }
            (None, several) => {
                let names = several.iter().map(|each| each.0.program()).collect::<Vec<_>>().join(" or ");
                Err(header.error(format!("this table could be of {names}; add a line with the right name above it")))
            }
        }
    }

    fn fits(self, row: &TableRow, ranks: usize) -> bool {
        let shares = if self.0.has_pieces() { ranks as u128 } else { 1 };
        let elements = u128::from(row.count) * shares;
        let fits_count = [1, 2, 4, 8].iter().any(|width| elements * width == u128::from(row.size))
            && element_bytes(&row.element).is_none_or(|width| elements * width == u128::from(row.size));
        // The tool never checks an in-place result that the library does not support.
        let fits_checks = match &row.figures[..] {
            [apart, in_place] if apart.check != ErrorColumn::Unchecked => {
                self.0.has_in_place_form_in_ccl() == (in_place.check != ErrorColumn::Unchecked)
            }
            _ => true,
        };
        let fits_root = self.0.has_root() == row.root.is_some_and(|root| root >= 0);
        let fits_rates = row.figures.iter().all(|figures| self.fits_rate(row.size, figures, ranks));
        fits_count && fits_checks && fits_root && fits_rates && self.fits_operation(row)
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

/// The ratios of a row's columns depend on the count of ranks, and are often exact enough to tell it.
pub fn only_rank_count(row: &TableRow) -> Result<usize, String> {
    let mut counts = (2..=4096).filter(|&ranks| candidates().any(|collective| collective.fits(row, ranks)));
    match (counts.next(), counts.next()) {
        (Some(count), None) => Ok(count),
        _ => Err(row.line.error("the figures do not tell how many ranks ran; paste the \"Rank\" lines with the table")),
    }
}

fn element_bytes(element: &str) -> Option<u128> {
    match element {
        "int8" | "uint8" | "char" => Some(1),
        "half" | "bfloat16" => Some(2),
        "float" | "int32" | "uint32" | "int" => Some(4),
        "double" | "int64" | "uint64" => Some(8),
        _ => None,
    }
}
