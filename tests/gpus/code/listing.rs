//! Built GPU code, read back as kernels of instructions.

use regex::Regex;
use std::fs;
use std::path::Path;
use std::process::Command;

pub struct Kernel {
    pub name: String,
    /// One instruction a line, each line ended and without its comment.
    pub text: String,
}

pub struct Listing {
    pub module: String,
    pub target: String,
    pub kernels: Vec<Kernel>,
    /// An AMD code object's metadata.
    pub notes: String,
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    entries.filter(|name| name != "sources").collect()
}

/// Every module in a folder like kernels/built, for the targets that are `wanted`.
pub fn all(built: &Path, wanted: fn(&str) -> bool) -> Vec<Listing> {
    let of_module = |module: String| {
        let targets = names(&built.join(&module)).into_iter().filter(|target| wanted(target));
        targets.map(move |target| Listing::read(built, &module, target))
    };
    names(built).into_iter().flat_map(of_module).collect()
}

fn tool(name: &str, option: &str, file: &Path) -> String {
    let output = Command::new(name).arg(option).arg(file).output().expect("needs llvm-22");
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

impl Listing {
    fn read(built: &Path, module: &str, target: String) -> Self {
        let file = built.join(module).join(&target);
        let (text, notes) = if target.starts_with("ptx") {
            (fs::read_to_string(file).unwrap(), String::new())
        } else {
            (tool("llvm-objdump-22", "--disassemble", &file), tool("llvm-readelf-22", "--notes", &file))
        };
        Self { module: module.into(), target, kernels: split(&text), notes }
    }
}

fn split(text: &str) -> Vec<Kernel> {
    let start = Regex::new(r"^(?:\.visible \.entry |[0-9a-f]{16} <)(\w+)").unwrap();
    let mut kernels: Vec<Kernel> = Vec::new();
    for line in text.lines() {
        if let Some(name) = (!line.starts_with('\t')).then(|| start.captures(line)).flatten() {
            kernels.push(Kernel { name: name[1].into(), text: String::new() });
        } else if let Some(kernel) = kernels.last_mut() {
            kernel.text.extend([line.split_once("//").map_or(line, |(code, _)| code).trim(), "\n"]);
        }
    }
    kernels
}
