//! Limits, and what must never count as meeting one.

use super::common::TestEnv;
use super::machines::measured;
use super::standin::{Effect, Fault, Gpu, Machine, Via};
use super::{LATENCY, PAIRS, finding, measure, run};
use p2pbench::judge::limits::{self, Limit};
use p2pbench::judge::verdict::conclude;
use p2pbench::model::{Status, Verdict};
use p2pbench::profile::{Overrides, Profile, ProfileText};
use p2pbench::select::DeviceOptions;

const LOOSE: &str = "[[limit]]\ntest = 'latency'\nmax-p99 = '100s'\n";
const FLOOR: &str = "[[limit]]\ntest = 'bandwidth'\nmin-bandwidth = '0.001 MB/s'\n";

fn parsed(limit: &str) -> Vec<Limit> {
    let source =
        ProfileText { name: "x".into(), text: format!("{PAIRS}[[limit]]\ntest = 'bandwidth'\n{limit}"), file: None };
    Profile::<DeviceOptions>::parse(&source, &Overrides::default()).unwrap().limits
}

#[test]
fn a_limit_that_is_met_passes_and_says_how_many_results_it_covered() {
    let machine = Machine::amd(3);
    let profile = format!("expect-gpus = 3\n{LATENCY}{LOOSE}class = 'xgmi'");
    let document = measure(&machine.env(), &profile, "", 0);
    assert!(finding(&document, "limit-met").message.contains("for latency (xgmi) is met by 6 of 6"));
    assert_eq!(document.results.len(), 6);
}

#[test]
fn a_case_that_misses_is_measured_once_more_and_both_figures_are_kept() {
    let machine = Machine::nvidia(2);
    let profile = format!(
        "{LATENCY}order = ['relaxed', 'acq-rel']\n{LOOSE}[[limit]]\ntest = 'latency'\norder = 'acq-rel'\nmax-p50 = '1ns'"
    );
    let document = measure(&machine.env(), &profile, "", 1);
    let marks: Vec<_> =
        document.results.iter().map(|row| (row.details.missed_limit.is_some(), row.details.second_try_of)).collect();
    assert_eq!(marks, [(false, None), (true, None), (false, None), (true, None), (true, Some(1)), (true, Some(3))]);
    assert!(document.results.iter().all(|row| row.verified) && document.results[5].devices == ["cuda:1", "cuda:0"]);
    assert!(document.summary.starts_with("max-p50 1.00 ns for latency (order acq-rel) is missed by 2 of 2"));
}

#[test]
fn the_second_try_decides() {
    let floor = parsed("min-bandwidth = '300 GB/s'");
    for (again, verdict, kind) in
        [(350.0, Verdict::Pass, "limit-met-at-second-try"), (250.0, Verdict::Fail, "limit-missed")]
    {
        let mut document = measured("node", 2, |from, _| if from == 1 { 200.0 } else { 350.0 });
        assert!(limits::missed(&floor, &document).into_iter().eq([1]));
        let mut second = measured("node", 2, |_, _| again).results.swap_remove(1);
        second.details.second_try_of = Some(1);
        document.results.push(second);
        limits::judge(&floor, &mut document);
        conclude(&mut document);
        let document = document.into();
        let message = &finding(&document, kind).message;
        assert!(message.ends_with(&format!("cuda:1 to cuda:0, at 200 GB/s, then {again} GB/s")), "{message}");
        assert_eq!(document.verdict, verdict);
    }
}

#[test]
fn a_path_that_corrupts_data_gets_no_second_try_and_fails() {
    let machine = Machine::nvidia(2).with(Fault::link(1, 0, Via::CopyEngine, Effect::WrongData));
    let document = measure(&machine.env(), &format!("{PAIRS}{FLOOR}"), "", 1);
    assert_eq!(document.results.iter().map(|row| row.status).collect::<Vec<_>>(), [Status::Ok, Status::Corrupt]);
    assert!(finding(&document, "limit-unmeasured").message.contains("is untested for 1 of 2"));
}

#[test]
fn a_gpu_whose_links_lag_their_class_is_named() {
    let mut document = measured("node", 4, |from, to| if from == 2 || to == 2 { 300.0 } else { 400.0 });
    assert!(limits::missed(&parsed("max-lag = '26%'"), &document).is_empty());
    limits::judge(&parsed("max-lag = '20%'"), &mut document);
    let document = document.into();
    let message = &finding(&document, "limit-missed").message;
    assert!(
        message.contains("missed by 6 of 12, all with cuda:2 (0000:30:00.0)") && message.ends_with("25.0%"),
        "{message}"
    );
}

#[test]
fn a_link_of_unknown_class_meets_no_limit_that_depends_on_its_class() {
    for limit in ["max-lag = '20%'", "class = 'nvlink'\nmin-bandwidth = '1 GB/s'"] {
        let mut document = measured("node", 3, |_, _| 400.0);
        document.links[0].class = p2pbench::model::LinkClass::Unknown;
        limits::judge(&parsed(limit), &mut document);
        assert!(finding(&document.into(), "limit-unmeasured").message.contains("is untested for 1 of 6"), "{limit}");
    }
}

#[test]
fn rows_of_cpu_cores_or_of_one_gpu_meet_a_limit_only_if_it_asks_for_them() {
    let cores = TestEnv::default();
    let profile = format!("{LATENCY}{LOOSE}");
    let named = format!("--devices cpu:{},cpu:{}", super::common::cores()[0], super::common::cores()[1]);
    run(&cores, &profile, &named).expect(3).says("matches no result between GPUs").says(r#"between = "cores""#);
    run(&cores, &format!("{profile}between = 'cores'"), &named).expect(0);
    run(&cores, &format!("{profile}between = 'cores'\nmax-p50 = '1ns'"), &named).expect(1).says(", again");
    run(&cores, &format!("{profile}between = 'cores'"), "").expect(3).says("no GPU was tested");
    let machine = Machine::nvidia(1);
    run(&machine.env(), &profile, "").expect(3).says("matches no result between GPUs");
    run(&machine.env(), &format!("{profile}between = 'same-gpu'"), "").expect(0).says("met by 1 of 1");
}

#[test]
fn gpus_that_are_hidden_or_left_out_are_exit_3_unless_devices_chose_so() {
    let machine = Machine::nvidia(3);
    let profile = format!("{LATENCY}{LOOSE}");
    let masked = machine.env().with("CUDA_VISIBLE_DEVICES", "0,2");
    run(&masked, &profile, "").expect(3).says("only 2 of this machine's 3 GPUs can be seen");
    run(&masked, &profile, "--devices 0,1").expect(0);
    run(&machine.env(), &profile, "--ranks 2").expect(3).says("only 2 of this machine's 3 GPUs were tested");
}

#[test]
fn a_missing_gpu_is_never_a_pass() {
    let machine = Machine::nvidia(2);
    let profile = format!("expect-gpus = 3\n{LATENCY}");
    run(&machine.env(), &profile, "").expect(1).says("expects 3 GPUs, and this machine has 2");
    run(&machine.env(), &profile, "--expect-gpus 2").expect(0);
    run(&machine.env(), &profile, "--expect-gpus 2 --devices 0").expect(3).says("tested 1 of the 2");
    run(&TestEnv::default(), &profile, "").expect(3);
}

#[test]
fn a_pair_that_was_not_measured_is_never_a_pass_even_in_an_optional_step() {
    let machine = Machine::nvidia(3).denying(0, 2);
    let profile = format!("{LATENCY}route = 'peer'\noptional = true\n");
    run(&machine.env(), &profile, "").expect(0);
    run(&machine.env(), &format!("{profile}{LOOSE}"), "").expect(3).says("is untested for 2 of 6");
    let by_class = format!("{LATENCY}{LOOSE}class = 'pcie-host'");
    run(&machine.env(), &by_class, "").expect(3).says("it went through the host, not over the link");
}

#[test]
fn a_limit_covers_only_the_rows_that_it_describes() {
    let machine = Machine::of([Gpu::amd(), Gpu::amd(), Gpu::amd_on_pcie("gfx90a")]);
    let steps = "[[bandwidth]]\npattern = ['pairs', 'all-to-all', 'host', 'within']\nsizes = '1M,4M'\n\
        [[bandwidth]]\npattern = 'pairs'\nsizes = '1M'\nroute = 'host'\n\
        [[sweep]]\nop = 'allgather'\nalgo = ['auto', 'ccl']\nsizes = '1K..8K'\n";
    for (test, keys, count) in [
        ("bandwidth", "", 12),
        ("bandwidth", "class = 'xgmi'", 4),
        ("bandwidth", "class = 'nvlink'", 0),
        ("bandwidth", "sizes = '2M..'", 6),
        ("bandwidth", "route = 'host'", 6),
        ("bandwidth", "engine = 'kernel'", 0),
        ("bandwidth", "pattern = 'all-to-all'\nsummed = true", 2),
        ("bandwidth", "pattern = 'host'", 12),
        ("bandwidth", "pattern = 'within'", 6),
        ("allgather", "algo = 'ccl'\nsizes = '2K..4K'", 2),
        ("allgather", "sizes = '8K'", 2),
        ("allgather", "class = 'xgmi'", 0),
        ("allgather", "ranks = 8", 0),
    ] {
        let profile = format!("{steps}[[limit]]\ntest = '{test}'\nmax-p50 = '1s'\n{keys}");
        run(&machine.env(), &profile, "--dry-run").expect(0).says(&format!("covers {count} result"));
    }
}

#[test]
fn a_profile_that_can_measure_nothing_does_not_pass() {
    let profile = "[[sweep]]\nalgo = 'ccl'\noptional = true";
    run(&TestEnv::default(), profile, "").expect(3).says("nothing in the profile can be measured");
}
