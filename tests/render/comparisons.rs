use crate::assert_says;
use crate::documents::*;
use p2pbench::judge::compare::compare;
use p2pbench::model::*;
use p2pbench::render::{self, Format, Screen};

fn text(format: Format) -> Result<String, String> {
    render::comparison(&compared(), format, &Screen::plain())
}

#[test]
fn a_comparison_lists_what_got_worse_and_counts_the_rest() {
    let table = text(Format::Table).unwrap();
    assert_says(&table, "cuda:0 → cuda:1 pairs no 370 GB/s 250 GB/s 0.68× worse 23 pairs");
    assert_says(&table, "3 pairs from cuda:3 700 ns corrupt worse");
    assert_says(&table, "cuda version 570.86 580.17");
    assert_says(&table, "Only before allreduce: 11 cases");
    assert_says(&table, "FAIL: 15 worse");
}

#[test]
fn a_comparisons_csv_has_every_case_of_either_side() {
    let csv = text(Format::Csv).unwrap();
    assert_eq!(csv.lines().count(), 1 + quick(8).results.len() + 11);
    assert_eq!(csv.matches(",only-before,").count(), 11);
}

#[test]
fn a_format_that_cannot_hold_a_comparison_is_refused() {
    assert_says(&text(Format::Hlog).unwrap_err(), "only measurements can be written as hlog");
}

#[test]
fn a_comparison_opens_with_the_headline_rows_and_groups_pairs_that_changed_alike() {
    let mut after = uniform(8, 370.0);
    for row in after.results.iter_mut().filter(|row| row.key.spec.pattern() == Some(Pattern::Pairs)) {
        let rate = match row.key.parties[..] {
            ref ends if ends.contains(&gpu(3)) => 185.0,
            ref ends if ends == [gpu(0), gpu(1)] => 37.0,
            _ => 370.0,
        };
        *row = bandwidth(row.key.parties.to_vec(), Pattern::Pairs, rate);
    }
    let comparison = compare(("a", &uniform(8, 370.0)), ("b", &after), 0.1);
    let text = render::comparison(&comparison, Format::Table, &Screen { width: 80, ..Screen::plain() }).unwrap();
    let start = text.lines().take(14).collect::<Vec<_>>().join("\n");
    assert_says(&start, "before after GPUs 8 × H100 80GB HBM3 8 × H100 80GB HBM3 links NVSwitch x18 NVSwitch x18");
    assert_says(&start, "allreduce busbw 1 GiB GB/s 350 350 1.00×");
    for line in [
        "cuda:0 → cuda:1 pairs no 370 GB/s 37.0 GB/s 0.10× worse",
        "14 pairs with cuda:3 pairs no 370 GB/s 185 GB/s 0.50× worse",
        "41 pairs pairs no 370 GB/s 370 GB/s 1.00× same",
        "host → cuda:0-7, each host no 55.0 GB/s 55.0 GB/s 1.00× same",
    ] {
        assert_says(&render::comparison(&comparison, Format::Table, &Screen::plain()).unwrap(), line);
    }
    assert!(text.lines().rev().skip(1).all(|line| line.chars().count() <= 80) && text.lines().count() < 80, "{text}");
}

#[test]
fn other_models_of_gpu_are_shown_and_never_pass_or_regress() {
    let renamed = |name: &str, mut document: Document| {
        document.devices.iter_mut().for_each(|gpu| (gpu.name, gpu.uuid) = (name.into(), None));
        document
    };
    let before = uniform(8, 370.0);
    let verdict = |after: &Document| compare(("a", &before), ("b", after), 0.1).verdict;
    for other in [renamed("NVIDIA H200", before.clone()), renamed("NVIDIA H200", uniform(4, 100.0))] {
        assert_eq!(verdict(&other), Verdict::Unmeasured);
    }
    assert_eq!(verdict(&renamed("H100-80GB-HBM3", before.clone())), Verdict::Pass);
    assert_eq!(verdict(&renamed("NVIDIA H200", faulty())), Verdict::Fail);

    let comparison = compare(("a", &before), ("b", &as_amd(uniform(8, 150.0))), 0.1);
    let text = render::comparison(&comparison, Format::Table, &Screen::plain()).unwrap();
    assert_says(&text, "pair bandwidth 64 MiB GB/s 370 150 0.41×");
    assert_says(&text, "UNMEASURED: the GPUs are of different models (8 × H100 80GB HBM3 against 8 × MI300X)");
}

#[test]
fn eight_gpus_against_four_still_compare_allreduce() {
    let comparison = compare(("a", &uniform(8, 370.0)), ("b", &uniform(4, 370.0)), 0.1);
    let text = render::comparison(&comparison, Format::Table, &Screen::plain()).unwrap();
    assert_says(&text, "allreduce 1 KiB µs 5.00 5.00 1.00× allreduce busbw 1 GiB GB/s 350 300 0.86×");
}
