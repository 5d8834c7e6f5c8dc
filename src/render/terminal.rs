//! A page drawn in characters, within the screen's width.

use super::bins::histogram;
use super::page::{Block, Cell, Column, Distribution, Drawing, Item, Kind, Page, Section, Table, Tone};
use super::text::printable;
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Width, presets};
use console::{Style, measure_text_width};
use std::env;

const INDENT: &str = "  ";
const GAP: usize = 2;
const NARROWEST: usize = 40;
const WIDEST: usize = 1000;
/// Prose is wrapped down to this width before a table is cut in pieces.
const NARROWEST_PROSE: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Screen {
    pub width: usize,
    pub color: bool,
    pub is_terminal: bool,
}

impl Screen {
    /// For files and pipes.
    pub fn plain() -> Self {
        Self { width: 120, color: false, is_terminal: false }
    }

    pub fn stdout() -> Self {
        let asked = env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()).filter(|&columns| columns > 0);
        let actual = || console::Term::stdout().size_checked().map(|(_, columns)| columns.into());
        let refused = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self {
            width: asked.or_else(actual).unwrap_or(Self::plain().width),
            color: !refused && console::colors_enabled(),
            is_terminal: console::Term::stdout().is_term(),
        }
    }
}

/// Paths and commands stay whole, to be copied.
fn at_words(width: usize, indent: &str) -> textwrap::Options<'_> {
    let options = textwrap::Options::new(width).subsequent_indent(indent);
    options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation)
}

/// A message, wrapped if it goes to a terminal.
pub fn for_stderr(line: &str) -> String {
    let columns = console::Term::stderr().size_checked().map(|(_, columns)| usize::from(columns));
    columns.map_or(line.into(), |columns| textwrap::fill(line, at_words(columns.max(NARROWEST), INDENT)))
}

pub fn draw(page: &Page, screen: &Screen) -> String {
    let mut printer = Printer { width: screen.width.clamp(NARROWEST, WIDEST), color: screen.color, out: String::new() };
    printer.wrap("", "", &page.origin, Tone::Faint);
    let is_left_out = |block: &Block| block.is_picture() || matches!(block, Block::NotOnScreen(_));
    let sections = page.sections.iter().chain(&page.findings).filter(|section| section.is_shown(is_left_out));
    sections.for_each(|section| printer.section(section));
    let Some(verdict) = page.verdict else { return printer.out };
    printer.line("");
    if !page.coverage.is_empty() {
        printer.wrap("Coverage: ", INDENT, &page.coverage, Tone::Plain);
    }
    let word = printer.paint(&verdict.to_string().to_uppercase(), style(verdict.into()).bold());
    let lead = word + if page.summary.is_empty() { "" } else { ": " };
    if screen.is_terminal {
        printer.wrap(&lead, INDENT, &page.summary, Tone::Plain);
    } else {
        // So that `tail -1` gets all of it.
        printer.line(&(lead + &printable(&page.summary)));
    }
    printer.out
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Faint => Style::new().dim(),
        Tone::Good => Style::new().green(),
        Tone::Doubtful => Style::new().yellow(),
        Tone::Bad => Style::new().red().bold(),
    }
}

struct Printer {
    width: usize,
    color: bool,
    out: String,
}

/// A column's finished cells, with its heading first.
struct DrawnColumn<'a> {
    column: &'a Column,
    cells: Vec<String>,
    width: usize,
}

impl Printer {
    fn line(&mut self, line: &str) {
        self.out += line.trim_end();
        self.out.push('\n');
    }

    fn paint(&self, text: &str, style: Style) -> String {
        if text.is_empty() {
            return String::new();
        }
        style.force_styling(self.color).apply_to(printable(text)).to_string()
    }

    fn wrap(&mut self, lead: &str, indent: &str, text: &str, tone: Tone) {
        // A separator stays with the word before it.
        let text = printable(text).replace(" · ", "\u{a0}· ");
        let blank_lead = " ".repeat(measure_text_width(lead));
        let options = at_words(self.width, indent).initial_indent(&blank_lead);
        for (index, line) in textwrap::wrap(&text, options).iter().enumerate() {
            let start = if index == 0 { lead } else { indent };
            self.line(&format!("{start}{}", self.paint(line.trim_start(), style(tone))));
        }
    }

    fn section(&mut self, section: &Section) {
        self.line("");
        let title = self.paint(&section.title, Style::new().bold());
        self.wrap(&format!("{title}  "), INDENT, &section.about, Tone::Plain);
        self.blocks(&section.blocks, self.out.len());
    }

    /// `start` is where the section's blocks begin in the output.
    fn blocks(&mut self, blocks: &[Block], start: usize) {
        for block in blocks {
            match block {
                Block::Table(table) => {
                    if self.out.len() > start {
                        self.line("");
                    }
                    self.table(table);
                }
                Block::Note(note) => self.wrap(INDENT, INDENT, note, Tone::Faint),
                Block::Item(item) => self.item(item),
                Block::FirstThatFits(layouts) => {
                    let fitting = layouts.iter().find(|layout| layout.iter().all(|block| self.fits(block)));
                    self.blocks(fitting.or(layouts.last()).map_or(&[], Vec::as_slice), start);
                }
                Block::Distributions(all) if all.drawing == Drawing::Always => {
                    all.series.iter().for_each(|one| self.histogram(one))
                }
                Block::NotOnScreen(_)
                | Block::Distributions(_)
                | Block::Curves(_)
                | Block::Graph(_)
                | Block::Bars(_) => {}
            }
        }
    }

    fn fits(&self, block: &Block) -> bool {
        !matches!(block, Block::Table(table) if span(&self.columns(table)) > self.width)
    }

    fn item(&mut self, item: &Item) {
        let label = self.paint(&item.label.text, style(item.label.tone));
        self.wrap(&format!("{INDENT}{label}: "), "    ", &item.text, Tone::Plain);
        if let Some(advice) = &item.advice {
            self.wrap("    try: ", "         ", advice, Tone::Plain);
        }
    }

    fn histogram(&mut self, distribution: &Distribution) {
        self.line("");
        self.wrap(INDENT, INDENT, &distribution.label, Tone::Plain);
        for line in histogram(distribution, self.width - INDENT.len()) {
            self.line(&format!("{INDENT}{line}"));
        }
    }

    /// Draws the columns, and drops optional ones until the table fits.
    fn columns<'a>(&self, table: &'a Table) -> Vec<DrawnColumn<'a>> {
        let mut columns: Vec<DrawnColumn> = table.columns.iter().map(|column| self.column(column)).collect();
        while span(&columns) > self.width {
            let Some(drop_order) =
                columns.iter().map(|drawn| drawn.column.drop_order).filter(|&drop_order| drop_order > 0).max()
            else {
                break;
            };
            columns.retain(|drawn| drawn.column.drop_order != drop_order);
        }
        columns
    }

    /// A table that is still too wide is cut into pieces that each repeat the key columns.
    fn table(&mut self, table: &Table) {
        if !table.caption.is_empty() {
            self.wrap(INDENT, INDENT, &table.caption, Tone::Plain);
        }
        let columns = self.columns(table);
        let mut piece: Vec<&DrawnColumn> = Vec::new();
        for drawn in &columns {
            let has_figures = piece.iter().any(|drawn| drawn.column.kind != Kind::Key);
            if has_figures && span(piece.iter().copied().chain([drawn])) > self.width {
                self.grid(&piece, table);
                self.line("");
                piece.retain(|drawn| drawn.column.kind == Kind::Key);
            }
            piece.push(drawn);
        }
        self.grid(&piece, table);
    }

    fn column<'a>(&self, column: &'a Column) -> DrawnColumn<'a> {
        let aside_width = column.cells.iter().map(|cell| measure_text_width(&cell.aside)).max().unwrap_or(0);
        let draw = |cell: &Cell| {
            let text = self.paint(&cell.text, style(cell.tone));
            // A word with no aside of its own may use that room.
            if aside_width == 0 || (cell.aside.is_empty() && measure_text_width(&cell.text) > aside_width) {
                return text;
            }
            let padding = " ".repeat(aside_width - measure_text_width(&cell.aside));
            format!("{text} {}{padding}", self.paint(&cell.aside, style(Tone::Faint)))
        };
        let title = self.paint(&column.title, style(Tone::Faint));
        let cells: Vec<String> = [title].into_iter().chain(column.cells.iter().map(draw)).collect();
        let width = cells.iter().map(|cell| measure_text_width(cell)).max().unwrap_or(0);
        let words = column.cells.iter().map(|cell| &cell.text).chain([&column.title]).map(|text| printable(text));
        let longest_word = words.filter_map(|text| text.split(' ').map(measure_text_width).max()).max().unwrap_or(0);
        let narrowest = if column.kind == Kind::Prose { NARROWEST_PROSE.max(longest_word) } else { width };
        DrawnColumn { column, cells, width: width.min(narrowest) }
    }

    fn grid(&mut self, columns: &[&DrawnColumn], table: &Table) {
        let mut grid = comfy_table::Table::new();
        grid.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
        grid.set_width(self.width as u16);
        if columns.iter().any(|drawn| !drawn.column.group.is_empty()) {
            let headings: String = groups(columns).map(group_heading).collect();
            self.line(&self.paint(headings.trim_end(), style(Tone::Faint)));
        }
        let untitled = columns.iter().all(|drawn| drawn.column.title.is_empty());
        // Skip a row whose figures are all in another piece of the table.
        let is_elsewhere = |&row: &usize| {
            row > 0 && !is_blank(&table.columns, row - 1) && is_blank(columns.iter().map(|drawn| drawn.column), row - 1)
        };
        for row in (usize::from(untitled)..=table.row_count()).filter(|row| !is_elsewhere(row)) {
            grid.add_row(columns.iter().map(|drawn| &drawn.cells[row]));
        }
        let overhangs = groups(columns)
            .flat_map(|group| (0..group.len()).map(|index| if index == 0 { overhang(group) } else { 0 }));
        for ((column, drawn), overhang) in grid.column_iter_mut().zip(columns).zip(overhangs) {
            column.set_padding(((GAP + overhang).min(WIDEST) as u16, 0));
            column.set_constraint(match drawn.column.kind {
                Kind::Prose => ColumnConstraint::LowerBoundary(Width::Fixed((GAP + drawn.width).min(WIDEST) as u16)),
                _ => ColumnConstraint::ContentWidth,
            });
            if drawn.column.kind == Kind::Figure {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        grid.lines().for_each(|line| self.line(&line));
    }
}

fn is_blank<'a>(columns: impl IntoIterator<Item = &'a Column>, row: usize) -> bool {
    columns.into_iter().all(|column| column.kind == Kind::Key || column.cells[row].is_empty())
}

fn groups<'a>(columns: &'a [&'a DrawnColumn<'a>]) -> impl Iterator<Item = &'a [&'a DrawnColumn<'a>]> {
    columns.chunk_by(|a, b| a.column.group == b.column.group)
}

/// The group's name, and a rule to the end of its columns.
fn group_heading(group: &[&DrawnColumn]) -> String {
    let name = printable(&group[0].column.group);
    let (text, fill) = if name.is_empty() { (name, ' ') } else { (name + " ", '─') };
    let width = span(group.iter().copied()) - GAP;
    format!("{INDENT}{}", console::pad_str_with(&text, width, console::Alignment::Left, Some(""), fill))
}

/// How much wider than its columns a group's name is.
fn overhang(group: &[&DrawnColumn]) -> usize {
    let columns: usize = group.iter().map(|drawn| GAP + drawn.width).sum();
    (GAP + measure_text_width(&printable(&group[0].column.group))).saturating_sub(columns)
}

fn span<'a>(columns: impl IntoIterator<Item = &'a DrawnColumn<'a>>) -> usize {
    let columns: Vec<&DrawnColumn> = columns.into_iter().collect();
    columns.iter().map(|drawn| GAP + drawn.width).sum::<usize>() + groups(&columns).map(overhang).sum::<usize>()
}
