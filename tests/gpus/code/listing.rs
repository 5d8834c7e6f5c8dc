//! Built GPU code, read back as kernels of instructions.

use itertools::Itertools;
use regex::Regex;
use std::fs;
use std::path::Path;
use std::process::Command;

pub struct Kernel {
    pub name: String,
    /// One instruction a line, each line ended and without its comment.
    pub text: String,
    /// Where in the text each innermost loop of PTX begins.
    pub inner_loops: Vec<usize>,
}

pub struct Listing {
    pub module: String,
    pub target: String,
    pub kernels: Vec<Kernel>,
    /// An AMD code object's metadata.
    pub notes: String,
}

/// Every module that is built in a folder like `kernels`, for the vendors given.
pub fn all(kernels: &Path, vendors: &[&str]) -> Vec<Listing> {
    let files = vendors.iter().flat_map(|vendor| fs::read_dir(kernels.join(vendor).join("built")).unwrap());
    files.filter_map(|entry| Listing::read(&entry.unwrap().path())).collect()
}

fn tool(name: &str, option: &str, file: &Path) -> String {
    let output = Command::new(name).arg(option).arg(file).output().expect("needs llvm-22");
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Listing {
    /// `None` for a file of checksums.
    fn read(file: &Path) -> Option<Self> {
        let (module, target, extension) = file.file_name()?.to_str()?.split('.').collect_tuple()?;
        let (text, notes) = if extension == "ptx" {
            (fs::read_to_string(file).unwrap(), String::new())
        } else {
            (tool("llvm-objdump-22", "--disassemble", file), tool("llvm-readelf-22", "--notes", file))
        };
        Some(Self { module: module.into(), target: target.into(), kernels: split(&text), notes })
    }
}

fn split(text: &str) -> Vec<Kernel> {
    let start = Regex::new(r"^(?:\.visible \.entry |[0-9a-f]{16} <)(\w+)").unwrap();
    let mut kernels: Vec<Kernel> = Vec::new();
    for line in text.lines() {
        if let Some(name) = (!line.starts_with('\t')).then(|| start.captures(line)).flatten() {
            kernels.push(Kernel { name: name[1].into(), text: String::new(), inner_loops: Vec::new() });
        } else if let Some(kernel) = kernels.last_mut() {
            let (code, comment) = line.split_once("//").unwrap_or((line, ""));
            kernel.text.extend([code.trim(), "\n"]);
            if comment.contains("Inner Loop Header") {
                kernel.inner_loops.push(kernel.text.len());
            }
        }
    }
    kernels
}
