//! Built-in profiles, files, and the flags laid over them.

use super::common::TestEnv;
use super::standin::Machine;
use super::{measure, run};
use itertools::Itertools;
use p2pbench::model::wire::Measurement;
use p2pbench::model::{Dtype, Op, Test};
use p2pbench::profile::{MAX_FILE_BYTES, Overrides, Profile, ProfileText, built_in};
use p2pbench::select::DeviceOptions;
use proptest::prelude::*;

const SAMPLE: &str = "\
# A question?
timeout = \"20s\"

[[sweep]]
sizes = [\"1K\", \"4K\"]
in-place = true

[latency]
order = [\"relaxed\", \"acq-rel\"]

[[sweep]]
op = \"allgather\"
sizes = \"2 KiB\"
";

fn planned(env: &TestEnv, profile: &str, flags: &str) -> Vec<Measurement> {
    measure(env, profile, &format!("--dry-run {flags}"), 0).results
}

fn cases(rows: &[Measurement]) -> Vec<String> {
    rows.iter().map(|row| row.test.of_size(row.size_bytes)).dedup().collect()
}

#[test]
fn with_no_arguments_and_no_gpu_the_quick_profile_passes_on_cpu_cores() {
    let document = TestEnv::default().measure("--samples 2 --sizes 4K", 0);
    let tests: Vec<_> = document.results.iter().map(|row| row.test).dedup().collect();
    assert_eq!(tests, [Test::Check, Test::Latency, Test::Bandwidth, Test::Collective(Op::Allreduce)]);
    assert!(document.results.iter().all(|row| row.verified) && document.coverage.contains("CPU cores only"));
    assert_eq!(document.profile.as_deref(), Some("quick"));
}

#[test]
fn quick_passes_on_the_one_visible_gpu_of_several_and_says_so() {
    let machine = Machine::nvidia(3);
    let document = machine.env().with("CUDA_VISIBLE_DEVICES", "1").measure("--samples 1 --sizes 4K --batch 1", 0);
    assert_eq!(document.coverage, "1 of 3 GPUs visible; no GPU-to-GPU link tested");
}

#[test]
fn quick_leaves_out_its_allreduce_where_there_are_more_gpus_than_that_takes() {
    let machine = Machine::nvidia(17);
    machine.env().run("run quick --dry-run").expect(0).says("[[sweep]] was left out");
}

#[test]
fn every_built_in_profile_is_listed_and_each_of_its_limits_covers_results_on_eight_gpus() {
    let machine = Machine::amd(8);
    let env = machine.env();
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/profiles"));
    let list = env.run("run --list").expect(0).stdout;
    assert_eq!(list.lines().filter(|line| line.ends_with('?')).count(), files.unwrap().count());
    for name in built_in::names() {
        let plan = env.run(&format!("run {name} --dry-run")).expect(0).stdout;
        assert!(!plan.contains("covers 0") && !plan.contains("unsupported"), "{plan}");
    }
    env.run("run 8xmi300x --dry-run").says("min-bandwidth 44.0 GB/s for bandwidth covers 56 results");
    assert!(machine.calls("open").is_empty(), "a dry run opened a GPU");
}

#[test]
fn a_printed_profile_is_the_built_in_one() {
    let env = TestEnv::default();
    let printed = env.run("run latency-deep --print").expect(0).stdout;
    assert_eq!(planned(&env, &printed, ""), env.measure("run latency-deep --dry-run", 0).results);
}

#[test]
fn steps_run_in_the_order_of_the_file_and_mean_what_their_flags_mean() {
    let env = TestEnv::default();
    let rows = measure(&env, SAMPLE, "--samples 2 --batch 1", 0).results;
    assert_eq!(cases(&rows), ["allreduce of 1 KiB", "allreduce of 4 KiB", "latency of 8 B", "allgather of 2 KiB"]);
    assert_eq!(rows[0].settings, env.verified("sweep --sizes 1K --in-place --samples 1")[0].settings);
    assert!(rows.len() == 7 && rows.iter().all(|row| row.time_ns.unwrap().samples == Some(2)));
}

#[test]
fn flags_override_the_profile() {
    let env = TestEnv::default();
    let rows = planned(&env, &format!("ranks = 2\n{SAMPLE}"), "--sizes 6M --dtype f16 --order relaxed --ranks 3");
    assert_eq!(cases(&rows), ["allreduce of 6 MiB", "latency of 8 B", "allgather of 6 MiB"]);
    assert_eq!((rows[0].settings.dtype, rows[0].devices.len()), (Some(Dtype::F16), 3));
    assert_eq!(cases(&planned(&env, "[latency]", "--sizes 64")), ["latency of 64 B"]);
    assert_eq!(cases(&planned(&env, "[latency]\naccess = 'read'", "--sizes 64")), ["latency of 8 B"]);
    assert_eq!(
        cases(&planned(&env, "[sweep]\nsizes = '1G'", "-b 1K -e 2K")),
        ["allreduce of 1 KiB", "allreduce of 2 KiB"]
    );
    run(&env, SAMPLE, "--window 4").expect(2).says("none of its tests takes --window");
    run(&env, SAMPLE, "--dtype f8").expect(2).says("invalid value 'f8' for dtype");
}

#[test]
fn a_profile_as_people_paste_or_save_it_means_the_same() {
    let env = TestEnv::default();
    let clean = planned(&env, SAMPLE, "");
    for variant in [
        SAMPLE.replace('\n', "\r\n"),
        format!("\u{feff}{SAMPLE}"),
        format!("```toml\n{SAMPLE}```\n"),
        format!("[me@node1 ~]$ cat my.toml\n{SAMPLE}[me@node1 ~]$ "),
        SAMPLE.replace("[[sweep]]", "\x1b[1;32m[[sweep]]\x1b[0m"),
        SAMPLE.replace(" = ", "\t=\u{a0}").replace('\n', "  \n    "),
    ] {
        assert_eq!(planned(&env, &variant, ""), clean, "{variant}");
    }
}

#[test]
fn a_mistake_is_refused_with_its_line_and_the_way_out() {
    let env = TestEnv::default();
    let limit = |keys| format!("[latency]\n[[limit]]\n{keys}");
    for (profile, message) in [
        ("[[sweep]]\nsize = '1K'", r#"line 2: unknown key "size" in [[sweep]]; did you mean "sizes"?"#),
        ("[[sweep]]\n\nin_place = true", r#"line 3: unknown key "in_place" in [[sweep]]; did you mean "in-place"?"#),
        ("\n[[bandwith]]", r#"line 2: unknown table "bandwith"; did you mean "bandwidth"?"#),
        ("gpu = 8\n[check]", r#"line 1: unknown key "gpu"; did you mean "gpus"?"#),
        ("samples = 8\n[latency]", "line 1: samples belongs under a test"),
        ("[latency]\ngpus = 8", "line 2: gpus belongs above the first table"),
        ("timeout = 10\n[check]", r#"line 1: invalid value '10' for timeout: "10" is not a time"#),
        ("[sweep]\nsizes = 4096", "line 2: the size 4096 has no unit"),
        ("[sweep]\nsizes = '8..1Mx4'", "line 2: the size 8 has no unit"),
        ("[sweep]\nsizes = 4K", "words, and figures with units, go in quotes"),
        ("[sweep]\nsizes = “4K”", "use straight quotes"),
        ("[sweep]\nsamples = true", "line 2: samples takes a value"),
        ("[sweep]\nsamples = [1, 2]", "line 2: samples takes one value"),
        ("[sweep]\nin-place = 'yes'", "line 2: in-place is true or false"),
        ("[sweep]\nop = []", "line 2: op is an empty list"),
        ("[sweep]\nop = 'alreduce'", "a similar value exists: 'allreduce'"),
        ("[sweep]\nop = 'allre", "line 2: "),
        ("[sweep.more]", "line 1: more must be text"),
        ("\n[latency]\npacket = 'll8'", "line 2, [[latency]]: it also needs sizes"),
        ("\n[latency]\nsizes = '2M'", "line 2, [[latency]]: --sizes: 2 MiB is more than"),
        ("# nothing", "it names no test"),
        (
            &limit("test = 'latency'\nmax-p99 = 2"),
            "line 4: invalid value '2' for max-p99: write a number above 0 and a unit",
        ),
        (&limit("test = 'latency'"), "line 2: the limit sets no bound"),
        (&limit("max-p99 = '2us'"), "line 2: it also needs test"),
        (&limit("test = 'latency'\nmin-busbw = '1 GB/s'"), "line 2: min-busbw does not apply to latency"),
    ] {
        run(&env, profile, "").expect(2).says("error: my.toml: ").says(message);
    }
    env.run("run aceptance").expect(2).says(r#"did you mean "acceptance"?"#);
    run(&env, &"#".repeat(MAX_FILE_BYTES as usize + 1), "").expect(2).says("larger than the limit of 64 KiB");
}

/// How many steps and limits it has.
fn parse(text: &str) -> Result<(usize, usize), String> {
    let source = ProfileText { name: "x".into(), text: text.into(), file: None };
    Profile::<DeviceOptions>::parse(&source, &Overrides::default()).map(|read| (read.steps.len(), read.limits.len()))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..Default::default() })]

    #[test]
    fn damage_gives_a_profile_or_a_line_and_never_a_panic(at in 0..900_usize, cut in 0..20_usize, noise in r#"[\[\]="'.,#\n a-z0-9µ{}-]{0,6}"#) {
        let mut text = built_in::named("8xa100").unwrap().text.split_once("gpus = 8").unwrap().1.to_owned();
        let at = at % text.len();
        text.replace_range(at..(at + cut).min(text.len()), &noise);
        if let Err(cause) = parse(&text) {
            prop_assert!(cause.starts_with("x: line "), "{cause}");
        }
    }

    #[test]
    fn no_table_is_lost_and_an_unknown_key_is_found_on_its_line(
        tables in prop::collection::vec(prop::sample::select(vec!["check", "latency", "sweep", "limit"]), 0..5),
        key in "z[a-z-]{1,8}",
    ) {
        let table = |name: &&str| if *name == "limit" { "[[limit]]\ntest = 'signal'\nmax-p50 = '1s'\n".into() } else { format!("[[{name}]]\n") };
        let text = format!("{}[[signal]]\n", tables.iter().map(table).join(""));
        let limits = tables.iter().filter(|name| **name == "limit").count();
        prop_assert_eq!(parse(&text), Ok((tables.len() + 1 - limits, limits)));
        let expected = format!("x: line {}: unknown key {key:?}", text.lines().count() + 1);
        let cause = parse(&format!("{text}{key} = 1")).unwrap_err();
        prop_assert!(cause.starts_with(&expected), "{cause}");
    }
}
