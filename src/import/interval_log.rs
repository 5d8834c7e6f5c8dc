//! The log of a run with `--duration`: one document a line, summed up as the run itself does.

use super::{MAX_FILE_BYTES, pattern, saved};
use crate::judge::endurance::Tally;
use crate::record::Document;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

pub fn recognises(text: &str) -> bool {
    pattern!(r#"^\s*\{"format":"p2pbench/\d+","interval":"#).is_match(text)
}

/// `None` unless it is a log. Only its lines have a size limit, since one is held at a time.
pub fn stream(path: &Path) -> Option<Result<Document, String>> {
    let is_large = path.metadata().is_ok_and(|file| file.is_file() && file.len() > MAX_FILE_BYTES);
    let mut file = BufReader::new(is_large.then(|| File::open(path).ok())??);
    recognises(&String::from_utf8_lossy(file.fill_buf().ok()?)).then(|| read(file, 1))
}

/// The record of a single interval is a part of a run, and is judged as one.
pub fn of_one(record: Document) -> Result<Document, String> {
    let mut tally = Tally::default();
    tally.add(record)?;
    Ok(tally.document().expect("it has an interval"))
}

fn next_line(source: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    match source.take(MAX_FILE_BYTES).read_until(b'\n', &mut line)? as u64 {
        0 => Ok(None),
        MAX_FILE_BYTES => Err(io::Error::other("a line is longer than the limit for a whole file")),
        _ => Ok(Some(line)),
    }
}

/// A last line that a kill has torn is left out; the run then has no end, and so does not pass.
pub fn read(mut source: impl BufRead, first_line: usize) -> Result<Document, String> {
    let (mut tally, mut torn) = (Tally::default(), None);
    for number in first_line.. {
        let Some(line) = next_line(&mut source).map_err(|error| format!("line {number}: {error}"))? else { break };
        match serde_json::from_slice::<Document>(&line) {
            _ if line.trim_ascii().is_empty() => {}
            Err(error) => drop(torn.get_or_insert(format!("line {number}: it is not a whole record: {error:.300}"))),
            Ok(_) if torn.is_some() => return Err(torn.unwrap_or_default()),
            Ok(record) => {
                let added = saved::checked(record).and_then(|record| tally.add(record));
                added.map_err(|cause| format!("line {number}: {cause}"))?;
            }
        }
    }
    tally.document().ok_or(torn.unwrap_or_default())
}
