//! A document as text. `view` decides what to show, as a `page`; the terminal, Markdown and HTML each draw that page.

mod bins;
mod csv;
mod outputs;
mod page;
mod terminal;
mod text;
mod view;

pub use outputs::Outputs;
pub use terminal::Screen;
pub use text::printable;

use crate::record::Document;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Format {
    /// Tables and histograms for a terminal
    #[default]
    Table,
    /// The whole result, which `show` and `compare` read
    Json,
    /// One row per result
    Csv,
}

pub fn render(document: &Document, format: Format, screen: &Screen) -> String {
    match format {
        Format::Table => terminal::draw(&view::page(document), screen),
        Format::Json => json(document),
        Format::Csv => csv::results(document),
    }
}

fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("every map has text keys") + "\n"
}
