//! Reading text files however an editor or terminal left them, and printing untrusted text safely.

use crate::units;
use itertools::Itertools;
use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// A pattern that is compiled on first use.
macro_rules! pattern {
    ($pattern:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("the pattern is valid"));
        &*PATTERN
    }};
}
pub(crate) use pattern;

/// The text of a file, or of standard input for `-`. The error names the file.
pub fn read(path: &Path, limit_bytes: u64) -> Result<String, String> {
    read_unnamed(path, limit_bytes).map_err(|cause| format!("{}: {cause}", name(path)))
}

/// As [`read`], without the file's name in the error. A byte-order mark selects UTF-16 and is dropped.
pub fn read_unnamed(path: &Path, limit_bytes: u64) -> Result<String, String> {
    read_raising_limit(path, limit_bytes, |_| limit_bytes)
}

/// As [`read_unnamed`], but input past the limit is read on if `limit_for` gives a higher one for the text so far.
pub fn read_raising_limit(
    path: &Path,
    mut limit_bytes: u64,
    limit_for: impl Fn(&str) -> u64,
) -> Result<String, String> {
    let explain = |error: io::Error| error.to_string();
    let mut source: Box<dyn Read> =
        if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path).map_err(explain)?) };
    let mut bytes = Vec::with_capacity(path.metadata().map_or(0, |file| file.len().min(limit_bytes) as usize + 1));
    loop {
        source.by_ref().take(limit_bytes + 1 - bytes.len() as u64).read_to_end(&mut bytes).map_err(explain)?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        if bytes.len() as u64 <= limit_bytes {
            return Ok(text.into_owned());
        }
        match limit_for(&text) {
            higher if higher > limit_bytes => limit_bytes = higher,
            _ => return Err(format!("larger than the limit of {}", units::size(limit_bytes))),
        }
    }
}

/// What to call the file in a message.
pub fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// The text without colour codes, with plain spaces, and with no line ending in a bare carriage return.
pub fn plain(text: &str) -> Cow<'_, str> {
    if !pattern!(r"[\x1b\r\u{a0}]|\[[04]m").is_match(text) {
        return text.into();
    }
    // A browser drops the escape character of nvidia-smi's underlined header, or shows a stand-in for it.
    let codes = pattern!(r"\x1b\[[0-9;?]*[A-Za-z]|(\^\[|[\u{fffd}\u{241b}])?\[[04]m");
    let text = codes.replace_all(text, "");
    pattern!(r"\r+\n|\r").replace_all(&text, "\n").replace('\u{a0}', " ").into()
}

/// One line, with every character that could move the cursor or reorder text spelled out instead.
pub fn printable(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            _ if character.is_whitespace() => line.push(' '),
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                line.extend(character.escape_unicode())
            }
            _ if character.is_control() => line.extend(character.escape_unicode()),
            _ => line.push(character),
        }
    }
    line
}

/// `a, b and 5 more`: the first `most` items, and a count of the rest. A single further item is listed, not counted.
pub fn some_of(items: impl IntoIterator<Item: Display, IntoIter: ExactSizeIterator>, most: usize) -> String {
    let mut items = items.into_iter();
    match items.len().saturating_sub(most) {
        0 | 1 => items.join(", "),
        more => format!("{} and {more} more", items.take(most).format(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_back(bytes: &[u8], limit: u64) -> Result<String, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        read(file.path(), limit)
    }

    #[test]
    fn a_byte_order_mark_picks_the_encoding_and_is_dropped() {
        for bytes in [&b"2 \xc2\xb5s"[..], b"\xef\xbb\xbf2 \xc2\xb5s", b"\xff\xfe2\0 \0\xb5\0s\0"] {
            assert_eq!(read_back(bytes, 100).unwrap(), "2 µs");
        }
    }

    #[test]
    fn input_past_the_limit_is_refused_even_when_endless() {
        assert_eq!(read_back(b"1234", 4).unwrap(), "1234");
        assert!(read_back(b"12345", 4).unwrap_err().ends_with("larger than the limit of 4 B"));
        assert_eq!(read(Path::new("/dev/zero"), 1024).unwrap_err(), "/dev/zero: larger than the limit of 1 KiB");
    }

    #[test]
    fn a_limit_is_raised_only_for_text_that_earns_it() {
        let read = |text: &str| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, text).unwrap();
            read_raising_limit(file.path(), 4, |start| if start.starts_with('+') { 8 } else { 4 })
        };
        assert_eq!(read("+2345678").unwrap(), "+2345678");
        assert_eq!(read("+23456789").unwrap_err(), "larger than the limit of 8 B");
        assert_eq!(read("12345").unwrap_err(), "larger than the limit of 4 B");
    }
}
