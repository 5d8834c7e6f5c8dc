use sha2::{Digest, Sha256};
use std::fs;
use std::path::Path;

#[test]
fn the_checked_in_gpu_code_is_as_new_as_its_sources() {
    let kernels = Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels");
    for module in fs::read_dir(kernels.join("modules")).unwrap().map(|entry| entry.unwrap().path()) {
        let listing = kernels.join("built").join(module.file_stem().unwrap()).join("sources");
        let listing = fs::read_to_string(listing).expect("run kernels/build");
        assert!(listing.contains(module.file_name().unwrap().to_str().unwrap()));
        for (checksum, source) in listing.lines().map(|line| line.split_once("  ").unwrap()) {
            let digest = Sha256::digest(fs::read(kernels.join(source)).unwrap());
            let now: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
            assert_eq!(now, checksum, "{source} has changed: run kernels/build");
        }
    }
}
