//! Samples of time and their statistics.

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::bufread::ZlibDecoder;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2DeflateSerializer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::io::Read;

/// Histograms count picoseconds, because a signal or a cache-to-cache hop takes only a few nanoseconds.
const PS_PER_NS: f64 = 1000.0;
const SIGNIFICANT_DIGITS: u8 = 3;

/// Nanoseconds for one operation. An imported result holds only what its tool printed.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timing {
    pub samples: Option<u64>,
    /// How many operations each sample is the mean of.
    pub batch: Option<u64>,
    pub min: Option<f64>,
    pub p50: Option<f64>,
    pub p90: Option<f64>,
    pub p99: Option<f64>,
    pub p999: Option<f64>,
    pub max: Option<f64>,
    pub mean: Option<f64>,
}

impl Timing {
    pub fn only_mean(ns: f64) -> Self {
        Self { mean: Some(ns), ..Self::default() }
    }

    /// The median, or the mean where that is all there is.
    pub fn typical(&self) -> Option<f64> {
        self.p50.or(self.mean)
    }
}

/// Every sample of a measurement, to three significant digits.
#[derive(Clone, Debug, PartialEq)]
pub struct Samples(Histogram<u64>);

impl Default for Samples {
    fn default() -> Self {
        Self(Histogram::new(SIGNIFICANT_DIGITS).expect("three digits are in range"))
    }
}

impl Samples {
    pub fn record(&mut self, ns: f64) {
        let ps = (ns * PS_PER_NS).round() as u64;
        self.0.record(ps.min(u64::MAX >> 2)).expect("the histogram grows to fit");
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.add(&other.0).expect("the histogram grows to fit");
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// The time that `quantile` (0 to 1) of the samples do not exceed.
    pub fn quantile_ns(&self, quantile: f64) -> f64 {
        self.quantile_among(self.buckets(), quantile).unwrap_or(0.0)
    }

    fn quantile_among(&self, mut buckets: impl Iterator<Item = (f64, u64)>, quantile: f64) -> Option<f64> {
        let wanted = (quantile.min(1.0) * self.count() as f64).ceil() as u64;
        let mut seen = 0u64;
        buckets.find_map(|(ns, count)| {
            seen = seen.saturating_add(count);
            (seen >= wanted).then_some(ns)
        })
    }

    /// Each occupied bucket's time in nanoseconds, rising, with its count.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        // The library's own walks begin at zero, some twenty thousand empty buckets earlier.
        let next = |&ps: &u64| Some(self.0.next_non_equivalent(ps)).filter(|&next| next > ps && next <= self.0.max());
        std::iter::successors(Some(self.0.min()), next).filter_map(|ps| match self.0.count_at(ps) {
            0 => None,
            count => Some((self.middle_ns(ps), count)),
        })
    }

    pub fn histogram_ps(&self) -> &Histogram<u64> {
        &self.0
    }

    pub fn timing(&self, batch: u64) -> Timing {
        let buckets: Vec<_> = self.buckets().collect();
        let at = |quantile| self.quantile_among(buckets.iter().copied(), quantile);
        let total_ps: f64 = buckets.iter().map(|&(ns, count)| (ns * PS_PER_NS).round() * count as f64).sum();
        Timing {
            samples: Some(self.count()),
            batch: Some(batch),
            min: at(0.0),
            p50: at(0.5),
            p90: at(0.9),
            p99: at(0.99),
            p999: at(0.999),
            max: at(1.0),
            mean: (self.count() > 0).then(|| (total_ps / self.count() as f64).round() / PS_PER_NS),
        }
    }

    pub fn encode(&self) -> String {
        let mut bytes = Vec::new();
        V2DeflateSerializer::new().serialize(&self.0, &mut bytes).expect("writing to memory cannot fail");
        BASE64_STANDARD.encode(bytes)
    }

    pub fn decode(text: &str) -> Result<Self, String> {
        let bytes = inflate(&BASE64_STANDARD.decode(text).map_err(|error| error.to_string())?)?;
        let mut histogram: Histogram<u64> =
            Deserializer::new().deserialize(&mut bytes.as_slice()).map_err(|error| error.to_string())?;
        histogram.auto(true);
        Ok(Self(histogram))
    }

    fn middle_ns(&self, ps: u64) -> f64 {
        self.0.median_equivalent(ps) as f64 / PS_PER_NS
    }
}

/// The library would stop short of the checksum, and allocate whatever a damaged header asks for.
fn inflate(encoded: &[u8]) -> Result<Vec<u8>, String> {
    const HEADER_BYTES: usize = 40;
    const MOST_BYTES: u64 = 1 << 20;
    let deflated = encoded.strip_prefix(&[0x1c, 0x84, 0x93, 0x14]).and_then(|rest| rest.get(4..));
    let mut bytes = Vec::with_capacity(4096);
    let inflater = ZlibDecoder::new(deflated.ok_or("it is not a deflated HdrHistogram")?);
    inflater.take(MOST_BYTES).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    let field = |at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
    let length = field(4);
    let digits = field(12);
    let lowest = field(16).zip(field(20));
    if length != bytes.len().checked_sub(HEADER_BYTES)
        || digits != Some(SIGNIFICANT_DIGITS.into())
        || lowest != Some((0, 1))
    {
        return Err("its header is not one that p2pbench writes".into());
    }
    Ok(bytes)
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
    fn the_statistics_are_those_of_the_histogram_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [1, 2, 10, 1001] {
            let samples: Samples = (0..count).map(|_| 1e5f64.powf(random.f64()) - 1.0).collect();
            for quantile in [0.0, 0.5, 0.9, 0.99, 0.999, 1.0] {
                assert_eq!(samples.quantile_ns(quantile), samples.middle_ns(samples.0.value_at_quantile(quantile)));
            }
            assert!((samples.timing(1).mean.unwrap() * PS_PER_NS - samples.0.mean()).abs() <= 0.501);
            assert_eq!(samples.buckets().count(), samples.0.iter_recorded().count());
        }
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
