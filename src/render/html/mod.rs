//! A page as one HTML file with no scripts and nothing to fetch, the verdict first.

mod axis;
mod charts;
mod graph;
mod table;

use super::page::{Block, Item, Page, Section, Tone};
use super::text::{joined, or_blank, printable};
use maud::{DOCTYPE, Markup, PreEscaped, html};

pub fn draw(page: &Page) -> String {
    let verdict = or_blank(page.verdict).to_uppercase();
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

/// Messages put commands between backticks.
fn with_code(text: &str) -> Markup {
    let text = printable(text);
    if text.matches('`').count() % 2 == 1 {
        return html! { (text) };
    }
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

fn blocks(all: &[Block]) -> Markup {
    html! { @for one in all { (block(one)) } }
}

fn block(block: &Block) -> Markup {
    match block {
        Block::Table(grid) => table::draw(grid),
        Block::Note(note) => html! { p.faint { (with_code(note)) } },
        Block::Item(Item { label, text, advice }) => html! {
            p.item {
                b class=(tone(label.tone)) { (printable(&label.text)) } " " (with_code(text))
                @if let Some(advice) = advice { br; "Try: " (with_code(advice)) }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_become_code_and_stay_text() {
        assert_eq!(with_code("see `a <b>` or `c`").into_string(), "see <code>a &lt;b&gt;</code> or <code>c</code>");
        assert_eq!(with_code("a lone ` stays").into_string(), "a lone ` stays");
    }
}
