//! A few words to or from the device, through pinned memory: stamps, programs and the tally of wrong data.

use super::Rank;
use super::wait::STATUS_BYTES;
use crate::backend::Address;
use crate::error::{Fault, Outcome};
use crate::model::{Corruption, Status};
use std::sync::atomic::{AtomicU64, Ordering};

pub const STAGING_BYTES: u64 = 256 << 10;
pub const TALLY_BYTES: u64 = 40;
/// Written to the staging buffer before each copy, so that a lost copy is not mistaken for a clean tally.
const NOT_COPIED: u64 = 0xc3a5_c85c_97cb_3127;

impl Rank<'_> {
    /// Where kernels report wrong words.
    pub fn tally(&self) -> Address {
        self.tally
    }

    pub fn clear_tally(&self) -> Outcome {
        self.set(self.tally, TALLY_BYTES, 0)
    }

    fn staging(&self) -> (Address, &[AtomicU64]) {
        (self.pinned_address + STATUS_BYTES, &self.pinned.words()[STATUS_BYTES as usize / 8..])
    }

    /// Finishes what is queued first. These words have no pattern to be compared with, so each is copied twice.
    pub fn read_words(&self, from: Address, count: usize) -> Outcome<Vec<u64>> {
        let (address, staging) = self.staging();
        let mut words = Vec::with_capacity(count);
        while words.len() < count {
            let length = (staging.len() / 2).min(count - words.len());
            let bytes = 8 * length as u64;
            let both = &staging[..2 * length];
            both.iter().for_each(|word| word.store(NOT_COPIED, Ordering::Relaxed));
            for to in [address, address + bytes] {
                self.stream.copy(to, from + 8 * words.len() as u64, bytes)?;
            }
            self.finish()?;
            let both: Vec<_> = both.iter().map(|word| word.load(Ordering::Relaxed)).collect();
            if both.contains(&NOT_COPIED) {
                return Err(Fault::failed("a copy from the device to the host finished without arriving"));
            }
            if both[..length] != both[length..] {
                return Err(Fault::new(Status::Corrupt, "a copy from the device to the host arrived changed"));
            }
            words.extend(&both[..length]);
        }
        Ok(words)
    }

    /// Reads them back, to verify the copy.
    pub fn write_words(&self, to: Address, words: &[u64]) -> Outcome {
        let (address, staging) = self.staging();
        for (chunk, to) in words.chunks(staging.len()).zip((to..).step_by(STAGING_BYTES as usize)) {
            chunk.iter().zip(staging).for_each(|(&word, staged)| staged.store(word, Ordering::Relaxed));
            self.stream.copy(to, address, 8 * chunk.len() as u64)?;
            self.finish()?;
        }
        if self.read_words(to, words.len())? != words {
            return Err(Fault::new(Status::Corrupt, "a copy from the host to the device arrived changed"));
        }
        Ok(())
    }

    /// Waits for all streams, and gives the wrong data found since the last call, for a test that goes on after it.
    pub fn take_corruption(&self) -> Outcome<Option<Corruption>> {
        let corruption = self.read_tally()?;
        self.clear_tally().map(|()| corruption)
    }

    /// kernels/include/mismatch.h describes the words.
    pub(super) fn read_tally(&self) -> Outcome<Option<Corruption>> {
        let words = self.read_words(self.tally, TALLY_BYTES as usize / 8)?;
        let values = words[1..].iter().rev().fold(0, |values, part| values << 16 | part & 0xffff);
        let count = words[0];
        let offset = !words[1] >> 16;
        Ok((count > 0).then_some(Corruption { offset, expected: values >> 32, actual: values & 0xffff_ffff, count }))
    }
}
