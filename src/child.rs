//! Processes of this same program, which talk to their parent in lines of JSON.
//!
//! The channel is a socket on the child's stdin, because vendors' libraries print to stdout.

use crate::error::{Fault, Outcome};
use crate::poll::poll;
use crate::{interrupt, logging};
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

/// How long to wait for a killed process. One that is stuck inside a driver may outlive even SIGKILL.
const KILL_TIMEOUT: Duration = Duration::from_secs(1);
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
    /// `on_message` gets each message, and then `None`. Call it from the main thread: the child dies with the thread
    /// that started it.
    pub fn spawn<T: DeserializeOwned>(
        args: &[&str],
        variables: &[(&str, String)],
        on_message: impl Fn(Option<T>) + Send + 'static,
    ) -> Outcome<Self> {
        let spawn = || {
            let (socket, theirs) = UnixStream::pair()?;
            socket.set_write_timeout(Some(KILL_TIMEOUT * 10))?;
            let listening = socket.try_clone()?;
            let process = Command::new(std::env::current_exe()?)
                .args(args)
                .args(logging::flags_for_child())
                .envs(variables.iter().cloned())
                .env(PARENT_VARIABLE, process::id().to_string())
                .stdin(OwnedFd::from(theirs))
                .stdout(io::stderr())
                .arg0("p2pbench")
                .spawn()?;
            log::debug!("started `p2pbench {}` as process {}, with {variables:?}", args.join(" "), process.id());
            std::thread::Builder::new().spawn(move || {
                messages(listening).for_each(|message| on_message(Some(message)));
                on_message(None);
            })?;
            Ok(Self { process, socket })
        };
        spawn().map_err(|error: io::Error| Fault::no_resource(format!("cannot start a process: {error}")))
    }

    /// Errors are ignored: a child that cannot receive has exited or stalled, and whoever reads from it notices that.
    pub fn send(&self, message: &impl Serialize) {
        send(&self.socket, message).ok();
    }

    /// Closes its input, at which it exits.
    pub fn close_input(&self) {
        self.socket.shutdown(Shutdown::Write).ok();
    }

    pub fn ends_within(&mut self, timeout: Duration) -> Option<ExitStatus> {
        poll(timeout, || self.process.try_wait()).ok().flatten()
    }

    /// How it ended, in words.
    pub fn describe_exit(&mut self) -> String {
        let status = self.ends_within(KILL_TIMEOUT);
        status.map_or("its process stopped talking".into(), |status| format!("its process ended ({status})"))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.ends_within(KILL_TIMEOUT);
    }
}

/// A child's end of the channel.
pub struct Parent(Mutex<UnixStream>);

impl Parent {
    /// From here on this process dies with its parent, and leaves Ctrl-C to it. `None` if there is no parent.
    pub fn attach() -> Option<Self> {
        interrupt::catch();
        set_parent_process_death_signal(Some(Signal::KILL)).ok()?;
        // The parent may have died before that took effect.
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
