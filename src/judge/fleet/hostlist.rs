//! Lists of hosts as Slurm and MPI write them.

use crate::text::pattern;
use itertools::Itertools;

pub const MAX_NODES: usize = 100_000;
/// DNS's own limit.
const LONGEST_NAME: usize = 255;

/// Names or ranges, one or more to a line. `slots=8`, `:8` and comments may follow, as in MPI's hostfiles.
pub fn parse(text: &str) -> Result<Vec<String>, String> {
    let mut hosts = Vec::new();
    for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
        let line = line.split('#').next().unwrap_or_default();
        // Commas and spaces divide words, except between brackets.
        let words = pattern!(r"(?:\[[^\[\]]*\]|[^\s,])+").find_iter(line).map(|word| word.as_str());
        for word in words.filter(|word| !word.contains('=')) {
            let name = word.split_once(':').filter(|(_, slots)| slots.parse::<u32>().is_ok()).map_or(word, |it| it.0);
            let located = |cause| format!("line {}: {:?} {cause}", index + 1, format!("{word:.40}"));
            hosts.extend(expand(name, MAX_NODES - hosts.len()).map_err(located)?);
        }
    }
    if hosts.is_empty() { Err("it names no host".into()) } else { Ok(hosts) }
}

/// `rack[1-2]n[01-04,07]` is ten names. `room` is how many more a list may have.
fn expand(word: &str, room: usize) -> Result<Vec<String>, String> {
    let is_name = pattern!(r"^([\p{Alphabetic}\p{N}._-]|\[[^\[\]]*\])+$").is_match(word);
    if !is_name || word.parse::<u32>().is_ok() {
        return Err("is not a host's name, nor a range such as node[01-16]".into());
    }
    let too_many = || format!("makes more than the limit of {MAX_NODES} nodes");
    let mut names = vec![String::new()];
    for (index, piece) in word.split(['[', ']']).enumerate() {
        let ends = if index % 2 == 0 { vec![piece.into()] } else { numbers(piece, room)? };
        if names.len().saturating_mul(ends.len()) > room {
            return Err(too_many());
        }
        if names[0].len() + ends.iter().map(String::len).max().unwrap_or(0) > LONGEST_NAME {
            return Err("is longer than a host's name can be".into());
        }
        names = names.iter().flat_map(|start| ends.iter().map(move |end| format!("{start}{end}"))).collect();
    }
    Ok(names)
}

/// Each is as wide as the first of its range. It stops after one more than `room`.
fn numbers(ranges: &str, room: usize) -> Result<Vec<String>, String> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let ends = pattern!(r"^\s*([0-9]{1,18})\s*(?:-\s*([0-9]{1,18})\s*)?$").captures(range);
        let ends = ends.ok_or("has a range that is not like 7 or 01-16")?;
        let width = ends[1].len();
        let [first, last] = [&ends[1], ends.get(2).map_or(&ends[1], |last| last.as_str())]
            .map(|digits| digits.parse::<u64>().expect("18 digits fit"));
        if first > last {
            return Err("has a range that runs backwards".into());
        }
        numbers.extend((first..=last).take(room + 1 - numbers.len()).map(|number| format!("{number:0width$}")));
    }
    Ok(numbers)
}

/// The shortest list of these names: `node[03,16-17],login`.
pub fn fold<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let split = |name: &'a str| name.split_at(name.trim_end_matches(|last: char| last.is_ascii_digit()).len());
    let names = names.into_iter().map(split).sorted_by_key(|&(stem, digits)| (stem, digits.len(), digits)).dedup();
    let follows = |one: &str, next: &str| {
        one.parse::<u32>().is_ok_and(|number| format!("{:01$}", u64::from(number) + 1, one.len()) == next)
    };
    let by_stem = names.collect_vec();
    let list = |alike: &[(&str, &str)]| {
        let range = |run: &[(&str, &str)]| [run[0].1, run[run.len() - 1].1].into_iter().dedup().join("-");
        match alike {
            [(stem, digits)] => format!("{stem}{digits}"),
            _ => format!("{}[{}]", alike[0].0, alike.chunk_by(|one, next| follows(one.1, next.1)).map(range).join(",")),
        }
    };
    by_stem.chunk_by(|one, next| one.0 == next.0 && !one.1.is_empty()).map(list).join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_expand_as_slurm_expands_them() {
        for (list, names) in [
            ("node[08-11]", "node08 node09 node10 node11"),
            ("n[9-10,3],login", "n9 n10 n3 login"),
            ("r[1-2]n[01,03].lan:8", "r1n01.lan r1n03.lan r2n01.lan r2n03.lan"),
            ("a[1, 2] slots=8 # b[1-9]", "a1 a2"),
        ] {
            assert_eq!(parse(list).unwrap().join(" "), names);
        }
    }

    #[test]
    fn a_folded_list_expands_to_the_same_names() {
        for (names, list) in [
            ("node17 node03 node16 login", "login,node[03,16-17]"),
            ("n9 n10 n n8 r1n01", "n,n[8-10],r1n01"),
            ("n099 n100 n7", "n[7,099-100]"),
        ] {
            assert_eq!(fold(names.split(' ')), list);
            assert!(parse(list).unwrap().iter().sorted().eq(names.split(' ').sorted()), "{list}");
        }
    }

    #[test]
    fn a_bad_or_endless_range_is_refused_with_its_cause() {
        for (list, cause) in [
            ("n[1-4", "is not a host's name"),
            ("n[4-1]", "runs backwards"),
            ("n[a-d]", "is not like 7 or 01-16"),
            ("n[]", "is not like 7 or 01-16"),
            ("n[1-999999999999]", "limit of 100000"),
            ("a[1-1000]b[1-1000]", "limit of 100000"),
            ("# nothing", "names no host"),
        ] {
            assert!(parse(list).unwrap_err().contains(cause), "{list}");
        }
    }
}
