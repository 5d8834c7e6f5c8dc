//! Removes the prefixes ("tags") that launchers, log collectors and mail put before each line.
//!
//! There are too many kinds to list, so they are learned from the file. A landmark is text that a known tool prints at
//! the start of a line, and whatever stands before it is a tag.

use super::paste::Line;
use super::pattern;
use itertools::Itertools;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

const MAX_TAG_BYTES: usize = 256;

/// Removes the tags. Where several hosts printed at once, also sorts the lines by host.
pub fn remove(lines: &mut Vec<Line>) {
    let landmarks: Vec<_> = lines.iter().map(|line| landmark(&line.text)).collect();
    let tags = lines.iter().zip(&landmarks).enumerate();
    let tags = tags.filter_map(|(index, (line, &at))| Some((index, line.text[..at?].trim_end())));
    let tags = recurring(tags.filter(|(_, tag)| !tag.is_empty() && !tag.contains('"')).collect(), lines);
    let shapes = Shapes::of(&tags);
    if shapes.longest == 0 {
        return;
    }
    let mut origins = HashMap::new();
    for tag in tags {
        let next = origins.len();
        origins.entry(Rc::<str>::from(without_time(tag))).or_insert(next);
    }
    for (line, landmark) in lines.iter_mut().zip(landmarks).filter(|(_, landmark)| *landmark != Some(0)) {
        let Some(end) = shapes.tag_end(&line.text[..landmark.unwrap_or(line.text.len())]) else { continue };
        if origins.len() > 1 {
            line.origin = origins.get_key_value(&*without_time(&line.text[..end])).map(|(name, _)| name.clone());
        }
        // Open MPI repeats its tag at each flush, even inside a number.
        let inner = pattern!(
            r"(?-u)([A-Z][a-z]{2} ){2}\d+ [\d:]+ \d{4}(\[\d+,\d+\])?<std(out|err)>:|\[[\w@.-]+,\d+\]<std(out|err)>:"
        );
        line.text = inner.replace_all(&line.text[end..], "").trim().replace("  ", " ");
    }
    if origins.len() > 1 {
        // A line without a tag, such as a command, stays with the next tagged line.
        let mut place = origins.len();
        let mut placed = Vec::new();
        for line in lines.drain(..).rev() {
            place = line.origin.as_ref().map_or(place, |origin| origins[origin]);
            placed.push((place, line));
        }
        placed.sort_by_key(|(place, line)| (*place, line.number));
        lines.extend(placed.into_iter().map(|(_, line)| line));
    }
}

/// Keeps the `tags` whose shape occurs on another line too; the rest are ordinary text. Each comes with the index of
/// its line.
fn recurring<'a>(tags: Vec<(usize, &'a str)>, lines: &[Line]) -> Vec<&'a str> {
    let counts = tags.iter().counts_by(|(_, tag)| shape(tag));
    let recurs = |&(index, tag): &(usize, &str)| {
        let mut neighbours = [index.wrapping_sub(1), index + 1].into_iter().filter_map(|at| lines.get(at));
        let own = shape(tag);
        counts[&own] > 1 || neighbours.any(|line| shape(&line.text).starts_with(&own))
    };
    tags.into_iter().filter(recurs).map(|(_, tag)| tag).collect()
}

fn landmark(text: &str) -> Option<usize> {
    let landmark = pattern!(concat!(
        r"(?-u)(# ?)?(nThread \d|Rank \d+ (Group|Pid|on) |size count type |Out of bounds values|Avg bus bandwidth",
        r"|Collective test (starting|concluded)|[nr]ccl-tests version)|\d+ \d+ (u?int|float|half|double|bfloat|f8|fp8)",
        r"|nvbandwidth Version|(Running|SUM) (multinode|host|device|all|one)_|memcpy (CE|SM) ",
        r"|\[P2P \(Peer|Device: \d+, |Device=\d+ CAN|(Uni|Bi)directional P2P=|P2P=\w+ Latency",
        r"|GPU0 (X|GPU1)\b|GPU\d+ ((NV\d+|PIX|PXB|PHB|NODE|SYS) )+X\b",
        r"|=+ [\w ]+ between two GPUs|(ACCESS|HOPS|LINK TYPE) TABLE:",
        r#"|(\[ ?)?(\{ ?)?"(nvbandwidth|gpu|system|version)" ?:"#,
    ));
    Some(landmark.find(text)?.start()).filter(|&at| at <= MAX_TAG_BYTES)
}

/// Removes timestamps from a tag. What is left names the host, container or rank that printed.
fn without_time(tag: &str) -> String {
    let time_or_address = pattern!(concat!(
        r"(?-u)(\d+(?:\.\d+){3})|\d{4}[-/]\d\d[-/]\d\dT?|(?:[A-Z][a-z]{2} ){1,2}\d\d? ",
        r"|\d+:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?|\d+\.\d+|\d{9,}|std(?:out|err)"
    ));
    time_or_address.replace_all(tag, "$1").trim_matches(|character: char| !character.is_alphanumeric()).into()
}

/// The shapes of the known tags. A shape has no spaces and a 0 for each number, since ranks and times change from line
/// to line.
struct Shapes {
    known: HashSet<String>,
    longest: usize,
}

impl Shapes {
    fn of(tags: &[&str]) -> Self {
        let seen: HashSet<String> = tags.iter().map(|tag| shape(tag)).collect();
        let known: HashSet<_> = seen.into_iter().flat_map(|shape| [shape.replace("stdout", "stderr"), shape]).collect();
        Self { longest: known.iter().map(String::len).max().unwrap_or(0), known }
    }

    /// Where the longest tag at the start of `text` ends. None ends inside a word.
    fn tag_end(&self, text: &str) -> Option<usize> {
        let mut shape = String::new();
        let mut found = None;
        for (symbol, end) in symbols(text) {
            shape.push(symbol);
            if shape.len() > self.longest {
                break;
            }
            let is_inside_word = symbol.is_alphanumeric() && text[end..].starts_with(|next| next != ' ' && next != '#');
            if !is_inside_word && self.known.contains(&shape) {
                found = Some(end);
            }
        }
        found
    }
}

fn shape(tag: &str) -> String {
    symbols(tag).map(|(symbol, _)| symbol).collect()
}

/// Each symbol of a shape, and where it ends in the text.
fn symbols(text: &str) -> impl Iterator<Item = (char, usize)> {
    text.char_indices().filter_map(|(at, character)| {
        let end = at + character.len_utf8();
        match character {
            ' ' => None,
            '0'..='9' => (!text[end..].starts_with(|next: char| next.is_ascii_digit())).then_some(('0', end)),
            _ => Some((character, end)),
        }
    })
}
