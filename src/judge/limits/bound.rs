//! What a limit criteria of a figure.

use crate::model::{Measurement, Metric, Test};
use crate::units::{self, GIB, MIB};
use clap::Args;
use std::fmt;

#[derive(Args, Clone, Debug)]
pub struct Bounds {
    #[arg(long, value_parser = parse_rate)]
    min_bandwidth: Option<f64>,
    #[arg(long, value_parser = parse_rate)]
    min_algbw: Option<f64>,
    #[arg(long, value_parser = parse_rate)]
    min_busbw: Option<f64>,
    #[arg(long, value_parser = parse_signal_rate)]
    min_signal_rate: Option<f64>,
    #[arg(long, value_parser = parse_time)]
    max_p50: Option<f64>,
    #[arg(long, value_parser = parse_time)]
    max_p99: Option<f64>,
    #[arg(long, value_parser = parse_time)]
    max_p999: Option<f64>,
    #[arg(long, value_parser = parse_lag)]
    max_lag: Option<f64>,
}

/// A positive number with one of `units`, whose case matters: Gb/s is not GB/s.
fn quantity(text: &str, units: &[(&str, f64)], example: &str) -> Result<f64, String> {
    let (number, unit) = units::split_number(text.trim());
    let scale = units.iter().find(|(name, _)| *name == unit).map(|(_, scale)| scale);
    let value = number.parse::<f64>().ok().zip(scale).map(|(number, scale)| number * scale);
    value.filter(|value| value.is_normal()).ok_or_else(|| {
        let names: Vec<_> = units.iter().map(|(name, _)| *name).collect();
        format!("write a number above 0 and a unit ({}), like \"{example}\"", names.join(", "))
    })
}

/// In GB/s.
fn parse_rate(text: &str) -> Result<f64, String> {
    let mib = MIB as f64 / 1e9;
    let gib = GIB as f64 / 1e9;
    quantity(text, &[("MB/s", 1e-3), ("GB/s", 1.0), ("TB/s", 1e3), ("MiB/s", mib), ("GiB/s", gib)], "235 GB/s")
}

fn parse_signal_rate(text: &str) -> Result<f64, String> {
    quantity(text, &[("/s", 1.0), ("k/s", 1e3), ("M/s", 1e6)], "5 M/s")
}

/// In nanoseconds.
fn parse_time(text: &str) -> Result<f64, String> {
    let text = text.replace(['µ', 'μ'], "u");
    quantity(&text, &[("ns", 1.0), ("us", 1e3), ("ms", 1e6), ("s", 1e9)], "1.5 us")
}

/// As a fraction.
fn parse_lag(text: &str) -> Result<f64, String> {
    let fraction = quantity(text, &[("%", 0.01)], "15%")?;
    if fraction < 1.0 { Ok(fraction) } else { Err("it must be below 100%".into()) }
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Figure {
    #[strum(to_string = "min-bandwidth")]
    Bandwidth,
    #[strum(to_string = "min-algbw")]
    Algbw,
    #[strum(to_string = "min-busbw")]
    Busbw,
    #[strum(to_string = "min-signal-rate")]
    SignalRate,
    #[strum(to_string = "max-p50")]
    P50,
    #[strum(to_string = "max-p99")]
    P99,
    #[strum(to_string = "max-p999")]
    P999,
    /// How far a link's speed is below that of its equals.
    #[strum(to_string = "max-lag")]
    Lag,
}

impl Figure {
    pub fn exists_in(self, test: Test) -> bool {
        let is_collective = matches!(test, Test::Collective(_));
        match self {
            Self::Bandwidth => test == Test::Bandwidth,
            Self::Algbw | Self::Busbw => is_collective,
            Self::SignalRate => test == Test::Signal,
            Self::P50 | Self::P99 | Self::P999 => true,
            Self::Lag => !is_collective,
        }
    }

    pub fn of(self, row: &Measurement, lag: Option<f64>) -> Option<f64> {
        match self {
            Self::Bandwidth | Self::Algbw => row.gb_per_s,
            Self::Busbw => row.bus_gb_per_s,
            Self::SignalRate => row.signals_per_s,
            Self::P50 => row.time_ns?.p50,
            Self::P99 => row.time_ns?.p99,
            Self::P999 => row.time_ns?.p999,
            Self::Lag => lag,
        }
    }

    /// Greater is worse.
    pub fn badness(self, figure: f64) -> f64 {
        if matches!(self, Self::P50 | Self::P99 | Self::P999 | Self::Lag) { figure } else { -figure }
    }

    pub fn text(self, figure: f64) -> String {
        match self {
            Self::Bandwidth | Self::Algbw | Self::Busbw => Metric::GbPerS.text(figure),
            Self::SignalRate => Metric::SignalsPerS.text(figure),
            Self::P50 | Self::P99 | Self::P999 => Metric::TimeNs.text(figure),
            Self::Lag => format!("{:.1}%", figure * 100.0),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bound {
    pub figure: Figure,
    pub value: f64,
}

impl Bound {
    pub fn allows(self, figure: f64) -> bool {
        self.figure.badness(figure) <= self.figure.badness(self.value)
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}", self.figure, self.figure.text(self.value))
    }
}

impl Bounds {
    pub fn each(&self) -> impl Iterator<Item = Bound> {
        let all = [
            (Figure::Bandwidth, self.min_bandwidth),
            (Figure::Algbw, self.min_algbw),
            (Figure::Busbw, self.min_busbw),
            (Figure::SignalRate, self.min_signal_rate),
            (Figure::P50, self.max_p50),
            (Figure::P99, self.max_p99),
            (Figure::P999, self.max_p999),
            (Figure::Lag, self.max_lag),
        ];
        all.into_iter().filter_map(|(figure, value)| Some(Bound { figure, value: value? }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_scaled_by_their_unit() {
        assert_eq!(["235 GB/s", "1.5TB/s", "500 MB/s"].map(parse_rate), [Ok(235.0), Ok(1500.0), Ok(0.5)]);
        assert_eq!(parse_rate("1 GiB/s"), Ok(1.073741824));
        assert_eq!(["1.5 us", "1.5µs", "1500ns"].map(parse_time), [Ok(1500.0), Ok(1500.0), Ok(1500.0)]);
        assert_eq!((parse_signal_rate("5 M/s"), parse_lag("25 %")), (Ok(5e6), Ok(0.25)));
    }

    #[test]
    fn a_missing_or_doubtful_unit_is_refused() {
        for text in ["235", "235 Gb/s", "235 gb/s", "235 GB", "1,5 GB/s", "0 GB/s", "-1 GB/s", "GB/s", "inf GB/s"] {
            assert!(parse_rate(text).is_err(), "{text}");
        }
        assert!(parse_lag("0.2").is_err() && parse_lag("100%").is_err() && parse_time("2").is_err());
    }
}
