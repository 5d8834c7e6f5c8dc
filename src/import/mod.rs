//! Saved results and other tools' output, recognised by content and read into a [`Document`].

mod amd_json;
mod amd_text;
mod gpus;
mod interval_log;
mod join;
mod matrix;
mod nccl;
mod nvbandwidth;
mod nvidia_smi;
mod p2p_sample;
mod paste;
mod saved;
mod verdict;

pub use interval_log::read_long_log;
pub use join::join;
pub use saved::NOT_A_RESULT;

use crate::model::{Document, Source};
use crate::text::pattern;
use crate::{text, units};
use paste::{Json, Line};
use std::path::Path;

pub const MAX_FILE_BYTES: u64 = 64 * units::MIB;

const KNOWN: &str = "a p2pbench result, nor the output of nccl-tests, rccl-tests, nvbandwidth, \
    p2pBandwidthLatencyTest, nvidia-smi topo, rocm-smi --showtopo or amd-smi topology";

/// Gives `None` where the lines hold nothing of its tool's.
type TextReader = fn(&[Line]) -> Result<Option<Document>, String>;

const MEASURING_TOOLS: [TextReader; 3] = [nccl::read, nvbandwidth::read_text, p2p_sample::read];
const TOPOLOGY_TOOLS: [TextReader; 2] = [nvidia_smi::read, amd_text::read];

/// Reads a file, or standard input for `-`. The error names the file.
pub fn read(path: &Path) -> Result<Document, String> {
    let document = match read_long_log(path) {
        Some(streamed) => streamed,
        None => parse(&text::read(path, MAX_FILE_BYTES)?),
    };
    document.map_err(|cause| format!("{}: {cause}", text::name(path)))
}

pub fn parse(text: &str) -> Result<Document, String> {
    let text = text::plain(text);
    let json = Json::find(&text);
    if let Some(json) = json.filter(|json| interval_log::recognises(json.text())) {
        return interval_log::read(json.text().as_bytes(), json.first_line());
    }
    if let Some(json) = json.filter(saved::recognises) {
        let document = saved::read(json)?;
        return if document.interval.is_some() { interval_log::of_one(document) } else { Ok(document) };
    }
    let document = match json {
        Some(json) if json.has_key("nvbandwidth") => nvbandwidth::read_json(json)?,
        Some(json) if amd_json::recognises(json) => amd_json::read(json)?,
        _ => read_lines(&paste::lines(&text)?).or_else(|cause| match json {
            Some(json) if cause.ends_with(KNOWN) => json.parse::<serde::de::IgnoredAny>().and(Err(cause)),
            _ => Err(cause),
        })?,
    };
    Ok(verdict::conclude(document))
}

/// A paste often holds a topology beside a measurement of the same machine.
fn read_lines(lines: &[Line]) -> Result<Document, String> {
    match (read_one(&MEASURING_TOOLS, lines)?, read_one(&TOPOLOGY_TOOLS, lines)?) {
        (Some(measured), Some(topology)) => join(measured, &topology),
        (Some(document), None) | (None, Some(document)) => Ok(document),
        (None, None) => match lines.first() {
            Some(first) => Err(first.error(format!("what starts with {} is not {KNOWN}", paste::quote(&first.text)))),
            None => Err("it is empty".into()),
        },
    }
}

fn read_one(tools: &[TextReader], lines: &[Line]) -> Result<Option<Document>, String> {
    let mut found = tools.iter().filter_map(|read| read(lines).transpose()).collect::<Result<Vec<_>, _>>()?;
    if let [first, second, ..] = &found[..] {
        let first = &first.source.tool;
        let second = &second.source.tool;
        return Err(format!("it holds the output of both {first} and {second}; give each a file of its own"));
    }
    Ok(found.pop())
}

fn document_from(tool: &str) -> Document {
    Document { complete: true, ..Document::new(Source { tool: tool.into(), version: None }) }
}
