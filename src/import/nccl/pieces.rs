//! Reassembles table rows. nccl-tests prints each row in three pieces, and other output can land between them.

use crate::import::paste::Line;
use crate::import::pattern;
use std::collections::BTreeSet;

pub struct Columns<'a> {
    pub names: Vec<&'a str>,
    /// Where each group of figures starts.
    pub groups: Vec<usize>,
    /// How many cells a complete row has. Later columns, such as a timestamp, hold no figures.
    needed: usize,
}

impl<'a> Columns<'a> {
    pub fn new(header: &'a str) -> Self {
        let names: Vec<_> = header.trim_start_matches(['#', ' ']).split(' ').collect();
        let groups = (0..names.len()).filter(|&at| matches!(names[at], "time" | "cputime")).collect();
        let is_figure = |name: &&str| matches!(*name, "#wrong" | "error") || name.starts_with("i_");
        let needed = names.iter().rposition(is_figure).map_or(names.len(), |last| last + 1);
        Self { names, groups, needed }
    }
}

/// The cells of one row.
pub struct Pieces<'a> {
    pub line: &'a Line,
    pub cells: Vec<String>,
    /// Whether the file ends in the last cell.
    pub may_be_cut: bool,
    /// How many cells there were at each interruption.
    breaks: Vec<usize>,
}

pub fn starts_row(text: &str) -> bool {
    pattern!(r"^[0-9]+ [0-9]+ (u?int|float|half|double|bfloat|char|f8|fp8)").is_match(text)
}

/// Collects the rows among `lines`. `hosts` are the host names with which a log message can start.
pub fn gather<'a>(lines: &'a [Line], columns: &Columns, hosts: &BTreeSet<&str>) -> Result<Vec<Pieces<'a>>, String> {
    let mut rows: Vec<Pieces> = Vec::new();
    let mut is_unfinished = false;
    // The first digits of a size, where a message has split it.
    let mut digits = "";
    for line in lines {
        let text = before_message(&line.text, hosts);
        if text.is_empty() {
            continue;
        }
        let is_new = starts_row(text);
        if is_new {
            rows.push(Pieces { line, cells: Vec::new(), may_be_cut: false, breaks: Vec::new() });
        }
        is_unfinished &= !line.is_ellipsis();
        let goes_on = || pattern!(r"^(-?[0-9.][0-9.e+]*|N/A)( [0-9N]|$)").is_match(text);
        let is_split_size = text.len() < line.text.len() && text.parse::<u64>().is_ok() && !is_unfinished;
        let first_digits = std::mem::replace(&mut digits, if is_split_size { text } else { "" });
        let Some(row) = rows.last_mut().filter(|_| is_new || is_unfinished && goes_on()) else { continue };
        row.breaks.extend((!is_new).then_some(row.cells.len()));
        row.add(text, line.may_be_cut && text == line.text, columns);
        row.cells[0].insert_str(0, first_digits);
        is_unfinished = row.cells.len() < columns.needed;
        if is_new && row.is_overfull(columns) {
            return Err(line.error(format!("{} cells under {} columns", row.cells.len(), columns.needed)));
        }
    }
    Ok(rows)
}

impl Pieces<'_> {
    /// Appends a line's cells, and stops at any other output.
    fn add(&mut self, text: &str, may_be_cut: bool, columns: &Columns) {
        // MPICH and torchrun repeat their tags at each flush.
        let text = pattern!(r"\[[a-z]*[0-9]+\]:?").replace_all(text, "");
        self.may_be_cut = may_be_cut;
        for word in text.split_whitespace() {
            let is_figure = pattern!(r"^(N/A|-?nan|inf|-?\.?[0-9][0-9.,]*(e[+-]?[0-9]*)?\*?)$").is_match(word);
            let name = columns.names.get(self.cells.len()).copied();
            if name == Some("redop") && is_figure {
                self.cells.push(String::new());
            }
            let is_extra = self.cells.len() >= columns.needed && name.is_some();
            if is_figure || is_extra || matches!(name, Some("type" | "redop")) {
                self.cells.push(word.into());
                continue;
            }
            // Other output can follow a cell with no space between. Keep the cell, which is mostly a root or a check:
            // -1, 0 or N/A.
            let cell = pattern!(r"^(N/A|-1|-$|[0-9]e[+-][0-9]{2}|0\.[0-9]+|0|[0-9][0-9.]*)").find(word);
            self.cells.extend(cell.filter(|_| name.is_some()).map(|cell| cell.as_str().into()));
            self.may_be_cut = false;
            break;
        }
        // Output through a pipe is also flushed when a buffer is full, which can be inside a number.
        if let [last_break] = self.breaks[..]
            && self.is_overfull(columns)
        {
            let rest = self.cells.remove(last_break);
            self.cells[last_break - 1] += &rest;
        }
    }

    fn is_overfull(&self, columns: &Columns) -> bool {
        self.cells.len() > columns.needed && columns.names.len() == columns.needed
    }

    /// Whether each cell is known to be under its own column.
    pub fn is_aligned(&self, columns: &Columns) -> bool {
        let is_between_pieces = |last_break| columns.groups.contains(last_break);
        !self.is_overfull(columns) && (self.cells.len() >= columns.needed || self.breaks.iter().all(is_between_pieces))
    }
}

/// The text before a message of the library or the tool. A host's name can look like more digits of a cell.
fn before_message<'a>(text: &'a str, hosts: &BTreeSet<&str>) -> &'a str {
    let Some(message) = pattern!(r":[0-9]+:[0-9]+ \[[0-9]+\] |: Test [A-Za-z]+ ").find(text) else { return text };
    let before = hosts.iter().filter_map(|host| text[..message.start()].strip_suffix(host));
    before.min_by_key(|before| before.len()).unwrap_or(text)
}
