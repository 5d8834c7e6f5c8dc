//! Samples gathered into the bars of a histogram.

use super::page::Distribution;
use crate::units;

const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const SPARKLINE_WIDTH: usize = 10;

/// From the fastest sample to the 99th percentile, since one outlier would squeeze all the rest into one bar.
pub struct Bins {
    pub counts: Vec<u64>,
    /// How many samples are slower than the last bar.
    pub beyond: u64,
    low: f64,
    high: f64,
}

impl Bins {
    pub fn new(distribution: &Distribution, most: usize) -> Self {
        Self::among(distribution, std::slice::from_ref(distribution), most)
    }

    /// With the same bars as every other of `all`.
    pub fn among(distribution: &Distribution, all: &[Distribution], most: usize) -> Self {
        let low = all.iter().map(|one| one.merged.samples.quantile_ns(0.0)).fold(f64::INFINITY, f64::min);
        let high = all.iter().map(|one| one.merged.samples.quantile_ns(0.99)).fold(0.0, f64::max);
        // Bars narrower than the clock's tick, or than the three digits that are kept, would show false gaps.
        let step = all.iter().map(|one| one.merged.resolution_ns).fold((high / 1000.0).max(0.001), f64::max);
        let steps = ((high - low) / step).round() + 1.0;
        let steps_per_bar = (steps / most as f64).ceil();
        let count = (steps / steps_per_bar).ceil();
        let low = low - step / 2.0;
        let counts = vec![0; (count as usize).clamp(1, most)];
        let mut bins = Self { counts, beyond: 0, low, high: low + count * steps_per_bar * step };
        for (ns, count) in distribution.merged.samples.buckets() {
            match bins.position(ns) {
                Some(bar) => bins.counts[bar] += count,
                None => bins.beyond += count,
            }
        }
        bins
    }

    fn position(&self, ns: f64) -> Option<usize> {
        let bar = ((ns - self.low) / (self.high - self.low) * self.counts.len() as f64) as usize;
        (bar < self.counts.len()).then_some(bar)
    }

    /// The time at a distance, in bars, from the left edge.
    pub fn ns_at(&self, bars: f64) -> f64 {
        (self.low + (self.high - self.low) * bars / self.counts.len() as f64).max(0.0)
    }

    fn tallest(&self) -> u64 {
        self.counts.iter().copied().max().unwrap_or(0)
    }

    pub fn percent(&self, count: u64) -> f64 {
        100.0 * count as f64 / (self.counts.iter().sum::<u64>() + self.beyond).max(1) as f64
    }

    /// Lines of block characters, top first. A bar with any sample in it is never blank.
    pub fn lines(&self, height: usize, bar_width: usize) -> Vec<String> {
        let scale = (height * 8) as f64 / self.tallest().max(1) as f64;
        let eighths = |count: u64| ((count as f64 * scale).round() as usize).max(usize::from(count > 0));
        let line = |level: usize| {
            let bars = self.counts.iter().map(|&count| BARS[eighths(count).saturating_sub(level * 8).min(8)]);
            bars.flat_map(|bar| std::iter::repeat_n(bar, bar_width)).collect()
        };
        (0..height).rev().map(line).collect()
    }
}

/// A histogram small enough for a table's cell.
pub fn sparkline(distribution: &Distribution) -> String {
    Bins::new(distribution, SPARKLINE_WIDTH).lines(1, 1).concat()
}

/// Bars over an axis of time, beside the share of the samples in the tallest.
pub fn histogram(distribution: &Distribution, width: usize) -> Vec<String> {
    const HEIGHT: usize = 4;
    const TICK_SPACING: usize = 12;
    let room = width.min(78) - 18;
    let bins = Bins::new(distribution, room);
    let bar_width = (room / bins.counts.len()).min(6);
    let length = bar_width * bins.counts.len();
    let peak = format!("{:.0}% ┤", bins.percent(bins.tallest()));
    let margins = std::iter::once(peak.as_str()).chain(std::iter::repeat("│"));
    let mut lines: Vec<_> =
        margins.zip(bins.lines(HEIGHT, bar_width)).map(|(margin, bars)| format!("{margin:>6}{bars}")).collect();
    let axis: String = (0..length).map(|at| if at % TICK_SPACING == 0 { '┬' } else { '─' }).collect();
    let label = |at: usize| format!("{:TICK_SPACING$}", units::time(bins.ns_at((at / bar_width) as f64 + 0.5)));
    lines.push(format!("     └{axis}"));
    lines.push(format!("      {}", (0..length).step_by(TICK_SPACING).map(label).collect::<String>()));
    if bins.beyond > 0 {
        lines[HEIGHT] += &format!(" +{:.1}% more", bins.percent(bins.beyond).max(0.1));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::MergedSamples;
    use crate::render::page::SeriesColor;

    fn bins(times: impl IntoIterator<Item = f64>, resolution_ns: f64, most: usize) -> Bins {
        let merged = MergedSamples { samples: times.into_iter().collect(), resolution_ns };
        Bins::new(&Distribution { label: String::new(), series_color: SeriesColor::Auto, merged }, most)
    }

    #[test]
    fn a_coarse_clock_leaves_no_false_gaps() {
        let ticks = (0..500).map(|sample| f64::from(1000 + 20 * (sample % 5)));
        assert_eq!(bins(ticks, 20.0, 60).counts, [100; 5]);
    }

    #[test]
    fn an_outlier_is_counted_but_does_not_squeeze_the_bars() {
        let bins = bins([[300.0; 150], [400.0; 150]].concat().into_iter().chain([1e6]), 0.0, 4);
        assert_eq!((bins.lines(1, 1), bins.beyond), (vec!["█  █".into()], 1));
    }
}
