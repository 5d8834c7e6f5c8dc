use crate::common::TestEnv;
use crate::harness::{on_cores, sweep};
use crate::notation::{pair, with};
use crate::samples;
use serde_json::{Value, json};

#[test]
fn show_summarises_a_valid_plan() {
    let env = on_cores(&samples::packet_allreduce());
    env.run("show plan.json")
        .expect(0)
        .says("allreduce · 3 ranks · sum · in place · packets")
        .says("multiples of 48 B");
    let summary: Value = env.run("show plan.json --format json").expect(0).stdout.parse().unwrap();
    assert_eq!(summary["operations"], json!({"ppkt": 3, "respkt": 3, "upkt": 6}));
    // Two parts out and two sums back, each a third of the size, and as much again in flags.
    let rank = &summary["ranks"][1];
    assert!((rank["writes_to_peers"].as_f64().unwrap() - 8.0 / 3.0).abs() < 1e-9);
    assert_eq!([&rank["blocks"], &rank["peers"], &rank["reads_from_peers"]], [&json!(2), &json!([0, 2]), &json!(0.0)]);
}

#[test]
fn show_and_sweep_refuse_an_invalid_plan_alike() {
    let env = on_cores(&pair("allreduce", [1, 1, 0], &["nop", "nop; wait P"]));
    for command in ["show plan.json".into(), sweep("")] {
        env.run(&command).expect(2).says("plan.json: rank 0, block 1, operation 1 (wait)");
    }
}

#[test]
fn a_plan_saved_on_windows_gives_the_same_summary() {
    let plan = samples::ring_allgather();
    let env = on_cores(&plan);
    let text = format!("\u{feff}{plan:#}\n").replace('\n', "\r\n");
    env.write("utf16.json", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(env.run("show utf16.json").expect(0).stdout, env.run("show plan.json").stdout);
}

#[test]
fn huge_deep_and_broken_files_are_refused_with_the_cause() {
    let env = TestEnv::default();
    std::fs::File::create(env.path("huge.json")).unwrap().set_len((64 << 20) + 1).unwrap();
    let plan = pair("allreduce", [1, 1, 0], &["nop"]).to_string();
    env.write("deep.json", plan.replace("\"ops\":[", &"\"ops\":[{\"name\":\"pipeline\",".repeat(100_000)));
    env.write("cut.json", &plan[..plan.len() - 2]);
    for (file, cause) in [("huge", "limit of 64 MiB"), ("deep", "recursion limit"), ("cut", "EOF while parsing")] {
        for command in ["show", "sweep --plan"] {
            env.run(&format!("{command} {file}.json")).expect(2).says(cause);
        }
    }
}

#[test]
fn a_plans_name_cannot_act_on_the_terminal() {
    let env = on_cores(&with(samples::forwarded_allreduce(), [("/name", json!("a\u{1b}[2Jb"))]));
    for command in ["show plan.json".into(), sweep("--sizes 1K")] {
        assert!(!env.run(&command).expect(0).says("[2Jb").stdout.contains('\u{1b}'));
    }
}
