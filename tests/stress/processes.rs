//! Finding the processes of one run, orphans included, by a variable that only they inherit.

use std::fs;
use std::path::PathBuf;

pub const MARK: &str = "P2PBENCH_TEST_RUN";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Supervisor,
    Worker,
    Probe,
}

fn words(pid: u32, file: &str) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split('\0').map(String::from).collect()
}

/// The value of a variable in a process's environment.
pub fn variable(pid: u32, name: &str) -> Option<String> {
    words(pid, "environ").iter().find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
}

/// The live processes in which `MARK` is `run`.
pub fn marked(run: &str) -> Vec<(u32, Role)> {
    let pids = fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let role = |pid| match words(pid, "cmdline").get(1).map(String::as_str) {
        Some("worker") => Role::Worker,
        Some("probe") => Role::Probe,
        _ => Role::Supervisor,
    };
    pids.filter(|&pid| variable(pid, MARK).as_deref() == Some(run)).map(|pid| (pid, role(pid))).collect()
}

/// Other tests use /dev/shm too, so a run's part of it is known by what the run holds open.
pub fn held_in_shared_memory(pid: u32) -> impl Iterator<Item = PathBuf> {
    let files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    files.filter_map(|file| fs::read_link(file.path()).ok()).filter(|path| path.starts_with("/dev/shm"))
}
