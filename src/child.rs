//! Processes of this same program, which talk to their parent in lines of JSON.
//!
//! The channel is a socket on the child's stdin, because vendors' libraries print to stdout.

use crate::error::{Fault, Outcome};
use crate::interrupt;
use crate::poll::poll;
use rustix::process::{Signal, getppid, set_parent_process_death_signal};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Command, ExitStatus};
use std::sync::Mutex;
use std::time::Duration;

/// A process stuck inside a driver may outlive even SIGKILL.
const KILL_PATIENCE: Duration = Duration::from_secs(1);
const PARENT_VARIABLE: &str = "P2PBENCH_PARENT";

fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    socket.write_all(&line)
}

fn messages<T: DeserializeOwned>(socket: UnixStream) -> impl Iterator<Item = T> {
    BufReader::new(socket).lines().map_while(|line| serde_json::from_str(&line.ok()?).ok())
}

/// Killed when dropped.
pub struct Child {
    process: process::Child,
    socket: UnixStream,
}

impl Child {
    /// `hear` gets each message, and then `None`. Call from the main thread: the child dies with the calling one.
    pub fn spawn<T: DeserializeOwned>(
        args: &[&str],
        variables: &[(&str, String)],
        hear: impl Fn(Option<T>) + Send + 'static,
    ) -> Outcome<Self> {
        let spawn = || {
            let (socket, theirs) = UnixStream::pair()?;
            socket.set_write_timeout(Some(KILL_PATIENCE * 10))?;
            let listening = socket.try_clone()?;
            let process = Command::new(std::env::current_exe()?)
                .args(args)
                .envs(variables.iter().cloned())
                .env(PARENT_VARIABLE, process::id().to_string())
                .stdin(OwnedFd::from(theirs))
                .stdout(io::stderr())
                .arg0("p2pbench")
                .spawn()?;
            std::thread::Builder::new().spawn(move || {
                messages(listening).for_each(|message| hear(Some(message)));
                hear(None);
            })?;
            Ok(Self { process, socket })
        };
        spawn().map_err(|error: io::Error| Fault::failed(format!("cannot start a process: {error}")))
    }

    /// A child that cannot be told has ended or stalled, which its listener finds out.
    pub fn send(&self, message: &impl Serialize) {
        send(&self.socket, message).ok();
    }

    /// Tells it that no more messages will come.
    pub fn dismiss(&self) {
        self.socket.shutdown(Shutdown::Write).ok();
    }

    pub fn ends_within(&mut self, patience: Duration) -> Option<ExitStatus> {
        poll(patience, || self.process.try_wait()).ok().flatten()
    }

    /// How it ended, in words.
    pub fn fate(&mut self) -> String {
        let status = self.ends_within(KILL_PATIENCE);
        status.map_or("its process stopped talking".into(), |status| format!("its process ended ({status})"))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.ends_within(KILL_PATIENCE);
    }
}

/// A child's end of the channel.
pub struct Parent(Mutex<UnixStream>);

impl Parent {
    /// From here on this process dies with its parent, and leaves Ctrl-C to it. `None` if there is no parent.
    pub fn attach() -> Option<Self> {
        interrupt::catch();
        set_parent_process_death_signal(Some(Signal::KILL)).ok()?;
        // It may have died before that took effect.
        if std::env::var(PARENT_VARIABLE).ok()? != getppid()?.as_raw_nonzero().to_string() {
            return None;
        }
        Some(Self(Mutex::new(io::stdin().as_fd().try_clone_to_owned().ok()?.into())))
    }

    pub fn send(&self, message: &impl Serialize) {
        send(&self.0.lock().unwrap(), message).ok();
    }

    pub fn messages<T: DeserializeOwned>(&self) -> impl Iterator<Item = T> + use<T> {
        self.0.lock().unwrap().try_clone().into_iter().flat_map(messages)
    }
}
