//! Tables with a row and a column for each GPU.

use super::gpus;
use super::paste::{Line, quote};
use crate::model::{Device, Gap, Vendor};
use itertools::Itertools;

pub struct Matrix<'a> {
    pub header: &'a Line,
    pub labels: Vec<&'a str>,
    /// The rows that are present and complete, in order.
    pub rows: Vec<MatrixRow<'a>>,
    /// How many lines below the header belong to the table.
    pub height: usize,
}

pub struct MatrixRow<'a> {
    pub line: &'a Line,
    pub index: usize,
    /// One for each GPU, and then those of any other columns.
    pub cells: Vec<&'a str>,
}

/// The entry of one row under one column.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub line: &'a Line,
    pub row: usize,
    pub column: usize,
    pub text: &'a str,
}

impl<'a> Matrix<'a> {
    /// Reads the rows for the header's `labels` from the lines `below` it. A last row that is cut short is left out:
    /// one with too few cells, or whose last is not one that `is_whole` holds for.
    pub fn read(
        header: &'a Line,
        labels: Vec<&'a str>,
        below: &'a [Line],
        is_whole: impl Fn(&str) -> bool,
    ) -> Result<Self, String> {
        gpus::check_count(labels.len()).map_err(|cause| header.error(cause))?;
        if let Some(label) = labels.iter().duplicates().next() {
            return Err(header.error(format!("two columns are headed {}", quote(label))));
        }
        let index = |line: &Line| labels.iter().position(|label| line.text.split(' ').next() == Some(label));
        let mut rows: Vec<MatrixRow> = Vec::new();
        let mut height = 0;
        for (at, line) in below.iter().enumerate().filter(|(_, line)| !line.is_ellipsis()) {
            let Some(index) = index(line).filter(|&index| rows.last().is_none_or(|last| last.index < index)) else {
                break;
            };
            let cells = line.words().split_off(1);
            let last_cell_may_be_cut = line.may_be_cut && cells.len() == labels.len() && index + 1 < labels.len();
            let is_cut = cells.get(labels.len() - 1).is_none_or(|cell| !is_whole(cell)) || last_cell_may_be_cut;
            if is_cut && below.get(at + 1).is_none_or(|next| next.is_ellipsis() || !next.text.contains(' ')) {
                break;
            }
            if cells.len() < labels.len() {
                return Err(line.error(format!("the row is cut short: {} cells of {}", cells.len(), labels.len())));
            }
            rows.push(MatrixRow { line, index, cells });
            height = at + 1;
        }
        let is_one_more = |line: &&Line| match line.words()[..] {
            [first, second, ..] => is_gpu(first) && !is_gpu(second) && !labels.contains(&first),
            _ => false,
        };
        if let Some(line) = below.get(height).filter(is_one_more) {
            return Err(line.error(format!("this row has no column in the header on line {}", header.number)));
        }
        Ok(Self { header, labels, rows, height })
    }

    /// Checks that the table has only GPU columns. Drops the rows after a missing one, since they may belong to the
    /// next table.
    pub fn square(mut self) -> Result<Self, String> {
        self.rows =
            self.rows.into_iter().zip(0..).take_while(|(row, at)| row.index == *at).map(|pair| pair.0).collect();
        match self.rows.iter().find(|row| row.cells.len() != self.labels.len()) {
            Some(row) => Err(row.line.error(format!("{} cells under {} columns", row.cells.len(), self.labels.len()))),
            None => Ok(self),
        }
    }

    /// The line at which rows are missing, if any are.
    pub fn gap(&self) -> Option<(usize, Gap)> {
        let (first, last) = self.rows.first().zip(self.rows.last()).unzip();
        let line = last.map_or(self.header, |last| last.line).number;
        match self.labels.len() - self.rows.len() {
            0 => None,
            _ if last.is_none_or(|last| last.index + 1 < self.labels.len()) => Some((line, Gap::End)),
            _ if first.is_some_and(|first| first.index > 0) => Some((self.header.number, Gap::Start)),
            _ => Some((line, Gap::Middle)),
        }
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'a>> {
        self.rows.iter().flat_map(|row| (0..self.labels.len()).map(|column| row.cell(column)))
    }

    pub fn off_diagonal(&self) -> impl Iterator<Item = Cell<'a>> {
        self.cells().filter(|cell| cell.row != cell.column)
    }

    pub fn cell(&self, row: usize, column: usize) -> Option<Cell<'a>> {
        let at = self.rows.binary_search_by_key(&row, |row| row.index).ok()?;
        Some(self.rows[at].cell(column))
    }

    pub fn gpus(&self, vendor: Vendor) -> Vec<Device> {
        let device = |(position, label): (usize, &&str)| Device {
            pci: gpus::pci_address(label),
            ..gpus::numbered(vendor, gpu_index(label).unwrap_or(position))
        };
        self.labels.iter().enumerate().map(device).collect()
    }

    pub fn unexpected(&self, cell: Cell, expected: &str) -> String {
        cell.line.error(format!("expected {expected} under {}, found {}", self.labels[cell.column], quote(cell.text)))
    }

    pub fn check_same_gpus(&self, earlier: &Self) -> Result<(), String> {
        if self.labels == earlier.labels {
            return Ok(());
        }
        Err(self.header.error(format!("this table has other GPUs than the one on line {}", earlier.header.number)))
    }
}

impl<'a> MatrixRow<'a> {
    fn cell(&self, column: usize) -> Cell<'a> {
        Cell { line: self.line, row: self.index, column, text: self.cells[column] }
    }
}

/// The words at the start of a header that look like `GPU3`.
pub fn gpu_labels(header: &Line) -> Vec<&str> {
    header.text.split(' ').take_while(|word| gpu_index(word).is_some()).collect()
}

pub fn gpu_index(label: &str) -> Option<usize> {
    label.strip_prefix("GPU")?.parse().ok()
}

pub fn is_gpu(label: &str) -> bool {
    gpu_index(label).is_some() || gpus::pci_address(label).is_some()
}

pub fn counts_from_zero(labels: &[&str]) -> bool {
    labels.iter().enumerate().all(|(index, label)| label.parse() == Ok(index))
}

/// NVIDIA's tools always print two decimals, so any other number was cut short or retyped.
pub fn has_two_decimals(word: &str) -> bool {
    word.split_once('.').is_some_and(|(_, decimals)| decimals.len() == 2)
}

pub fn two_decimals(line: &Line, word: &str) -> Result<f64, String> {
    let figure = line.figure(word)?;
    let altered = || line.error(format!("{} is cut short or altered: the tool prints two decimals", quote(word)));
    has_two_decimals(word).then_some(figure).ok_or_else(altered)
}
