//! Where ranks leave values for each other: the one interface in front of every transport.
//!
//! A post has a subject and an author, which is a rank. It is whole or absent, and readers may see it a little later.

use super::files::Directory;
use super::tcp::Client;
use crate::error::{Fault, Outcome};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The subject of the fault that stops everyone who uses a board.
const FAULT: &str = "fault";

/// `board` is a board's path, such as `round-2/case-1`.
pub(super) trait Transport {
    fn open(&self, board: &str) -> Outcome;
    /// Removes the board, and those within it.
    fn clear(&self, board: &str);
    /// Takes in what has arrived, cheaply enough for every turn of a wait.
    fn receive(&self);
    /// The same, and drops what is cached about the board. Fails if nothing more can come.
    fn refresh(&self, board: &str) -> Outcome;
    /// Replaces the author's earlier post on the subject.
    fn post(&self, board: &str, subject: &str, author: usize, value: &[u8]) -> Outcome;
    /// Posts as author 0, unless that was done before. Gives the post that stands.
    fn post_first(&self, board: &str, subject: &str, value: &[u8]) -> Option<Vec<u8>>;
    fn withdraw(&self, board: &str, subject: &str, author: usize);
    /// Does not wait, and may lack what was posted since the last `receive`. The reader may be sent every post on the
    /// subject, until it calls `unfollow`.
    fn read(&self, board: &str, subject: &str, author: usize) -> Option<Vec<u8>>;
    fn unfollow(&self, board: &str, subject: &str);
    /// Whether each of the first `authors` has posted.
    fn is_complete(&self, board: &str, subject: &str, authors: usize) -> bool;
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Medium {
    Directory(Directory),
    Tcp(Client),
}

/// Can be sent to a worker, which then uses the same board.
#[derive(Clone, Serialize, Deserialize)]
pub struct Board {
    medium: Medium,
    path: String,
}

fn encode(value: &impl Serialize) -> Outcome<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| Fault::failed(format!("cannot encode a message: {error}")))
}

fn decode<T: DeserializeOwned>(bytes: Vec<u8>) -> Option<T> {
    serde_json::from_slice(&bytes).ok()
}

impl Board {
    pub(super) const TOP: &str = ".";

    pub(super) fn new(medium: Medium) -> Self {
        Self { medium, path: Self::TOP.into() }
    }

    fn transport(&self) -> &dyn Transport {
        match &self.medium {
            Medium::Directory(directory) => directory,
            Medium::Tcp(client) => client,
        }
    }

    /// A board with subjects of its own, which is cleared with this one.
    pub fn within(&self, name: &str) -> Self {
        Self { medium: self.medium.clone(), path: format!("{}/{name}", self.path) }
    }

    /// Must come before the first post.
    pub fn open(&self) -> Outcome {
        self.transport().open(&self.path)
    }

    /// For one process to call, once nobody uses the board.
    pub fn clear(&self) {
        self.transport().clear(&self.path);
    }

    /// Tells everyone who uses the board to stop. Only the first fault is kept, and that one is returned.
    pub fn abort(&self, fault: Fault) -> Fault {
        let first = encode(&fault).ok().and_then(|own| self.transport().post_first(&self.path, FAULT, &own));
        first.and_then(decode).unwrap_or(fault)
    }

    /// Fails once someone has aborted, or the board is out of reach.
    pub(super) fn check(&self) -> Outcome {
        let reachable = self.transport().refresh(&self.path);
        self.fault().map_or(reachable, Err)
    }

    pub(super) fn fault(&self) -> Option<Fault> {
        self.read(FAULT, 0)
    }

    pub(super) fn receive(&self) {
        self.transport().receive();
    }

    pub(super) fn refresh(&self) -> Outcome {
        self.transport().refresh(&self.path)
    }

    pub(super) fn post(&self, subject: &str, author: usize, value: &impl Serialize) -> Outcome {
        self.transport().post(&self.path, subject, author, &encode(value)?)
    }

    pub(super) fn withdraw(&self, subject: &str, author: usize) {
        self.transport().withdraw(&self.path, subject, author);
    }

    pub(super) fn read<T: DeserializeOwned>(&self, subject: &str, author: usize) -> Option<T> {
        decode(self.transport().read(&self.path, subject, author)?)
    }

    pub(super) fn unfollow(&self, subject: &str) {
        self.transport().unfollow(&self.path, subject);
    }

    pub(super) fn is_complete(&self, subject: &str, authors: usize) -> bool {
        self.transport().is_complete(&self.path, subject, authors)
    }
}
