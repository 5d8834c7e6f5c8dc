//! A key-value store that ranks share, in front of either transport.
//!
//! A key holds one value for each writer, which is a rank. A value is whole or absent, and readers may see it a little
//! after it was set.

use super::directory::Directory;
use super::tcp::Client;
use crate::error::{Fault, Outcome};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The key of the fault that stops everyone who uses a store.
const FAULT: &str = "fault";

/// `prefix` names a store, as in `./round-2/case-1`.
pub(super) trait Transport {
    fn open(&self, prefix: &str) -> Outcome;
    /// Removes every key under the prefix.
    fn clear(&self, prefix: &str);
    /// Takes in what has arrived. It is cheap enough for every turn of a wait.
    fn receive(&self);
    /// Like `receive`, and also drops what is cached under the prefix. Fails if nothing more can arrive.
    fn refresh(&self, prefix: &str) -> Outcome;
    /// Replaces the writer's earlier value.
    fn set(&self, prefix: &str, key: &str, writer: usize, value: &[u8]) -> Outcome;
    /// Sets writer 0's value unless there is one. Gives the value that the key then has.
    fn set_if_absent(&self, prefix: &str, key: &str, value: &[u8]) -> Option<Vec<u8>>;
    fn delete(&self, prefix: &str, key: &str, writer: usize);
    /// Does not wait, and may lack what was set since the last `receive`. Over TCP it subscribes to the key.
    fn get(&self, prefix: &str, key: &str, writer: usize) -> Option<Vec<u8>>;
    fn unsubscribe(&self, prefix: &str, key: &str);
    /// Whether ranks `0..writers` have all set the key.
    fn is_complete(&self, prefix: &str, key: &str, writers: usize) -> bool;
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum AnyTransport {
    Directory(Directory),
    Tcp(Client),
}

/// Can be sent to a worker, which then uses the same store.
#[derive(Clone, Serialize, Deserialize)]
pub struct Store {
    transport: AnyTransport,
    prefix: String,
}

fn encode(value: &impl Serialize) -> Outcome<Vec<u8>> {
    serde_json::to_vec(value).map_err(|error| Fault::failed(format!("cannot encode a message: {error}")))
}

fn decode<T: DeserializeOwned>(bytes: Vec<u8>) -> Option<T> {
    serde_json::from_slice(&bytes).ok()
}

impl Store {
    pub(super) const ROOT: &str = ".";

    pub(super) fn new(transport: AnyTransport) -> Self {
        Self { transport, prefix: Self::ROOT.into() }
    }

    fn transport(&self) -> &dyn Transport {
        match &self.transport {
            AnyTransport::Directory(directory) => directory,
            AnyTransport::Tcp(client) => client,
        }
    }

    /// A store with keys of its own, which is cleared with this one.
    pub fn prefixed(&self, name: &str) -> Self {
        Self { transport: self.transport.clone(), prefix: format!("{}/{name}", self.prefix) }
    }

    /// Must come before the first `set`.
    pub fn open(&self) -> Outcome {
        self.transport().open(&self.prefix)
    }

    /// For one process to call, once nobody uses the store.
    pub fn clear(&self) {
        self.transport().clear(&self.prefix);
    }

    /// Tells everyone who uses the store to stop. Only the first fault is kept, and that one is returned.
    pub fn abort(&self, fault: Fault) -> Fault {
        let first = encode(&fault).ok().and_then(|own| self.transport().set_if_absent(&self.prefix, FAULT, &own));
        first.and_then(decode).unwrap_or(fault)
    }

    /// Fails once someone has aborted, or the store is out of reach.
    pub(super) fn check(&self) -> Outcome {
        let reachable = self.transport().refresh(&self.prefix);
        self.fault().map_or(reachable, Err)
    }

    pub(super) fn fault(&self) -> Option<Fault> {
        self.get(FAULT, 0)
    }

    pub(super) fn receive(&self) {
        self.transport().receive();
    }

    pub(super) fn refresh(&self) -> Outcome {
        self.transport().refresh(&self.prefix)
    }

    pub(super) fn set(&self, key: &str, writer: usize, value: &impl Serialize) -> Outcome {
        self.transport().set(&self.prefix, key, writer, &encode(value)?)
    }

    pub(super) fn delete(&self, key: &str, writer: usize) {
        self.transport().delete(&self.prefix, key, writer);
    }

    pub(super) fn get<T: DeserializeOwned>(&self, key: &str, writer: usize) -> Option<T> {
        decode(self.transport().get(&self.prefix, key, writer)?)
    }

    pub(super) fn unsubscribe(&self, key: &str) {
        self.transport().unsubscribe(&self.prefix, key);
    }

    pub(super) fn is_complete(&self, key: &str, writers: usize) -> bool {
        self.transport().is_complete(&self.prefix, key, writers)
    }
}
