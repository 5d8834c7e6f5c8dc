//! Every histogram as a tagged line of an HdrHistogram interval log.

use super::text::{joined, or_blank, printable};
use crate::model::{Document, Row};
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};
use itertools::Itertools;
use std::time::Duration;

/// What HdrHistogram's tools divide by unless told otherwise.
const PS_PER_US: f64 = 1e6;

pub fn log(document: &Document) -> String {
    let mut builder = IntervalLogWriterBuilder::new();
    builder.add_comment("[Histogram log format version 1.3]").with_max_value_divisor(PS_PER_US);
    builder.add_comment("[Values are picoseconds, so the tools' default ratio of 1000000 gives microseconds]");
    builder.add_comment(&format!("[{}: {}]", document.verdict, printable(&document.summary.to_string())));
    if let Some(started) = document.started() {
        builder.with_start_time(started).with_base_time(started);
    }
    let mut bytes = Vec::new();
    let mut serializer = V2DeflateSerializer::new();
    let mut writer = builder.begin_log_with(&mut bytes, &mut serializer).expect("writing to memory cannot fail");
    for row in &document.results {
        if let Some(samples) = row.samples() {
            writer
                .write_histogram(&samples.histogram_ps(), Duration::ZERO, Duration::ZERO, Tag::new(&tag(row)))
                .expect("a histogram that was read can be written");
        }
    }
    String::from_utf8(bytes).expect("the log is text")
}

/// `latency/cuda:0/cuda:1/peer/8B/order=relaxed`, with nothing that a shell or the format would trip on.
fn tag(row: &Row) -> String {
    let size = or_blank(row.key.size_bytes.map(|size| format!("{size}B")));
    let case = [row.test().to_string(), row.key.parties.iter().join("/"), or_blank(row.key.route), size];
    let settings = row.key.settings().into_iter().map(|setting| format!("{}={setting}", setting.axis()));
    joined(case.into_iter().chain(settings), "/")
        .replace(|character: char| !character.is_ascii_alphanumeric() && !"/:=@.-".contains(character), "_")
}
