//! Undoes what terminals, launchers, forums and mail add to a tool's output.

use super::pattern;
use serde::de::DeserializeOwned;
use std::fmt::Display;
use std::str::FromStr;

const MAX_LINES: usize = 1_000_000;

/// A line that is not blank, with single spaces between its words.
#[derive(Debug)]
pub struct Line {
    pub number: usize,
    pub text: String,
}

impl Line {
    pub fn words(&self) -> Vec<&str> {
        self.text.split(' ').collect()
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
    // Quotation marks of mail and Markdown, a log's time, and the rank as `mpirun --tag-output` and `srun -l` add it.
    let prefix = pattern!(r"^(> ?)*(\d{4}-\d\d-\d\dT[0-9:.+Z-]+ ?)?(\[\d+,\d+\]<std(out|err)>: ?|\d+:( |$))?");
    let mut lines = Vec::new();
    for (index, line) in text.lines().enumerate() {
        if index == MAX_LINES {
            return Err(format!("more than the limit of {MAX_LINES} lines"));
        }
        let spaced = line.split_whitespace().collect::<Vec<_>>().join(" ");
        let text = prefix.replace(&spaced, "");
        let text = text.trim_matches('`');
        if !text.is_empty() {
            lines.push(Line { number: index + 1, text: text.into() });
        }
    }
    Ok(lines)
}

/// A time or a rate: finite, and not negative.
pub fn figure(word: &str) -> Result<f64, String> {
    let number = word.parse().ok().filter(|number| (0.0..1e18).contains(number));
    number.ok_or_else(|| format!("expected a figure, found {}", quote(word)))
}

/// A piece of the input, short enough for a message.
pub fn quote(text: &str) -> String {
    let start: String = text.chars().take(40).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

/// A JSON value with perhaps a prompt above it and a fence below.
#[derive(Clone, Copy)]
pub struct Json<'a> {
    above: &'a str,
    text: &'a str,
}

impl<'a> Json<'a> {
    pub fn find(text: &'a str) -> Option<Self> {
        let start = pattern!(r#"(?m)^[ \t]*(\[\s*)?\{\s*""#).find(text)?.start();
        let (above, text) = text.split_at(start);
        Some(Self { above, text })
    }

    pub fn text(self) -> &'a str {
        self.text
    }

    pub fn first_line(self) -> usize {
        1 + count_line_ends(self.above)
    }

    pub fn has_key(self, key: &str) -> bool {
        self.text.contains(&format!("\"{key}\""))
    }

    pub fn parse<T: DeserializeOwned>(self) -> Result<T, String> {
        let mut values = serde_json::Deserializer::from_str(self.text).into_iter();
        let value = values.next().expect("the text is not blank").map_err(|error| self.explain(&error))?;
        let (read, rest) = self.text.split_at(values.byte_offset());
        match Json::find(rest) {
            Some(next) => {
                let line = 1 + [self.above, read, next.above].map(count_line_ends).iter().sum::<usize>();
                Err(format!("line {line}: a second JSON document starts here; give each a file of its own"))
            }
            None => Ok(value),
        }
    }

    fn explain(self, error: &serde_json::Error) -> String {
        let line = count_line_ends(self.above) + error.line();
        if error.is_eof() {
            return format!("line {line}: the JSON is cut short");
        }
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        format!("line {line}, column {}: {cause:.300}", error.column())
    }
}

fn count_line_ends(text: &str) -> usize {
    text.matches('\n').count()
}
