//! What a report shows, before any format has drawn it. All of its text is raw: each format escapes it.

use crate::model::{Samples, Verdict};

pub struct Page {
    /// Who measured, where and when.
    pub origin: String,
    pub sections: Vec<Section>,
    pub findings: Option<Section>,
    pub coverage: String,
    pub verdict: Verdict,
    pub summary: String,
}

pub struct Section {
    pub title: String,
    /// What every figure in the section is.
    pub about: String,
    pub blocks: Vec<Block>,
}

impl Section {
    pub fn new(title: impl Into<String>, about: impl Into<String>, mut blocks: Vec<Block>) -> Self {
        // Matrices that share a legend show it once.
        let mut said = std::collections::BTreeSet::new();
        blocks.retain(|block| !matches!(block, Block::Note(note) if !said.insert(note.clone())));
        Self { title: title.into(), about: about.into(), blocks }
    }
}

pub enum Block {
    Table(Table),
    /// A legend or a caveat.
    Note(String),
    Item(Item),
    Distributions(Distributions),
    /// Drawn only by formats that have pictures, as is a graph.
    Curves(Curves),
    Graph(Graph),
}

/// A figure against size.
pub struct Curves {
    /// What the figure is, with its unit.
    pub title: String,
    /// Times span orders of magnitude; rates are drawn from zero.
    pub logarithmic: bool,
    pub series: Vec<Curve>,
}

pub struct Curve {
    pub label: String,
    /// Rising in size.
    pub points: Vec<(u64, f64)>,
}

pub struct Graph {
    /// Each device's id and a line to put under it.
    pub nodes: Vec<(String, String)>,
    pub edges: Vec<Edge>,
}

pub struct Edge {
    pub ends: [usize; 2],
    /// Edges of one kind look alike.
    pub kind: String,
    pub fabric: bool,
    pub trouble: Option<Cell>,
}

/// A labelled statement, such as a failure or a finding.
pub struct Item {
    pub label: Cell,
    pub text: String,
    pub advice: Option<String>,
}

impl Block {
    pub fn item(label: Cell, text: impl Into<String>) -> Self {
        Self::Item(Item { label, text: text.into(), advice: None })
    }
}

pub struct Distributions {
    pub series: Vec<Distribution>,
    pub drawing: Drawing,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Drawing {
    /// In every format.
    Always,
    /// Only as pictures, each on its own axis.
    Apart,
    /// Only as pictures, on one axis.
    Overlaid,
}

pub struct Distribution {
    pub label: String,
    pub samples: Samples,
    /// The step between the times that the clock can report.
    pub resolution_ns: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tone {
    #[default]
    Plain,
    Faint,
    Good,
    Doubtful,
    Bad,
}

impl From<Verdict> for Tone {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Pass => Self::Good,
            Verdict::Unmeasured => Self::Doubtful,
            Verdict::Fail => Self::Bad,
        }
    }
}

#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    pub tone: Tone,
    /// A small label after the text, such as the link's class.
    pub aside: String,
    /// In a heat map, this cell's speed as a share of the best.
    pub heat: Option<f64>,
}

impl Cell {
    pub fn toned(text: impl ToString, tone: Tone) -> Self {
        Self { text: text.to_string(), tone, ..Self::default() }
    }

    fn is_empty(&self) -> bool {
        self.text.is_empty() && self.aside.is_empty()
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Names its row, and so is repeated when a wide table is cut in pieces.
    Key,
    Word,
    Figure,
    /// May be wrapped.
    Prose,
    /// A histogram in block characters.
    Bars,
}

pub struct Column {
    /// A heading above the title, shared with its neighbours.
    pub group: String,
    pub title: String,
    pub kind: Kind,
    /// On a narrow screen the highest go first, and 0 never goes.
    pub spare: u8,
    pub cells: Vec<Cell>,
}

#[derive(Default)]
pub struct Table {
    pub caption: String,
    pub columns: Vec<Column>,
}

impl Table {
    pub fn row_count(&self) -> usize {
        self.columns.first().map_or(0, |column| column.cells.len())
    }
}

/// Builds a table a column at a time. A column with nothing in it is left out.
pub struct TableOf<'a, Line> {
    rows: &'a [Line],
    table: Table,
    group: String,
}

impl<'a, Line> TableOf<'a, Line> {
    pub fn new(rows: &'a [Line]) -> Self {
        Self { rows, table: Table::default(), group: String::new() }
    }

    /// Puts the columns that follow under one heading.
    pub fn under(&mut self, group: &str) {
        self.group = group.into();
    }

    pub fn add<C: Into<Cell>>(&mut self, kind: Kind, spare: u8, title: &str, cell: impl Fn(&'a Line) -> C) {
        let cells: Vec<Cell> = self.rows.iter().map(|row| cell(row).into()).collect();
        if !cells.iter().all(Cell::is_empty) {
            self.table.columns.push(Column { group: self.group.clone(), title: title.into(), kind, spare, cells });
        }
    }

    pub fn key<C: Into<Cell>>(&mut self, title: &str, cell: impl Fn(&'a Line) -> C) {
        self.add(Kind::Key, 0, title, cell);
    }

    pub fn word<C: Into<Cell>>(&mut self, spare: u8, title: &str, cell: impl Fn(&'a Line) -> C) {
        self.add(Kind::Word, spare, title, cell);
    }

    pub fn figure<C: Into<Cell>>(&mut self, spare: u8, title: &str, cell: impl Fn(&'a Line) -> C) {
        self.add(Kind::Figure, spare, title, cell);
    }

    pub fn captioned(self, caption: impl Into<String>) -> Block {
        Block::Table(Table { caption: caption.into(), ..self.table })
    }
}
