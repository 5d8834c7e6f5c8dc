//! Mutual authentication: rank 0 and a client show each other that they hold the job's token, without sending it.
//!
//! Rank 0 sends a random challenge. The client answers with one of its own and an HMAC of both. Only then does rank 0
//! send its HMAC, so a client without the token learns nothing to guess it from. These messages keep their shape in
//! every version.

use super::token::Token;
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

type Nonce = [u8; 16];

#[derive(Serialize, Deserialize)]
pub struct Challenge {
    p2pbench: Nonce,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    /// The rank, if the client is a supervisor and not a worker.
    #[serde(rename = "seat")]
    pub rank: Option<usize>,
    nonce: Nonce,
    proof: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Refusal {
    WrongToken,
    OtherUser,
    #[serde(rename = "SeatTaken")]
    RankTaken,
    NoSuchRank {
        ranks: usize,
    },
    /// The ranks have met already.
    Begun,
}

/// Rank 0's proof, or why the client is refused.
pub type Reply = Result<Vec<u8>, Refusal>;

#[derive(Clone, Copy)]
enum Prover {
    Client,
    Server,
}

/// Derived from the token and the job's name, so that two jobs of one user do not mix.
#[derive(Clone, Serialize, Deserialize)]
pub struct AuthKey {
    bytes: Vec<u8>,
    /// False without a token, since anyone can then derive it.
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

impl AuthKey {
    pub fn new(token: Option<&Token>, job: &str) -> Self {
        let derived = keyed(token.map_or(&[], Token::bytes)).chain_update(job).finalize();
        Self { bytes: derived.into_bytes().to_vec(), is_secret: token.is_some() }
    }

    /// A random key for the workers of a job without a token, which rank 0 gives to each supervisor that it admits.
    /// Workers connect once for each case, and looking up a socket's owner would be slow. On loopback no other user
    /// can read it.
    pub fn new_worker_secret(&self) -> io::Result<Vec<u8>> {
        Ok(if self.is_secret { Vec::new() } else { random()?.into() })
    }

    pub fn of_workers(&self, worker_secret: &[u8]) -> Self {
        if worker_secret.is_empty() { self.clone() } else { Self { bytes: worker_secret.into(), is_secret: true } }
    }

    fn mac(&self, prover: Prover, challenge: &Challenge, answer: &Answer) -> Hmac<Sha256> {
        let rank = answer.rank.map_or(u64::MAX, |rank| rank as u64).to_be_bytes();
        keyed(&self.bytes).chain_update([&[prover as u8][..], &challenge.p2pbench, &answer.nonce, &rank].concat())
    }

    pub fn answer(&self, challenge: &Challenge, rank: Option<usize>) -> io::Result<Answer> {
        let mut answer = Answer { rank, nonce: random()?, proof: Vec::new() };
        answer.proof = self.mac(Prover::Client, challenge, &answer).finalize().into_bytes().to_vec();
        Ok(answer)
    }

    /// Rank 0's side.
    pub fn reply(&self, challenge: &Challenge, answer: &Answer, ends: Ends) -> Reply {
        self.check(Prover::Client, challenge, answer, &answer.proof, ends)?;
        Ok(self.mac(Prover::Server, challenge, answer).finalize().into_bytes().to_vec())
    }

    /// The client's side. Without it, whoever listens could give the client a job to run.
    pub fn accept(&self, challenge: &Challenge, answer: &Answer, reply: Reply, ends: Ends) -> Result<(), Refusal> {
        self.check(Prover::Server, challenge, answer, &reply?, ends)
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
    /// Looks up the owner of the peer's socket, which over loopback is in this kernel's table.
    fn peer_is_this_user(self) -> bool {
        const ESTABLISHED: &str = "01";
        let table = if self.own.is_ipv4() { "/proc/net/tcp" } else { "/proc/net/tcp6" };
        let wanted = [&*in_table(self.peer), &in_table(self.own), ESTABLISHED];
        let owner = |line: String| {
            let fields: Vec<_> = line.split_whitespace().collect();
            fields.get(7).filter(|_| fields[1..4] == wanted)?.parse::<u32>().ok()
        };
        // Stop at the line, since the kernel takes tens of milliseconds to list all sockets.
        let read = |_| BufReader::new(File::open(table).ok()?).lines().map_while(Result::ok).find_map(owner);
        // Try several times, since a reading can skip a line while other sockets come and go.
        let found = (0..5).find_map(read);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::group::tcp::wire::{Notification, Request};
    use serde_json::{json, to_value};

    #[test]
    fn the_messages_by_which_ranks_join_keep_their_spelling() {
        let nonce = Nonce::default();
        let answer = Answer { rank: Some(3), nonce, proof: vec![7] };
        let requests = [Request::Set { key: "k".into(), writer: 3 }, Request::Subscribe { key: "k".into() }];
        let value = Notification::Value { key: "k".into(), writer: 3 };
        let expected = json!([
            {"seat": 3, "nonce": nonce, "proof": [7]},
            "SeatTaken",
            [{"Post": {"subject": "k", "author": 3}}, {"Follow": {"subject": "k"}}],
            {"Posted": {"subject": "k", "author": 3}},
        ]);
        assert_eq!(to_value((answer, Refusal::RankTaken, requests, value)).unwrap(), expected);
    }
}
