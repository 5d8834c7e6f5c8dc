//! A process's connection to rank 0, as the transport of a store.
//!
//! Rank 0 sends each value to the subscribers of its key. A wait therefore polls a local copy, and costs rank 0
//! nothing.

use super::HANDSHAKE_TIMEOUT;
use super::auth::{AuthKey, Challenge, Ends, Refusal};
use super::wire::{self, FRAME_LIMIT, HANDSHAKE_LIMIT, Inbox, Notification, Request};
use crate::error::{Fault, Outcome};
use crate::group::store::Transport;
use crate::model::Cause;
use crate::poll::poll;
use crate::units;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::io::{self, ErrorKind, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Long enough for a lost SYN to be sent again twice.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// For answers that a client can do without: whose fault was first, and the end of the connection.
const BRIEF_TIMEOUT: Duration = Duration::from_secs(1);
/// A flood of stray connections can push out a worker's before it has authenticated.
const WORKER_CONNECT_TRIES: usize = 3;

pub enum ConnectError {
    Refused(Refusal),
    Unanswered(io::Error),
}

impl From<io::Error> for ConnectError {
    fn from(error: io::Error) -> Self {
        Self::Unanswered(error)
    }
}

struct Connection {
    socket: TcpStream,
    timeout: Duration,
    inbox: Inbox,
    /// Requests that are not urgent, and go out with the next one that is.
    unsent: Vec<u8>,
    /// The values of each subscribed key, by writer.
    subscriptions: HashMap<String, HashMap<usize, Vec<u8>>>,
    /// Whether each key whose writers are being counted has them all.
    counted: HashMap<String, bool>,
    /// Why nothing more can be sent or received.
    ended: Option<Fault>,
}

/// Clones share one connection. A copy that is sent to a worker connects anew at its first use.
#[derive(Clone, Serialize, Deserialize)]
pub struct Client {
    address: SocketAddr,
    /// The key with which workers authenticate.
    auth_key: AuthKey,
    timeout: Duration,
    #[serde(skip)]
    connection: Arc<Mutex<Option<Outcome<Connection>>>>,
}

fn lost(error: &io::Error) -> Fault {
    Fault::failed(format!("rank 0 is gone: {error}")).caused_by(Cause::ProcessLost)
}

impl Connection {
    /// Also gives the key for this process's workers.
    fn connect(
        address: SocketAddr,
        key: &AuthKey,
        rank: Option<usize>,
        timeout: Duration,
    ) -> Result<(Self, AuthKey), ConnectError> {
        let socket = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
        let ends = Ends { own: socket.local_addr()?, peer: address };
        // A socket connects to itself if nobody listens and the kernel happens to give it the same port.
        if ends.own == ends.peer {
            return Err(io::Error::from(ErrorKind::ConnectionRefused).into());
        }
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        let mut inbox = Inbox::default();
        let (challenge, _): (Challenge, _) = await_frame(&mut inbox, &socket)?;
        let answer = key.answer(&challenge, rank)?;
        (&socket).write_all(&wire::frame(&answer, &[]))?;
        let (reply, worker_secret) = await_frame(&mut inbox, &socket)?;
        key.accept(&challenge, &answer, reply, ends).map_err(ConnectError::Refused)?;
        let subscriptions = HashMap::new();
        let connection =
            Self { socket, timeout, inbox, unsent: Vec::new(), subscriptions, counted: HashMap::new(), ended: None };
        Ok((connection, key.of_workers(&worker_secret)))
    }

    fn status(&self) -> Outcome {
        self.ended.clone().map_or(Ok(()), Err)
    }

    fn queue(&mut self, request: &Request, body: &[u8]) {
        self.unsent.extend(wire::frame(request, body));
    }

    fn send(&mut self, request: &Request, body: &[u8]) -> Outcome {
        self.queue(request, body);
        self.flush()
    }

    fn flush(&mut self) -> Outcome {
        let unsent = std::mem::take(&mut self.unsent);
        let mut rest = &unsent[..];
        while !rest.is_empty() {
            self.status()?;
            let written = poll(self.timeout, || match self.socket.write(rest) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
                other => other.map(Some),
            });
            match written {
                Ok(Some(count)) => rest = &rest[count..],
                Ok(None) => {
                    let reason = format!("rank 0 stalled: it took no message for {}", units::duration(self.timeout));
                    self.ended = Some(Fault::waited_for(Some(0), reason));
                }
                Err(error) => {
                    // Rank 0's last notifications may say why it left.
                    self.receive();
                    self.ended.get_or_insert(lost(&error));
                }
            }
        }
        Ok(())
    }

    fn receive(&mut self) {
        while self.ended.is_none() {
            match self.inbox.next(&self.socket, FRAME_LIMIT) {
                Ok(Some((Notification::Value { key, writer }, body))) => {
                    self.subscriptions.get_mut(&key).map(|values| values.insert(writer, body));
                }
                Ok(Some((Notification::Complete { key }, _))) => _ = self.counted.insert(key, true),
                Ok(None) => return,
                Err(error) => self.ended = Some(lost(&error)),
            }
        }
    }

    fn get(&mut self, key: &str, writer: usize) -> Option<Vec<u8>> {
        if !self.subscriptions.contains_key(key) {
            self.subscriptions.insert(key.into(), HashMap::new());
            self.send(&Request::Subscribe { key: key.into() }, &[]).ok();
        }
        wire::unpack(self.subscriptions[key].get(&writer)?)
    }

    /// Waits briefly for what `look` wants from rank 0.
    fn await_briefly<T>(&mut self, look: impl Fn(&mut Self) -> Option<T>) -> Option<T> {
        let found = poll(BRIEF_TIMEOUT, || {
            self.receive();
            look(self).map_or(self.status().map(|()| None), |found| Ok(Some(found)))
        });
        found.ok().flatten()
    }
}

impl Drop for Connection {
    /// Reads until rank 0 closes its end. Closing with data unread would reset the connection, and lose our last
    /// values.
    fn drop(&mut self) {
        self.flush().ok();
        self.socket.shutdown(Shutdown::Write).ok();
        self.await_briefly(|_| None::<()>);
    }
}

fn await_frame<H: DeserializeOwned>(inbox: &mut Inbox, socket: &TcpStream) -> io::Result<(H, Vec<u8>)> {
    let frame = poll(HANDSHAKE_TIMEOUT, || inbox.next(socket, HANDSHAKE_LIMIT))?;
    frame.ok_or_else(|| io::Error::new(ErrorKind::TimedOut, "it does not answer"))
}

fn pack(value: &[u8]) -> Outcome<Vec<u8>> {
    let too_large = || format!("a message of {} is too large to send", units::size(value.len() as u64));
    wire::pack(value).ok_or_else(|| Fault::no_resource(too_large()))
}

pub fn full_key(prefix: &str, key: &str) -> String {
    format!("{prefix}/{key}")
}

impl Client {
    /// For the supervisor of `rank`.
    pub fn connect_as_supervisor(
        address: SocketAddr,
        key: &AuthKey,
        rank: usize,
        timeout: Duration,
    ) -> Result<Self, ConnectError> {
        let (connection, key) = Connection::connect(address, key, Some(rank), timeout)?;
        Ok(Self { address, auth_key: key, timeout, connection: Arc::new(Mutex::new(Some(Ok(connection)))) })
    }

    fn connect_as_worker(&self) -> Outcome<Connection> {
        let connect =
            || Connection::connect(self.address, &self.auth_key, None, self.timeout).map(|(connection, _)| connection);
        (1..WORKER_CONNECT_TRIES).fold(connect(), |connected, _| connected.or_else(|_| connect())).map_err(|error| {
            match error {
                ConnectError::Refused(refusal) => Fault::failed(format!("rank 0 refused a worker: {refusal:?}")),
                ConnectError::Unanswered(error) => lost(&error),
            }
        })
    }

    /// Connects first, if this is a worker's first use.
    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> T) -> Outcome<T> {
        let mut connection = self.connection.lock().unwrap();
        connection.get_or_insert_with(|| self.connect_as_worker()).as_mut().map(work).map_err(|fault| fault.clone())
    }
}

impl Transport for Client {
    fn open(&self, _prefix: &str) -> Outcome {
        self.with(|_| ())
    }

    fn clear(&self, prefix: &str) {
        self.with(|connection| connection.send(&Request::Clear { prefix: prefix.into() }, &[])).ok();
    }

    fn receive(&self) {
        self.with(Connection::receive).ok();
    }

    fn refresh(&self, _prefix: &str) -> Outcome {
        self.with(|connection| {
            connection.receive();
            connection.status()
        })?
    }

    fn set(&self, prefix: &str, key: &str, writer: usize, value: &[u8]) -> Outcome {
        let body = pack(value)?;
        self.with(|connection| connection.send(&Request::Set { key: full_key(prefix, key), writer }, &body))?
    }

    fn set_if_absent(&self, prefix: &str, key: &str, value: &[u8]) -> Option<Vec<u8>> {
        let key = full_key(prefix, key);
        let body = pack(value).ok()?;
        let first = self.with(|connection| {
            connection.send(&Request::SetIfAbsent { key: key.clone() }, &body).ok();
            connection.await_briefly(|connection| connection.get(&key, 0)).or_else(|| {
                // Rank 0 does not answer, so as far as this process will know, its own was first.
                connection.subscriptions.get_mut(&key)?.insert(0, body);
                Some(value.into())
            })
        });
        first.ok()?
    }

    fn delete(&self, prefix: &str, key: &str, writer: usize) {
        self.with(|connection| connection.queue(&Request::Delete { key: full_key(prefix, key), writer }, &[])).ok();
    }

    fn get(&self, prefix: &str, key: &str, writer: usize) -> Option<Vec<u8>> {
        self.with(|connection| connection.get(&full_key(prefix, key), writer)).ok()?
    }

    fn unsubscribe(&self, prefix: &str, key: &str) {
        let key = full_key(prefix, key);
        let unsubscribe = |connection: &mut Connection| {
            connection.subscriptions.remove(&key);
            connection.queue(&Request::Unsubscribe { key }, &[]);
        };
        self.with(unsubscribe).ok();
    }

    fn is_complete(&self, prefix: &str, key: &str, writers: usize) -> bool {
        let key = full_key(prefix, key);
        let is_complete = self.with(|connection| {
            if !connection.counted.contains_key(&key) {
                connection.counted.insert(key.clone(), false);
                connection.send(&Request::Count { key: key.clone(), writers }, &[]).ok();
            }
            connection.counted[&key]
        });
        is_complete == Ok(true)
    }
}
