//! The log of a run with `--duration`: one document a line, summed up as the run itself does.

use super::{MAX_FILE_BYTES, ReadError, pattern, saved};
use crate::judge::endurance::RunTotals;
use crate::model::{Document, wire};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

pub fn recognises(text: &str) -> bool {
    let first = text.trim_start().lines().next().unwrap_or_default();
    first.starts_with('{') && first.contains("\"p2pbench/") && pattern!(r#""interval"\s*:\s*\{"#).is_match(first)
}

fn open_log(path: &Path) -> Option<BufReader<File>> {
    let mut file = BufReader::new(path.is_file().then(|| File::open(path).ok())??);
    recognises(&String::from_utf8_lossy(file.fill_buf().ok()?)).then_some(file)
}

pub fn is_log(path: &Path) -> bool {
    open_log(path).is_some()
}

/// Reads a log that exceeds the file size limit one line at a time; the limit then applies to each line. `None` for any
/// other file.
pub fn read_long_log(path: &Path) -> Option<Result<Document, ReadError>> {
    let is_large = path.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES);
    let file = is_large.then(|| open_log(path))??;
    Some(read(file, 1).map_err(ReadError::from))
}

/// Treats the record of a single interval as a log with one line, so that it cannot pass as a whole run.
pub fn of_one(record: Document) -> Result<Document, String> {
    let mut totals = RunTotals::default();
    totals.add(record)?;
    Ok(totals.document().expect("it has an interval"))
}

fn next_line(source: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    match source.take(MAX_FILE_BYTES).read_until(b'\n', &mut line)? as u64 {
        0 => Ok(None),
        MAX_FILE_BYTES => Err(io::Error::other("a line is longer than the limit for a whole file")),
        _ => Ok(Some(line)),
    }
}

/// Sums up the records. A last line that is cut short, as after a kill, is skipped; the run is then incomplete and does
/// not pass.
pub fn read(mut source: impl BufRead, first_line: usize) -> Result<Document, String> {
    let mut totals = RunTotals::default();
    for number in first_line.. {
        let located = |cause: String| format!("line {number}: {cause}");
        let Some(line) = next_line(&mut source).map_err(|error| located(error.to_string()))? else { break };
        match serde_json::from_slice::<wire::Document>(&line) {
            Ok(record) => saved::checked(record)
                .map_err(|error| error.to_string())
                .and_then(|record| totals.add(record))
                .map_err(located)?,
            // Skip text that is not JSON, such as a code fence. If it was a damaged record, the interval numbers show
            // the gap.
            Err(_) if !line.trim_ascii().starts_with(b"{") => {}
            Err(error) if error.is_eof() && !line.ends_with(b"\n") => break,
            Err(error) => {
                let cause = error.to_string().replace(" at line 1 column ", " at column ");
                return Err(located(format!("it is not a whole record: {cause:.300}")));
            }
        }
    }
    totals.document().ok_or(format!("line {first_line}: the log is cut short in its first record"))
}
