//! Driving the real binary as a user would.
#![allow(dead_code, reason = "each test program uses its own part of this")]

pub mod invented;

use p2pbench::model::wire::{Document, Measurement};
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsStr;
use std::fs;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::{NamedTempFile, TempDir};

/// Far beyond every deadline of the program: reaching it means a hang, however busy the machine is.
const HANG: Duration = Duration::from_secs(120);

/// Waits until `look` finds something, and fails the test if it never does.
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(began.elapsed() < HANG, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The cores that the tests may use.
pub fn cores() -> Vec<u32> {
    p2pbench::machine::cores::allowed()
}

/// A free port, on a loopback address that no other test is likely to have.
pub fn free_address() -> SocketAddr {
    let host = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), fastrand::u8(1..255));
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap()
}

/// The real outputs, plans and topologies that CI tests against.
pub fn corpus() -> PathBuf {
    let beside = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/corpus");
    std::env::var_os("P2PBENCH_CORPUS").map_or(beside, PathBuf::from)
}

/// A scratch folder to work in, on a machine that seems to have no GPU whatever the real one has.
pub struct TestEnv {
    folder: TempDir,
    variables: Vec<(String, std::ffi::OsString)>,
}

impl Default for TestEnv {
    fn default() -> Self {
        let folder = TempDir::new().unwrap();
        let hidden = ["P2PBENCH_SYSFS", "P2PBENCH_CUDA_LIBRARY", "P2PBENCH_HIP_LIBRARY", "P2PBENCH_CCL_LIBRARY"];
        let mut variables: Vec<_> = hidden.map(|name| (name.into(), folder.path().join("absent").into())).into();
        // The user's own token must not reach a test.
        variables.extend([
            ("XDG_CONFIG_HOME".into(), folder.path().join("config").into()),
            ("P2PBENCH_TOKEN".into(), "".into()),
        ]);
        Self { folder, variables }
    }
}

impl TestEnv {
    /// Sets a variable for every later command.
    pub fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// A name for `--session` that no other test has.
    pub fn session(&self) -> String {
        self.folder.path().file_name().unwrap().to_string_lossy().into_owned()
    }

    /// Another program, such as a launcher, with this environment's folder and variables.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).envs(self.variables.iter().cloned()).stdin(Stdio::null());
        command
    }

    /// `args` are split as a shell would.
    pub fn command(&self, args: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_p2pbench"));
        command.args(shell_words::split(args).unwrap());
        command
    }

    /// One task of a job on one node, as `torchrun` would start it.
    pub fn task(&self, args: &str, rank: usize, ranks: usize) -> Command {
        let variables = [("RANK", rank), ("LOCAL_RANK", rank), ("WORLD_SIZE", ranks), ("LOCAL_WORLD_SIZE", ranks)];
        let mut command = self.command(args);
        command.envs(variables.map(|(name, value)| (name, value.to_string())));
        command
    }

    pub fn start(&self, args: &str) -> Running {
        Running::start(&mut self.command(args))
    }

    pub fn run(&self, args: &str) -> Ended {
        self.start(args).finish()
    }

    /// Runs with `--format json`, expects the exit code, and gives the document.
    pub fn measure(&self, args: &str, code: i32) -> Document {
        self.run(&format!("{args} --format json")).expect(code).document()
    }

    /// The rows of a run that must pass with every row verified.
    pub fn verified(&self, args: &str) -> Vec<Measurement> {
        let rows = self.measure(args, 0).results;
        assert!(!rows.is_empty() && rows.iter().all(|row| row.verified), "{rows:#?}");
        rows
    }

    /// A saved result, once there is one.
    pub fn saved(&self, name: &str) -> Option<Document> {
        fs::read(self.path(name)).ok().map(|bytes| serde_json::from_slice(&bytes).expect("saved files are whole"))
    }
}

/// Killed if the test fails before it has ended.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let stdout = NamedTempFile::new().unwrap();
        let stderr = NamedTempFile::new().unwrap();
        let child = command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        Self { child, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        send(self.pid(), signal);
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    pub fn await_stderr(&self, text: &str) {
        eventually(text, || self.stderr().contains(text).then_some(()));
    }

    /// The worker processes that it has now.
    pub fn workers(&self) -> Vec<u32> {
        let is_its_worker = |pid: &u32| {
            stat_field(*pid, 1) == Some(self.pid().to_string())
                && fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|words| words.ends_with(b"\0worker\0"))
        };
        let names = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
        names.filter_map(|name| name.to_str()?.parse().ok()).filter(is_its_worker).collect()
    }

    pub fn await_workers(&self, count: usize) -> Vec<u32> {
        eventually("the workers start", || Some(self.workers()).filter(|workers| workers.len() >= count))
    }

    /// Also returns the sum of its own and its workers' peak resident memory.
    pub fn finish_with_peak_bytes(mut self) -> (Ended, u64) {
        let mut peaks = std::collections::HashMap::new();
        eventually("the program ends", || {
            let pids = self.workers().into_iter().chain([self.pid()]);
            peaks.extend(pids.filter_map(|pid| Some((pid, number_after("VmHWM:", pid, "status")? * 1024))));
            self.child.try_wait().unwrap()
        });
        (self.finish(), peaks.values().sum())
    }

    pub fn finish(mut self) -> Ended {
        let status = eventually("the program ends", || self.child.try_wait().unwrap());
        Ended { code: status.code(), stdout: fs::read_to_string(&self.stdout).unwrap(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// A field of /proc/PID/stat after the name: 0 is the state, and 1 the parent's PID.
fn stat_field(pid: u32, index: usize) -> Option<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.split(' ').nth(index).map(String::from)
}

/// From one of a process's files under /proc.
pub fn number_after(label: &str, pid: u32, file: &str) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
    text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
}

pub fn send(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).ok();
}

pub fn await_gone(pids: &[u32]) {
    let is_gone = |&pid: &u32| stat_field(pid, 0).is_none_or(|state| state == "Z");
    eventually("the workers end", || pids.iter().all(is_gone).then_some(()));
}

#[derive(Debug)]
pub struct Ended {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ended {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// On either stream, however the lines are wrapped.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let words: Vec<_> = self.stdout.split_whitespace().chain(self.stderr.split_whitespace()).collect();
        assert!(words.join(" ").contains(text), "no {text:?} in:\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn document(&self) -> Document {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }
}
