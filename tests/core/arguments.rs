use crate::common::TestEnv;
use p2pbench::model::{Route, Status, Verdict};

#[test]
fn bad_arguments_are_exit_2_and_named() {
    let env = TestEnv::default();
    for (args, named) in [
        ("sweep --sizes 4X", "4X"),
        ("sweep --sizes 1G..1K", "backwards"),
        ("sweep --sizes 0", "outside"),
        ("sweep --sizes 6", "6 B is not a whole number of f32"),
        ("sweep --ranks 1", "--ranks"),
        ("sweep --ranks 17", "up to 16 ranks"),
        ("sweep --algo tree", "tree"),
        ("sweep --batch 0", "--batch"),
        ("sweep --register", "--algo ccl"),
        ("latency --devices gpu:0", "gpu:0"),
        ("latency --devices cpu:0,cpu:4000", "cpu:4000"),
        ("latency --sizes 2M", "2 MiB"),
        ("latency --sizes 12 --packet ll16", "12 B"),
        ("latency --sizes 16 --packet none --order relaxed", "acq-rel"),
        ("latency --delay 20", "with a unit"),
        ("latency --timeout 0s", "at least"),
        ("latency --flag-memory uncached", "AMD"),
        ("signal --window 0", "--window"),
        ("ping --session ../x", "--session"),
        ("ping --sizes 2M", "2 MiB"),
        ("pong --order relaxed", "--order"),
        ("worker", "p2pbench itself"),
    ] {
        env.run(args).expect(2).says(named);
    }
}

#[test]
fn an_unwritable_output_fails_before_waiting_or_measuring() {
    let env = TestEnv::default();
    env.write("file", "");
    for command in ["ping", "latency --samples 100000000"] {
        env.run(&format!("{command} --output file/result.json")).expect(2).says("file/result.json");
    }
}

#[test]
fn a_gpu_without_a_driver_is_exit_3_and_never_replaced_by_cpu_cores() {
    let env = TestEnv::default();
    env.run("latency --devices cuda:0").expect(3).says("cannot load the NVIDIA driver");

    env.write("sys/bus/pci/devices/0000:18:00.0/vendor", "0x10de\n");
    env.write("sys/bus/pci/devices/0000:18:00.0/class", "0x030200\n");
    let sysfs = env.path("sys");
    let env = env.with("P2PBENCH_SYSFS", sysfs);
    let document = env.measure("latency", 3);
    assert!(document.results.is_empty() && document.summary.contains("NVIDIA GPU cannot be used"), "{document:#?}");
    env.run("ping").expect(3).says("NVIDIA GPU cannot be used");
}

#[test]
fn a_forced_route_never_falls_back() {
    let document = TestEnv::default().measure("latency --route peer", 3);
    assert_eq!(document.verdict, Verdict::Unmeasured);
    let outcomes: Vec<_> = document.results.iter().map(|row| (row.route, row.status, row.time_ns)).collect();
    assert_eq!(outcomes, [(Some(Route::Peer), Status::Unsupported, None); 2]);
}

#[test]
fn with_no_arguments_it_measures_cpu_cores_and_says_so() {
    TestEnv::default().run("").expect(0).says("no discrete GPU").says("one way").says("Allreduce").says("PASS");
}

#[test]
fn outputs_take_their_format_from_the_extension() {
    let env = TestEnv::default();
    let printed = env.measure("latency --samples 50 --output a.json --output a.csv", 0);
    assert_eq!(env.saved("a.json"), Some(printed));
    assert_eq!(std::fs::read_to_string(env.path("a.csv")).unwrap().lines().count(), 3);
}
