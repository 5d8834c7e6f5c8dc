//! Sizes and times as people type and read them. Sizes are binary; rates are decimal.

use std::time::Duration;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;
pub const MAX_SIZE: u64 = 1 << 40;
const MAX_SIZE_COUNT: usize = 1024;

pub fn split_number(text: &str) -> (&str, &str) {
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    (&text[..digits], text[digits..].trim_start())
}

/// Parses `4096`, `4k`, `4 KiB` or `1.5M` into bytes.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let not_a_size = || format!("{text:?} is not a size; write it like 4096, 4K or 1.5M");
    let (number, unit) = split_number(text);
    let scale = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "kb" | "ki" | "kib" => KIB,
        "m" | "mb" | "mi" | "mib" => MIB,
        "g" | "gb" | "gi" | "gib" => GIB,
        "t" | "tb" | "ti" | "tib" => GIB * KIB,
        _ => return Err(not_a_size()),
    };
    let bytes = number.parse::<f64>().map_err(|_| not_a_size())? * scale as f64;
    if scale == 1 && bytes.fract() != 0.0 {
        return Err(format!("{text:?} is not a whole number of bytes"));
    }
    if !(1.0..=MAX_SIZE as f64).contains(&bytes) {
        return Err(format!("{text:?} is outside 1 B to {}", size(MAX_SIZE)));
    }
    Ok(bytes.round() as u64)
}

/// A list of sizes and ranges: `8,1K..1M` doubles, and `1K..1Gx4` quadruples. Sorted, without repeats.
pub fn parse_sizes(text: &str) -> Result<Vec<u64>, String> {
    let mut sizes = Vec::new();
    for item in text.split(',') {
        // "1,024" would otherwise mean 1 and 24.
        if item.starts_with('0') && item[1..].starts_with(|c: char| c.is_ascii_digit()) {
            return Err(format!("{item:?} has a leading zero; commas separate sizes, not thousands"));
        }
        match item.split_once("..") {
            None => sizes.push(parse_size(item)?),
            Some((first, rest)) => {
                let (last, factor) = rest.split_once(['x', 'X']).unwrap_or((rest, "2"));
                let factor = factor.trim().parse().map_err(|_| format!("{factor:?} is not a whole factor"))?;
                sizes.extend(size_range(parse_size(first)?, parse_size(last)?, factor)?);
            }
        }
        if sizes.len() > MAX_SIZE_COUNT {
            return Err(format!("more than {MAX_SIZE_COUNT} sizes"));
        }
    }
    sizes.sort_unstable();
    sizes.dedup();
    Ok(sizes)
}

pub fn size_range(first: u64, last: u64, factor: u64) -> Result<Vec<u64>, String> {
    if first > last {
        return Err(format!("the range from {} to {} runs backwards", size(first), size(last)));
    }
    if factor < 2 {
        return Err(format!("a range's factor must be at least 2, not {factor}"));
    }
    Ok(std::iter::successors(Some(first), |size| size.checked_mul(factor)).take_while(|&size| size <= last).collect())
}

/// `20us`, `1.5s` or `8h`. The unit is required.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
    match humantime::parse_duration(text.trim()) {
        Ok(duration) if duration > LONGEST => Err(format!("{text:?} is more than a year")),
        Ok(duration) => Ok(duration),
        Err(_) => Err(format!("{text:?} is not a time; write it with a unit, like 20us, 500ms, 10s or 8h")),
    }
}

/// `1 KiB`, `1.5 MiB` or `1000 B`.
pub fn size(bytes: u64) -> String {
    let units = [(GIB * KIB, "TiB"), (GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")];
    let (scale, unit) = units.into_iter().find(|&(scale, _)| bytes >= scale).unwrap_or((1, "B"));
    format!("{} {unit}", (bytes as f64 / scale as f64 * 100.0).round() / 100.0)
}

/// `297 ns` or `1.52 µs`.
pub fn time(ns: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (scale, unit) = units.into_iter().find(|&(scale, _)| ns >= scale * 0.9995).unwrap_or((1.0, "ns"));
    format!("{} {unit}", three_digits(ns / scale))
}

/// `250ms` or `10s`, as a flag would take it.
pub fn duration(duration: Duration) -> String {
    let shown = if duration.as_millis() > 0 { Duration::from_millis(duration.as_millis() as u64) } else { duration };
    humantime::format_duration(shown).to_string()
}

/// `1 pair` or `56 pairs`.
pub fn counted(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// At least three significant digits, never an exponent.
pub fn three_digits(value: f64) -> String {
    let decimals = if value == 0.0 { 0.0 } else { 2.0 - (value.abs() * 1.0005).log10().floor() };
    format!("{value:.*}", decimals.clamp(0.0, 9.0) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary_and_forgiving() {
        for text in ["4096", "4k", "4K", "4 KiB", " 4kb "] {
            assert_eq!(parse_size(text), Ok(4096), "{text}");
        }
        assert_eq!(parse_size("1.5M"), Ok(3 << 19));
        assert_eq!(parse_sizes("1M, 8,1K..4K,2K"), Ok(vec![8, KIB, 2 * KIB, 4 * KIB, MIB]));
        assert_eq!(parse_sizes("1K..20Kx4"), Ok(vec![KIB, 4 * KIB, 16 * KIB]));
    }

    #[test]
    fn nonsense_sizes_are_refused() {
        for text in ["", "0", "-1", "1.5", "4X", "1e3", "9999T", "1G..1K", "1K..1Mx1", "1K..", "1,024", "1K,,2K"] {
            assert!(parse_sizes(text).is_err(), "{text}");
        }
    }

    #[test]
    fn times_need_a_unit() {
        assert_eq!(parse_duration("20us"), Ok(Duration::from_micros(20)));
        assert_eq!(parse_duration("20µs"), Ok(Duration::from_micros(20)));
        assert_eq!(parse_duration("1.5s"), Ok(Duration::from_millis(1500)));
        assert!(parse_duration("20").is_err());
    }

    #[test]
    fn figures_have_three_digits() {
        assert_eq!([time(297.4), time(1520.0), time(999.7), time(0.5)], ["297 ns", "1.52 µs", "1.00 µs", "0.500 ns"]);
        assert_eq!([size(1000), size(KIB), size(3 << 19)], ["1000 B", "1 KiB", "1.5 MiB"]);
    }
}
