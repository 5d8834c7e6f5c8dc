//! Compiles the kernels for the `cpu` backend, and compresses the checked-in GPU code for embedding.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

const COMPRESSION_LEVEL: i32 = 9;

fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

/// Of a name such as MODULE.TARGET.EXTENSION.
fn part(path: &Path, index: usize) -> &str {
    name(path).split('.').nth(index).unwrap()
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

    embed_gpu_code(&PathBuf::from(env::var("OUT_DIR").unwrap()));
}

/// A module's builds for one vendor's targets are much alike, so they are compressed together.
fn embed_gpu_code(out: &Path) {
    let mut table = String::from("&[\n");
    for vendor in ["cuda", "hip"] {
        let mut files = entries(format!("kernels/{vendor}/built"));
        files.retain(|file| !name(file).ends_with(".sha256"));
        for builds in files.chunk_by(|one, other| part(one, 0) == part(other, 0)) {
            let module = part(&builds[0], 0);
            let archive = out.join(format!("{module}.{vendor}.zst"));
            let mut all = Vec::new();
            let mut ranges = Vec::new();
            for build in builds {
                let start = all.len();
                all.extend(fs::read(build).unwrap());
                ranges.push((part(build, 1), start..all.len()));
            }
            fs::write(&archive, zstd::bulk::compress(&all, COMPRESSION_LEVEL).unwrap()).unwrap();
            writeln!(table, "({module:?}, &{ranges:?}, include_bytes!({archive:?})),").unwrap();
        }
    }
    fs::write(out.join("gpu_code.rs"), table + "]").unwrap();
}
