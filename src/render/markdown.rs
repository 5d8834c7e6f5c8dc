//! A page as GitHub-flavoured Markdown, the verdict first.

use super::bins::histogram;
use super::page::{Block, Cell, Column, Distribution, Drawing, Item, Kind, Page, Section, Table, Tone};
use super::text::{joined, printable};

const HISTOGRAM_WIDTH: usize = 78;

pub fn draw(page: &Page) -> String {
    let title = match page.verdict {
        Some(verdict) => joined([format!("**{}**", verdict.to_string().to_uppercase()), escaped(&page.summary)], ": "),
        None => emphasised("**", &page.summary),
    };
    let coverage =
        if page.coverage.is_empty() { String::new() } else { format!("Coverage: {}", escaped(&page.coverage)) };
    let head = [title, coverage, emphasised("*", &page.origin)];
    let sections = page.findings.iter().chain(&page.sections).filter(|section| section.is_shown(Block::is_picture));
    joined(head.into_iter().chain(sections.map(section)), "\n\n") + "\n"
}

fn escaped(text: &str) -> String {
    let mut out = String::new();
    let mut previous = ' ';
    for character in printable(text).trim().chars() {
        if "\\`*_[]<>|&~$#".contains(character) {
            out.push('\\');
        }
        out.push(character);
        // No backslash stops GitHub from notifying @someone or linking #1; a word joiner does.
        if "@#".contains(character) && !previous.is_alphanumeric() {
            out += "&NoBreak;";
        }
        previous = character;
    }
    out
}

/// Escapes the text and puts `marks` around it. These also keep it from starting a list or a heading.
fn emphasised(marks: &str, text: &str) -> String {
    let text = escaped(text);
    if text.is_empty() { text } else { format!("{marks}{text}{marks}") }
}

fn section(section: &Section) -> String {
    let head = [format!("### {}", escaped(&section.title)), emphasised("*", &section.about)];
    joined(head.into_iter().chain([blocks(&section.blocks)]), "\n\n")
}

fn blocks(all: &[Block]) -> String {
    let runs = all.chunk_by(|a, b| matches!((a, b), (Block::Item(_), Block::Item(_))));
    joined(runs.map(|run| joined(run.iter().map(block), "\n")), "\n\n")
}

fn block(block: &Block) -> String {
    match block {
        Block::Table(grid) => joined([emphasised("**", &grid.caption), table(grid)], "\n\n"),
        Block::Note(note) => emphasised("*", note),
        Block::Item(Item { label, text, advice }) => {
            let advice = advice.iter().map(|advice| format!("\n  - try: {}", escaped(advice)));
            format!("- {}: {}{}", emphasised("**", &label.text), escaped(text), advice.collect::<String>())
        }
        Block::FirstThatFits(layouts) => blocks(&layouts[0]),
        Block::NotOnScreen(all) => blocks(all),
        Block::Distributions(all) if all.drawing == Drawing::Always => joined(all.series.iter().map(bars), "\n\n"),
        Block::Distributions(_) | Block::Curves(_) | Block::Graph(_) | Block::Bars(_) => String::new(),
    }
}

fn bars(distribution: &Distribution) -> String {
    let lines = histogram(distribution, HISTOGRAM_WIDTH);
    let lines = joined(lines.iter().map(|line| line.trim_end()), "\n");
    format!("{}\n\n```text\n{lines}\n```", emphasised("**", &distribution.label))
}

fn table(table: &Table) -> String {
    let line = |cell: &dyn Fn(&Column) -> String| {
        format!("| {} |", table.columns.iter().map(cell).collect::<Vec<_>>().join(" | "))
    };
    let head = line(&|column| escaped(&joined([&column.group, &column.title], " ")));
    let rule = line(&|column| if column.kind == Kind::Figure { "--:" } else { ":--" }.into());
    let rows = (0..table.row_count()).map(|row| line(&|column| cell(&column.cells[row])));
    joined([head, rule].into_iter().chain(rows), "\n")
}

fn cell(cell: &Cell) -> String {
    joined([emphasised(if cell.tone == Tone::Bad { "**" } else { "" }, &cell.text), escaped(&cell.aside)], " ")
}
