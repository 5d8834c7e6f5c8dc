use crate::assert_says;
use crate::documents::*;
use p2pbench::model::wire::Settings;
use p2pbench::model::*;
use p2pbench::render::{Format, Screen, render};

fn table(document: &Document, width: usize) -> String {
    render(document, Format::Table, &Screen { width, ..Screen::plain() })
}

#[test]
fn a_quick_run_fits_two_screens_and_ends_with_the_verdict() {
    for (gpus, width) in [(2, 80), (8, 80), (8, 120)] {
        let text = table(&quick(gpus), width);
        assert!(text.lines().all(|line| line.chars().count() <= width), "{text}");
        assert!(text.lines().count() <= 90, "{text}");
        assert_eq!(text.lines().last(), Some("PASS: every link carries data intact"));
    }
}

#[test]
fn a_matrix_too_wide_for_the_screen_is_cut_and_loses_no_figure() {
    let text = table(&with_results(12, pairs(12).map(|ends| bandwidth(ends, Pattern::Pairs, 370.0))), 80);
    assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
    assert_eq!(text.matches(" 370 ").count(), 12 * 11, "{text}");
}

#[test]
fn the_matrix_of_a_whole_rack_is_three_lines_on_a_screen_and_whole_in_markdown() {
    let rows = pairs(34).zip(0..).map(|(ends, at)| bandwidth(ends, Pattern::Pairs, if at == 1 { 77.0 } else { 370.0 }));
    let document = with_results(34, rows);
    let text = table(&document, 120);
    assert_says(&text, "slowest cuda:0 → cuda:2 77.0 median");
    assert_eq!(text.matches("370").count(), 2);
    assert_eq!(render(&document, Format::Markdown, &Screen::plain()).matches("370").count(), 2 + 34 * 33 - 1);
}

#[test]
fn one_pair_gets_percentiles_and_a_histogram() {
    let text = table(&with_results(2, [latency(vec![gpu(0), gpu(1)], 700.0)]), 80);
    assert_says(&text, "one way (round trip halved) · nvlink x18");
    assert_says(&text, "cuda:0 → cuda:1 589 700 745 788 811 811");
    assert!(text.contains('█') && text.contains('┬'), "{text}");
}

#[test]
fn a_read_is_called_a_round_trip() {
    let row = latency(vec![gpu(0), gpu(1)], 700.0).edited(|row| row.settings.access = Some(Access::Read));
    let text = table(&with_results(2, [row]), 80);
    assert_says(&text, "a whole round trip");
    assert!(!text.contains("one way"), "{text}");
}

#[test]
fn one_gpu_and_cpu_cores_are_never_shown_as_links() {
    let library = sweep(2, Algo::Ccl, 1.0)[0].edited(|row| {
        row.devices = vec!["cuda:0".into(); 2];
        row.route = None;
    });
    for row in [latency(vec![gpu(0), gpu(0)], 300.0), bandwidth(vec![gpu(0), gpu(0)], Pattern::Within, 2e3), library] {
        assert_says(&table(&with_results(1, [row]), 80), "same GPU, not a link");
    }
    let cores = latency(vec!["cpu:0".into(), "cpu:1".into()], 50.0);
    assert_says(&table(&with_results(0, [cores]), 80), "CPU cores, no GPU");
}

#[test]
fn failures_show_their_reason_once_and_a_lagging_link_is_marked() {
    let text = table(&faulty(), 120);
    assert_says(&text, "corrupt: 7 pairs from cuda:3 (kernel-write): 4 wrong words");
    assert_says(&text, "cuda:3 corrupt corrupt corrupt · corrupt corrupt corrupt corrupt cuda:4 1500 SYS16");
    assert_says(&text, "cuda:0 · *250 NV18 370 NV18 370 NV18 40.0 SYS16");
    assert_says(&text, "cuda:0 · 700 NV18");
    assert_says(&text, "the link from cuda:0 to cuda:1 at 250 GB/s against 370 GB/s");
}

#[test]
fn a_row_that_is_not_ok_shows_no_figure_even_if_the_file_has_one() {
    let rows = [latency(vec![gpu(0), gpu(1)], 777.0), bandwidth(vec![gpu(0), gpu(1)], Pattern::Pairs, 777.0)];
    let text = table(&with_results(2, rows.map(|row| row.edited(|row| row.status = Status::Corrupt))), 120);
    assert!(!text.contains("777") && !text.contains('█'), "{text}");
}

#[test]
fn a_case_measured_twice_shows_both_figures() {
    let rows = pairs(3).map(|ends| bandwidth(ends, Pattern::Pairs, 111.0));
    let text = table(&with_results(3, rows.chain([bandwidth(vec![gpu(0), gpu(1)], Pattern::Pairs, 222.0)])), 120);
    assert_eq!((text.matches(" 111").count(), text.matches(" 222").count()), (6, 1), "{text}");
}

#[test]
fn algorithms_stand_side_by_side_with_their_ratio() {
    let text = table(&with_results(2, [sweep(2, Algo::Auto, 1.0), sweep(2, Algo::Ccl, 2.5)].concat()), 80);
    assert_eq!(text.matches("2.50×\n").count(), 11, "{text}");
    assert_says(&text, "a sample is the mean of 20 operations");
    assert_says(&text, "small-message latency 5.00 µs at 1 KiB; plateau 200 GB/s busbw, half of it by 1 MiB");
}

#[test]
fn a_table_of_several_algorithms_marks_the_fastest_at_each_size() {
    let mut ring = sweep(2, Algo::Ring, 2.0);
    ring.splice(9.., sweep(2, Algo::Ring, 0.5).split_off(9));
    ring[0] = ring[0].without_figures(Status::Skipped, "odd");
    let text = table(&with_results(2, [sweep(2, Algo::Staged, 1.0), ring].concat()), 200);
    // With only one measured there is no contest.
    for words in ["1 KiB 5.00", "4 KiB ▸5.02", "64 MiB ▸341", "256 MiB 1347", "▸673"] {
        assert_says(&text, words);
    }
    assert_eq!(text.matches('▸').count(), 1 + 10, "{text}");
}

#[test]
fn a_sweep_shows_the_tail_of_single_operations_and_the_way_of_its_ring() {
    let mut row = sweep(2, Algo::Ring, 1.0).remove(0).edited(|row| {
        row.single_ns = Some(Timing { p99: Some(77_000.0), p999: Some(888_000.0), ..Timing::default() });
    });
    row.details.hops =
        Some(vec![Hop { from: 0, to: 1, route: Route::Peer }, Hop { from: 1, to: 0, route: Route::Host }]);
    let text = table(&with_results(2, [row]), 80);
    for words in ["single p99 single p99.9", "77.0 888", "ring: cuda:0 → cuda:1 → host → cuda:0"] {
        assert_says(&text, words);
    }
}

#[test]
fn sizes_with_one_reason_are_a_range_only_if_none_between_was_measured() {
    let mut rows = sweep(2, Algo::Auto, 1.0);
    for (step, reason) in [(0, "odd"), (2, "odd"), (4, "odd"), (8, "too big"), (9, "too big"), (10, "too big")] {
        rows[step] = rows[step].without_figures(Status::Skipped, reason);
    }
    let text = table(&with_results(2, rows), 80);
    assert_says(&text, "skipped: 1 KiB, 16 KiB, 256 KiB: odd skipped: 64 MiB to 1 GiB: too big");
}

#[test]
fn host_copies_of_many_gpus_share_a_line_with_a_column_each() {
    let copy = |index: usize| bandwidth(vec!["host".into(), gpu(index)], Pattern::Host, 150.0 + index as f64);
    let text = table(&with_results(4, [0, 1, 2, 3, 2].map(copy)), 80);
    assert_says(&text, "cuda:0 cuda:1 cuda:2 cuda:3 host → each 150 151 152 153 host → each, again 152");
}

#[test]
fn a_check_of_one_gpu_is_one_table_at_80_columns() {
    let pairs = [vec![gpu(0), gpu(0)], vec![gpu(0), "cpu:10".into()]];
    let text = table(&with_results(1, pairs.into_iter().flat_map(checks)), 80);
    assert_says(&text, "cuda:0 → cuda:0 same GPU, not a link ok ok ok ok ok ok");
}

#[test]
fn an_imported_mean_is_not_called_a_median() {
    let imported = |ends: Vec<Endpoint>| {
        let settings = Settings { method: Some("other".into()), ..Settings::default() };
        let time_ns = Some(Timing { mean: Some(2340.0), ..Timing::default() });
        Row::new(key(Test::Latency, &ends, None, None, settings), Ok(Figures { time_ns, ..Figures::default() }))
    };
    for gpus in [2, 4] {
        let text = table(&with_results(gpus, pairs(gpus).map(imported)), 80);
        assert!(text.contains("2340") && text.contains("mean") && text.contains("not verified"), "{text}");
        assert!(!text.contains("p50") && !text.contains("halved"), "{text}");
    }
}

#[test]
fn links_without_results_are_a_matrix_of_classes() {
    let text = table(&machine(8), 80);
    assert_says(&text, "cuda:4 SYS16 SYS16 SYS16 SYS16 · NV18 NV18 NV18");
    assert_says(&text, "GPU-00000000-0000-0000-0000-000000000007");
}

#[test]
fn names_cannot_act_on_the_terminal() {
    let text = table(&hostile(), 120);
    assert!(text.chars().all(|character| character == '\n' || !(character.is_control() || character == '\u{202e}')));
    assert_says(&text, "=1+1 \\u{1b}[2J");
}

#[test]
fn color_changes_nothing_but_color() {
    let colored = render(&faulty(), Format::Table, &Screen { color: true, ..Screen::plain() });
    assert!(colored.contains('\u{1b}'));
    let lines = |text: &str| text.lines().map(|line| line.trim_end().to_string()).collect::<Vec<_>>();
    assert_eq!(lines(&console::strip_ansi_codes(&colored)), lines(&table(&faulty(), 120)));
}

#[test]
fn a_matrix_of_eight_gpus_fits_80_columns_whatever_its_cells_hold() {
    let mut uneven = uniform(8, 370.0);
    for (index, row) in uneven.results.iter_mut().enumerate() {
        row.details.nominal_gb_per_s = Some(450.0);
        row.result.iter_mut().for_each(|figures| figures.gb_per_s = Some(300.0 + (index % 50) as f64));
    }
    for document in [uniform(8, 370.0), quick(8), faulty(), uneven] {
        let text = table(&document, 80);
        let headings: Vec<_> = text.lines().filter(|line| line.contains("from ↓")).collect();
        assert!(headings.len() >= 2 && headings.iter().all(|line| line.matches("cuda:").count() == 8), "{text}");
    }
    let text = table(&quick(8), 80);
    assert_says(&text, "cuda:0 · 370 a 370 a 370 a 40.0 b");
    assert_says(&text, "a = nvlink x18 · b = cross-socket x16");
}

#[test]
fn what_all_cells_or_rows_share_is_said_once() {
    let mut document = with_results(4, pairs(4).map(|ends| bandwidth(ends, Pattern::Pairs, 360.0)));
    document.results.iter_mut().for_each(|row| row.details.nominal_gb_per_s = Some(450.0));
    let text = table(&document, 80);
    assert_eq!(["H100", "nvlink x18", "80%"].map(|words| text.matches(words).count()), [1; 3], "{text}");
}

#[test]
fn a_rig_without_peer_access_gets_one_line() {
    let denied = |row: Row| {
        let reason = format!("no peer access between {} and {}", row.key.parties[0], row.key.parties[1]);
        if row.key.route == Some(Route::Peer) { row.without_figures(Status::Unsupported, &reason) } else { row }
    };
    let mut document = with_results(8, pairs(8).flat_map(checks).map(denied));
    document.links.iter_mut().for_each(|link| link.peer_access = Some(false));
    let text = table(&document, 80);
    let lines: Vec<_> = text.lines().filter(|line| line.contains("peer access")).collect();
    assert_eq!(lines, ["  unsupported: all 56 pairs of cuda:0-7: no peer access"]);
}

#[test]
fn headings_take_one_line_and_a_range_of_gpus_is_no_direction() {
    let text = table(&quick(8), 80);
    assert!(text.contains("\nLatency  one way (round trip halved)\n  p50 in ns\n"), "{text}");
    assert!(text.contains("\nBandwidth  one way, unless summed\n  GB/s"), "{text}");
    assert!(text.contains("\nAllreduce  8 ranks on cuda:0-7 · nvlink x18 + cross-socket x16\n  size"), "{text}");
    assert!(!text.contains("cuda:0 to") && !text.contains("initiator"), "{text}");
}

#[test]
fn the_last_line_wraps_at_words_on_a_terminal_and_stays_whole_in_a_pipe() {
    let summary = "every link carries data intact; ".repeat(5) + "the end";
    let document = Document { summary: Summary::Saved(summary.clone()), ..machine(2) };
    let text = render(&document, Format::Table, &Screen { width: 80, color: false, is_terminal: true });
    assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
    assert_says(&text, &summary);
    assert!(table(&document, 80).ends_with(&format!("\nPASS: {summary}\n")));
}

#[test]
fn a_note_on_a_figure_is_shown_once() {
    let mut document = with_results(4, pairs(4).map(|ends| bandwidth(ends, Pattern::Pairs, 360.0)));
    document.results.iter_mut().for_each(|row| row.details.note = Some("memory is short".into()));
    assert_eq!(table(&document, 80).matches("note: memory is short").count(), 1);
}

#[test]
fn a_librarys_busbw_across_nodes_comes_with_its_caveat() {
    let on = |nodes: [&str; 2]| {
        let row = sweep(2, Algo::Ccl, 1.0)[0].edited(|row| row.devices = nodes.map(String::from).into());
        table(&with_results(2, [row]), 120).contains("busbw assumes a ring")
    };
    assert_eq!([on(["cuda:0@a", "cuda:0@b"]), on(["cuda:0", "cuda:1"])], [true, false]);
}
