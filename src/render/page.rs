//! What a report shows, before any format has drawn it. All of its text is raw: each format escapes it.

use crate::model::{MergedSamples, Verdict};
use std::ops::Range;

pub struct Page {
    /// Who measured, where and when.
    pub origin: String,
    pub sections: Vec<Section>,
    pub findings: Option<Section>,
    pub coverage: String,
    /// Without one, the summary is only a title.
    pub verdict: Option<Verdict>,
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

    /// Whether a format that leaves out some blocks has anything to show of it.
    pub fn is_shown(&self, is_left_out: impl Fn(&Block) -> bool) -> bool {
        self.blocks.is_empty() || !self.blocks.iter().all(is_left_out)
    }
}

pub enum Block {
    Table(Table),
    /// A legend or a caveat.
    Note(String),
    Item(Item),
    /// Ways to lay out the same thing. A terminal takes the first whose tables fit it whole, or else the last. Other
    /// formats take the first.
    FirstThatFits(Vec<Vec<Block>>),
    /// Shown in Markdown and HTML, but not in a terminal.
    NotOnScreen(Vec<Block>),
    Distributions(Distributions),
    /// Drawn only by formats that have pictures, as are the rest.
    Curves(Curves),
    Graph(Graph),
    Bars(Bars),
}

/// A figure against size or time.
pub struct Curves {
    /// What the figure is, with its unit.
    pub title: String,
    pub x_axis: XAxis,
    /// For figures that span orders of magnitude. Others are drawn from zero.
    pub logarithmic: bool,
    pub series: Vec<Curve>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum XAxis {
    Size,
    /// Seconds since the run began.
    Time,
}

impl Curves {
    /// Drops the points that the axes cannot show, and the curves that then have too few. `None` if no curve is left.
    pub fn drawable(mut self) -> Option<Block> {
        let least = |is_logarithmic| if is_logarithmic { 1e-9 } else { 0.0 };
        let [x_range, y_range] = [self.x_axis == XAxis::Size, self.logarithmic].map(|scale| least(scale)..1e15);
        for curve in &mut self.series {
            curve.points.retain(|(x, y)| x_range.contains(x) && y_range.contains(y));
        }
        self.series.retain(|curve| curve.points.len() > usize::from(self.x_axis == XAxis::Size));
        (!self.series.is_empty()).then_some(Block::Curves(self))
    }
}

pub struct Curve {
    pub label: String,
    pub series_color: SeriesColor,
    /// From left to right.
    pub points: Vec<(f64, f64)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SeriesColor {
    /// The next colour of the palette.
    Auto,
    /// This one of the palette, so that a machine has one colour in every chart.
    Fixed(usize),
    /// Grey, for one of many. The legend lists each label once.
    Grey,
}

/// One bar for each of many things.
pub struct Bars {
    pub title: String,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub name: String,
    /// From 0 to about 1; `None` where there is no figure.
    pub share: Option<f64>,
    pub tone: Tone,
}

pub struct Graph {
    pub caption: String,
    pub parts: Vec<Part>,
    pub edges: Vec<Edge>,
}

pub struct Part {
    pub kind: PartKind,
    pub title: String,
    pub detail: String,
    /// From the top.
    pub level: usize,
    /// Each GPU has one slot, and any other part spans those of its GPUs.
    pub slots: Range<usize>,
    pub trouble: Option<Cell>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PartKind {
    Processor,
    Switch,
    Gpu,
    Nvswitch,
}

pub struct Edge {
    /// Among the parts.
    pub ends: [usize; 2],
    /// Edges of one kind look alike.
    pub kind: String,
    /// Written beside it.
    pub label: String,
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

    pub fn is_picture(&self) -> bool {
        match self {
            Self::Distributions(all) => all.drawing != Drawing::Always,
            Self::Curves(_) | Self::Graph(_) | Self::Bars(_) => true,
            Self::Table(_) | Self::Note(_) | Self::Item(_) | Self::FirstThatFits(_) | Self::NotOnScreen(_) => false,
        }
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
    pub series_color: SeriesColor,
    pub merged: MergedSamples,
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
    /// Words among figures, which need not widen their column.
    pub may_wrap: bool,
}

impl Cell {
    pub fn toned(text: impl ToString, tone: Tone) -> Self {
        Self { text: text.to_string(), tone, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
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
    /// A narrow screen drops the columns with the highest value first. It never drops those with 0.
    pub drop_order: u8,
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
pub struct TableBuilder<'a, Line> {
    rows: &'a [Line],
    table: Table,
    group: String,
}

impl<'a, Line> TableBuilder<'a, Line> {
    pub fn new(rows: &'a [Line]) -> Self {
        Self { rows, table: Table::default(), group: String::new() }
    }

    /// Puts the columns that follow under one heading.
    pub fn under(&mut self, group: &str) {
        self.group = group.into();
    }

    pub fn add<C: Into<Cell>>(&mut self, kind: Kind, drop_order: u8, title: &str, cell: impl Fn(&'a Line) -> C) {
        let cells: Vec<Cell> = self.rows.iter().map(|row| cell(row).into()).collect();
        if !cells.iter().all(Cell::is_empty) {
            self.table.columns.push(Column { group: self.group.clone(), title: title.into(), kind, drop_order, cells });
        }
    }

    pub fn key<C: Into<Cell>>(&mut self, title: &str, cell: impl Fn(&'a Line) -> C) {
        self.add(Kind::Key, 0, title, cell);
    }

    pub fn word<C: Into<Cell>>(&mut self, drop_order: u8, title: &str, cell: impl Fn(&'a Line) -> C) {
        self.add(Kind::Word, drop_order, title, cell);
    }

    pub fn figure<C: Into<Cell>>(&mut self, drop_order: u8, title: &str, cell: impl Fn(&'a Line) -> C) {
        self.add(Kind::Figure, drop_order, title, cell);
    }

    pub fn captioned(self, caption: impl Into<String>) -> Block {
        Block::Table(Table { caption: caption.into(), ..self.table })
    }
}
