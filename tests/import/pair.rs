//! `p2pbench compare` of two files.

use crate::common::invented::Edit;
use crate::folder::Folder;
use crate::machines::{COPY_BYTES, machine, measured, row, samples};
use crate::tools;
use p2pbench::model::wire::Measurement;
use p2pbench::model::{Change, Device, Document, Judgement, Order, Pattern, Samples, Status, Test};
use serde::Deserialize;

/// The JSON, as a script would read it.
#[derive(Deserialize)]
struct Comparison {
    summary: String,
    changes: Vec<Change>,
    cases: Vec<Case>,
    only_before: Vec<Measurement>,
}

#[derive(Deserialize)]
struct Case {
    before: Measurement,
    after: Measurement,
    after_figure: Option<f64>,
    ratio: Option<f64>,
    outcome: Judgement,
    note: Option<String>,
}

fn compared(before: &Document, after: &Document) -> (i32, Comparison) {
    Folder::new().save("a.json", before).save("b.json", after).json("compare a.json b.json")
}

fn outcomes((code, comparison): (i32, Comparison)) -> (i32, Vec<Judgement>) {
    (code, comparison.cases.iter().map(|case| case.outcome).collect())
}

fn at(rate: f64) -> Document {
    measured("elm", 2, |_, _| rate)
}

fn latencies(runs: &[Samples]) -> Document {
    Document {
        results: runs.iter().map(|samples| row(Test::Latency, &[0, 1], 8, samples)).collect(),
        ..machine("elm", 2)
    }
}

#[test]
fn a_slower_link_is_a_regression_that_the_summary_names() {
    let (code, comparison) = compared(&at(300.0), &measured("elm", 2, |from, _| [400.0, 240.0][from]));
    assert_eq!(code, 1);
    assert_eq!(
        comparison.summary,
        "1 worse, 1 better, 1 same; bandwidth of 64 MiB, cuda:1 to cuda:0 went from 300 GB/s to 240 GB/s"
    );
    assert!((comparison.cases[1].ratio.unwrap() - 0.8).abs() < 0.001);
}

#[test]
fn drift_within_the_tolerance_is_the_same_however_tight_the_samples() {
    let folder = Folder::new();
    folder.save("a.json", &at(300.0)).save("b.json", &at(282.0));
    assert_eq!(outcomes(folder.json("compare a.json - < b.json")), (0, vec![Judgement::Same; 3]));
    assert_eq!(folder.run("compare a.json b.json --tolerance 5%").code, Some(1));
    assert_eq!(folder.run("compare a.json b.json --tolerance 7").code, Some(0));
    folder.refuses("compare a.json b.json --tolerance 0.05", "write 5% or 0.05%");
    folder.refuses("compare a.json", "two or more");
}

#[test]
fn a_shift_within_the_spread_of_the_samples_is_unclear() {
    let shifted =
        |spread| outcomes(compared(&latencies(&[samples(700.0, spread)]), &latencies(&[samples(820.0, spread)])));
    assert_eq!(shifted(0.5), (3, vec![Judgement::Unclear]));
    assert_eq!(shifted(0.2), (1, vec![Judgement::Worse]));
}

#[test]
fn a_cpu_cores_figure_and_one_share_of_a_crowd_are_excused_below_a_factor_of_two() {
    let with_core = |ns| {
        let mut document = latencies(&[samples(ns, 0.01)]);
        document.devices.push(Device::new(format!("cpu:{ns}").as_str().into()));
        document.results[0] = document.results[0].edited(|row| row.devices[1] = format!("cpu:{ns}"));
        document
    };
    assert_eq!(outcomes(compared(&with_core(100.0), &with_core(190.0))), (3, vec![Judgement::Unclear]));
    assert_eq!(outcomes(compared(&with_core(100.0), &with_core(210.0))), (1, vec![Judgement::Worse]));
    let crowded = |rate| {
        let mut document = at(rate);
        let share = document.results[0].edited(|row| row.settings.pattern = Some(Pattern::AllToAll));
        let sum = share.edited(|row| row.settings.summed = Some(true));
        document.results = vec![share, sum];
        document
    };
    assert_eq!(outcomes(compared(&crowded(300.0), &crowded(200.0))), (1, vec![Judgement::Unclear, Judgement::Worse]));
    assert_eq!(outcomes(compared(&crowded(300.0), &crowded(100.0))), (1, vec![Judgement::Worse; 2]));
}

#[test]
fn repeats_are_merged_by_their_samples_and_one_failure_counts() {
    let few_slow: Samples = [900.0; 3].into_iter().collect();
    let mut after = latencies(&[few_slow.clone(), samples(500.0, 0.0), few_slow]);
    let (code, comparison) = compared(&latencies(&[samples(500.0, 0.0)]), &after);
    let merged = comparison.cases[0].after.time_ns.unwrap();
    assert_eq!(
        (code, comparison.cases.len(), merged.samples, merged.p50.map(f64::round)),
        (0, 1, Some(107), Some(500.0))
    );
    after.results.push(after.results[0].without_figures(Status::Timeout, "stalled"));
    assert_eq!(outcomes(compared(&latencies(&[samples(500.0, 0.0)]), &after)), (1, vec![Judgement::Worse]));
}

#[test]
fn gpus_are_matched_by_identity_and_not_by_index() {
    let rate = |from: usize, _| [300.0, 100.0][from];
    let mut renumbered = measured("elm", 2, |from, to| rate(1 - from, to));
    let first = renumbered.devices[0].clone();
    let second = renumbered.devices[1].clone();
    renumbered.devices = vec![Device { id: first.id.clone(), ..second.clone() }, Device { id: second.id, ..first }];
    assert_eq!(outcomes(compared(&measured("elm", 2, rate), &renumbered)), (0, vec![Judgement::Same; 3]));
    assert_eq!(outcomes(compared(&measured("oak", 2, rate), &renumbered)), (0, vec![Judgement::Same; 3]));
}

#[test]
fn a_sum_of_both_directions_is_one_case_whichever_gpu_is_named_first() {
    let summed = |gpus: [usize; 2]| {
        let sum = row(Test::Bandwidth, &gpus, COPY_BYTES, &samples(1e5, 0.0)).edited(|row| {
            row.settings.summed = Some(true);
            row.settings.both_ways = Some(true);
        });
        Document { results: vec![sum], ..machine("elm", 2) }
    };
    assert_eq!(outcomes(compared(&summed([0, 1]), &summed([1, 0]))), (0, vec![Judgement::Same]));
}

#[test]
fn another_tools_figure_stands_beside_ours_and_is_not_judged() {
    let mut ours = at(300.0);
    ours.devices.iter_mut().for_each(|gpu| gpu.name.clear());
    ours.results.push(row(Test::Bandwidth, &[0, 1], 1024, &samples(2e3, 0.0)));
    let folder = Folder::new();
    folder.save("a.json", &ours);
    folder.write("b.txt", tools::nvbandwidth("0.8", 2, &[("device_to_device_memcpy_write_ce", &[&|_, _| 30.0])]));
    let (code, comparison) = folder.json::<Comparison>("compare a.json b.txt");
    let case = &comparison.cases[0];
    assert_eq!(
        (code, case.outcome, case.before.size_bytes, case.after_figure),
        (3, Judgement::NotComparable, Some(COPY_BYTES), Some(30.0))
    );
    assert_eq!((case.note.as_deref(), comparison.only_before.len()), (Some("method: p2pbench against nvbandwidth"), 2));
    assert!(folder.run("compare a.json b.txt").stdout.contains("not comparable"));
}

#[test]
fn changes_of_driver_and_settings_are_listed() {
    let side = |order, driver: &str| {
        let mut document = latencies(&[samples(700.0, 0.0)]);
        document.results[0] = document.results[0].edited(|row| row.settings.order = Some(order));
        document.host.drivers.insert("nvidia".into(), driver.into());
        document
    };
    let (_, comparison) = compared(&side(Order::Relaxed, "570"), &side(Order::AcqRel, "580"));
    let changes =
        comparison.changes.iter().map(|it| (&*it.subject, it.before.as_deref().unwrap(), it.after.as_deref().unwrap()));
    assert_eq!(Vec::from_iter(changes), [("nvidia version", "570", "580"), ("latency order", "relaxed", "acq-rel")]);
    assert_eq!(comparison.cases[0].outcome, Judgement::NotComparable);
}

#[test]
fn a_lost_gpu_or_link_fails_and_a_gained_one_does_not() {
    let folder = Folder::new();
    let topology = |gpus, link: &str| tools::nvidia_smi(gpus, &|_, _| link.into());
    folder.write("whole", topology(3, "NV12")).write("narrow", topology(3, "NV8")).write("short", topology(2, "NV12"));
    let (code, comparison) = folder.json::<Comparison>("compare whole narrow");
    assert_eq!((code, &*comparison.summary), (1, "class of 6 links was nvlink x12 and is nvlink x8"));
    assert_eq!(
        ["whole short", "narrow whole", "short whole"]
            .map(|files| folder.run(&format!("compare {files}")).code.unwrap()),
        [1, 0, 0]
    );
}

#[test]
fn an_incomplete_file_or_a_skipped_case_never_passes() {
    assert_eq!(compared(&at(300.0), &Document { complete: false, ..at(300.0) }).0, 3);
    let mut skipped = at(300.0);
    skipped.results[0].optional = true;
    skipped.results[0] = skipped.results[0].without_figures(Status::Skipped, "no memory");
    assert_eq!(compared(&at(300.0), &skipped).0, 3);
    assert_eq!(compared(&at(300.0), &machine("elm", 2)).0, 3);
}

#[test]
fn a_p99_ten_times_as_long_is_a_regression() {
    let with_tail = |ns| latencies(&[[700.0; 980].into_iter().chain([ns; 20]).collect()]);
    assert_eq!(outcomes(compared(&with_tail(900.0), &with_tail(8000.0))), (0, vec![Judgement::Same]));
    let (code, comparison) = compared(&with_tail(900.0), &with_tail(9500.0));
    assert!(code == 1 && comparison.summary.ends_with("p99 rose from 900 ns to 9.50 µs"), "{}", comparison.summary);
}

#[test]
fn one_slow_sample_of_a_host_copy_excuses_nothing() {
    let from_host = |times: [f64; 5]| {
        let copy = row(Test::Bandwidth, &[0, 1], COPY_BYTES, &times.into_iter().collect());
        Document { results: vec![copy.edited(|row| row.devices[0] = "host".into())], ..machine("elm", 2) }
    };
    let slower = from_host([1.3e6; 5]);
    assert_eq!(compared(&from_host([1e6, 1e6, 1e6, 1e6, 2e6]), &slower).0, 1);
    assert_eq!(outcomes(compared(&from_host([1e6, 1e6, 1e6, 1.2e6, 2e6]), &slower)).1, [Judgement::Unclear]);
}

#[test]
fn a_case_that_the_second_file_lacks_is_unmeasured() {
    let mut fewer = at(300.0);
    fewer.results.pop();
    let (code, comparison) = compared(&at(300.0), &fewer);
    assert!(code == 3 && comparison.summary.contains("b.json lacks allreduce of 1 KiB"), "{}", comparison.summary);
    assert_eq!(compared(&fewer, &at(300.0)).0, 0);
}
