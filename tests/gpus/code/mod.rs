//! The instructions in the built GPU code, which the stand-ins never run.

mod listing;
mod rules;

use std::fs;
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

const KERNELS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/kernels");

fn breaches(kernels: &Path, wanted: fn(&str) -> bool) -> Vec<String> {
    let listings = listing::all(&kernels.join("built"), wanted);
    assert!(!listings.is_empty());
    listings.iter().flat_map(rules::breaches).collect()
}

#[test]
fn the_ptx_keeps_every_rule() {
    assert_eq!(breaches(KERNELS.as_ref(), |target| target.starts_with("ptx")), [""; 0]);
}

#[test]
#[ignore = "needs llvm-22"]
fn every_amd_code_object_keeps_every_rule() {
    assert_eq!(breaches(KERNELS.as_ref(), |target| !target.starts_with("ptx")), [""; 0]);
}

/// Builds one module with mistakes planted in the primitives, each as vendor, right text and wrong text.
fn breaches_with(module: &str, mistakes: &[(&str, &str, &str)]) -> Vec<String> {
    let copy = TempDir::new().unwrap();
    let module = format!("modules/{module}.cpp");
    let mut command = Command::new("cp");
    command.current_dir(KERNELS).args(["-r", "--parents", "build", "include", "cuda", "hip", &module]);
    assert!(command.arg(copy.path()).status().unwrap().success());
    for (vendor, right, wrong) in mistakes {
        let header = copy.path().join(vendor).join("primitives.h");
        let text = fs::read_to_string(&header).unwrap();
        assert!(text.contains(right), "{vendor} has no {right}");
        fs::write(header, text.replace(right, wrong)).unwrap();
    }
    assert!(Command::new(copy.path().join("build")).status().unwrap().success());
    breaches(copy.path(), |_| true)
}

fn assert_found(breaches: &[String], targets: &[&str], what: &str) {
    for target in targets {
        let found = breaches.iter().any(|breach| breach.starts_with(target) && breach.ends_with(what));
        assert!(found, "{target} passed: {what}\n{breaches:#?}");
    }
}

#[test]
#[ignore = "needs clang-22, lld-22 and llvm-22"]
fn flags_of_device_scope_are_caught() {
    let found = breaches_with("signal", &[("cuda", ".sys.", ".gpu."), ("hip", "SCOPE_SYSTEM", "SCOPE_AGENT")]);
    assert_found(&found, &["ptx", "gfx942", "gfx950", "gfx1200", "gfx1201"], "a flag lacks system scope");
    // On the remaining targets the two scopes are the same instructions.
    assert_found(&found, &["ptx", "gfx90a", "gfx942"], "no acquire at system scope");
}

#[test]
#[ignore = "needs clang-22, lld-22 and llvm-22"]
fn a_release_left_to_the_compiler_and_a_cached_load_are_caught() {
    let waited = "__ATOMIC_RELEASE, \"\");\n    wait_for_stores();";
    let found =
        breaches_with("move", &[("hip", waited, "__ATOMIC_RELEASE, \"\");"), ("cuda", "global.cg", "global.nc")]);
    assert_found(&found, &["gfx90a", "gfx942", "gfx950"], "no wait after a write-back");
    assert_found(&found, &["ptx"], "stale even after an acquire");
}
