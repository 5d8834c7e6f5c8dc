//! `-v`, `-vv` and `--quiet`.

use crate::common::TestEnv;
use crate::standin::Machine;

const SHORT: &str = "bandwidth --pattern pairs --sizes 64K --samples 1 --format json";

#[test]
fn v_logs_decisions_and_each_ranks_steps_and_vv_each_runtime_call() {
    let machine = Machine::nvidia(2);
    let [plain, steps, calls] = ["", "-v", "-vv"].map(|flag| {
        let ended = machine.env().run(&format!("{flag} {SHORT}")).expect(0);
        assert_eq!(ended.document().results.len(), 2);
        ended.stderr
    });
    let has = |log: &str, words: &str| log.lines().any(|line| line.contains("rank 1") && line.contains(words));
    assert!(!plain.contains("rank 1"), "{plain}");
    assert!(has(&steps, "copy 64 KiB") && !steps.contains("cuMemAlloc"), "{steps}");
    assert!(has(&calls, "copy 64 KiB") && has(&calls, "cuMemAlloc"), "{calls}");
}

#[test]
fn quiet_leaves_only_the_result_and_errors() {
    let env = TestEnv::default();
    env.write("my.toml", "[[latency]]\nsamples = 3");
    env.run("run my.toml --duration 1ms").expect(0).says("each interval is added to");
    assert_eq!(env.run("run my.toml --duration 1ms --quiet").expect(0).says("PASS").stderr, "");
    env.run("show absent.json --quiet").expect(2).says("absent.json");
}
