//! A page as one HTML file with no scripts and nothing to fetch, the verdict first.

mod charts;
mod graph;

use super::page::{Block, Cell, Item, Kind, Page, Section, Table, Tone};
use super::text::{joined, printable, shown};
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub fn draw(page: &Page) -> String {
    let verdict = shown(page.verdict).to_uppercase();
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:";
                link rel="icon" href="data:,";
                title { (printable(&joined([&verdict, &page.origin], " · "))) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header class=(tone(page.verdict.map_or(Tone::Faint, Tone::from))) {
                    h1 { @if page.verdict.is_some() { b { (verdict) } " " } (printable(&page.summary)) }
                    @if !page.coverage.is_empty() { p { "Coverage: " (printable(&page.coverage)) } }
                    p.faint { (printable(&page.origin)) }
                }
                main { @for one in page.findings.iter().chain(&page.sections) { (section(one)) } }
            }
        }
    };
    markup.into_string() + "\n"
}

fn tone(tone: Tone) -> &'static str {
    match tone {
        Tone::Plain => "plain",
        Tone::Faint => "faint",
        Tone::Good => "good",
        Tone::Doubtful => "doubtful",
        Tone::Bad => "bad",
    }
}

fn section(section: &Section) -> Markup {
    html! {
        section {
            h2 { (printable(&section.title)) }
            @if !section.about.is_empty() { p.faint { (printable(&section.about)) } }
            (blocks(&section.blocks))
        }
    }
}

fn blocks(all: &[Block]) -> Markup {
    html! { @for one in all { (block(one)) } }
}

fn block(block: &Block) -> Markup {
    match block {
        Block::Table(grid) => table(grid),
        Block::Note(note) => html! { p.faint { (printable(note)) } },
        Block::Item(Item { label, text, advice }) => html! {
            p.item {
                b class=(tone(label.tone)) { (printable(&label.text)) } " " (printable(text))
                @if let Some(advice) = advice { br; "Try: " (printable(advice)) }
            }
        },
        Block::FirstThatFits(layouts) => blocks(&layouts[0]),
        Block::NotOnScreen(all) => blocks(all),
        Block::Bars(bars) => charts::bars(bars),
        Block::Distributions(distributions) => charts::distributions(distributions),
        Block::Curves(curves) => charts::curves(curves),
        Block::Graph(nodes) => graph::draw(nodes),
    }
}

fn table(table: &Table) -> Markup {
    let groups: Vec<_> = table.columns.chunk_by(|a, b| a.group == b.group).collect();
    let heat_map = table.columns.iter().flat_map(|column| &column.cells).any(|cell| cell.heat.is_some());
    let caption = joined([table.caption.as_str(), if heat_map { "darker is faster" } else { "" }], " · ");
    html! {
        @if !caption.is_empty() { h3 { (printable(&caption)) } }
        div.scroll { table.heat[heat_map] {
            thead {
                @if groups.len() > 1 {
                    tr { @for group in groups { th.group colspan=(group.len()) { (printable(&group[0].group)) } } }
                }
                tr { @for column in &table.columns { th class=(kind(column.kind)) { (printable(&column.title)) } } }
            }
            tbody { @for row in 0..table.row_count() {
                tr { @for column in &table.columns { (cell(&column.cells[row], column.kind)) } }
            } }
        } }
    }
}

fn kind(kind: Kind) -> &'static str {
    match kind {
        Kind::Key | Kind::Word => "word",
        Kind::Figure => "figure",
        Kind::Prose => "prose",
        Kind::Bars => "bars",
    }
}

/// The shade follows the share of the best, not the rank, so that equal links look equal.
fn cell(cell: &Cell, column: Kind) -> Markup {
    html! {
        td class={ (kind(column)) " " (tone(cell.tone)) } style=[cell.heat.map(|heat| format!("--heat:{heat:.2}"))] {
            (printable(&cell.text))
            @if !cell.aside.is_empty() { " " small { (printable(&cell.aside)) } }
        }
    }
}
