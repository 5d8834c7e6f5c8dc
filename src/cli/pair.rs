//! `ping` and `pong`.

use super::args::{Ping, Side};
use super::measure::execute;
use super::report::Report;
use super::say;
use crate::error::Error;
use crate::group::session::{JoinSpec, PeerSession};
use crate::interrupt;
use crate::job::latency::LatencyOptions;
use crate::job::signal::SignalOptions;
use crate::job::{DeviceName, Job, pair};
use crate::machine::Machine;
use crate::model::Verdict;
use crate::units;
use std::path::Path;
use std::sync::Once;
use std::time::{Duration, Instant};

const ROLES: [&str; 2] = ["ping", "pong"];
/// A side that finds the other waiting has no need to explain itself.
const QUIET_WAIT: Duration = Duration::from_millis(100);

pub fn ping(ping: &Ping) -> Result<Verdict, Error> {
    let latency = LatencyOptions { flags: ping.flags.clone(), message: ping.message.clone(), ..Default::default() };
    let signal = SignalOptions { flags: ping.flags.clone(), flow: ping.flow.clone() };
    latency.messages()?;
    play(0, &ping.side, |sides| pair::job(&sides[0], &sides[1], ping.path, &[&latency, &signal]))
}

pub fn pong(side: &Side) -> Result<Verdict, Error> {
    play(1, side, |_| unreachable!("ping decides"))
}

fn command_for(role: &str, side: &Side) -> String {
    let mut words = vec!["p2pbench".into(), role.into()];
    if side.session != "default" {
        words.push(format!("--session={}", side.session));
    }
    if let Some(folder) = &side.processes.rendezvous {
        words.extend([
            "--rendezvous".into(),
            std::path::absolute(folder).unwrap_or(folder.clone()).display().to_string(),
        ]);
    }
    shell_words::join(words)
}

fn join(rank: usize, side: &Side) -> Result<PeerSession, Error> {
    let spec = JoinSpec {
        parent: side.processes.rendezvous.as_deref(),
        name: &format!("session-{}", side.session),
        rank,
        roles: ROLES.map(String::from).into(),
        may_span_hosts: false,
        wait: side.wait,
        timeout: side.processes.timeout,
    };
    let other = ROLES[1 - rank];
    let began = Instant::now();
    let told = Once::new();
    let waiting = |folder: &Path| {
        if began.elapsed() > QUIET_WAIT {
            told.call_once(|| {
                say(&format!("waiting up to {} for {other} in {}", units::duration(side.wait), folder.display()));
                say(&format!("  in another shell, run: {}", command_for(other, side)));
            });
        }
    };
    PeerSession::join(&spec, &waiting)
}

fn play(rank: usize, side: &Side, plan: impl FnOnce(Vec<pair::Side>) -> Result<Job, Error>) -> Result<Verdict, Error> {
    interrupt::catch();
    let mut report = Report::open(&side.report)?;
    let timeout = side.processes.timeout;
    let machine = Machine::discover(&DeviceName::vendors(side.device.as_slice()), timeout)?;
    let named = side.device.map(|name| name.find(&machine)).transpose()?;
    let own = pair::Side::new(machine, named)?;
    let session = join(rank, side)?;
    let played = session.decide(&own, plan).and_then(|job: Job| {
        let labels: Vec<_> = job.cases[0].slots.iter().map(|slot| slot.device.label()).collect();
        say(&format!("ping on {}, pong on {}", labels[0], labels[1]));
        execute(&job, &session.dirs.folders, Some(&session), timeout, &mut report)
    });
    session.leave();
    played
}
