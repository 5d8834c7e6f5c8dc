//! What a curve of bandwidth against size comes to.

use crate::units::{self, KIB, three_digits};

/// Above this a message's time is no longer mostly latency.
const SMALL: u64 = 64 * KIB;
/// A change of more than this over the last doubling means that the curve has not levelled off.
const LEVEL: f64 = 0.05;

pub struct Point {
    pub size: u64,
    pub ns: Option<f64>,
    pub gb_per_s: Option<f64>,
}

/// Small-message latency, the plateau and the size at half of it. `points` rise in size.
pub fn summary(points: &[Point], rate_name: &str) -> Vec<String> {
    let smallest = points.iter().find_map(|point| Some((point.size, point.ns?))).filter(|&(size, _)| size <= SMALL);
    let latency =
        smallest.map(|(size, ns)| format!("small-message latency {} at {}", units::time(ns), units::size(size)));
    let rates: Vec<(u64, f64)> = points.iter().filter_map(|point| Some((point.size, point.gb_per_s?))).collect();
    latency.into_iter().chain(shape(&rates, rate_name)).collect()
}

fn shape(rates: &[(u64, f64)], rate_name: &str) -> Option<String> {
    let &(largest, last) = rates.last()?;
    let &(_, before) = rates.iter().rfind(|(size, _)| *size <= largest / 2)?;
    let &(peak_size, peak) = rates.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let at = |rate, size| format!("{} GB/s {rate_name} at {}", three_digits(rate), units::size(size));
    let higher =
        if peak > last * (1.0 + 2.0 * LEVEL) { format!(" (peak {})", at(peak, peak_size)) } else { String::new() };
    if last > before * (1.0 + LEVEL) {
        return Some(format!("still rising: {}{higher}", at(last, largest)));
    }
    if last < before * (1.0 - 2.0 * LEVEL) {
        return Some(format!("no plateau: falls to {}{higher}", at(last, largest)));
    }
    let half = rates.iter().position(|&(_, rate)| rate >= last / 2.0)?;
    let reached = if half == 0 { "already at" } else { "from" };
    let plateau = three_digits(last);
    Some(format!("plateau {plateau} GB/s {rate_name}{higher}, half of it {reached} {}", units::size(rates[half].0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape_of(rates: &[f64]) -> Option<String> {
        shape(&rates.iter().enumerate().map(|(step, &rate)| (KIB << step, rate)).collect::<Vec<_>>(), "busbw")
    }

    #[test]
    fn only_a_level_curve_has_a_plateau() {
        assert_eq!(shape_of(&[10.0, 60.0, 98.0, 100.0]).unwrap(), "plateau 100 GB/s busbw, half of it from 2 KiB");
        assert_eq!(shape_of(&[10.0, 60.0, 100.0]).unwrap(), "still rising: 100 GB/s busbw at 4 KiB");
        assert!(
            shape_of(&[10.0, 100.0, 50.0]).unwrap().starts_with("no plateau: falls to 50.0 GB/s busbw at 4 KiB (peak")
        );
        assert_eq!(shape_of(&[10.0]), None);
    }
}
