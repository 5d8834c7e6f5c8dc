//! The HTML report, as Chromium lays it out.

use crate::documents::*;
use crate::{assert_says, output_of};
use base64::prelude::{BASE64_STANDARD, Engine};
use p2pbench::model::Document;
use p2pbench::render::{self, Format, Screen};
use serde_json::{Value, json};
use std::fs;
use std::process::Command;

/// What `probe.html` sees of a report, which must be inert and self-contained.
fn open(html: &str) -> Value {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("report.html"), html).unwrap();
    fs::write(directory.path().join("probe.html"), include_str!("probe.html")).unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files", "--dump-dom"]);
    chromium.args([
        "--disable-background-networking",
        "--disable-dev-shm-usage",
        "--user-data-dir=profile",
        "probe.html",
    ]);
    let dom = output_of(chromium.current_dir(&directory));
    let encoded = dom.split_once("<pre id=\"seen\">").unwrap().1.split_once('<').unwrap().0;
    let seen: Value = serde_json::from_slice(&BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
    assert_eq!(json!([seen["requests"], seen["active"], seen["too_wide"]]), json!([0, 0, false]), "{seen}");
    seen
}

fn report(document: &Document) -> Value {
    open(&render::render(document, Format::Html, &Screen::plain()))
}

fn chart<'a>(seen: &'a Value, title: &str) -> &'a Value {
    let mut charts = seen["charts"].as_array().unwrap().iter();
    charts
        .find(|chart| chart["title"].as_str().unwrap().contains(title))
        .unwrap_or_else(|| panic!("no {title}: {seen}"))
}

#[test]
#[ignore = "needs chromium"]
fn two_gpus_get_the_verdict_first_and_then_pictures() {
    let seen = report(&quick(2));
    assert!(seen["text"].as_str().unwrap().starts_with("PASS every link carries data intact"));
    assert_eq!(json!([seen["nodes"], seen["edges"], seen["clipped"]]), json!([2, 1, []]));
    assert_eq!(["Share of samples", "Tail", "busbw"].map(|title| chart(&seen, title)["curves"].clone()), [1, 2, 1]);
}

#[test]
#[ignore = "needs chromium"]
fn eight_gpus_get_heat_maps_and_a_graph_that_marks_the_failed_links() {
    let seen = report(&faulty());
    assert_eq!(json!([seen["nodes"], seen["edges"], seen["failed_edges"], seen["clipped"]]), json!([8, 28, 7, []]));
    let red =
        |cell: &str| seen["shades"][cell].as_str().unwrap()[4..].split(',').next().unwrap().parse::<u8>().unwrap();
    assert!(red("370 NV18") < red("40.0 SYS16") && red("700 NV18") < red("1500 SYS16"), "darker is faster");
}

#[test]
#[ignore = "needs chromium"]
fn names_stay_text_in_a_browser() {
    assert_says(report(&hostile())["text"].as_str().unwrap(), "<img src=x onerror=document.title=1>");
}

#[test]
#[ignore = "needs chromium"]
fn a_comparison_overlays_both_sides() {
    let seen = open(&render::comparison(&compared(), Format::Html, &Screen::plain()).unwrap());
    assert_eq!(chart(&seen, "busbw")["legend"], json!(["before", "after"]));
    assert_eq!(["Share of samples", "Tail", "busbw"].map(|title| chart(&seen, title)["curves"].clone()), [2, 2, 2]);
}
