//! A store over TCP. Rank 0 listens, and every supervisor and worker of the job connects to it. Only control messages
//! pass.

mod auth;
mod client;
mod entries;
mod server;
mod token;
mod wire;

pub use client::Client;
pub use token::Token;

use super::handshake::{Hello, Members};
use super::heartbeat::HasEnded;
use super::membership::Membership;
use super::store::{AnyTransport, Store};
use super::{JoinSpec, RunDirs, raise_file_limit};
use crate::error::Error;
use crate::interrupt;
use crate::poll::poll;
use auth::{AuthKey, Refusal};
use client::ConnectError;
use itertools::Itertools;
use server::Server;
use std::fmt;
use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// How long each side of a new connection waits for the other to prove itself.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Rank 0 of the job before may hold the port for a moment longer.
const PORT_TIMEOUT: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// What a supervisor needs besides the server's sockets.
const OTHER_FILES: u64 = 128;

const HELLO: &str = "hello";
const MEMBERS: &str = "members";
/// The server sets this key for each rank whose supervisor has disconnected.
const GONE: &str = "gone";

fn root_key(key: &str) -> String {
    client::full_key(Store::ROOT, key)
}

/// Where rank 0 listens.
#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    /// Names or addresses of one machine.
    pub hosts: Vec<String>,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let port = self.port;
        let spell =
            |host: &String| if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        out.write_str(&self.hosts.iter().map(spell).join(" or "))
    }
}

/// All that a rank needs to find its job and be let in.
#[derive(Clone)]
pub struct TcpRendezvous {
    address: Address,
    key: AuthKey,
    token_source: Option<String>,
}

/// Why one try at joining failed.
enum TryError {
    /// It may yet work.
    Transient(String),
    Final(Error),
}

impl From<Error> for TryError {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

/// Tries until `wait` is over, and then gives the last reason. The tries run in a thread, since looking up a name has
/// no timeout of its own.
fn keep_trying<T: Send + 'static>(
    wait: Duration,
    try_once: impl Fn() -> Result<T, TryError> + Send + 'static,
) -> Result<Result<T, Option<String>>, Error> {
    let (sender, tries) = mpsc::channel();
    let keep_on = move || {
        let mut pause = FIRST_PAUSE;
        loop {
            let tried = try_once();
            let is_last = !matches!(tried, Err(TryError::Transient(_)));
            if sender.send(tried).is_err() || is_last {
                return;
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    };
    std::thread::Builder::new().spawn(keep_on).map_err(|error| Error::Unmeasured(format!("no thread: {error}")))?;
    let mut reason = None;
    let found = poll(wait, || match tries.try_recv() {
        Ok(Ok(found)) => Ok(Some(found)),
        Ok(Err(TryError::Final(error))) => Err(error),
        Ok(Err(TryError::Transient(latest))) => {
            reason = Some(latest);
            interrupt::check().map(|()| None)
        }
        Err(_) => interrupt::check().map(|()| None),
    })?;
    Ok(found.ok_or(reason))
}

impl TcpRendezvous {
    /// `job` tells jobs apart that have the same token and might get the same port.
    pub fn new(address: Address, token: Option<Token>, job: &str) -> Self {
        Self { address, key: AuthKey::new(token.as_ref(), job), token_source: token.map(|token| token.source) }
    }

    /// The socket addresses of rank 0. Without a token, only those on loopback.
    fn resolve(&self) -> Result<Vec<SocketAddr>, TryError> {
        let Address { hosts, port } = &self.address;
        let look_up = |host: &String| (&**host, *port).to_socket_addrs().map_err(|error| format!("{host}: {error}"));
        let found: Vec<_> = hosts.iter().map(look_up).try_collect().map_err(TryError::Transient)?;
        let is_allowed = |address: &SocketAddr| self.key.is_secret || address.ip().is_loopback();
        let allowed: Vec<_> = found.into_iter().flatten().unique().filter(is_allowed).collect();
        if allowed.is_empty() {
            let problem = format!("a job without a token meets only on loopback, which {} is not", self.address);
            return Err(Error::Usage(format!("{problem}\n{}", token::HOW_TO_GIVE_ONE)).into());
        }
        Ok(allowed)
    }

    /// Listens on each resolved address that belongs to this machine.
    fn listen(&self, began: Instant) -> Result<Vec<TcpListener>, TryError> {
        let (listeners, errors): (Vec<_>, Vec<_>) =
            self.resolve()?.into_iter().map(TcpListener::bind).partition_result();
        let refuse = |cause: &dyn fmt::Display, advice: &str| {
            TryError::Final(Error::Usage(format!("rank 0 cannot listen on {}: {cause}\ntry: {advice}", self.address)))
        };
        match errors.iter().find(|error| error.kind() == ErrorKind::AddrInUse) {
            Some(in_use) if began.elapsed() < PORT_TIMEOUT => Err(TryError::Transient(in_use.to_string())),
            Some(in_use) => Err(refuse(in_use, "--join HOST:PORT, with a port that is free")),
            None if listeners.is_empty() => Err(refuse(&errors[0], "--join HOST:PORT, with the host that runs rank 0")),
            None => Ok(listeners),
        }
    }

    /// Connects to the first of `addresses` that admits this rank.
    fn connect(&self, addresses: &[SocketAddr], rank: usize, timeout: Duration) -> Result<Store, TryError> {
        let mut reasons = Vec::new();
        for &address in addresses {
            match Client::connect_as_supervisor(address, &self.key, rank, timeout) {
                Ok(client) => return Ok(Store::new(AnyTransport::Tcp(client))),
                Err(ConnectError::Refused(refusal)) => return Err(self.refused(refusal, rank)),
                Err(ConnectError::Unanswered(error)) => reasons.push(error.to_string()),
            }
        }
        Err(TryError::Transient(reasons.into_iter().unique().join("; ")))
    }

    fn refused(&self, refusal: Refusal, rank: usize) -> TryError {
        let address = &self.address;
        let own_port = "try: give each job a port of its own";
        TryError::Final(Error::Usage(match refusal {
            // It may be the job before this one, about to end.
            Refusal::Begun => return TryError::Transient("the job there has begun without this rank".into()),
            Refusal::WrongToken => {
                let own = self.token_source.as_ref().map_or("none".into(), |source| format!("that of {source}"));
                let advice = "try: give every rank the same token, and each job a port of its own";
                format!("rank 0 at {address} has another token or another job; rank {rank} has {own}\n{advice}")
            }
            Refusal::OtherUser => format!(
                "without a token all ranks must be one user's, and rank 0 at {address} is not known to be yours\n{}",
                token::HOW_TO_GIVE_ONE
            ),
            Refusal::RankTaken => format!("another rank {rank} is already running at {address}\n{own_port}"),
            Refusal::NoSuchRank { ranks } => {
                format!("the job at {address} has {ranks} ranks, so no rank {rank}\n{own_port}")
            }
        }))
    }

    /// Listens, waits for every rank's hello, and tells all who came.
    fn lead(&self, spec: &JoinSpec, own: &Hello) -> Result<(Server, Store, Members), Error> {
        let ranks = spec.roles.len();
        raise_file_limit(Server::files_needed(ranks) + OTHER_FILES)?;
        let rendezvous = self.clone();
        let began = Instant::now();
        let cannot = |cause: String| Error::Usage(format!("rank 0 cannot listen on {}: {cause}", self.address));
        let listeners = keep_trying(spec.wait, move || rendezvous.listen(began))?;
        let listeners =
            listeners.map_err(|reason| cannot(reason.unwrap_or("its name was not resolved in time".into())))?;
        let addresses: Vec<_> = listeners.iter().filter_map(|listener| listener.local_addr().ok()).collect();
        log::debug!("listening on {addresses:?}");
        let server = Server::start(listeners, self.key.clone(), ranks).map_err(|error| cannot(error.to_string()))?;
        let is_on_loopback = addresses.iter().all(|address| address.ip().is_loopback());
        // Rank 0 retries like any other, since a flood of stray connections can push out its own handshake.
        let rendezvous = self.clone();
        let timeout = spec.timeout;
        let store = keep_trying(spec.wait, move || rendezvous.connect(&addresses, 0, timeout))?;
        let store = store.map_err(|reason| cannot(reason.unwrap_or("it cannot connect to itself".into())))?;

        let mut members = vec![None; ranks];
        members[0] = Some(own.clone());
        poll(spec.wait.saturating_sub(began.elapsed()), || {
            interrupt::check()?;
            store.refresh()?;
            for (rank, member) in members.iter_mut().enumerate().filter(|(_, member)| member.is_none()) {
                *member = store.get(HELLO, rank);
            }
            Ok::<_, Error>(members.iter().all(Option::is_some).then_some(()))
        })?;
        store.unsubscribe(HELLO);
        store.set(MEMBERS, 0, &members)?;
        if members.iter().any(Option::is_none) && is_on_loopback {
            log::info!("{} is a loopback address on rank 0's host, which no other host can reach", self.address);
        }
        Ok((server, store, members))
    }

    fn follow(&self, spec: &JoinSpec, own: &Hello) -> Result<(Store, Members), Error> {
        let JoinSpec { rank, timeout, .. } = *spec;
        let wait = spec.own_wait();
        let rendezvous = self.clone();
        let own = own.clone();
        let met = keep_trying(wait, move || {
            let store = rendezvous.connect(&rendezvous.resolve()?, rank, timeout)?;
            let look = || {
                let reachable = store.refresh();
                store.get(MEMBERS, 0).map_or(reachable.map(|()| None), |members| Ok(Some(members)))
            };
            match store.set(HELLO, rank, &own).and_then(|()| poll(wait, look)) {
                Ok(Some(members)) => Ok((store, members)),
                Ok(None) => Err(TryError::Transient("it waits for other ranks".into())),
                Err(lost) => Err(TryError::Transient(lost.reason)),
            }
        })?;
        met.map_err(|reason| {
            let never_came = spec.never_came(&spec.roles[0], &self.address.to_string());
            Error::Failed(reason.into_iter().fold(never_came.to_string(), |text, reason| format!("{text}: {reason}")))
        })
    }

    pub(super) fn join(&self, spec: &JoinSpec) -> Result<(Membership, HasEnded), Error> {
        let own = Hello::over_tcp(spec.roles.len(), spec.rank);
        let (server, store, members) = match spec.rank {
            0 => self.lead(spec, &own).map(|(server, store, members)| (Some(server), store, members))?,
            _ => self.follow(spec, &own).map(|(store, members)| (None, store, members))?,
        };
        let place = self.address.to_string();
        let nonce = spec.admit(&members, &own, &place)?;
        let dirs = RunDirs::over_tcp(store.clone(), &nonce)?;
        // The others learn of rank 0's end from their own connection.
        let has_ended = Box::new(move |rank| rank > 0 && store.get::<()>(GONE, rank).is_some());
        Ok((Membership { members, place, dirs, _guard: Box::new(server) }, has_ended))
    }
}
