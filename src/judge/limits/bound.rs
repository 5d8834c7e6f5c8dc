//! The bounds of a limit, and parsing their values.

use crate::model::{Bound, BoundKind};
use crate::units::{self, GIB, MIB};
use clap::Args;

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

impl Bounds {
    pub fn each(&self) -> impl Iterator<Item = Bound> {
        let all = [
            (BoundKind::MinBandwidth, self.min_bandwidth),
            (BoundKind::MinAlgbw, self.min_algbw),
            (BoundKind::MinBusbw, self.min_busbw),
            (BoundKind::MinSignalRate, self.min_signal_rate),
            (BoundKind::MaxP50, self.max_p50),
            (BoundKind::MaxP99, self.max_p99),
            (BoundKind::MaxP999, self.max_p999),
            (BoundKind::MaxLag, self.max_lag),
        ];
        all.into_iter().filter_map(|(kind, value)| Some(Bound { kind, value: value? }))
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
