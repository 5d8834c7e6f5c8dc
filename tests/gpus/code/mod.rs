//! The instructions in the built GPU code, which the stand-ins never run.

mod listing;
mod rules;

use itertools::iproduct;
use std::fs;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

const KERNELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kernels");
const CUDA: &str = "cuda/primitives.h";
const MULTIMEM: &str = "cuda/multimem.h";
const HIP: &str = "hip/primitives.h";

fn violations(kernels: &Path, vendors: &[&str]) -> Vec<String> {
    let listings = listing::all(kernels, vendors);
    assert!(!listings.is_empty());
    listings.iter().flat_map(rules::violations).collect()
}

#[test]
fn the_ptx_keeps_every_rule() {
    assert_eq!(violations(KERNELS.as_ref(), &["cuda"]), [""; 0]);
}

#[test]
#[ignore = "needs llvm-22"]
fn every_amd_code_object_keeps_every_rule() {
    assert_eq!(violations(KERNELS.as_ref(), &["hip"]), [""; 0]);
}

/// Builds one module with mistakes planted in its headers, each as file, right text and wrong text.
fn violations_with(module: &str, mistakes: &[(&str, &str, &str)]) -> Vec<String> {
    let copy = TempDir::new().unwrap();
    let module = format!("modules/{module}.cpp");
    let mut command = Command::new("cp");
    command.current_dir(KERNELS).args([
        "-r",
        "--parents",
        "build",
        "include",
        CUDA,
        HIP,
        MULTIMEM,
        "hip/multimem.h",
        &module,
    ]);
    assert!(command.arg(copy.path()).status().unwrap().success());
    for (file, right, wrong) in mistakes {
        let header = copy.path().join(file);
        let text = fs::read_to_string(&header).unwrap();
        assert!(text.contains(right), "{file} has no {right}");
        fs::write(header, text.replace(right, wrong)).unwrap();
    }
    assert!(Command::new(copy.path().join("build")).status().unwrap().success());
    violations(copy.path(), &["cuda", "hip"])
}

fn assert_found(violations: &[String], targets: &[&str], what: &str) {
    for target in targets {
        let found = violations.iter().any(|violation| violation.starts_with(target) && violation.ends_with(what));
        assert!(found, "{target} passed: {what}\n{violations:#?}");
    }
}

#[test]
#[ignore = "needs clang-22, lld-22 and llvm-22"]
fn flags_of_device_scope_are_caught() {
    let found = violations_with("signal", &[(CUDA, ".sys.", ".gpu."), (HIP, "SCOPE_SYSTEM", "SCOPE_AGENT")]);
    assert_found(&found, &["sm_70", "sm_90", "gfx942", "gfx950", "gfx1200", "gfx1201"], "a flag lacks system scope");
    // On the remaining targets the two scopes are the same instructions.
    assert_found(&found, &["sm_70", "sm_90", "gfx90a", "gfx942"], "no acquire at system scope");
}

#[test]
#[ignore = "needs clang-22, lld-22 and llvm-22"]
fn a_release_left_to_the_compiler_and_a_cached_load_are_caught() {
    let waited = "__ATOMIC_RELEASE, \"\");\n    wait_for_stores();";
    let found =
        violations_with("latency", &[(HIP, waited, "__ATOMIC_RELEASE, \"\");"), (CUDA, "global.cg", "global.nc")]);
    assert_found(&found, &["gfx90a", "gfx942", "gfx950"], "no wait after a write-back");
    assert_found(&found, &["sm_70", "sm_90"], "stale even after an acquire");
}

#[test]
#[ignore = "needs clang-22, lld-22 and llvm-22"]
fn a_missing_wait_for_the_previous_launch_and_a_missing_acquire_are_caught() {
    let mistakes = [
        ("include/launch.h", "  wait_for_previous_launch();\n", ""),
        ("include/rank_barrier.h", "await_flags<order>", "await_flags<Order::Relaxed>"),
    ];
    let found = violations_with("pipeline_i32", &mistakes);
    assert_found(&found, &["sm_90"], "memory is touched before the previous launch has finished");
    assert_found(&found, &["sm_70", "sm_90", "gfx90a", "gfx942", "gfx1100", "gfx1201"], "no acquire at system scope");
}

#[test]
#[ignore = "needs clang-22, lld-22 and llvm-22"]
fn one_relaxed_wait_among_acquiring_ones_is_caught() {
    let last_wait =
        ("modules/signal.cpp", "await_channels<order>(args, last,", "await_channels<Order::Relaxed>(args, last,");
    assert_found(&violations_with("signal", &[last_wait]), &["sm_70", "sm_90"], "one of its waits lacks an acquire");
}

#[test]
#[ignore = "needs clang-22, lld-22 and llvm-22"]
fn multimem_of_device_scope_and_a_missing_alias_fence_are_caught() {
    let last_fence = "  if (is_last_thread()) alias_fence();\n  barriers.publish();";
    let mistakes = [
        (MULTIMEM, "multimem.st.relaxed.sys", "multimem.st.relaxed.gpu"),
        (MULTIMEM, "add.acc::f32", "add"),
        ("modules/multicast.cpp", last_fence, "  barriers.publish();"),
    ];
    let found = violations_with("multicast", &mistakes);
    for what in ["multimem lacks system scope", "not summed as floats", "between multimem and the release"] {
        assert_found(&found, &["sm_90"], what);
    }
}

/// A driver compiles the PTX only on a GPU that can run it, which for multimem none of the tests has.
#[test]
#[ignore = "needs ptxas"]
fn ptxas_accepts_multimem_for_hopper_and_blackwell_without_spilling() {
    let folder = TempDir::new().unwrap();
    let built = fs::read_dir(Path::new(KERNELS).join("cuda/built")).unwrap().map(|entry| entry.unwrap().path());
    let with_multimem: Vec<_> =
        built.filter(|file| fs::read_to_string(file).unwrap().contains("multimem.st")).collect();
    assert!(with_multimem.iter().any(|file| file.ends_with("multicast.sm_90.ptx")));
    for (file, architecture) in iproduct!(&with_multimem, ["sm_90", "sm_100"]) {
        let mut ptxas = Command::new("ptxas");
        ptxas.args(["--warning-as-error", "--gpu-name", architecture]).arg(file);
        // A plan's interpreter is not held to this.
        ptxas.args(file.ends_with("multicast.sm_90.ptx").then_some("--warn-on-spills"));
        let output = ptxas.arg("-o").arg(folder.path().join("cubin")).output().expect("needs ptxas");
        assert!(output.status.success(), "{file:?} for {architecture}: {}", String::from_utf8_lossy(&output.stderr));
    }
}
