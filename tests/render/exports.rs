//! The formats that other programs read.

use crate::documents::*;
use crate::{assert_says, markdown_text, output_of};
use clap::ValueEnum;
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};
use p2pbench::model::wire::Settings;
use p2pbench::model::*;
use p2pbench::render::{Format, Screen, printable, render};
use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag};
use std::collections::HashSet;
use std::fs;
use std::process::Command;

fn text(document: &Document, format: Format) -> String {
    render(document, format, &Screen::plain())
}

#[test]
fn markdown_opens_with_the_verdict_and_has_real_tables() {
    let markdown = text(&faulty(), Format::Markdown);
    assert!(markdown.starts_with("**FAIL**: cuda:3 corrupts data\n"));
    assert_says(&markdown, "| cuda:0 | · | **\\*250** NV18 | 370 NV18 |");
    let tables =
        Parser::new_ext(&markdown, Options::ENABLE_TABLES).filter(|event| matches!(event, Event::Start(Tag::Table(_))));
    assert_eq!(tables.count(), markdown.matches("\n| :--").count());
}

#[test]
fn names_stay_text_in_markdown() {
    let words = markdown_text(&text(&hostile(), Format::Markdown));
    assert!(words.contains(&format!("¦cuda:0¦{}¦0000:18:00.0¦", printable(HOSTILE))), "{words}");
}

#[test]
fn an_hlog_holds_every_histogram_under_its_own_tag() {
    let document = hostile();
    let log = text(&document, Format::Hlog);
    let mut tags = HashSet::new();
    let mut histograms = document.results.iter().filter_map(|row| row.figures()?.histogram.as_ref());
    for entry in IntervalLogIterator::new(log.as_bytes()) {
        if let LogEntry::Interval(interval) = entry.unwrap() {
            assert!(tags.insert(interval.tag().unwrap().to_string()));
            assert_eq!(Samples::decode(interval.encoded_histogram()), Samples::decode(histograms.next().unwrap()));
        }
    }
    assert_eq!(histograms.next(), None);
}

#[test]
fn prometheus_gets_base_units_and_only_the_latest_of_a_repeated_case() {
    let ends = || vec![gpu(0), gpu(1)];
    let copy = bandwidth(ends(), Pattern::Pairs, 370.0);
    let rows =
        [latency(ends(), 900.0), latency(ends(), 700.0), copy.clone(), copy.without_figures(Status::Corrupt, "")];
    let metrics = text(&with_results(2, rows), Format::Prom);
    let values = |part: &str| -> Vec<f64> {
        let lines = metrics.lines().filter(|line| !line.starts_with('#') && line.contains(part));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
    };
    assert!(
        matches!(values("statistic=\"p50\"")[..], [seconds] if (seconds / 700e-9 - 1.0).abs() < 0.001),
        "{metrics}"
    );
    assert_eq!(values("p2pbench_result_failed{test=\"bandwidth\""), [1.0]);
    assert!(values("bytes_per_second").is_empty(), "{metrics}");
    assert_eq!(values("verdict=\"fail\""), [1.0]);
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics_whatever_the_names() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text(&hostile(), Format::Prom)).unwrap();
    output_of(Command::new("promtool").args(["check", "metrics"]).stdin(file.reopen().unwrap()));
}

#[test]
fn nccl_tests_columns_hold_both_placements_and_no_invented_figure() {
    let mut rows = sweep(4, Algo::Auto, 1.0)[9..].to_vec();
    let in_place =
        rows[1].edited(|row| row.settings.in_place = Some(true)).without_figures(Status::Corrupt, "wrong sums");
    let corruption = Corruption { offset: 0, expected: 1, actual: 2, count: 7 };
    rows.push(in_place.edited(|row| row.details.corruption = Some(corruption)));
    let log = text(&with_results(4, rows), Format::NcclTests);
    let data: Vec<&str> = log.lines().filter(|line| !line.starts_with('#')).collect();
    assert_eq!(
        data,
        [
            "   268435456      67108864     float     sum      -1  1346.90  199.30  298.95       0      N/A     N/A     N/A     N/A",
            "  1073741824     268435456     float     sum      -1  5375.00  199.77  299.65       0      N/A     N/A     N/A       7",
        ]
    );
    assert_eq!(log.matches("#  Rank ").count(), 4);
    assert_says(&log, "# Out of bounds values : 1 FAILED");
}

#[test]
fn nccl_tests_counts_one_ranks_share_of_an_allgather() {
    let gather = sweep(4, Algo::Auto, 1.0)[0].edited(|row| row.test = Test::Collective(Op::Allgather));
    assert_says(&text(&with_results(4, [gather]), Format::NcclTests), "1024 64 float none -1 5.00");
}

fn odd_row() -> impl Strategy<Value = Row> {
    let tests = vec![Test::Check, Test::Latency, Test::Signal, Test::Bandwidth, Test::Collective(Op::Alltoall)];
    let devices =
        prop::sample::select(vec!["cuda:0", "cuda:1", "cuda:2", "cpu:0", "host", "", "é"]).prop_map(Endpoint::from);
    let size = prop::option::of(prop::sample::select(vec![0, 1, 4096, u64::MAX]));
    let figure = || prop::sample::select(vec![0.0, -1.0, 1e-300, 700.0, 1e18, 1e308]);
    let parts =
        (prop::sample::select(tests), prop::collection::vec(devices, 0..4), size, figure(), figure(), 0..3usize);
    parts.prop_map(|(test, devices, size, ns, rate, count)| {
        let samples = [ns, 1.0].into_iter().take(count).collect();
        Row::timed(key(test, &devices, None, size, Settings::default()), &samples, 0).edited(|row| {
            row.gb_per_s = Some(rate);
            row.bus_gb_per_s = Some(rate);
            row.details.clock_resolution_ns = Some(rate);
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_figure_or_device_list_in_a_file_stops_a_format(rows in prop::collection::vec(odd_row(), 0..16)) {
        let document = with_results(3, rows);
        for &format in Format::value_variants() {
            prop_assert!(text(&document, format).ends_with('\n'));
        }
        let both = [document, quick(2)];
        let sides = p2pbench::judge::headline::side_by_side(&[("odd", &both[0]), ("sound", &both[1])]);
        for format in [Format::Table, Format::Json, Format::Csv, Format::Markdown, Format::Html] {
            prop_assert!(p2pbench::render::side_by_side(&sides, &both, format, &Screen::plain()).is_ok());
        }
    }
}

#[test]
fn curves_to_and_from_the_host_say_which_way_they_go() {
    let copies = |index| [vec!["host".into(), gpu(index)], vec![gpu(index), "host".into()]];
    let rows = (0..3).flat_map(copies).map(|ends| bandwidth(ends, Pattern::Host, 50.0));
    let rows = rows.flat_map(|row| [row.edited(|row| row.size_bytes = Some(4096)), row]);
    let html = text(&with_results(3, rows), Format::Html);
    assert_says(&html, "host → each, median of 3");
    assert_says(&html, "each → host, median of 3");
}
