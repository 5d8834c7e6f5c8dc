//! Many nodes' results in one stream, as `cat`, `kubectl logs`, `srun --label` or `pdsh` join them.

use super::{MAX_FILE_BYTES, ReadError, parse, pattern, read_long_log};
use crate::model::Document;
use crate::{text, units};
use itertools::Itertools;
use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

const MAX_STREAM_BYTES: u64 = units::GIB;
/// Prefixes that look like `host: `, but come from the launcher or the shell.
const NOT_NODES: [&str; 7] = ["srun", "slurmstepd", "clush", "error", "Error", "warning", "Warning"];

pub enum Contents {
    One(Box<Document>),
    Joined(Vec<Part>),
}

/// What one node wrote.
pub struct Part {
    /// The pod, task or host before each of its lines.
    pub label: Option<String>,
    /// Where it begins in the stream.
    pub line: usize,
    text: Result<(Arc<String>, Range<usize>), String>,
}

impl Part {
    pub fn read(&self) -> Result<Document, ReadError> {
        let (text, range) = self.text.clone()?;
        parse(&text[range])
    }

    /// The host's name, found by a text search, to name a result that cannot be parsed.
    pub fn host(&self) -> Option<String> {
        let (text, range) = self.text.as_ref().ok()?;
        Some(pattern!(r#""host"\s*:\s*\{\s*"name"\s*:\s*"([\w.-]+)""#).captures(&text[range.clone()])?[1].into())
    }
}

/// As [`super::read`], but the file may hold several results.
pub fn read(path: &Path) -> Result<Contents, ReadError> {
    if let Some(log) = read_long_log(path) {
        return log.map(|document| Contents::One(document.into()));
    }
    let text = text::read_raising_limit(path, MAX_FILE_BYTES, limit_for)?;
    if is_single_result(&text) {
        return parse(&text).map(|document| Contents::One(document.into()));
    }
    let text = Arc::new(if let Cow::Owned(plain) = text::plain(&text) { plain } else { text });
    let parts = split(&text);
    let document = match &parts[..] {
        [] => parse(&text),
        [only] => only.read(),
        _ => return Ok(Contents::Joined(parts)),
    };
    document.map(|document| Contents::One(document.into()))
}

/// Whether the text holds at most one of our results, with no labels. This quick test spares most files the search for
/// parts.
fn is_single_result(text: &str) -> bool {
    let ends = last_fields(text).take(2).count();
    match format_keys(text).take(2).collect_vec()[..] {
        [] => ends == 0,
        [only] => ends < 2 && matches!(line_before(text, only).trim(), "" | "{"),
        _ => false,
    }
}

/// From the start of its line up to `at`.
fn line_before(text: &str, at: usize) -> &str {
    text[..at].rsplit('\n').next().unwrap_or_default()
}

/// The size limit for a file that starts like this. Only a stream of several results may exceed the usual one.
fn limit_for(start: &str) -> u64 {
    if format_keys(start).nth(1).is_some() { MAX_STREAM_BYTES } else { MAX_FILE_BYTES }
}

/// The offset of each result's `format` key.
fn format_keys(text: &str) -> impl Iterator<Item = usize> {
    pattern!(r#""format"\s*:\s*"p2pbench/"#).find_iter(text).map(|found| found.start())
}

/// The offset of each result's `findings` key, which is its last. It reveals a result whose start was cut off.
fn last_fields(text: &str) -> impl Iterator<Item = usize> {
    pattern!(r#""findings": \["#).find_iter(text).map(|found| found.start())
}

/// All the lines with one label, with the label removed.
#[derive(Default)]
struct LabelledLines<'a> {
    label: Option<&'a str>,
    text: String,
    /// Each line's number in the stream.
    numbers: Vec<usize>,
}

/// Splits a line into its label and the rest, and drops any timestamp.
fn unlabelled(line: &str) -> (Option<&str>, &str) {
    let pod = || line.strip_prefix('[')?.split_once("] ").filter(|(pod, _)| pod.starts_with("pod/"));
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    let host = || line.trim_start().split_once(": ").filter(|(name, _)| !name.is_empty() && is_name(name));
    let (label, rest) = pod().or_else(host).map_or((None, line), |(label, rest)| (Some(label), rest));
    let time = rest.starts_with(|first: char| first.is_ascii_digit());
    let time = time.then(|| pattern!(r"^\d{4}-\d\d-\d\dT[0-9:.+Z-]+ ").find(rest)).flatten();
    (label, &rest[time.map_or(0, |time| time.end())..])
}

fn by_label(text: &str, is_labelled: bool) -> Vec<LabelledLines<'_>> {
    let mut places = HashMap::new();
    let mut by_label: Vec<LabelledLines> = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let (label, rest) = match unlabelled(line) {
            (Some(_), _) if !is_labelled => (None, line),
            parts => parts,
        };
        let place = *places.entry(label).or_insert(by_label.len());
        by_label.resize_with(by_label.len().max(place + 1), || LabelledLines { label, ..LabelledLines::default() });
        by_label[place].text.extend([rest, "\n"]);
        by_label[place].numbers.push(number);
    }
    by_label
}

/// Splits a stream into its results. Empty if it holds no part of a p2pbench result.
fn split(text: &Arc<String>) -> Vec<Part> {
    let Some(first) = format_keys(text).next().or_else(|| last_fields(text).next()) else { return Vec::new() };
    let line = line_before(text, first);
    let (label, rest) = unlabelled(line);
    if rest == line {
        return parts(text.clone(), None, |line| line + 1);
    }
    let mut found = Vec::new();
    let mut silent = Vec::new();
    for LabelledLines { label, text, numbers } in by_label(text, label.is_some()) {
        let said = text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
        let cause = format!("it wrote no result; its last line is {:?}", format!("{said:.200}"));
        let own = parts(text.into(), label.map(node), |line| numbers[line]);
        if let Some(label) = label.filter(|label| own.is_empty() && !NOT_NODES.contains(label)) {
            silent.push(Part { label: Some(node(label).into()), line: numbers[0], text: Err(cause) });
        }
        found.extend(own);
    }
    // Report a label that wrote no result, unless another container of the same pod wrote one.
    let mut heard: HashSet<_> = found.iter().map(|part| part.label.clone()).collect();
    found.extend(silent.into_iter().filter(|part| heard.insert(part.label.clone())));
    found
}

/// `bench-x7` of `pod/bench-x7/main`.
fn node(label: &str) -> &str {
    label.split('/').nth(1).unwrap_or(label)
}

/// The results in text that has no labels. `number` gives a line's number in the stream, from its index here.
fn parts(text: Arc<String>, label: Option<&str>, number: impl Fn(usize) -> usize) -> Vec<Part> {
    const START_MISSING: &str = "the start of this result is missing; `kubectl logs` with a selector needs --tail=-1";
    let opening = pattern!(
        r#"\{\s*"format"\s*:\s*"p2pbench/\d+"(?:\s*,\s*"interval"\s*:\s*\{\s*"number"\s*:\s*(\d+))?|(?m:^\{)"#
    );
    // The later intervals of a long run belong with its first.
    let openings = opening.captures_iter(&text).filter(|found| found.get(1).is_none_or(|it| it.as_str() == "1"));
    let starts = openings.map(|found| found.get_match().start());
    let mut parts = Vec::new();
    let mut lines_before = 0;
    let mut counted_to = 0;
    let mut add = |at: usize, content| {
        lines_before += text[counted_to..at].bytes().filter(|&byte| byte == b'\n').count();
        counted_to = at;
        parts.push(Part { label: label.map(String::from), line: number(lines_before), text: content });
    };
    for (start, end) in [0].into_iter().chain(starts).chain([text.len()]).dedup().tuple_windows() {
        let piece = &text[start..end];
        let is_result = format_keys(piece).next().is_some();
        if is_result {
            add(start, Ok((text.clone(), start..end)));
        }
        // Any further end of a result in this piece belongs to one whose start was cut off.
        let ends = pattern!(r"\n(?: {2}\]| {2}\x22findings\x22: \[\])\n\}").find_iter(piece);
        ends.skip(usize::from(is_result || piece.starts_with("{\n")))
            .for_each(|found| add(start + found.end(), Err(START_MISSING.into())));
    }
    parts
}
