//! Rank 0's side: one thread that admits callers, keeps their posts and sends each to its followers.
//!
//! It never waits for any one caller, so a stopped rank or a stray connection holds nobody up.

use super::admission::{Answer, Challenge, Ends, Key, Refusal, Reply};
use super::posts::{Caller, Frame, Posts};
use super::wire::{self, FRAME_LIMIT, Inbox, STRANGERS_LIMIT};
use super::{ADMISSION_TIMEOUT, GONE, MEMBERS, on_top_board};
use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};
use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::io::{self, ErrorKind, IoSlice, Write};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(100);
/// At its end, it waits this long for the other ranks to read their last notices and hang up.
const LINGER: Duration = Duration::from_secs(1);
const STOP: Token = Token(usize::MAX);
const LISTENER: Token = Token(usize::MAX - 1);
const FRAMES_PER_WRITE: usize = 256;

/// Serves until it is dropped.
pub struct Hub {
    stop: Waker,
    thread: Option<JoinHandle<()>>,
}

struct Connection {
    socket: TcpStream,
    inbox: Inbox,
    outbox: VecDeque<Frame>,
    /// How much of the first frame in the outbox is sent.
    sent: usize,
    seat: Option<usize>,
}

/// A caller that has not answered yet.
struct Stranger {
    challenge: Challenge,
    ends: Ends,
    since: Instant,
}

struct Server {
    poll: Poll,
    listeners: Vec<TcpListener>,
    key: Key,
    gift: Vec<u8>,
    ranks: usize,
    connections: HashMap<Caller, Connection>,
    /// The oldest first.
    strangers: BTreeMap<Caller, Stranger>,
    seats: HashSet<usize>,
    posts: Posts,
    callers: usize,
}

/// Every rank may call at once.
fn most_strangers(ranks: usize) -> usize {
    ranks + 64
}

impl Hub {
    /// A socket for each supervisor, each worker and each stranger.
    pub fn files_needed(ranks: usize) -> u64 {
        (2 * ranks + most_strangers(ranks)) as u64
    }

    pub fn start(listeners: Vec<std::net::TcpListener>, key: Key, ranks: usize) -> io::Result<Self> {
        let poll = Poll::new()?;
        let stop = Waker::new(poll.registry(), STOP)?;
        let register = |listener: std::net::TcpListener| {
            listener.set_nonblocking(true)?;
            rustix::net::listen(&listener, most_strangers(ranks).max(1024) as i32)?;
            let mut listener = TcpListener::from_std(listener);
            poll.registry().register(&mut listener, LISTENER, Interest::READABLE).map(|()| listener)
        };
        let listeners = listeners.into_iter().map(register).collect::<io::Result<_>>()?;
        let gift = key.gift_for_workers()?;
        let serve = move || {
            let server = Server {
                poll,
                listeners,
                key,
                gift,
                ranks,
                connections: HashMap::new(),
                strangers: BTreeMap::new(),
                seats: HashSet::new(),
                posts: Posts::default(),
                callers: 0,
            };
            server.run();
        };
        Ok(Self { stop, thread: Some(std::thread::Builder::new().name("hub".into()).spawn(serve)?) })
    }
}

impl Drop for Hub {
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

impl Server {
    fn run(mut self) {
        let mut events = Events::with_capacity(1024);
        let mut stopped: Option<Instant> = None;
        while stopped.is_none_or(|since| since.elapsed() < LINGER && self.seats.iter().any(|&rank| rank > 0)) {
            // It fails only when a signal comes, and then there is no event.
            self.poll.poll(&mut events, Some(TICK)).ok();
            for event in &events {
                match event.token() {
                    STOP => {
                        self.listeners.clear();
                        stopped = Some(Instant::now());
                    }
                    LISTENER => {}
                    Token(caller) => {
                        if let Err(error) = self.serve(caller) {
                            self.close(caller, &error);
                        }
                    }
                }
            }
            self.accept();
            self.turn_away_strangers();
            self.send_notices();
        }
    }

    /// A bounded number at each turn, so that a flood of calls cannot keep it from the ranks.
    fn accept(&mut self) {
        let calls = self.listeners.iter().flat_map(|listener| std::iter::from_fn(|| listener.accept().ok()));
        for (socket, _) in calls.take(self.ranks + 1).collect::<Vec<_>>() {
            self.challenge(socket).inspect_err(|error| log::debug!("cannot take a call: {error}")).ok();
        }
    }

    fn challenge(&mut self, mut socket: TcpStream) -> io::Result<()> {
        self.callers += 1;
        socket.set_nodelay(true)?;
        self.poll.registry().register(&mut socket, Token(self.callers), Interest::READABLE | Interest::WRITABLE)?;
        let ends = Ends { own: socket.local_addr()?, peer: socket.peer_addr()? };
        let challenge = Challenge::new()?;
        let mut connection =
            Connection { socket, inbox: Inbox::default(), outbox: VecDeque::new(), sent: 0, seat: None };
        connection.send(&challenge, &[]);
        self.connections.insert(self.callers, connection);
        self.strangers.insert(self.callers, Stranger { challenge, ends, since: Instant::now() });
        Ok(())
    }

    fn turn_away_strangers(&mut self) {
        while let Some((&caller, oldest)) = self.strangers.first_key_value()
            && (oldest.since.elapsed() > ADMISSION_TIMEOUT || self.strangers.len() > most_strangers(self.ranks))
        {
            self.close(caller, &ErrorKind::TimedOut.into());
        }
    }

    fn serve(&mut self, caller: Caller) -> io::Result<()> {
        let Some(connection) = self.connections.get_mut(&caller) else { return Ok(()) };
        connection.flush();
        if self.strangers.contains_key(&caller) {
            let Some((answer, _)) = connection.inbox.next(&connection.socket, STRANGERS_LIMIT)? else { return Ok(()) };
            self.admit(caller, &answer)?;
        }
        let connection = self.connections.get_mut(&caller).expect("it is open");
        while let Some((request, body)) = connection.inbox.next(&connection.socket, FRAME_LIMIT)? {
            self.posts.serve(caller, request, &body);
        }
        Ok(())
    }

    fn admit(&mut self, caller: Caller, answer: &Answer) -> io::Result<()> {
        let Stranger { challenge, ends, .. } = &self.strangers[&caller];
        let key = if answer.seat.is_some() { self.key.clone() } else { self.key.of_workers(&self.gift) };
        let reply: Reply = key.reply(challenge, answer, *ends).and_then(|proof| match answer.seat {
            Some(_) if self.posts.has(&on_top_board(MEMBERS)) => Err(Refusal::Begun),
            Some(rank) if rank >= self.ranks => Err(Refusal::NoSuchRank { ranks: self.ranks }),
            Some(rank) if self.seats.contains(&rank) => Err(Refusal::SeatTaken),
            _ => Ok(proof),
        });
        let connection = self.connections.get_mut(&caller).expect("it is open");
        connection.send(&reply, if reply.is_ok() && answer.seat.is_some() { &self.gift } else { &[] });
        reply.map_err(|refusal| io::Error::other(format!("{refusal:?}")))?;
        self.strangers.remove(&caller);
        connection.seat = answer.seat;
        if let Some(rank) = answer.seat {
            self.seats.insert(rank);
            // An earlier process may have had the seat, and left before the ranks met.
            self.posts.withdraw(&on_top_board(GONE), rank);
        }
        Ok(())
    }

    fn close(&mut self, caller: Caller, cause: &io::Error) {
        if let Some(stranger) = self.strangers.remove(&caller) {
            log::debug!("turned away a call from {}: {cause}", stranger.ends.peer);
        }
        self.posts.forget(caller);
        if let Some(rank) = self.connections.remove(&caller).and_then(|connection| connection.seat) {
            self.seats.remove(&rank);
            self.posts.post(on_top_board(GONE), rank, &wire::pack(b"null").expect("it is small"));
        }
    }

    fn send_notices(&mut self) {
        let mut due = HashSet::new();
        for (caller, frame) in self.posts.notices.drain(..) {
            if let Some(connection) = self.connections.get_mut(&caller) {
                connection.outbox.push_back(frame);
                due.insert(caller);
            }
        }
        for caller in due {
            self.connections.get_mut(&caller).expect("it is open").flush();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::group::board::{Board, Medium};
    use crate::group::raise_file_limit;
    use crate::group::tcp::{Client, Token};
    use crate::poll::poll;

    const RANKS: usize = 256;
    const LONG: Duration = Duration::from_secs(60);

    /// One thread plays every rank, and so reads none of their sockets while it serves another.
    #[test]
    fn many_ranks_gather_and_one_that_does_not_read_holds_nobody_up() {
        raise_file_limit(Hub::files_needed(RANKS)).unwrap();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let key = Key::new(Token::new("a token for this test", String::new()).ok().as_ref(), "");
        let _hub = Hub::start(vec![listener], key.clone(), RANKS).unwrap();
        let seat = |rank| Board::new(Medium::Tcp(Client::take_seat(address, &key, rank, LONG).ok().unwrap()));
        let boards: Vec<_> = (0..RANKS).map(seat).collect();
        let receive = |rank: usize, subject, author| {
            let look = || boards[rank].refresh().map(|()| boards[rank].read::<String>(subject, author));
            poll(LONG, look).unwrap().unwrap()
        };
        for (rank, board) in boards.iter().enumerate() {
            board.post("part", rank, &rank.to_string()).unwrap();
            assert_eq!(board.read::<String>("all", 0), None);
        }
        assert!((0..RANKS).all(|rank| receive(0, "part", rank) == rank.to_string()));
        boards[0].post("all", 0, &"done").unwrap();
        assert!((0..RANKS).all(|rank| receive(rank, "all", 0) == "done"));

        // More than a socket's buffers hold.
        let large: String = std::iter::repeat_with(fastrand::alphanumeric).take(8 << 20).collect();
        assert_eq!(boards[1].read::<String>("large", 0), None);
        boards[0].post("large", 0, &large).unwrap();
        assert!([2, 1].iter().all(|&rank| receive(rank, "large", 0) == large));
    }
}
