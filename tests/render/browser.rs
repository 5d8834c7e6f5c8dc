//! The HTML report, as Chromium lays it out.

use crate::documents::*;
use crate::{assert_says, output_of};
use base64::prelude::{BASE64_STANDARD, Engine};
use p2pbench::judge::headline::side_by_side;
use p2pbench::model::{Algo, Document};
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
    assert_eq!(
        json!([seen["requests"], seen["active"], seen["too_wide"], seen["cut_off"]]),
        json!([0, 0, false, 0]),
        "{seen}"
    );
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
    assert_eq!(seen["clipped"], json!([]));
    assert!(seen["text"].as_str().unwrap().starts_with("PASS every link carries data intact"));
    assert_eq!(seen["graphs"], json!([{"parts": ["NUMA node 0", "cuda:0", "cuda:1"], "edges": 3, "failed_edges": 0}]));
    assert_eq!(["Share of samples", "Tail", "busbw"].map(|title| chart(&seen, title)["curves"].clone()), [1, 2, 1]);
}

#[test]
#[ignore = "needs chromium"]
fn eight_gpus_get_heat_maps_and_a_graph_that_marks_the_failed_links() {
    let seen = report(&faulty());
    let graph = &seen["graphs"][0];
    assert_eq!(json!([graph["parts"][4], graph["edges"], graph["failed_edges"]]), json!(["cuda:3 failed", 18, 1]));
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

#[test]
#[ignore = "needs chromium"]
fn machines_side_by_side_share_their_charts_and_each_is_drawn_as_it_is_built() {
    let both = [hgx(), as_amd(uniform(8, 150.0))];
    let sides = side_by_side(&[("HGX", &both[0]), ("OAM", &both[1])]);
    let seen = open(&render::side_by_side(&sides, &both, Format::Html, &Screen::plain()).unwrap());
    for title in ["busbw", "time in µs", "Share of samples", "Tail"] {
        assert_eq!(json!([chart(&seen, title)["legend"], chart(&seen, title)["curves"]]), json!([["HGX", "OAM"], 2]));
    }
    let [hgx, oam] = [0, 1].map(|at| &seen["graphs"][at]);
    let count = |name: &str| hgx["parts"].as_array().unwrap().iter().filter(|part| **part == name).count();
    assert_eq!(["socket 0", "socket 1", "PCIe switch", "NVSwitch"].map(count), [1, 1, 4, 1]);
    // Eight links to the switch, where xGMI really has one for each of 28 pairs.
    assert_eq!(json!([hgx["edges"], oam["edges"], seen["clipped"]]), json!([1 + 4 + 8 + 8, 1 + 8 + 28, []]));
}

#[test]
#[ignore = "needs chromium"]
fn a_wide_table_is_whole_and_the_chart_by_size_comes_before_the_histograms() {
    let algorithms = [Algo::Auto, Algo::Packet, Algo::Pull, Algo::Direct, Algo::Staged, Algo::Ring, Algo::Ccl];
    let sized = [64, 4096].map(|size| latency(vec![gpu(0), gpu(1)], 700.0).edited(|row| row.size_bytes = Some(size)));
    let seen = report(&with_results(2, algorithms.into_iter().flat_map(|algo| sweep(2, algo, 1.0)).chain(sized)));
    assert_eq!(seen["text"].as_str().unwrap().matches("\t1.00×").count(), 6 * 11);
    assert_eq!(
        [0, 1].map(|at| &seen["charts"][at]["title"]),
        ["p50 time in µs by size", "Share of samples by time, up to p99"]
    );
}

#[test]
#[ignore = "needs chromium"]
fn a_long_run_has_each_case_and_counter_over_time() {
    let seen = report(&p2pbench::import::parse(&interval_log(10)).unwrap());
    assert_eq!(chart(&seen, "Bandwidth in GB/s")["legend"], json!(["cuda:0 → cuda:1", "cuda:1 → cuda:0"]));
    let titles = ["Bandwidth in GB/s", "New NVLink CRC errors", "Failed results", "Temperature"];
    assert_eq!(titles.map(|title| chart(&seen, title)["curves"].clone()), [2, 1, 1, 1]);
}
