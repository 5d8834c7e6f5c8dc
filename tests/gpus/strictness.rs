//! The other tests rely on the stand-ins to report a broken rule, so these break the main rules on purpose.

use crate::standin::{Fabric, Gpu, Machine, built};
use std::process::Command;

fn violations(gpu: Gpu, rule: &str) -> Vec<String> {
    violations_of("misuse", &Machine::of([Gpu { block_width: 4, ..gpu }; 3]), rule)
}

fn violations_of(program: &str, machine: &Machine, rule: &str) -> Vec<String> {
    let mut misuse = Command::new(built(program));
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

#[test]
fn the_stand_ins_object_to_each_broken_rule_of_virtual_memory_and_multicast() {
    let machine = Machine::nvidia(2).fabric(Fabric::Nvswitch).imex();
    assert_eq!(violations_of("misuse-vmm", &machine, "nothing"), [""; 0]);
    for (rule, objection) in [
        ("granularity", "created memory that is not a multiple of the granularity"),
        ("handle-type", "not requested at creation"),
        ("no-access", "touched memory that it was given no access to"),
        ("legacy-free", "virtual memory by a legacy call"),
        ("unmap-part", "not one whole address range"),
        ("still-mapped", "at which memory is still mapped"),
        ("release-twice", "no live allocation"),
        ("object-size", "a multicast object is not a multiple of the granularity"),
        ("add-twice", "added a GPU to a multicast object twice"),
        ("bind-early", "bound memory before every GPU was added"),
        ("map-early", "mapped a multicast object before every GPU was added"),
        ("bind-size", "bound memory that is not a multiple of the granularity"),
        ("unshareable", "not shareable"),
        ("unbind-size", "unbound other memory than it had bound"),
        ("still-bound", "still bound to a multicast object"),
        ("no-multicast-access", "a multicast address that it was given no access to"),
        ("plain-store", "a multicast address without multimem"),
        ("unicast", "multimem on what is not a multicast address"),
        ("unbound", "where a GPU has bound no memory"),
        ("f32-max", "a reduction that multimem lacks"),
        ("no-fence-before", "multimem before an alias fence"),
        ("no-fence-after", "without an alias fence"),
    ] {
        let found = violations_of("misuse-vmm", &machine, rule);
        assert!(found.len() == 1 && found[0].contains(objection), "{rule}: {found:?}");
    }
}
