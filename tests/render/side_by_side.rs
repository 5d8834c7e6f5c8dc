//! `show` of several results.

use crate::common::TestEnv;
use crate::documents::*;
use crate::{assert_says, markdown_text};
use p2pbench::model::*;
use p2pbench::render::printable;
use serde_json::{Value, json};

fn saved(machines: &[(&str, Document)]) -> TestEnv {
    let env = TestEnv::default().with("COLUMNS", "80");
    for (name, document) in machines {
        env.write(&format!("{name}.json"), serde_json::to_string(document).unwrap());
    }
    env
}

fn three() -> TestEnv {
    saved(&[("h100", uniform(8, 370.0)), ("mi300x", as_amd(uniform(8, 150.0))), ("half", uniform(4, 185.0))])
}

fn fits(text: &str, columns: usize, lines: usize) -> bool {
    text.lines().count() <= lines && text.lines().all(|line| line.chars().count() <= columns)
}

#[test]
fn other_vendors_and_counts_of_gpus_stand_in_one_table_with_no_verdict_and_no_footnote() {
    let text = three().run("show h100.json mi300x.json half.json").expect(0).stdout;
    for row in [
        "h100 8 × H100 80GB HBM3 NVSwitch x18 mi300x 8 × MI300X xgmi x1 half 4 × H100 80GB HBM3 NVSwitch x18",
        "one-way latency p50 ns 700 1727 2.47× 1400 2.00×",
        "one-way latency p99 ns 788 1944 2.47× 1576 2.00×",
        "pair bandwidth 64 MiB GB/s 370 150 0.41× 185 0.50×",
        "all-to-all 64 MiB GB/s 296 120 0.41× 148 0.50×",
        "host to GPU 64 MiB GB/s 55.0 55.0 1.00× 55.0 1.00×",
        "GPU to host 64 MiB GB/s 52.0 52.0 1.00× 52.0 1.00×",
        "allreduce 1 KiB µs 5.00 12.3 2.47× 10.0 2.00×",
        "allreduce busbw 1 GiB GB/s 350 142 0.41× 150 0.43×",
    ] {
        assert_says(&text, row);
    }
    assert!(fits(&text, 80, 24) && !["PASS", "FAIL", "¹"].iter().any(|mark| text.contains(mark)), "{text}");
}

#[test]
fn eight_fit_a_wide_screen_and_nine_are_refused() {
    let env = saved(&[("a", uniform(2, 370.0))]).with("COLUMNS", "120");
    let text = env.run(&format!("show {} --label a,b,c,d,e,f,g,h", "a.json ".repeat(8))).expect(0).stdout;
    assert!(fits(&text, 120, 24) && text.matches("1.00×").count() == 7 * 8, "{text}");
    env.run(&format!("show {}", "a.json ".repeat(9))).expect(2).says("up to 8 files, not 9");
}

#[test]
fn a_machine_with_several_classes_of_link_has_a_row_for_each() {
    let env = saved(&[("switch", uniform(8, 400.0)), ("islands", quick(8))]);
    let text = env.run("show switch.json islands.json").expect(0).stdout;
    assert_says(&text, "GB/s 400 40.0 0.10× ↳ nvlink x18 GB/s 370 0.93× ↳ cross-socket x16 GB/s 40.0 0.10×");
    assert_says(&text, "↳ nvlink x18 ns 700 1.08× ↳ cross-socket x16 ns 1500 2.32×");
    assert_says(&text, "↳ nvlink x18, a pair GB/s 120");
    assert!(fits(&text, 80, 24), "{text}");
}

#[test]
fn host_links_of_two_widths_have_a_row_each() {
    let mut mixed = uniform(2, 370.0);
    mixed.results.retain(|row| row.key.spec.pattern() != Some(Pattern::Host));
    for (index, nominal, rate) in [(0, 63.0, 55.0), (1, 15.75, 13.0)] {
        mixed.devices[index].nominal_host_gb_per_s = Some(nominal);
        let copy = bandwidth(vec!["host".into(), gpu(index)], Pattern::Host, rate);
        mixed.results.push(copy.edited(|row| row.route = Some(Route::Host)));
    }
    let env = saved(&[("even", uniform(2, 370.0)), ("mixed", mixed)]);
    env.run("show even.json mixed.json").says("↳ 16 GB/s link GB/s 13.0 0.24× ↳ 63 GB/s link GB/s 55.0 1.00×");
}

#[test]
fn a_real_difference_of_method_is_a_footnote() {
    let mut other = uniform(2, 370.0);
    for row in other.results.iter_mut().filter(|row| row.key.spec.pattern() == Some(Pattern::Pairs)) {
        *row = row.edited(|row| row.settings.engine = Some(Engine::Kernel));
        row.key.size_bytes = Some(32 << 20);
    }
    let env = saved(&[("a", uniform(2, 370.0)), ("b", other)]);
    let ended = env.run("show a.json b.json").says("pair bandwidth 64 MiB GB/s 370 370 1.00×¹");
    ended.says("¹ engine kernel in place of copy; 32 MiB in place of 64 MiB");
}

#[test]
fn another_tools_allreduce_stands_beside_the_librarys_at_a_size_that_both_have() {
    let mut ours = uniform(2, 370.0);
    ours.results.extend(sweep(2, Algo::Ccl, 2.0));
    let env = saved(&[("ours", ours), ("theirs", with_results(2, sweep(2, Algo::Ccl, 4.0)[1..9].to_vec()))]);
    env.write(
        "nccl.log",
        "# nThread 1 nGpus 2 minBytes 4096 maxBytes 4096 step: 2(factor) warmup iters: 5 iters: 20 validation: 1\n\
         # Collective test starting: all_reduce_perf\n\
         #  Rank  0 Group  0 Pid 1 on n device  0 [0x18] NVIDIA H100\n\
         #  Rank  1 Group  0 Pid 1 on n device  1 [0x19] NVIDIA H100\n\
         # size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n\
         # (B) (elements) (us) (GB/s) (GB/s) (us) (GB/s) (GB/s)\n\
         4096 1024 float sum -1 20.08 0.20 0.20 0 30.00 0.14 0.14 0\n\
         # Out of bounds values : 0 OK\n# Avg bus bandwidth : 0.17\n# Collective test concluded: all_reduce_perf\n",
    );
    let ended = env.run("show ours.json nccl.log").expect(0).says("allreduce 4 KiB µs 10.0 ¹ 20.1 2.00×²");
    ended.says("¹ NCCL or RCCL ² measured by nccl-tests; a mean");
    env.run("show ours.json theirs.json").says("allreduce busbw 64 MiB GB/s 98.5 ¹ 49.2 0.50×¹");
}

#[test]
fn a_figure_of_one_gpu_is_never_set_against_a_links() {
    let lone = with_results(1, [bandwidth(vec![gpu(0), gpu(0)], Pattern::Within, 500.0)]);
    let env = saved(&[("pair", uniform(2, 370.0)), ("lone", lone)]);
    env.run("show pair.json lone.json").says("GB/s 370 – ↳ same GPU, not a link GB/s 500 all-to-all");
    env.run("show lone.json lone.json --label a,b").says("↳ same GPU, not a link GB/s 500 500 1.00×");
}

#[test]
fn a_broken_machine_is_said_to_be_so_and_is_still_exit_0() {
    let env = saved(&[("good", quick(8)), ("bad", faulty())]);
    let ended = env.run("show good.json bad.json").expect(0).says("7 of 56 results failed");
    ended.says("bad: its run found a fault: cuda:3 corrupts data");
}

#[test]
fn markdown_csv_and_json_carry_the_same_table() {
    let env = three();
    let shown =
        |format| env.run(&format!("show h100.json mi300x.json --label A --label 'B, new' --format {format}")).stdout;
    assert_says(&shown("markdown"), "| pair bandwidth 64 MiB | GB/s | 370 | 150 0.41× |");
    assert_says(&shown("markdown"), "| links | | NVSwitch x18 | xgmi x1 |");

    let csv = shown("csv");
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let header = ["measure", "link", "size_bytes", "A", "A ratio", "A note", "B, new", "B, new ratio", "B, new note"];
    assert_eq!(reader.headers().unwrap(), header.as_slice());
    let lines: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!((lines.len(), &lines[0][6], &lines[4][0]), (10, "8 × MI300X", "pair_gb_per_s"));

    let json: Value = serde_json::from_str(&shown("json")).unwrap();
    let figure = &json["rows"][2]["figures"][1];
    assert_eq!([figure["value"].to_string(), figure["ratio"].to_string()], [&lines[4][6], &lines[4][7]]);
    assert!((figure["ratio"].as_f64().unwrap() - 150.0 / 370.0).abs() < 0.001);
    assert_eq!(json!([json["columns"][1]["name"], json["verdict"]]), json!(["B, new", null]));
}

#[test]
fn labels_stay_text_in_every_format() {
    let env = three();
    let shown = |format| {
        let mut command = env.command(&format!("show h100.json half.json --format {format} --label b --label"));
        String::from_utf8(command.arg(HOSTILE).output().unwrap().stdout).unwrap()
    };
    assert!(markdown_text(&shown("markdown")).contains(&format!("¦b¦{}", printable(HOSTILE))));
    assert!(shown("csv").lines().next().unwrap().contains(",\"'=1+1 \\u{1b}"));
    assert!(!shown("table").contains(['\u{1b}', '\u{202e}']));
    assert!(shown("html").contains("&lt;img src=x") && !shown("html").contains("<img"));
}

#[test]
fn columns_are_named_by_whatever_tells_the_files_apart() {
    let env = saved(&[("rack1/result", uniform(2, 1.0)), ("rack2/result", uniform(2, 1.0))]);
    env.run("show rack1/result.json rack2/result.json").says("a ratio is to rack1 ").says("rack1 rack2 GPUs");
    let both = "show rack1/result.json rack2/result.json";
    for (flags, cause) in [
        ("--label a", "2 files need 2 names, not 1"),
        ("--label a,a", "\"a\" names two columns"),
        ("--label a,", "a name is empty"),
        ("--topology rack1/result.json", "--topology is of one machine"),
        ("--output rack2/result.json", "an input"),
    ] {
        env.run(&format!("{both} {flags}")).expect(2).says(cause);
    }
}
