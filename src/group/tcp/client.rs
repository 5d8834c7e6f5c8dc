//! A process's connection to rank 0, as a transport.
//!
//! Rank 0 sends each post to those who follow its subject. Waiting is therefore a look at a local copy, and costs rank
//! 0 nothing.

use super::ADMISSION_TIMEOUT;
use super::admission::{Challenge, Ends, Key, Refusal};
use super::wire::{self, FRAME_LIMIT, Inbox, Notice, Request, STRANGERS_LIMIT};
use crate::error::{Fault, Outcome};
use crate::group::board::Transport;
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
/// How long it waits for rank 0 where it can also do without: to hear whose fault was first, and to hang up.
const PATIENCE: Duration = Duration::from_secs(1);
/// A flood of stray calls can push a worker's out before it has answered.
const WORKER_CALLS: usize = 3;

pub enum CallError {
    Refused(Refusal),
    Unanswered(io::Error),
}

impl From<io::Error> for CallError {
    fn from(error: io::Error) -> Self {
        Self::Unanswered(error)
    }
}

struct Connection {
    socket: TcpStream,
    timeout: Duration,
    inbox: Inbox,
    /// Requests that can wait for the next that cannot.
    unsent: Vec<u8>,
    /// The posts on each followed subject, by author.
    followed: HashMap<String, HashMap<usize, Vec<u8>>>,
    /// Whether each counted subject is complete.
    counted: HashMap<String, bool>,
    /// Why nothing more can be sent or received.
    ended: Option<Fault>,
}

/// Its clones share one connection. One that is sent to a worker makes another there.
#[derive(Clone, Serialize, Deserialize)]
pub struct Client {
    address: SocketAddr,
    /// The one that workers use.
    key: Key,
    timeout: Duration,
    #[serde(skip)]
    connection: Arc<Mutex<Option<Outcome<Connection>>>>,
}

fn lost(error: &io::Error) -> Fault {
    Fault::failed(format!("rank 0 is gone: {error}")).caused_by(Cause::ProcessLost)
}

impl Connection {
    /// Also gives the key for this process's workers.
    fn call(address: SocketAddr, key: &Key, seat: Option<usize>, timeout: Duration) -> Result<(Self, Key), CallError> {
        let socket = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
        let ends = Ends { own: socket.local_addr()?, peer: address };
        // Calling a free local port connects to itself, if the kernel happens to call from that port.
        if ends.own == ends.peer {
            return Err(io::Error::from(ErrorKind::ConnectionRefused).into());
        }
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        let mut inbox = Inbox::default();
        let (challenge, _): (Challenge, _) = await_frame(&mut inbox, &socket)?;
        let answer = key.answer(&challenge, seat)?;
        (&socket).write_all(&wire::frame(&answer, &[]))?;
        let (reply, gift) = await_frame(&mut inbox, &socket)?;
        key.accept(&challenge, &answer, reply, ends).map_err(CallError::Refused)?;
        let followed = HashMap::new();
        let connection =
            Self { socket, timeout, inbox, unsent: Vec::new(), followed, counted: HashMap::new(), ended: None };
        Ok((connection, key.of_workers(&gift)))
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
                    // Its last notices may say why it left.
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
                Ok(Some((Notice::Posted { subject, author }, body))) => {
                    self.followed.get_mut(&subject).map(|posts| posts.insert(author, body));
                }
                Ok(Some((Notice::Complete { subject }, _))) => _ = self.counted.insert(subject, true),
                Ok(None) => return,
                Err(error) => self.ended = Some(lost(&error)),
            }
        }
    }

    fn read(&mut self, subject: &str, author: usize) -> Option<Vec<u8>> {
        if !self.followed.contains_key(subject) {
            self.followed.insert(subject.into(), HashMap::new());
            self.send(&Request::Follow { subject: subject.into() }, &[]).ok();
        }
        wire::unpack(self.followed[subject].get(&author)?)
    }

    /// Waits a little for what `look` wants from rank 0.
    fn briefly<T>(&mut self, look: impl Fn(&mut Self) -> Option<T>) -> Option<T> {
        let found = poll(PATIENCE, || {
            self.receive();
            look(self).map_or(self.status().map(|()| None), |found| Ok(Some(found)))
        });
        found.ok().flatten()
    }
}

impl Drop for Connection {
    /// Closing a socket with notices unread would reset it, and lose the posts that are still on their way.
    fn drop(&mut self) {
        self.flush().ok();
        self.socket.shutdown(Shutdown::Write).ok();
        self.briefly(|_| None::<()>);
    }
}

fn await_frame<H: DeserializeOwned>(inbox: &mut Inbox, socket: &TcpStream) -> io::Result<(H, Vec<u8>)> {
    let frame = poll(ADMISSION_TIMEOUT, || inbox.next(socket, STRANGERS_LIMIT))?;
    frame.ok_or_else(|| io::Error::new(ErrorKind::TimedOut, "it does not answer"))
}

fn pack(value: &[u8]) -> Outcome<Vec<u8>> {
    let too_large = || format!("a message of {} is too large to send", units::size(value.len() as u64));
    wire::pack(value).ok_or_else(|| Fault::no_resource(too_large()))
}

pub fn path(board: &str, subject: &str) -> String {
    format!("{board}/{subject}")
}

impl Client {
    /// For the supervisor of `rank`.
    pub fn take_seat(address: SocketAddr, key: &Key, rank: usize, timeout: Duration) -> Result<Self, CallError> {
        let (connection, key) = Connection::call(address, key, Some(rank), timeout)?;
        Ok(Self { address, key, timeout, connection: Arc::new(Mutex::new(Some(Ok(connection)))) })
    }

    fn call_as_worker(&self) -> Outcome<Connection> {
        let call = || Connection::call(self.address, &self.key, None, self.timeout).map(|(connection, _)| connection);
        (1..WORKER_CALLS).fold(call(), |called, _| called.or_else(|_| call())).map_err(|error| match error {
            CallError::Refused(refusal) => Fault::failed(format!("rank 0 refused a worker: {refusal:?}")),
            CallError::Unanswered(error) => lost(&error),
        })
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> T) -> Outcome<T> {
        let mut connection = self.connection.lock().unwrap();
        connection.get_or_insert_with(|| self.call_as_worker()).as_mut().map(work).map_err(|fault| fault.clone())
    }
}

impl Transport for Client {
    fn open(&self, _board: &str) -> Outcome {
        self.with(|_| ())
    }

    fn clear(&self, board: &str) {
        self.with(|connection| connection.send(&Request::Clear { board: board.into() }, &[])).ok();
    }

    fn receive(&self) {
        self.with(Connection::receive).ok();
    }

    fn refresh(&self, _board: &str) -> Outcome {
        self.with(|connection| {
            connection.receive();
            connection.status()
        })?
    }

    fn post(&self, board: &str, subject: &str, author: usize, value: &[u8]) -> Outcome {
        let body = pack(value)?;
        self.with(|connection| connection.send(&Request::Post { subject: path(board, subject), author }, &body))?
    }

    fn post_first(&self, board: &str, subject: &str, value: &[u8]) -> Option<Vec<u8>> {
        let subject = path(board, subject);
        let body = pack(value).ok()?;
        let first = self.with(|connection| {
            connection.send(&Request::PostFirst { subject: subject.clone() }, &body).ok();
            connection.briefly(|connection| connection.read(&subject, 0)).or_else(|| {
                // Rank 0 does not answer, so as far as this process will know, its own was first.
                connection.followed.get_mut(&subject)?.insert(0, body);
                Some(value.into())
            })
        });
        first.ok()?
    }

    fn withdraw(&self, board: &str, subject: &str, author: usize) {
        self.with(|connection| connection.queue(&Request::Withdraw { subject: path(board, subject), author }, &[]))
            .ok();
    }

    fn read(&self, board: &str, subject: &str, author: usize) -> Option<Vec<u8>> {
        self.with(|connection| connection.read(&path(board, subject), author)).ok()?
    }

    fn unfollow(&self, board: &str, subject: &str) {
        let subject = path(board, subject);
        let unfollow = |connection: &mut Connection| {
            connection.followed.remove(&subject);
            connection.queue(&Request::Unfollow { subject }, &[]);
        };
        self.with(unfollow).ok();
    }

    fn is_complete(&self, board: &str, subject: &str, authors: usize) -> bool {
        let subject = path(board, subject);
        let is_complete = self.with(|connection| {
            if !connection.counted.contains_key(&subject) {
                connection.counted.insert(subject.clone(), false);
                connection.send(&Request::Count { subject: subject.clone(), authors }, &[]).ok();
            }
            connection.counted[&subject]
        });
        is_complete == Ok(true)
    }
}
