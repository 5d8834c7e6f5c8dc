//! Undoes what terminals, launchers, forums and mail add to a tool's output.

use super::{pattern, tags};
use itertools::Itertools;
use std::fmt::Display;
use std::rc::Rc;
use std::str::FromStr;

const MAX_LINES: usize = 1_000_000;

/// A line that is not blank, with single spaces between its words.
#[derive(Debug)]
pub struct Line {
    pub number: usize,
    pub text: String,
    /// The file ends with this line's last word, so that word may be cut short.
    pub may_be_cut: bool,
    /// The host or rank that printed it, in a file that several printed to. It is the line's prefix without any
    /// timestamp.
    pub origin: Option<Rc<str>>,
}

impl Line {
    pub fn words(&self) -> Vec<&str> {
        self.text.split(' ').collect()
    }

    /// Whether it stands for lines that somebody took out.
    pub fn is_ellipsis(&self) -> bool {
        let mark = pattern!(r"(?i)^(# ?)?([\[(<]? ?(\.{3}|\. \. \.|…|⋮)|[\[(<-]+ ?(snip|truncated|omitted))");
        mark.is_match(&self.text)
    }

    /// Whether this is the file's last line, and a truncated start of `text`.
    pub fn is_cut_from(&self, text: &str) -> bool {
        self.may_be_cut && self.text.len() > 2 && text.starts_with(&self.text)
    }

    pub fn error(&self, cause: impl Display) -> String {
        format!("line {}: {cause}", self.number)
    }

    pub fn integer<T: FromStr>(&self, word: &str) -> Result<T, String> {
        word.parse().map_err(|_| self.error(format!("expected a whole number, found {}", quote(word))))
    }

    pub fn figure(&self, word: &str) -> Result<f64, String> {
        figure(word).map_err(|cause| self.error(cause))
    }
}

pub fn lines(text: &str) -> Result<Vec<Line>, String> {
    let mut lines = Vec::new();
    for (index, line) in text.split_inclusive('\n').enumerate() {
        if index == MAX_LINES {
            return Err(format!("more than the limit of {MAX_LINES} lines"));
        }
        let may_be_cut = !line.ends_with(|last: char| last.is_whitespace() || last == '`');
        let mut text = String::with_capacity(line.len());
        text.extend(line.split_whitespace().flat_map(|word| [word, " "]));
        text.pop();
        lines.push(Line { number: index + 1, text, may_be_cut, origin: None });
    }
    tags::remove(&mut lines);
    for line in lines.iter_mut().filter(|line| line.text.contains('`')) {
        line.text = line.text.trim_matches(['`', ' ']).into();
    }
    lines.retain(|line| !line.text.is_empty());
    Ok(lines)
}

/// Joins the lines again. Each keeps its line number, unless they were sorted by host.
pub fn rejoined(lines: &[Line]) -> String {
    let mut text = String::new();
    let mut number = 1;
    for line in lines {
        text += &"\n".repeat(line.number.saturating_sub(number).max(usize::from(!text.is_empty())));
        text += &line.text;
        number = line.number.max(number);
    }
    text
}

/// The host that printed all of these lines, in a file that several printed to.
pub fn origin(lines: &[Line]) -> Option<String> {
    let origin = lines.iter().filter_map(|line| line.origin.as_deref()).all_equal_value().ok()?;
    let name = origin.replace(|character: char| !character.is_alphanumeric() && !"._".contains(character), "-");
    Some(name).filter(|name| !name.is_empty())
}

/// A time or a rate: finite, and not negative.
pub fn is_figure(number: &f64) -> bool {
    (0.0..1e18).contains(number)
}

pub fn figure(word: &str) -> Result<f64, String> {
    let number = word.parse().ok().filter(is_figure);
    number.ok_or_else(|| format!("expected a figure, found {}", quote(word)))
}

/// A piece of the input, short enough for a message.
pub fn quote(text: &str) -> String {
    let start: String = text.chars().take(40).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}
