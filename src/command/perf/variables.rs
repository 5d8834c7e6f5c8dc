//! The `NCCL_TESTS_*` environment variables.

use super::flags::parse_integer;
use super::matrix;
use crate::collective::perf::Uneven;
use crate::error::Error;
use crate::suite::{Case, Task};
use itertools::Itertools;
use std::path::Path;

/// `None` where it is unset or empty.
fn read<T>(name: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>, Error> {
    let Some(text) = std::env::var(name).ok().filter(|text| !text.trim().is_empty()) else { return Ok(None) };
    parse(text.trim()).map(Some).ok_or_else(|| Error::Usage(format!("{name}={text:?} is not {expected}")))
}

/// A finite number that is not negative.
pub fn amount(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

pub fn first_gpu() -> Result<Option<usize>, Error> {
    let index = read("NCCL_TESTS_DEVICE", "the number of a GPU", |text| text.parse::<i32>().ok())?;
    Ok(index.and_then(|index| index.try_into().ok()))
}

pub fn least_bus_rate() -> Result<Option<f64>, Error> {
    read("NCCL_TESTS_MIN_BW", "a rate in GB/s", amount)
}

/// How a task's rank gives the number of its group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Split {
    And(u64),
    Or(u64),
    Mod(u64),
    Div(u64),
}

impl Split {
    /// With the name of the variable that asks for it.
    pub fn from_environment() -> Result<Option<(&'static str, Self)>, Error> {
        const MASK: &str = "NCCL_TESTS_SPLIT_MASK";
        const RULE: &str = "NCCL_TESTS_SPLIT";
        let hexadecimal = |text: &str| u64::from_str_radix(text.to_ascii_lowercase().trim_start_matches("0x"), 16).ok();
        if let Some(mask) = read(MASK, "a hexadecimal number", hexadecimal)? {
            return Ok(Some((MASK, Self::And(mask))));
        }
        let rule = read(RULE, "AND, OR, MOD or DIV and then a number, such as \"MOD 8\"", Self::parse)?;
        Ok(rule.map(|rule| (RULE, rule)))
    }

    /// Refuses a sweep whose ranks the variables would divide. Only the programs of nccl-tests can do that, and a
    /// figure for all ranks would be mistaken for one of the groups.
    pub fn refuse_for(cases: &[Case]) -> Result<(), Error> {
        let sweeps = cases.iter().filter(|case| matches!(case.task, Task::Sweep(_)));
        let Some(ranks) = sweeps.map(|case| case.slots.len()).max() else { return Ok(()) };
        match Self::from_environment()? {
            Some((name, split)) if !(0..ranks).map(|rank| split.group_of(rank)).all_equal() => {
                Err(Error::Usage(format!(
                    "{name} asks for groups of ranks, and sweep runs all ranks as one\n\
                     try: unset it, or call p2pbench through a link named all_reduce_perf, which honours it"
                )))
            }
            _ => Ok(()),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_uppercase();
        let after = |spellings: [&str; 2]| spellings.iter().find_map(|word| parse_integer(text.strip_prefix(word)?));
        let divisor = |spellings| after(spellings).filter(|&divisor| divisor > 0);
        let by_bits = after(["AND", "&"]).map(Self::And).or(after(["OR", "|"]).map(Self::Or));
        by_bits.or(divisor(["MOD", "%"]).map(Self::Mod)).or(divisor(["DIV", "/"]).map(Self::Div))
    }

    pub fn group_of(self, task: usize) -> u64 {
        let task = task as u64;
        match self {
            Self::And(mask) => task & mask,
            Self::Or(mask) => task | mask,
            Self::Mod(divisor) => task % divisor,
            Self::Div(divisor) => task / divisor,
        }
    }
}

/// The traffic of `alltoallv_perf`, on at most `ranks`.
pub fn uneven(ranks: usize) -> Result<Uneven, Error> {
    let is_off = |text: &str| (text == "0").then_some(());
    read("NCCL_TESTS_ALLTOALLV_PRINT_SUMMARY", "0, and p2pbench has no such summary", is_off)?;
    let Some(path) = std::env::var_os("NCCL_TESTS_ALLTOALLV_MATRIX_FILE").filter(|path| !path.is_empty()) else {
        let spread = read("NCCL_TESTS_ALLTOALLV_SPREAD", "a number from 0 to 1", amount)?;
        return Ok(Uneven::Spread(spread.unwrap_or(1.0).min(1.0)));
    };
    let scale = read("NCCL_TESTS_ALLTOALLV_MATRIX_SCALE", "a factor", amount)?;
    matrix::read(Path::new(&path), ranks, scale).map(Uneven::Matrix).map_err(Error::Usage)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_has_two_spellings_and_numbers_in_any_base() {
        let groups = |text| Split::parse(text).map(|split| [5, 14].map(|task| split.group_of(task)));
        for (texts, expected) in [
            (["AND 0x7", "&0b111"], [5, 6]),
            (["or 3", "| 03"], [7, 15]),
            (["MOD 8", "%010"], [5, 6]),
            (["DIV8", "/ 0x8"], [0, 1]),
        ] {
            assert_eq!(texts.map(groups), [Some(expected); 2]);
        }
        assert_eq!(["MOD 0", "XOR 1", "8", "AND"].map(groups), [None; 4]);
    }
}
