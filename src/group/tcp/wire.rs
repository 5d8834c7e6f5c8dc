//! What passes over a connection: frames of a JSON header and a body, after the length of each.

use crate::units::{GIB, KIB, MIB};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind, Read};

/// The longest frame that is taken from a peer before it has authenticated.
pub const HANDSHAKE_LIMIT: usize = KIB as usize;
/// The longest frame after that.
pub const FRAME_LIMIT: usize = 64 * MIB as usize;
/// The most that a body may unpack to.
const VALUE_LIMIT: u64 = GIB;
/// Larger values are compressed: a job's description repeats itself for each rank, and is sent to each rank.
const COMPRESSED_FROM: usize = 4 * KIB as usize;
/// The bytes of the two lengths that begin a frame.
const LENGTHS: usize = 8;

/// A key here includes its store's prefix.
///
/// Ranks join by `Set`, `Subscribe` and `Value`. Those keep their spelling on the wire in every version, so that two
/// different versions can report the mismatch.
#[derive(Serialize, Deserialize)]
pub enum Request {
    #[serde(rename = "Post")]
    Set {
        #[serde(rename = "subject")]
        key: String,
        #[serde(rename = "author")]
        writer: usize,
    },
    SetIfAbsent {
        key: String,
    },
    Delete {
        key: String,
        writer: usize,
    },
    /// Asks for the key's values, and for each later one.
    #[serde(rename = "Follow")]
    Subscribe {
        #[serde(rename = "subject")]
        key: String,
    },
    Unsubscribe {
        key: String,
    },
    /// Asks for one notification, once the key has this many writers.
    Count {
        key: String,
        writers: usize,
    },
    Clear {
        prefix: String,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Notification {
    #[serde(rename = "Posted")]
    Value {
        #[serde(rename = "subject")]
        key: String,
        #[serde(rename = "author")]
        writer: usize,
    },
    Complete {
        key: String,
    },
}

pub fn frame(header: &impl Serialize, body: &[u8]) -> Vec<u8> {
    let header = serde_json::to_vec(header).expect("a header is plain data");
    [&(header.len() as u32).to_be_bytes()[..], &(body.len() as u32).to_be_bytes(), &header, body].concat()
}

/// A value as a body, whose first byte says whether the rest is compressed. `None` if it is too large.
pub fn pack(value: &[u8]) -> Option<Vec<u8>> {
    let body = match value.len() {
        ..COMPRESSED_FROM => [&[0], value].concat(),
        bytes if bytes as u64 > VALUE_LIMIT => return None,
        _ => [vec![1], zstd::encode_all(value, 1).ok()?].concat(),
    };
    (body.len() + HANDSHAKE_LIMIT <= FRAME_LIMIT).then_some(body)
}

pub fn unpack(body: &[u8]) -> Option<Vec<u8>> {
    match body.split_first()? {
        (0, value) => Some(value.into()),
        (_, packed) => {
            let mut value = Vec::new();
            zstd::Decoder::with_buffer(packed).ok()?.take(VALUE_LIMIT).read_to_end(&mut value).ok()?;
            Some(value)
        }
    }
}

/// The bytes that have arrived on a socket which does not block.
#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    /// How many of them were taken as frames.
    taken: usize,
}

impl Inbox {
    /// The next frame, if all of it is here. Fails at the end of the stream, and on anything but a frame within
    /// `limit`.
    pub fn next<H: DeserializeOwned>(
        &mut self,
        mut socket: impl Read,
        limit: usize,
    ) -> io::Result<Option<(H, Vec<u8>)>> {
        loop {
            if let Some(frame) = self.take(limit)? {
                return Ok(Some(frame));
            }
            self.bytes.drain(..std::mem::take(&mut self.taken));
            let mut chunk = [0; 16 * KIB as usize];
            match socket.read(&mut chunk) {
                Ok(0) => return Err(io::Error::new(ErrorKind::UnexpectedEof, "the connection was closed")),
                Ok(count) => self.bytes.extend(&chunk[..count]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    // Give back the room of a large frame, since rank 0 has thousands of inboxes.
                    self.bytes.shrink_to(2 * self.bytes.len());
                    return Ok(None);
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn take<H: DeserializeOwned>(&mut self, limit: usize) -> io::Result<Option<(H, Vec<u8>)>> {
        let foreign = || io::Error::new(ErrorKind::InvalidData, "it does not speak p2pbench's protocol");
        let Some((lengths, rest)) = self.bytes[self.taken..].split_first_chunk::<LENGTHS>() else { return Ok(None) };
        let lengths = u64::from_be_bytes(*lengths);
        let header_bytes = (lengths >> 32) as usize;
        let total = header_bytes + lengths as u32 as usize;
        if total > limit {
            return Err(foreign());
        }
        let Some(frame) = rest.get(..total) else { return Ok(None) };
        let (header, body) = frame.split_at(header_bytes);
        let frame = (serde_json::from_slice(header).map_err(|_| foreign())?, body.into());
        self.taken += LENGTHS + total;
        Ok(Some(frame))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_are_whole_wherever_the_stream_is_cut() {
        let value = vec![7; 3 * COMPRESSED_FROM];
        let stream = [frame(&"first", &pack(&value).unwrap()), frame(&"second", &pack(b"small").unwrap())].concat();
        assert!(stream.len() < COMPRESSED_FROM);
        for cut in 1..stream.len() {
            let mut socket = stream[..cut].chain(&stream[cut..]);
            let mut inbox = Inbox::default();
            for (name, value) in [("first", &value[..]), ("second", b"small")] {
                let (header, body): (String, _) = inbox.next(&mut socket, FRAME_LIMIT).unwrap().unwrap();
                assert_eq!((&*header, &*unpack(&body).unwrap()), (name, value));
            }
        }
    }

    #[test]
    fn a_long_frame_is_refused_by_its_length_alone() {
        let start = &frame(&(), &[0; HANDSHAKE_LIMIT])[..LENGTHS];
        assert_eq!(Inbox::default().next::<()>(start, HANDSHAKE_LIMIT).unwrap_err().kind(), ErrorKind::InvalidData);
    }
}
