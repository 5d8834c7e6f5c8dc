//! Compiles the stand-in libraries, once for all test programs and again only where a source has changed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};
use std::{env, thread};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// The path of a built file, such as `libcuda.so`.
pub fn built(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(build);
    FOLDER.join(name)
}

fn build() -> PathBuf {
    // Tests and examples both lie two folders below Cargo's target folder.
    let folder = env::current_exe().unwrap().ancestors().nth(3).unwrap().join("tmp/standin");
    fs::create_dir_all(&folder).unwrap();
    let lock = File::create(folder.join("lock")).unwrap();
    lock.lock().unwrap();

    let kernels = [sources("kernels/modules"), vec!["kernels/cpu/runtime.cpp".into()]].concat();
    let core = [kernels, sources("tests/standin/core")].concat();
    let vendors = sources("tests/standin/vendor");
    let ccl = sources("tests/standin/ccl");
    let misuse = sources("tests/standin/misuse");
    let nvml = sources("tests/standin/nvml");
    let queue = Mutex::new([&core, &vendors, &ccl, &misuse, &nvml].into_iter().flatten());
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| std::iter::from_fn(next).for_each(|source| compile(source, &folder)));
        }
    });

    let link = |name: &str, sources: &[String], keep: fn(&str) -> bool, libraries: &[&str]| {
        let objects = sources.iter().filter(|source| keep(source)).map(|source| object(source, &folder));
        link(&folder.join(name), objects.chain(libraries.iter().map(|library| folder.join(library))).collect());
    };
    link("libcore.so", &core, |_| true, &[]);
    link("libcuda.so", &vendors, |source| source.ends_with("cuda.cpp"), &["libcore.so"]);
    link("libamdhip64.so", &vendors, |source| source.ends_with("hip.cpp"), &["libcore.so"]);
    link("libccl.so", &ccl, |_| true, &["libcore.so"]);
    link(
        "libccl-old.so",
        &ccl,
        |source| !["registration.cpp", "exchanges.cpp"].iter().any(|new| source.ends_with(new)),
        &["libcore.so"],
    );
    link("libnvidia-ml.so.1", &nvml, |_| true, &[]);
    link("misuse", &misuse, |source| source.ends_with("main.cpp"), &["libamdhip64.so", "libcore.so"]);
    link("misuse-vmm", &misuse, |source| source.ends_with("vmm.cpp"), &["libcuda.so", "libcore.so"]);
    folder
}

fn sources(folder: &str) -> Vec<String> {
    let names = fs::read_dir(Path::new(PROJECT).join(folder)).unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| format!("{folder}/{}", name.display())).filter(|path| path.ends_with(".cpp")).collect()
}

fn object(source: &str, folder: &Path) -> PathBuf {
    folder.join(source.replace('/', "-")).with_extension("o")
}

fn is_fresh(output: &Path, inputs: impl IntoIterator<Item = PathBuf>) -> bool {
    let modified = |path: &Path| fs::metadata(Path::new(PROJECT).join(path)).and_then(|file| file.modified()).ok();
    let Some(made) = modified(output) else { return false };
    inputs.into_iter().all(|input| modified(&input).is_some_and(|changed| changed <= made))
}

fn compile(source: &str, folder: &Path) {
    let object = object(source, folder);
    let rule = object.with_extension("d");
    let inputs = fs::read_to_string(&rule).unwrap_or(source.into());
    if is_fresh(&object, inputs.split_whitespace().filter(|word| word.contains('/')).map(PathBuf::from)) {
        return;
    }
    let mut command = compiler();
    // Most of the tests' time goes to filling and verifying memory, and most of the compiler's to the other kernels.
    match source {
        "kernels/modules/data.cpp" => command.args(["-O3", "-march=native"]),
        _ if source.starts_with("kernels") => command.arg("-O1"),
        _ => command.arg("-O2"),
    };
    command.args(["-std=c++17", "-Wall", "-Wextra", "-fPIC", "-fno-semantic-interposition", "-c", source]);
    command.args(["-Itests/standin/core", "-Ikernels/include", "-Ikernels/cpu", "-MMD", "-MT", "object", "-MF"]);
    make(command.arg(rule), &object);
}

fn link(output: &Path, inputs: Vec<PathBuf>) {
    if !is_fresh(output, inputs.clone()) {
        let shared = output.extension().map(|_| ["-shared", "-Wl,-Bsymbolic-functions,-z,defs"]);
        make(compiler().args(shared.into_iter().flatten()).args(inputs), output);
    }
}

fn compiler() -> Command {
    let mut command = Command::new(env::var_os("CXX").unwrap_or("c++".into()));
    command.current_dir(PROJECT).arg("-pthread");
    command
}

/// Writes to a temporary file and renames it, so a build that was interrupted leaves nothing that looks fresh.
fn make(command: &mut Command, output: &Path) {
    let partial = output.with_extension("partial");
    let run = command.arg("-o").arg(&partial).output().expect("the stand-ins need a C++ compiler");
    assert!(run.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&run.stderr));
    fs::rename(partial, output).unwrap();
}
