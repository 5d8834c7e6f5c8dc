//! Every sample of a measurement, as a histogram that is saved in HdrHistogram's format.
//!
//! Only occupied buckets are held. The library's own type has a counter for each bucket from zero up, which is 170 KB
//! for times of a millisecond, and a fleet's results hold hundreds of thousands of histograms.

use super::Timing;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::bufread::ZlibDecoder;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Serializer, V2DeflateSerializer};
use itertools::Itertools;
use std::io::Read;

/// Histograms count picoseconds, because a signal or a cache-to-cache hop takes only a few nanoseconds.
const PS_PER_NS: f64 = 1000.0;
const MAX_PS: u64 = u64::MAX >> 2;
const SIGNIFICANT_DIGITS: u8 = 3;
/// To keep three digits, HdrHistogram keeps this many leading bits of a value.
const SIGNIFICANT_BITS: u32 = 11;

/// How many low bits of a value are dropped. Its bucket is two to this power wide.
fn dropped_bits(ps: u64) -> u32 {
    (u64::BITS - ps.leading_zeros()).saturating_sub(SIGNIFICANT_BITS)
}

fn middle_ns(bucket_start_ps: u64) -> f64 {
    (bucket_start_ps + (1 << dropped_bits(bucket_start_ps)) / 2) as f64 / PS_PER_NS
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Samples {
    /// The start of each occupied bucket in picoseconds, in rising order, with its count.
    buckets: Vec<(u64, u64)>,
    count: u64,
}

impl Samples {
    pub fn record(&mut self, ns: f64) {
        let ps = ((ns * PS_PER_NS).round() as u64).min(MAX_PS);
        let start = ps >> dropped_bits(ps) << dropped_bits(ps);
        match self.buckets.binary_search_by_key(&start, |&(start, _)| start) {
            Ok(at) => self.buckets[at].1 += 1,
            Err(at) => self.buckets.insert(at, (start, 1)),
        }
        self.count += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        let both = self.buckets.iter().merge_join_by(&other.buckets, |own, theirs| own.0.cmp(&theirs.0));
        let sum = |own: (u64, u64), theirs: (u64, u64)| (own.0, own.1.saturating_add(theirs.1));
        self.buckets = both.map(|bucket| bucket.map_any(|own| *own, |theirs| *theirs).reduce(sum)).collect();
        self.count = self.count.saturating_add(other.count);
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// The time that `quantile` (0 to 1) of the samples do not exceed; 0 if there are none.
    pub fn quantile_ns(&self, quantile: f64) -> f64 {
        let wanted = (quantile.min(1.0) * self.count as f64).ceil() as u64;
        let mut seen = 0u64;
        let bucket = self.buckets.iter().find(|(_, count)| {
            seen = seen.saturating_add(*count);
            seen >= wanted
        });
        bucket.map_or(0.0, |&(start, _)| middle_ns(start))
    }

    /// Each occupied bucket's time in nanoseconds, in rising order, with its count.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        self.buckets.iter().map(|&(start, count)| (middle_ns(start), count))
    }

    /// Each sample is the mean of `batch` operations.
    pub fn timing(&self, batch: u64) -> Timing {
        let at = |quantile| (self.count > 0).then(|| self.quantile_ns(quantile));
        let total_ps: f64 = self.buckets().map(|(ns, count)| (ns * PS_PER_NS).round() * count as f64).sum();
        Timing {
            samples: Some(self.count),
            batch: Some(batch),
            min: at(0.0),
            p50: at(0.5),
            p90: at(0.9),
            p99: at(0.99),
            p999: at(0.999),
            max: at(1.0),
            mean: (self.count > 0).then(|| (total_ps / self.count as f64).round() / PS_PER_NS),
        }
    }

    /// In the library's type, for its serializers.
    pub fn histogram_ps(&self) -> Histogram<u64> {
        let mut histogram = Histogram::new(SIGNIFICANT_DIGITS).expect("three digits are in range");
        // The largest goes first, so that the histogram grows only once. The format's counts are signed.
        for &(start, count) in self.buckets.iter().rev() {
            histogram.record_n(start, count.min(i64::MAX as u64)).expect("the histogram grows to fit");
        }
        histogram
    }

    pub fn encode(&self) -> String {
        let mut bytes = Vec::new();
        V2DeflateSerializer::new().serialize(&self.histogram_ps(), &mut bytes).expect("writing to memory cannot fail");
        BASE64_STANDARD.encode(bytes)
    }

    /// The library's decoder is not used: it stops short of the checksum, and allocates what a damaged header asks for.
    pub fn decode(text: &str) -> Result<Self, String> {
        let bytes = inflate(&BASE64_STANDARD.decode(text).map_err(|error| error.to_string())?)?;
        let (highest_ps, mut counts) = split_header(&bytes).ok_or("its header is not one that p2pbench writes")?;
        let mut samples = Self { buckets: Vec::with_capacity(counts.len()), count: 0 };
        let mut index = 0u64;
        while !counts.is_empty() {
            // A negative number stands for that many empty buckets.
            let number = take_number(&mut counts).ok_or("its last count is cut short")?;
            if number > 0 {
                let start = bucket_start_ps(index, highest_ps).ok_or("it has more buckets than its header allows")?;
                samples.buckets.push((start, number.unsigned_abs()));
                samples.count = samples.count.saturating_add(number.unsigned_abs());
            }
            index = index.saturating_add(if number < 0 { number.unsigned_abs() } else { 1 });
        }
        Ok(samples)
    }
}

fn inflate(encoded: &[u8]) -> Result<Vec<u8>, String> {
    const DEFLATED_COOKIE: [u8; 4] = [0x1c, 0x84, 0x93, 0x14];
    const MAX_BYTES: u64 = 1 << 20;
    let deflated = encoded.strip_prefix(&DEFLATED_COOKIE).and_then(|rest| rest.get(4..));
    let mut bytes = Vec::with_capacity(4096);
    let inflater = ZlibDecoder::new(deflated.ok_or("it is not a deflated HdrHistogram")?);
    inflater.take(MAX_BYTES).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    Ok(bytes)
}

/// The highest value that the header allows, and the encoded counts. `None` unless the rest is as we write it.
fn split_header(bytes: &[u8]) -> Option<(u64, &[u8])> {
    const COOKIE: u64 = 0x1c84_9313;
    let (header, counts) = bytes.split_first_chunk::<40>()?;
    let word = |at: usize| u64::from_be_bytes(header.as_chunks().0[at]);
    let [cookie_and_length, offset_and_digits, lowest, highest, unit_ratio] = [0, 1, 2, 3, 4].map(word);
    let is_ours = cookie_and_length == COOKIE << 32 | counts.len() as u64
        && offset_and_digits == u64::from(SIGNIFICANT_DIGITS)
        && lowest == 1
        && highest >= 2
        && unit_ratio == 1f64.to_bits();
    is_ours.then_some((highest.min(MAX_PS), counts))
}

/// Reads a ZigZag LEB128 number of up to nine bytes, of which the ninth carries all eight bits.
fn take_number(bytes: &mut &[u8]) -> Option<i64> {
    let mut zigzag = 0;
    for position in 0..9 {
        let byte = u64::from(*bytes.split_off_first()?);
        zigzag |= (if position < 8 { byte & 0x7f } else { byte }) << (7 * position);
        if byte < 0x80 {
            break;
        }
    }
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// The first 2,048 buckets are one picosecond wide, and the width doubles after each further 1,024.
fn bucket_start_ps(index: u64, highest_ps: u64) -> Option<u64> {
    let per_doubling = 1 << (SIGNIFICANT_BITS - 1);
    let doublings = (index / per_doubling).saturating_sub(1);
    (doublings <= dropped_bits(highest_ps).into()).then(|| (index - doublings * per_doubling) << doublings)
}

impl FromIterator<f64> for Samples {
    fn from_iter<I: IntoIterator<Item = f64>>(times_ns: I) -> Self {
        let mut samples = Self::default();
        times_ns.into_iter().for_each(|ns| samples.record(ns));
        samples
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_statistics_and_the_encoding_are_those_of_the_histogram_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for (count, longest_ns) in [(1, 1e5f64), (2, 1e5), (10, 1e5), (1001, 1e5), (1001, 5.0), (1001, 1e9)] {
            let times_ns = (0..count).map(|_| longest_ns.powf(random.f64()) - 1.0).collect_vec();
            let samples: Samples = times_ns.iter().copied().collect();
            let mut library = Histogram::<u64>::new(SIGNIFICANT_DIGITS).unwrap();
            times_ns.iter().for_each(|ns| library.record((ns * PS_PER_NS).round() as u64).unwrap());
            for quantile in [0.0, 0.5, 0.9, 0.99, 0.999, 1.0] {
                let expected_ps = library.median_equivalent(library.value_at_quantile(quantile));
                assert_eq!(samples.quantile_ns(quantile), expected_ps as f64 / PS_PER_NS);
            }
            assert!((samples.timing(1).mean.unwrap() * PS_PER_NS - library.mean()).abs() <= 0.501);
            assert_eq!(samples.buckets().count(), library.iter_recorded().count());
            assert_eq!(samples.histogram_ps(), library);
            assert_eq!(Samples::decode(&samples.encode()), Ok(samples));
        }
    }

    #[test]
    fn merging_gives_the_samples_of_both() {
        let mut merged: Samples = [1.0, 700.0, 700.0, 9e6].into_iter().collect();
        merged.merge(&[0.0, 700.0, 800.0].into_iter().collect());
        assert_eq!(merged, [0.0, 1.0, 700.0, 700.0, 700.0, 800.0, 9e6].into_iter().collect());
    }

    #[test]
    fn the_longest_time_and_the_largest_count_survive_encoding() {
        let mut samples: Samples = [0.0, f64::MAX].into_iter().collect();
        (0..61).for_each(|_| samples.merge(&samples.clone()));
        assert_eq!(Samples::decode(&samples.encode()), Ok(samples));
    }

    #[test]
    fn percentiles_are_right_to_three_digits_and_survive_encoding() {
        let samples: Samples = (1..=1000).map(f64::from).collect();
        let timing = Samples::decode(&samples.encode()).unwrap().timing(1);
        let figures = [timing.min, timing.p50, timing.p90, timing.p99, timing.p999, timing.max, timing.mean];
        for (figure, expected) in figures.into_iter().zip([1.0, 500.0, 900.0, 990.0, 999.0, 1000.0, 500.5]) {
            assert!((figure.unwrap() / expected - 1.0).abs() < 0.001, "{figure:?} for {expected}");
        }
        assert_eq!(timing.samples, Some(1000));
    }

    #[test]
    fn no_samples_give_no_figures() {
        assert_eq!(Samples::default().timing(1).typical(), None);
    }
}
