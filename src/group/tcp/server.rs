//! Rank 0's side: one thread that authenticates clients, keeps their values and sends each to its subscribers.
//!
//! It never waits for any one client, so a stopped rank or a stray connection holds nobody up.

use super::auth::{Answer, AuthKey, Challenge, Ends, Refusal, Reply};
use super::entries::{ClientId, Entries, Frame};
use super::wire::{self, FRAME_LIMIT, HANDSHAKE_LIMIT, Inbox};
use super::{GONE, HANDSHAKE_TIMEOUT, MEMBERS, root_key};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::io::{self, ErrorKind, IoSlice, Write};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(100);
/// When it stops, it waits this long for the other ranks to read their last notifications and disconnect.
const LINGER: Duration = Duration::from_secs(1);
const STOP: Token = Token(usize::MAX);
const LISTENER: Token = Token(usize::MAX - 1);
const FRAMES_PER_WRITE: usize = 256;

/// Serves until it is dropped.
pub struct Server {
    stop: Waker,
    thread: Option<JoinHandle<()>>,
}

struct Connection {
    socket: TcpStream,
    inbox: Inbox,
    outbox: VecDeque<Frame>,
    /// How much of the first frame in the outbox is sent.
    sent: usize,
    /// Of a supervisor that has authenticated.
    rank: Option<usize>,
}

/// A client that has not answered the challenge yet.
struct Handshake {
    challenge: Challenge,
    ends: Ends,
    since: Instant,
}

struct EventLoop {
    poll: Poll,
    listeners: Vec<TcpListener>,
    key: AuthKey,
    worker_secret: Vec<u8>,
    ranks: usize,
    connections: HashMap<ClientId, Connection>,
    /// The oldest first.
    handshakes: BTreeMap<ClientId, Handshake>,
    /// The ranks whose supervisors are connected.
    connected_ranks: HashSet<usize>,
    entries: Entries,
    last_client: usize,
}

/// Every rank may connect at once.
fn most_handshakes(ranks: usize) -> usize {
    ranks + 64
}

impl Server {
    /// A socket for each supervisor, each worker and each handshake.
    pub fn files_needed(ranks: usize) -> u64 {
        (2 * ranks + most_handshakes(ranks)) as u64
    }

    pub fn start(listeners: Vec<std::net::TcpListener>, key: AuthKey, ranks: usize) -> io::Result<Self> {
        let poll = Poll::new()?;
        let stop = Waker::new(poll.registry(), STOP)?;
        let register = |listener: std::net::TcpListener| {
            listener.set_nonblocking(true)?;
            rustix::net::listen(&listener, most_handshakes(ranks).max(1024) as i32)?;
            let mut listener = TcpListener::from_std(listener);
            poll.registry().register(&mut listener, LISTENER, Interest::READABLE).map(|()| listener)
        };
        let listeners = listeners.into_iter().map(register).collect::<io::Result<_>>()?;
        let worker_secret = key.new_worker_secret()?;
        let serve = move || {
            let server = EventLoop {
                poll,
                listeners,
                key,
                worker_secret,
                ranks,
                connections: HashMap::new(),
                handshakes: BTreeMap::new(),
                connected_ranks: HashSet::new(),
                entries: Entries::default(),
                last_client: 0,
            };
            server.run();
        };
        Ok(Self { stop, thread: Some(std::thread::Builder::new().name("server".into()).spawn(serve)?) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.stop.wake().is_ok() {
            self.thread.take().map(JoinHandle::join);
        }
    }
}

impl Connection {
    /// Sends what the socket takes. After an error it drops the rest, and the next read ends the connection.
    fn flush(&mut self) {
        while !self.outbox.is_empty() {
            let mut frames: Vec<_> = self.outbox.iter().take(FRAMES_PER_WRITE).map(|it| IoSlice::new(it)).collect();
            frames[0].advance(self.sent);
            match self.socket.write_vectored(&frames) {
                Ok(count) => self.sent += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => self.sent = self.outbox.iter().map(|frame| frame.len()).sum(),
            }
            while let Some(frame) = self.outbox.pop_front_if(|frame| frame.len() <= self.sent) {
                self.sent -= frame.len();
            }
        }
    }

    fn send(&mut self, header: &impl serde::Serialize, body: &[u8]) {
        self.outbox.push_back(wire::frame(header, body).into());
        self.flush();
    }
}

impl EventLoop {
    fn run(mut self) {
        let mut events = Events::with_capacity(1024);
        let mut stopped: Option<Instant> = None;
        while stopped.is_none_or(|since| since.elapsed() < LINGER && self.connected_ranks.iter().any(|&rank| rank > 0))
        {
            // Polling fails only when a signal comes, and then there is no event.
            self.poll.poll(&mut events, Some(TICK)).ok();
            for event in &events {
                match event.token() {
                    STOP => {
                        self.listeners.clear();
                        stopped = Some(Instant::now());
                    }
                    LISTENER => {}
                    Token(client) => {
                        if let Err(error) = self.serve(client) {
                            self.close(client, &error);
                        }
                    }
                }
            }
            self.accept();
            self.expire_handshakes();
            self.send_notifications();
        }
    }

    /// Accepts a bounded number at each turn, so that a flood of connections cannot starve the ranks.
    fn accept(&mut self) {
        let accepted = self.listeners.iter().flat_map(|listener| std::iter::from_fn(|| listener.accept().ok()));
        for (socket, _) in accepted.take(self.ranks + 1).collect::<Vec<_>>() {
            self.challenge(socket).inspect_err(|error| log::debug!("cannot accept a connection: {error}")).ok();
        }
    }

    fn challenge(&mut self, mut socket: TcpStream) -> io::Result<()> {
        self.last_client += 1;
        socket.set_nodelay(true)?;
        self.poll.registry().register(&mut socket, Token(self.last_client), Interest::READABLE | Interest::WRITABLE)?;
        let ends = Ends { own: socket.local_addr()?, peer: socket.peer_addr()? };
        let challenge = Challenge::new()?;
        let mut connection =
            Connection { socket, inbox: Inbox::default(), outbox: VecDeque::new(), sent: 0, rank: None };
        connection.send(&challenge, &[]);
        self.connections.insert(self.last_client, connection);
        self.handshakes.insert(self.last_client, Handshake { challenge, ends, since: Instant::now() });
        Ok(())
    }

    fn expire_handshakes(&mut self) {
        while let Some((&client, oldest)) = self.handshakes.first_key_value()
            && (oldest.since.elapsed() > HANDSHAKE_TIMEOUT || self.handshakes.len() > most_handshakes(self.ranks))
        {
            self.close(client, &ErrorKind::TimedOut.into());
        }
    }

    fn serve(&mut self, client: ClientId) -> io::Result<()> {
        let Some(connection) = self.connections.get_mut(&client) else { return Ok(()) };
        connection.flush();
        if self.handshakes.contains_key(&client) {
            let Some((answer, _)) = connection.inbox.next(&connection.socket, HANDSHAKE_LIMIT)? else { return Ok(()) };
            self.admit(client, &answer)?;
        }
        let connection = self.connections.get_mut(&client).expect("it is open");
        while let Some((request, body)) = connection.inbox.next(&connection.socket, FRAME_LIMIT)? {
            self.entries.serve(client, request, &body);
        }
        Ok(())
    }

    fn admit(&mut self, client: ClientId, answer: &Answer) -> io::Result<()> {
        let Handshake { challenge, ends, .. } = &self.handshakes[&client];
        let key = if answer.rank.is_some() { self.key.clone() } else { self.key.of_workers(&self.worker_secret) };
        let reply: Reply = key.reply(challenge, answer, *ends).and_then(|proof| match answer.rank {
            Some(_) if self.entries.has(&root_key(MEMBERS)) => Err(Refusal::Begun),
            Some(rank) if rank >= self.ranks => Err(Refusal::NoSuchRank { ranks: self.ranks }),
            Some(rank) if self.connected_ranks.contains(&rank) => Err(Refusal::RankTaken),
            _ => Ok(proof),
        });
        let connection = self.connections.get_mut(&client).expect("it is open");
        connection.send(&reply, if reply.is_ok() && answer.rank.is_some() { &self.worker_secret } else { &[] });
        reply.map_err(|refusal| io::Error::other(format!("{refusal:?}")))?;
        self.handshakes.remove(&client);
        connection.rank = answer.rank;
        if let Some(rank) = answer.rank {
            self.connected_ranks.insert(rank);
            // An earlier process may have had this rank, and left before the ranks met.
            self.entries.delete(&root_key(GONE), rank);
        }
        Ok(())
    }

    fn close(&mut self, client: ClientId, cause: &io::Error) {
        if let Some(handshake) = self.handshakes.remove(&client) {
            log::debug!("dropped a connection from {}: {cause}", handshake.ends.peer);
        }
        self.entries.forget(client);
        if let Some(rank) = self.connections.remove(&client).and_then(|connection| connection.rank) {
            self.connected_ranks.remove(&rank);
            self.entries.set(root_key(GONE), rank, &wire::pack(b"null").expect("it is small"));
        }
    }

    fn send_notifications(&mut self) {
        let mut due = HashSet::new();
        for (client, frame) in self.entries.notifications.drain(..) {
            if let Some(connection) = self.connections.get_mut(&client) {
                connection.outbox.push_back(frame);
                due.insert(client);
            }
        }
        for client in due {
            self.connections.get_mut(&client).expect("it is open").flush();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::group::raise_file_limit;
    use crate::group::store::{AnyTransport, Store};
    use crate::group::tcp::{Client, Token};
    use crate::poll::poll;

    const RANKS: usize = 256;
    const LONG: Duration = Duration::from_secs(60);

    /// One thread plays every rank, and so reads none of their sockets while it serves another.
    #[test]
    fn many_ranks_gather_and_one_that_does_not_read_holds_nobody_up() {
        raise_file_limit(Server::files_needed(RANKS)).unwrap();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let key = AuthKey::new(Token::new("a token for this test", String::new()).ok().as_ref(), "");
        let _server = Server::start(vec![listener], key.clone(), RANKS).unwrap();
        let connect = |rank| {
            Store::new(AnyTransport::Tcp(Client::connect_as_supervisor(address, &key, rank, LONG).ok().unwrap()))
        };
        let stores: Vec<_> = (0..RANKS).map(connect).collect();
        let receive = |rank: usize, key, writer| {
            let look = || stores[rank].refresh().map(|()| stores[rank].get::<String>(key, writer));
            poll(LONG, look).unwrap().unwrap()
        };
        for (rank, store) in stores.iter().enumerate() {
            store.set("part", rank, &rank.to_string()).unwrap();
            assert_eq!(store.get::<String>("all", 0), None);
        }
        assert!((0..RANKS).all(|rank| receive(0, "part", rank) == rank.to_string()));
        stores[0].set("all", 0, &"done").unwrap();
        assert!((0..RANKS).all(|rank| receive(rank, "all", 0) == "done"));

        // More than a socket's buffers hold.
        let large: String = std::iter::repeat_with(fastrand::alphanumeric).take(8 << 20).collect();
        assert_eq!(stores[1].get::<String>("large", 0), None);
        stores[0].set("large", 0, &large).unwrap();
        assert!([2, 1].iter().all(|&rank| receive(rank, "large", 0) == large));
    }
}
