//! The traffic matrix of `alltoallv_perf`: a square of lengths in bytes, with a line for each sender.

use super::variables::amount;
use crate::text::{self, pattern};
use crate::units::{MIB, counted};
use itertools::Itertools;
use std::path::Path;

const MAX_FILE_BYTES: u64 = 64 * MIB;
/// No GPU holds this much, and sums of such lengths do not overflow.
const MAX_LENGTH: f64 = 1e13;

/// The first `ranks` rows and columns, times `scale`.
pub fn read(path: &Path, ranks: usize, scale: Option<f64>) -> Result<Vec<Vec<u64>>, String> {
    let text = text::read(path, MAX_FILE_BYTES)?;
    parse(&text::plain(&text), ranks, scale).map_err(|cause| format!("{}: {cause}", text::name(path)))
}

fn parse(text: &str, ranks: usize, scale: Option<f64>) -> Result<Vec<Vec<u64>>, String> {
    let row = |(line, text): (usize, &str)| {
        let lengths: Result<Vec<_>, _> = text.split_whitespace().map(|word| length(word, scale)).collect();
        lengths.map(|lengths| (line, lengths)).map_err(|cause| format!("line {line}: {cause}"))
    };
    let rows: Vec<_> = (1..).zip(text.lines()).filter(|(_, text)| !text.trim().is_empty()).map(row).try_collect()?;
    if rows.len() < ranks {
        return Err(format!("expected at least {ranks} rows of {ranks} lengths in bytes"));
    }
    // As in nccl-tests. This also catches numbers with spaces between their thousands.
    if let Some((line, lengths)) = rows.iter().find(|(_, lengths)| lengths.len() != rows.len()) {
        let numbers = counted(lengths.len(), "number");
        return Err(format!("line {line} has {numbers}; the matrix must be square, and has {} rows", rows.len()));
    }
    Ok(rows.iter().take(ranks).map(|(_, lengths)| lengths[..ranks].to_vec()).collect())
}

fn length(word: &str, scale: Option<f64>) -> Result<u64, String> {
    // Fractions make sense only with a scale.
    if scale.is_none() && pattern!(r"^[1-9][0-9]{0,2}\.[0-9]{3}$").is_match(word) {
        return Err(format!("{word} may have a point between its thousands; write it in whole bytes, without one"));
    }
    let bytes = amount(word).map(|number| number * scale.unwrap_or(1.0)).filter(|&bytes| bytes < MAX_LENGTH);
    let advice = "write only plain numbers, with spaces between them";
    bytes.map(|bytes| bytes as u64).ok_or_else(|| format!("\"{word:.40}\" is not a length in bytes; {advice}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_larger_matrix_is_cut_to_the_ranks_and_scaled() {
        assert_eq!(parse("0 1.024e3 7\n\n4096.0\t0 7\n7 7 7\n", 2, None), Ok(vec![vec![0, 1024], vec![4096, 0]]));
        assert_eq!(parse("0 1.250\n2 0", 2, Some(1000.0)), Ok(vec![vec![0, 1250], vec![2000, 0]]));
    }

    #[test]
    fn grouped_thousands_and_words_are_refused_with_their_line() {
        for (row, cause) in [
            ("4.096 0", "line 3: 4.096 may have a point"),
            ("4 096 0", "line 3 has 3 numbers"),
            ("4,096 0", "line 3: \"4,096\" is not a length"),
            ("NaN 0", "line 3: \"NaN\" is not a length"),
        ] {
            assert!(parse(&format!("0 16\n\n{row}"), 2, None).unwrap_err().starts_with(cause), "{row}");
        }
    }
}
