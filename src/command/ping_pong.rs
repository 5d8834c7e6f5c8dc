//! `ping` and `pong`.

use super::ProcessOptions;
use crate::error::Error;
use crate::group::session::PeerSession;
use crate::group::{JoinSpec, OnLoss, Rendezvous};
use crate::judge::allowances::Allowances;
use crate::machine::Machine;
use crate::model::Verdict;
use crate::run::{Criteria, Job, Report, ReportOptions, Runner, pair};
use crate::select::{DeviceName, PathOptions};
use crate::suite::latency::LatencyOptions;
use crate::suite::signal::{SignalOptions, WindowOptions};
use crate::{interrupt, units};
use clap::Args;
use std::path::Path;
use std::sync::Once;
use std::time::{Duration, Instant};

const ROLES: [&str; 2] = ["ping", "pong"];
/// After this long, a side says that it is waiting and how to start the other.
const QUIET_WAIT: Duration = Duration::from_millis(100);

#[derive(Args)]
pub struct PingOptions {
    #[command(flatten)]
    pub latency: LatencyOptions,
    #[command(flatten)]
    pub flow: WindowOptions,
    #[command(flatten)]
    pub side: SideOptions,
    #[command(flatten)]
    pub path: PathOptions,
    #[command(flatten)]
    pub allowances: Allowances,
}

fn parse_session(text: &str) -> Result<String, String> {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if is_plain && (1..=100).contains(&text.len()) {
        Ok(text.into())
    } else {
        Err("use up to 100 letters, digits, '-', '_' and '.'".into())
    }
}

#[derive(Args)]
pub struct SideOptions {
    /// This side's device, such as cuda:0, hip:1 or cpu:3 [default: a GPU that the other side does not use]
    #[arg(long, help_heading = "Devices")]
    pub device: Option<DeviceName>,

    /// A name that both sides give, to keep several pairs apart
    #[arg(long, default_value = "default", value_name = "NAME", value_parser = parse_session, help_heading = "Processes")]
    pub session: String,

    /// How long to wait for the other side
    #[arg(long, default_value = "120s", value_name = "TIME", value_parser = units::parse_duration, help_heading = "Processes")]
    pub wait: Duration,

    #[command(flatten)]
    pub report: ReportOptions,
    #[command(flatten)]
    pub processes: ProcessOptions,
}

pub fn ping(ping: &PingOptions) -> Result<Verdict, Error> {
    let latency = &ping.latency;
    let signal = SignalOptions { flags: latency.flags.clone(), flow: ping.flow.clone() };
    latency.messages()?;
    run_side(0, &ping.side, |sides| pair::job(&sides[0], &sides[1], ping.path, &ping.allowances, &[latency, &signal]))
}

pub fn pong(side: &SideOptions) -> Result<Verdict, Error> {
    run_side(1, side, |_| unreachable!("ping decides"))
}

fn command_for(role: &str, side: &SideOptions) -> String {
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

fn join(rank: usize, side: &SideOptions) -> Result<PeerSession, Error> {
    let spec = JoinSpec {
        rendezvous: Rendezvous::Directory {
            parent: side.processes.rendezvous.clone(),
            name: format!("session-{}", side.session),
        },
        rank,
        roles: ROLES.map(String::from).into(),
        may_span_hosts: false,
        on_loss: OnLoss::End,
        wait: side.wait,
        timeout: side.processes.timeout,
    };
    let other = ROLES[1 - rank];
    let began = Instant::now();
    let told = Once::new();
    let waiting = |folder: &Path| {
        if began.elapsed() > QUIET_WAIT {
            told.call_once(|| {
                log::info!("waiting up to {} for {other} in {}", units::duration(side.wait), folder.display());
                log::info!("  in another shell, run: {}", command_for(other, side));
                log::info!(
                    "  in another container, share /dev/shm and the PID namespace, as with --ipc=host --pid=host; \
                     with `ping --sharing vmm`, only /dev/shm"
                );
            });
        }
    };
    PeerSession::join(&spec, &waiting)
}

fn run_side(
    rank: usize,
    side: &SideOptions,
    plan: impl FnOnce(Vec<pair::SideView>) -> Result<Job, Error>,
) -> Result<Verdict, Error> {
    interrupt::catch();
    Report::open(&side.report, [])?.guard(|report| measure(rank, side, report, plan))
}

fn measure(
    rank: usize,
    side: &SideOptions,
    report: &mut Report,
    plan: impl FnOnce(Vec<pair::SideView>) -> Result<Job, Error>,
) -> Result<Verdict, Error> {
    let timeout = side.processes.timeout;
    let machine = Machine::discover(&DeviceName::vendors(side.device.as_slice()), timeout)?;
    let named = side.device.map(|name| name.find(&machine)).transpose()?;
    let own = pair::SideView::new(machine, named)?;
    let session = join(rank, side)?;
    let ended = session.decide(&own, plan).and_then(|job: Job| {
        let labels: Vec<_> = job.cases[0].slots.iter().map(|slot| slot.device.endpoint()).collect();
        log::info!("ping on {}, pong on {}", labels[0], labels[1]);
        Runner::in_session(&job, &session, timeout, &Criteria::default(), report, Runner::run_once)
    });
    session.leave();
    ended
}
