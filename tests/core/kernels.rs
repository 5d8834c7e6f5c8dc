use itertools::iproduct;
use sha2::{Digest, Sha256};
use std::path::Path;
use std::process::Command;
use std::{env, fs};
use tempfile::TempDir;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_checked_in_gpu_code_is_as_new_as_its_sources() {
    let kernels = Path::new(PROJECT).join("kernels");
    let modules = fs::read_dir(kernels.join("modules")).unwrap().map(|entry| entry.unwrap().path());
    for (module, built) in iproduct!(modules, ["cuda/built", "hip/built"]) {
        let name = module.file_name().unwrap();
        if (name.to_str(), built) == (Some("multicast.cpp"), "hip/built") {
            continue;
        }
        let listing = kernels.join(built).join(name).with_extension("sha256");
        let listing = fs::read_to_string(listing).expect("run kernels/build");
        assert!(listing.contains(name.to_str().unwrap()));
        for (checksum, source) in listing.lines().map(|line| line.split_once("  ").unwrap()) {
            let digest = Sha256::digest(fs::read(kernels.join(source)).unwrap());
            let now: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
            assert_eq!(now, checksum, "{source} has changed: run kernels/build");
        }
    }
}

#[test]
fn no_data_is_taken_for_the_sentinel() {
    let folder = TempDir::new().unwrap();
    let program = folder.path().join("sentinel");
    let mut compile = Command::new(env::var_os("CXX").unwrap_or("c++".into()));
    compile.current_dir(PROJECT).args(["-std=c++17", "-Ikernels/include", "-Ikernels/cpu", "tests/core/sentinel.cpp"]);
    assert!(compile.arg("kernels/cpu/runtime.cpp").arg("-o").arg(&program).status().unwrap().success());
    assert_eq!(Command::new(program).status().unwrap().code(), Some(0));
}
