//! `cargo run --example standin`.

use crate::common::{Ended, Running, TestEnv};
use crate::standin::MIB;
use p2pbench::model::Pattern;
use std::path::Path;

/// `cargo test` builds the examples too.
fn standin(env: &TestEnv, options: &str, args: &str) -> Ended {
    let binary = Path::new(env!("CARGO_BIN_EXE_p2pbench"));
    let mut command = env.program(binary.with_file_name("examples/standin"));
    command.args(shell_words::split(options).unwrap()).arg("--").arg(binary).args(args.split_whitespace());
    Running::start(&mut command).finish()
}

#[test]
fn the_options_describe_the_machine() {
    let env = TestEnv::default();
    let document = standin(&env, "--gpus sm_90*3,gfx942 --fabric bridges", "topo --format json").expect(0).document();
    assert_eq!(document.devices.iter().filter(|device| device.id.is_gpu()).count(), 4);
    assert_eq!(
        document.links[..2].iter().map(|link| link.kind().to_string()).collect::<Vec<_>>(),
        ["nvlink x4", "pcie-host x16"]
    );
}

#[test]
fn a_fault_strikes_and_a_kept_machine_remembers_it() {
    let env = TestEnv::default();
    let copies = "bandwidth --pattern pairs --sizes 64K --samples 1";
    standin(&env, "--gpus sm_90*2 --keep rig --fault 'CopyEngine 1 33 WrongData'", copies).expect(1);
    standin(&env, "--gpus sm_90*2 --keep rig", copies).expect(1).says("cuda:1 to cuda:0: corrupt");
    standin(&env, "--fault 'CopyEngine 1 33 Slow'", copies).expect(2).says("\"Slow\" is none of the effects");
}

#[test]
#[ignore = "moves gigabytes through the stand-ins"]
fn four_healthy_gpus_pass_the_default_run_with_no_finding() {
    let document = standin(&TestEnv::default(), "--gpus sm_90*4", "--format json").expect(0).document();
    assert_eq!(document.findings, []);
    let pairs = document.results.iter().filter(|row| row.settings.pattern == Some(Pattern::Pairs));
    assert_eq!(pairs.filter(|row| row.size_bytes >= Some(MIB) && row.gb_per_s > Some(24.0)).count(), 12);
}
