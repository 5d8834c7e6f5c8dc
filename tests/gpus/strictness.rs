//! The other tests rest on the stand-ins objecting to a broken rule, so here each rule is broken once.

use crate::standin::{Gpu, Machine, built};
use std::process::Command;

fn violations(gpu: Gpu, rule: &str) -> Vec<String> {
    let machine = Machine::of([Gpu { block_width: 4, ..gpu }; 3]);
    let mut misuse = Command::new(built("misuse"));
    let output = misuse.current_dir(env!("CARGO_MANIFEST_DIR")).envs(machine.variables()).arg(rule).output().unwrap();
    assert!(output.status.success(), "{rule}: {output:?}");
    assert!(rule != "nothing" || machine.calls("misbehave").len() == 1);
    machine.take_violations()
}

#[test]
fn the_stand_ins_object_to_each_broken_rule() {
    assert_eq!(violations(Gpu::amd(), "nothing"), [""; 0]);
    for (rule, objection) in [
        ("own-handle", "opened its own IPC handle"),
        ("open-flag", "must be opened with flag 1"),
        ("flag-value", "unknown flag value"),
        ("no-device", "before it chose its GPU"),
        ("wrong-device", "a stream of GPU 0 was used while GPU 2 was current"),
        ("unmapped", "never mapped"),
        ("freed", "memory that was freed"),
        ("overrun", "byte 2097167 of 2097152"),
        ("misaligned", "misaligned access of 16 bytes"),
        ("coarse", "coarse-grained"),
        ("free-first", "an importer still had open"),
        ("architecture", "another architecture than gfx90a"),
        ("arguments", "takes 16 bytes of arguments, not 8"),
        ("queues", "share a hardware queue"),
        ("remote-atomic", "atomic on remote memory"),
        ("no-wait", "before it waited for the previous launch"),
        ("no-acquire", "went on without an acquire"),
        ("leave-early", "did not all reach one barrier"),
    ] {
        let found = violations(Gpu::amd(), rule);
        assert!(found.iter().any(|violation| violation.contains(objection)), "{rule}: {found:?}");
    }
}

#[test]
fn a_pcie_card_silently_gives_coarse_memory_unless_told_otherwise() {
    assert!(violations(Gpu::amd_on_pcie("gfx90a"), "nothing")[0].contains("coarse-grained"));
}
