//! Results as text. `view` decides what to show, as a `page`; the terminal, Markdown and HTML each draw that page.

mod bins;
mod csv;
mod dry_run;
mod hlog;
mod html;
mod markdown;
pub mod nccl_tests;
mod page;
mod prometheus;
mod terminal;
mod text;
mod view;

pub use dry_run::{PlannedCase, dry_run};
pub use terminal::{Screen, for_stderr};
pub use text::printable;

use crate::model::{Comparison, Document, Fleet, PlanSummary, SideBySide};
use page::Page;
use serde::Serialize;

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
    /// For pasting into an issue
    #[value(alias = "md")]
    Markdown,
    /// One self-contained page with charts
    Html,
    /// Every histogram, for HdrHistogram's tools
    Hlog,
    /// For the textfile collector of Prometheus's node_exporter
    #[value(alias = "prometheus")]
    Prom,
    /// Collectives in the columns of nccl-tests
    NcclTests,
}

pub fn render(document: &Document, format: Format, screen: &Screen) -> String {
    match format {
        Format::Table => terminal::draw(&view::page(document), screen),
        Format::Json => json(document),
        Format::Csv => csv::results(document),
        Format::Markdown => markdown::draw(&view::page(document)),
        Format::Html => html::draw(&view::page(document)),
        Format::Hlog => hlog::log(document),
        Format::Prom => prometheus::metrics(document),
        Format::NcclTests => nccl_tests::log(document),
    }
}

pub fn comparison(comparison: &Comparison, format: Format, screen: &Screen) -> Result<String, String> {
    conclusion(comparison, view::comparison::page, csv::comparison, format, screen)
}

/// `documents` are those of its columns.
pub fn side_by_side(
    sides: &SideBySide,
    documents: &[Document],
    format: Format,
    screen: &Screen,
) -> Result<String, String> {
    conclusion(sides, |sides| view::side_by_side::page(sides, documents), csv::side_by_side, format, screen)
}

pub fn fleet(fleet: &Fleet, format: Format, screen: &Screen) -> Result<String, String> {
    conclusion(fleet, view::fleet::page, csv::fleet, format, screen)
}

pub fn plan(plan: &PlanSummary, format: Format, screen: &Screen) -> Result<String, String> {
    conclusion(plan, view::plan::page, csv::plan, format, screen)
}

fn conclusion<T: Serialize>(
    value: &T,
    page: impl Fn(&T) -> Page,
    csv: fn(&T) -> String,
    format: Format,
    screen: &Screen,
) -> Result<String, String> {
    match format {
        Format::Table => Ok(terminal::draw(&page(value), screen)),
        Format::Json => Ok(json(value)),
        Format::Csv => Ok(csv(value)),
        Format::Markdown => Ok(markdown::draw(&page(value))),
        Format::Html => Ok(html::draw(&page(value))),
        Format::Hlog | Format::Prom | Format::NcclTests => Err(format!(
            "only measurements can be written as {format}, and of one result; use table, json, csv, markdown or html"
        )),
    }
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("every map has text keys") + "\n"
}
