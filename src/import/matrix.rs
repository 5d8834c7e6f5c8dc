//! Tables with a row and a column for each GPU.

use super::gpus;
use super::paste::{Line, quote};
use crate::model::{Device, Document, Vendor};

pub struct Matrix<'a> {
    pub header: &'a Line,
    pub labels: Vec<&'a str>,
    pub rows: Vec<MatrixRow<'a>>,
}

pub struct MatrixRow<'a> {
    pub line: &'a Line,
    /// One for each GPU, and then those of any other columns.
    pub cells: Vec<&'a str>,
}

impl<'a> Matrix<'a> {
    /// Reads a row for each of the header's `labels` from the lines `below` it.
    pub fn read(header: &'a Line, labels: Vec<&'a str>, below: &'a [Line]) -> Result<Self, String> {
        gpus::check_count(labels.len()).map_err(|cause| header.error(cause))?;
        let mut rows: Vec<MatrixRow> = Vec::new();
        for (index, &label) in labels.iter().enumerate() {
            if labels[..index].contains(&label) {
                return Err(header.error(format!("two columns are headed {}", quote(label))));
            }
            let Some(line) = below.get(index) else {
                let last = below.last().unwrap_or(header);
                return Err(last.error(format!("the table is cut short before the row of {label}")));
            };
            let mut cells = line.words();
            if cells.remove(0) != label {
                return Err(line.error(format!("expected the row of {label}, found {}", quote(&line.text))));
            }
            let expected = rows.first().map_or(labels.len(), |first| first.cells.len());
            if cells.len() < labels.len() || (index + 1 == below.len() && cells.len() < expected) {
                return Err(line.error(format!("the row is cut short: {} cells of {expected}", cells.len())));
            }
            rows.push(MatrixRow { line, cells });
        }
        let is_one_more = |line: &&Line| matches!(line.words()[..], [first, second, ..] if is_gpu(first) && !is_gpu(second) && first != labels[0]);
        if let Some(line) = below.get(labels.len()).filter(is_one_more) {
            return Err(line.error(format!("this row has no column in the header on line {}", header.number)));
        }
        Ok(Self { header, labels, rows })
    }

    /// For a table that has no columns but the GPUs'.
    pub fn square(self) -> Result<Self, String> {
        match self.rows.iter().find(|row| row.cells.len() != self.labels.len()) {
            Some(row) => Err(row.line.error(format!("{} cells under {} columns", row.cells.len(), self.labels.len()))),
            None => Ok(self),
        }
    }

    /// Each cell's row, column and text.
    pub fn cells(&self) -> impl Iterator<Item = (usize, usize, &'a str)> {
        let count = self.labels.len();
        (0..count).flat_map(move |row| (0..count).map(move |column| (row, column, self.rows[row].cells[column])))
    }

    pub fn off_diagonal(&self) -> impl Iterator<Item = (usize, usize, &'a str)> {
        self.cells().filter(|(row, column, _)| row != column)
    }

    /// Lists the GPUs, and links of which nothing is known yet in the order of [`Self::off_diagonal`].
    pub fn add_gpus(&self, document: &mut Document, vendor: Vendor) {
        let device = |(position, label): (usize, &&str)| Device {
            pci: gpus::pci_address(label),
            ..gpus::numbered(vendor, gpu_index(label).unwrap_or(position))
        };
        let devices: Vec<_> = self.labels.iter().enumerate().map(device).collect();
        document.links = self.off_diagonal().map(|(from, to, _)| gpus::link(&devices[from], &devices[to])).collect();
        document.devices = devices;
    }

    pub fn unexpected(&self, row: usize, column: usize, expected: &str) -> String {
        let line = self.rows[row].line;
        let found = quote(self.rows[row].cells[column]);
        line.error(format!("expected {expected} under {}, found {found}", self.labels[column]))
    }

    pub fn check_same_gpus(&self, earlier: &Self) -> Result<(), String> {
        if self.labels == earlier.labels {
            return Ok(());
        }
        Err(self.header.error(format!("this table has other GPUs than the one on line {}", earlier.header.number)))
    }
}

/// The leading words that name a GPU as `GPU3` does.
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

/// NVIDIA's tools print two decimals, so another count is a number that was cut or retyped.
pub fn two_decimals(line: &Line, word: &str) -> Result<f64, String> {
    let figure = line.figure(word)?;
    match word.split_once('.') {
        Some((_, decimals)) if decimals.len() == 2 => Ok(figure),
        _ => Err(line.error(format!("{} is cut short or altered: the tool prints two decimals", quote(word)))),
    }
}
