//! Compiles the kernels for the `cpu` backend, and lists the checked-in GPU code for embedding.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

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

    let mut table = String::from("&[\n");
    for module in entries("kernels/built") {
        for code in entries(&module).iter().filter(|file| name(file) != "sources") {
            let bytes = format!("include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {code:?}))");
            writeln!(table, "({:?}, {:?}, {bytes}),", name(&module), name(code)).unwrap();
        }
    }
    fs::write(Path::new(&env::var("OUT_DIR").unwrap()).join("gpu_code.rs"), table + "]").unwrap();
}
