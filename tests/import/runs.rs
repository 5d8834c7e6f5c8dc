//! Several runs in one file.

use crate::folder::Folder;
use crate::parsers::{allreduce, by_cell, parse, refused};
use crate::posted::{input, means, without};
use crate::tools::{self, Nccl};
use p2pbench::model::Verdict;
use p2pbench::model::wire::Document;
use serde_json::Value;

fn numbers(document: &Document) -> Vec<Option<u32>> {
    let mut numbers: Vec<_> = document.results.iter().map(|row| row.settings.run).collect();
    numbers.dedup();
    numbers
}

fn log(microseconds: &[f64]) -> String {
    microseconds.iter().map(|&time| Nccl::allreduce(4, &[time]).text()).collect()
}

/// The exit code, and each case's outcome.
fn compared(before: &str, after: &str) -> (i32, Vec<String>) {
    let (code, comparison) = Folder::new().write("a", before).write("b", after).json::<Value>("compare a b");
    let cases = comparison["cases"].as_array().unwrap().iter();
    (code, cases.map(|case| case["outcome"].as_str().unwrap().into()).collect())
}

#[test]
fn runs_of_one_case_are_numbered_and_shown_side_by_side() {
    let document = parse(&input("nccl-two-runs.log")).unwrap();
    assert_eq!(
        (means(&document), numbers(&document)),
        (vec![61.5, 83.2, 127.4, 98.4, 133.1, 203.8], vec![Some(1), Some(2)])
    );
    let folder = Folder::new();
    folder
        .write("log", input("nccl-two-runs.log"))
        .run("show log --output log.json")
        .expect(0)
        .says("run 2")
        .says("1.60");
    assert_eq!(folder.json("show log.json"), (0, document));
    let csv = folder.run("show log --format csv").stdout;
    let [names, cells] = [csv.lines().next(), csv.lines().last()].map(|line| line.unwrap().rsplit(','));
    assert!(names.zip(cells).any(|column| column == ("run", "2")), "{csv}");
}

#[test]
fn runs_of_different_cases_need_no_number() {
    let gather = Nccl { operation: "none", root: 0, is_divided: true, bus_factor: 0.75, ..Nccl::allreduce(4, &[9.0]) };
    let fewer = Nccl::allreduce(2, &[9.0]).text();
    let document = parse(&format!("{}$ scatter_perf\n{}{fewer}", allreduce(), gather.text())).unwrap();
    assert_eq!((&*document.results[7].test.to_string(), numbers(&document)), ("scatter", vec![None]));
    assert_eq!((document.devices.len(), document.results[9].devices.len(), document.verdict), (4, 2, Verdict::Pass));
}

#[test]
fn runs_on_other_gpus_that_have_the_same_numbers_are_told_apart_by_address() {
    let first = Nccl::allreduce(2, &[9.0]).text();
    let document = parse(&format!("{first}{}", first.replace("0000:25:", "0000:99:"))).unwrap();
    assert_eq!(document.results[2].devices, ["cuda:0", "cuda:1@0000:99:00.0"]);
    assert_eq!((document.devices.len(), numbers(&document)), (3, vec![None]));
    refused(&format!("{first}{}", first.replace("L40S", "A10")), "line 13: this run is on other GPUs");
}

#[test]
fn a_run_that_was_killed_in_a_row_does_not_swallow_the_next() {
    let whole = allreduce();
    let document = parse(&format!("{}{whole}", &whole[..whole.find("   150.00").unwrap()])).unwrap();
    assert_eq!((means(&document), document.verdict), (vec![50.0, 80.0, 50.0, 80.0, 150.0], Verdict::Unmeasured));
}

#[test]
fn nvbandwidths_runs_are_numbered_in_text_and_json() {
    let tests: &[tools::NvbandwidthTest] = &[("device_to_device_memcpy_write_ce", &[&by_cell])];
    let text = tools::nvbandwidth("0.8", 2, tests);
    for run in [without(&text, &["Version"]), text, tools::nvbandwidth_json(2, tests)] {
        assert_eq!(numbers(&parse(&run.repeat(2)).unwrap()), [Some(1), Some(2)]);
    }
}

#[test]
fn the_samples_flags_make_another_method() {
    let document = parse(&input("p2p-two-runs.txt")).unwrap();
    let method = |rate| document.results.iter().find(|row| row.gb_per_s == Some(rate)).unwrap().settings.method.clone();
    assert_eq!(
        [268.0, 214.0].map(|rate| method(rate).unwrap()),
        ["p2pBandwidthLatencyTest", "p2pBandwidthLatencyTest --sm_copy"]
    );
    let plain = input("p2p-copy-engine.txt");
    let (code, outcomes) = compared(&plain, &input("p2p-sm-copy.txt"));
    assert_eq!((code, &*outcomes[1], &*outcomes[5]), (0, "same", "unlike"));
    assert_eq!(parse(&plain.replacen("Test", "Test --numElems=1024", 1)).unwrap().results[1].size_bytes, Some(4096));
}

#[test]
fn compare_judges_every_run() {
    let outcomes = |before: &[f64], after: &[f64]| {
        let (code, outcomes) = compared(&log(before), &log(after));
        (code, outcomes.iter().filter(|outcome| *outcome == "worse").count(), outcomes.len())
    };
    assert_eq!(outcomes(&[50.0, 80.0], &[50.0, 80.0]), (0, 0, 4));
    assert_eq!(outcomes(&[50.0, 80.0], &[80.0, 80.0]), (1, 2, 4));
    assert_eq!(outcomes(&[50.0], &[50.0, 80.0, 50.0]), (1, 2, 6));
    assert_eq!(outcomes(&[50.0, 80.0], &[80.0]), (1, 2, 4));
    assert_eq!(outcomes(&[80.0, 50.0], &[80.0, 50.0, 80.0]), (1, 2, 6));
}

#[test]
fn a_fleet_passes_no_node_with_a_slow_run_or_an_incomplete_log() {
    let whole = log(&[50.0]);
    let cut = without(&whole, &["Out of", "Avg"]);
    for (third, code) in
        [(log(&[50.0, 51.0]), 0), (log(&[50.0, 80.0, 50.0]), 1), (cut.clone(), 3), (whole.clone() + &cut, 3)]
    {
        Folder::new().write("a", &whole).write("b", &whole).write("c", third).run("compare a b c").expect(code);
    }
    Folder::new().write("a", &cut).write("b", &cut).write("c", &cut).run("compare a b c").expect(3);
}

#[test]
fn a_gpu_that_an_excerpt_leaves_out_is_not_lost() {
    let whole = allreduce();
    assert_eq!(compared(&whole, &whole[..whole.find("#  Rank  2").unwrap()]).0, 3);
}

#[test]
fn too_many_runs_are_refused() {
    refused(&log(&[50.0; 1001]), "more than the limit of 1000 runs");
}
