//! Whether NCCL or RCCL is faster at another `NCCL_P2P_LEVEL` than its default.

use super::{NOTICEABLE, gains};
use crate::model::{Facts, Finding, LevelSpeed, LibrarySpeed, Row, Severity, Vendor};

/// Peer access off, and on however far apart the GPUs are.
pub const LEVELS: [&str; 2] = ["LOC", "SYS"];

/// `by_default` are the library's rows, and each trial has its rows at one level.
pub fn finding(vendor: Vendor, by_default: &[Row], trials: &[(&str, Vec<Row>)]) -> Finding {
    let mut levels = Vec::new();
    let mut best = (NOTICEABLE, None);
    for (level, rows) in trials {
        let ratio = |row: &Row| {
            let twin = by_default.iter().find(|twin| twin.key == row.key)?;
            Some((row.test(), twin.median_ns()? / row.median_ns()?))
        };
        let is_sound = !rows.iter().any(Row::is_failure);
        let ratios: Vec<_> = rows.iter().filter(|_| is_sound).filter_map(ratio).collect();
        let mean = (ratios.iter().map(|ratio| ratio.1.ln()).sum::<f64>() / ratios.len() as f64).exp();
        if mean > best.0 {
            best = (mean, Some(level.to_string()));
        }
        levels.push(LevelSpeed { level: level.to_string(), gains: gains(&ratios) });
    }
    Finding::new(Severity::Note, Facts::LibrarySpeed(LibrarySpeed { vendor, levels, best: best.1 }))
}
