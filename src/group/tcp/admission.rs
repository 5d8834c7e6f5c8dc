//! How rank 0 and a caller show each other that they hold the job's token, without sending it.
//!
//! Rank 0 sends a random challenge. The caller answers with one of its own and an HMAC of both, and only then does rank
//! 0 send its HMAC, so a stranger learns nothing to guess the token from. These messages keep their shape in every
//! version.

use super::token::Token;
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use std::io;
use std::net::{IpAddr, SocketAddr};

type Nonce = [u8; 16];

#[derive(Serialize, Deserialize)]
pub struct Challenge {
    p2pbench: Nonce,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    /// The rank whose supervisor is calling. A worker has no seat.
    pub seat: Option<usize>,
    nonce: Nonce,
    proof: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Refusal {
    WrongToken,
    OtherUser,
    SeatTaken,
    NoSuchRank {
        ranks: usize,
    },
    /// The ranks have met already.
    Begun,
}

/// Rank 0's proof, or why the caller is not admitted.
pub type Reply = Result<Vec<u8>, Refusal>;

#[derive(Clone, Copy)]
enum Prover {
    Caller,
    Hub,
}

/// Derived from the token and the job's name, so that two jobs of one user do not mix.
#[derive(Clone, Serialize, Deserialize)]
pub struct Key {
    bytes: Vec<u8>,
    /// Without a token anyone can derive it.
    pub is_secret: bool,
}

fn keyed(key: &[u8]) -> Hmac<Sha256> {
    Hmac::new_from_slice(key).expect("HMAC takes a key of any length")
}

fn random() -> io::Result<Nonce> {
    let mut nonce = Nonce::default();
    rustix::rand::getrandom(&mut nonce, rustix::rand::GetRandomFlags::empty())?;
    Ok(nonce)
}

impl Challenge {
    pub fn new() -> io::Result<Self> {
        Ok(Self { p2pbench: random()? })
    }
}

impl Key {
    pub fn new(token: Option<&Token>, job: &str) -> Self {
        let derived = keyed(token.map_or(&[], Token::bytes)).chain_update(job).finalize();
        Self { bytes: derived.into_bytes().to_vec(), is_secret: token.is_some() }
    }

    /// Workers call once for each case, and looking up a socket's owner is slow. So in a job without a token they use a
    /// random key, which rank 0 gives to each supervisor that it admits. No other user can read it on loopback.
    pub fn gift_for_workers(&self) -> io::Result<Vec<u8>> {
        Ok(if self.is_secret { Vec::new() } else { random()?.into() })
    }

    pub fn of_workers(&self, gift: &[u8]) -> Self {
        if gift.is_empty() { self.clone() } else { Self { bytes: gift.into(), is_secret: true } }
    }

    fn mac(&self, prover: Prover, challenge: &Challenge, answer: &Answer) -> Hmac<Sha256> {
        let seat = answer.seat.map_or(u64::MAX, |rank| rank as u64).to_be_bytes();
        keyed(&self.bytes).chain_update([&[prover as u8][..], &challenge.p2pbench, &answer.nonce, &seat].concat())
    }

    pub fn answer(&self, challenge: &Challenge, seat: Option<usize>) -> io::Result<Answer> {
        let mut answer = Answer { seat, nonce: random()?, proof: Vec::new() };
        answer.proof = self.mac(Prover::Caller, challenge, &answer).finalize().into_bytes().to_vec();
        Ok(answer)
    }

    /// Rank 0's side.
    pub fn reply(&self, challenge: &Challenge, answer: &Answer, ends: Ends) -> Reply {
        self.check(Prover::Caller, challenge, answer, &answer.proof, ends)?;
        Ok(self.mac(Prover::Hub, challenge, answer).finalize().into_bytes().to_vec())
    }

    /// The caller's side: whoever listens could otherwise give it a job to run.
    pub fn accept(&self, challenge: &Challenge, answer: &Answer, reply: Reply, ends: Ends) -> Result<(), Refusal> {
        self.check(Prover::Hub, challenge, answer, &reply?, ends)
    }

    fn check(
        &self,
        prover: Prover,
        challenge: &Challenge,
        answer: &Answer,
        proof: &[u8],
        ends: Ends,
    ) -> Result<(), Refusal> {
        self.mac(prover, challenge, answer).verify_slice(proof).map_err(|_| Refusal::WrongToken)?;
        if self.is_secret || ends.peer_is_this_user() { Ok(()) } else { Err(Refusal::OtherUser) }
    }
}

/// The two addresses of a connection.
#[derive(Clone, Copy)]
pub struct Ends {
    pub own: SocketAddr,
    pub peer: SocketAddr,
}

impl Ends {
    /// Over loopback, the kernel's table of sockets has the peer's too, with its owner.
    fn peer_is_this_user(self) -> bool {
        const ESTABLISHED: &str = "01";
        let table = if self.own.is_ipv4() { "/proc/net/tcp" } else { "/proc/net/tcp6" };
        let wanted = [&*in_table(self.peer), &in_table(self.own), ESTABLISHED];
        let owner = |line: &str| {
            let fields: Vec<_> = line.split_whitespace().collect();
            fields.get(7).filter(|_| fields[1..4] == wanted)?.parse::<u32>().ok()
        };
        // A reading can skip a line while other sockets come and go.
        let found = (0..5).find_map(|_| std::fs::read_to_string(table).ok()?.lines().find_map(owner));
        found == Some(rustix::process::geteuid().as_raw())
    }
}

/// As the table spells an address: words of 32 bits in the machine's byte order.
fn in_table(address: SocketAddr) -> String {
    let octets = match address.ip() {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    };
    let words: String = octets.as_chunks().0.iter().map(|&word| format!("{:08X}", u32::from_ne_bytes(word))).collect();
    format!("{words}:{:04X}", address.port())
}
