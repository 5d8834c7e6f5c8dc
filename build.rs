//! Compiles the kernels for the `cpu` backend, and compresses the checked-in GPU code for embedding.

use flate2::Compression;
use flate2::write::DeflateEncoder;
use std::fmt::Write;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

fn main() {
    println!("cargo::rerun-if-changed=kernels");
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .opt_level(2)
        .includes(["kernels/include", "kernels/cpu"])
        .file("kernels/cpu/runtime.cpp")
        .files(entries("kernels/modules"))
        // Kernels register themselves, so nothing else refers to them.
        .link_lib_modifier("+whole-archive")
        .compile("p2pbench_kernels");

    let out = PathBuf::from(env::var("OUT_DIR").unwrap());
    let mut table = String::from("&[\n");
    for file in ["kernels/cuda/built", "kernels/hip/built"].into_iter().flat_map(entries) {
        // The files with two parts to their names are checksums.
        let [module, target, _] = name(&file).split('.').collect::<Vec<_>>()[..] else { continue };
        let deflated = out.join(name(&file)).with_extension("deflate");
        let mut encoder = DeflateEncoder::new(File::create(&deflated).unwrap(), Compression::default());
        io::copy(&mut File::open(&file).unwrap(), &mut encoder).unwrap();
        encoder.finish().unwrap();
        writeln!(table, "({module:?}, {target:?}, include_bytes!({deflated:?})),").unwrap();
    }
    fs::write(out.join("gpu_code.rs"), table + "]").unwrap();
}
