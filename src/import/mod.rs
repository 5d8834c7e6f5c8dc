//! Saved results and other tools' output, recognised by content and read into a [`Document`].

mod amd_json;
mod amd_text;
mod gpus;
mod interval_log;
mod join;
mod json;
mod matrix;
mod nccl;
mod nvbandwidth;
mod nvidia_smi;
mod p2p_sample;
mod paste;
mod runs;
mod saved;
pub mod stream;
mod tags;

pub use interval_log::{is_log, read_long_log};
pub use join::join;

use crate::judge::{coverage, verdict};
use crate::model::{Document, Facts, Finding, FindingKind, Gap, Severity, Source};
use crate::text::pattern;
use crate::{text, units};
use json::Json;
use paste::Line;
use std::path::Path;

pub const MAX_FILE_BYTES: u64 = 64 * units::MIB;

const KNOWN: &str = "a p2pbench result, nor the output of nccl-tests, rccl-tests, nvbandwidth, \
    p2pBandwidthLatencyTest, nvidia-smi topo, rocm-smi --showtopo or amd-smi topology";

/// Reads one tool's text output. Gives `None` if the lines hold no output of that tool.
type TextReader = fn(&[Line]) -> Result<Option<Document>, String>;

const MEASURING_TOOLS: [TextReader; 3] = [nccl::read, nvbandwidth::read_text, p2p_sample::read];
const TOPOLOGY_TOOLS: [TextReader; 2] = [nvidia_smi::read, amd_text::read];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ReadError {
    #[error("it is a report that compares results, and not one itself")]
    Report,
    /// It cannot be read, is damaged or is of no known format. Holds the cause.
    #[error("{0}")]
    Invalid(String),
}

impl From<String> for ReadError {
    fn from(cause: String) -> Self {
        Self::Invalid(cause)
    }
}

impl ReadError {
    /// The message, with the file's name before it.
    pub fn in_file(&self, path: &Path) -> String {
        format!("{}: {self}", text::name(path))
    }
}

/// Reads a file, or standard input for `-`.
pub fn read(path: &Path) -> Result<Document, ReadError> {
    read_long_log(path).unwrap_or_else(|| parse(&text::read_unnamed(path, MAX_FILE_BYTES)?))
}

pub fn parse(text: &str) -> Result<Document, ReadError> {
    let text = text::plain(text);
    // Refuse our own text reports: of a fleet, of two results, and of results side by side.
    if pattern!(r"^(\d+ nodes? compared · tolerance |.+ against .+\n\nCompared  |\d results side by side · )")
        .is_match(&text)
    {
        return Err(ReadError::Report);
    }
    let json = Json::find(&text);
    if let Some(json) = json.filter(|json| interval_log::recognises(json.text())) {
        return Ok(interval_log::read(json.text().as_bytes(), json.first_line())?);
    }
    if let Some(json) = json.filter(saved::recognises) {
        let document = saved::read(json)?;
        return Ok(if document.interval.is_some() { interval_log::of_one(document)? } else { document });
    }
    let mut document = match json.and_then(read_json) {
        Some(document) => document?,
        None => read_lines(&paste::lines(&text)?, json)?,
    };
    log::debug!("recognised the output of {}, with {} results", document.source, document.results.len());
    document.coverage = coverage::imported(&document);
    verdict::conclude(&mut document);
    Ok(document)
}

fn read_json(json: Json) -> Option<Result<Document, String>> {
    if json.has_key("nvbandwidth") {
        Some(nvbandwidth::read_json(json))
    } else if nccl::recognises_json(json) {
        Some(nccl::read_json(json))
    } else {
        amd_json::recognises(json).then(|| amd_json::read(json))
    }
}

/// Reads text output. Pasted text often has both a measurement and a topology of the same machine. `json` is any JSON
/// among the lines.
fn read_lines(lines: &[Line], json: Option<Json>) -> Result<Document, String> {
    match (read_one(&MEASURING_TOOLS, lines)?, read_one(&TOPOLOGY_TOOLS, lines).transpose()) {
        (Some(measured), Some(topology)) => Ok(with_topology(measured, topology)),
        (Some(measured), None) => Ok(measured),
        (None, Some(topology)) => topology,
        (None, None) => {
            if let Some(tagged) = Json::find(&paste::rejoined(lines)).and_then(read_json) {
                return tagged;
            }
            // A syntax error says more than that the format is unknown.
            json.map(Json::parse::<serde::de::IgnoredAny>).transpose()?;
            let first = lines.first().ok_or("it is empty")?;
            Err(first.error(format!("what starts with {} is not {KNOWN}", paste::quote(&first.text))))
        }
    }
}

/// Adds the topology to the measurement. If it is damaged or does not fit, it is left out with a note.
fn with_topology(mut measured: Document, topology: Result<Document, String>) -> Document {
    if let Some(topology) = topology.as_ref().ok().filter(|topology| !topology.complete) {
        measured.complete = false;
        measured.findings.extend(topology.findings.iter().filter(|it| it.kind() == FindingKind::Incomplete).cloned());
    }
    topology.and_then(|topology| join(measured.clone(), &topology)).unwrap_or_else(|reason| {
        measured.findings.push(Finding::new(Severity::Note, Facts::TopologyLeftOut { reason }));
        measured
    })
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

/// An error that the document's tool printed.
fn tool_error(document: &Document, error: &str) -> Finding {
    Finding::new(Severity::Fail, Facts::ToolError { tool: document.source.tool.clone(), error: error.into() })
}

/// Marks the document as incomplete, so that it cannot pass. Only the first gap gets a finding.
fn mark_incomplete(document: &mut Document, line: usize, gap: Gap) {
    if std::mem::take(&mut document.complete) {
        document.findings.push(incomplete(document, line, gap));
    }
}

fn incomplete(document: &Document, line: usize, gap: Gap) -> Finding {
    Finding::new(Severity::Unmeasured, Facts::Incomplete { tool: document.source.tool.clone(), line, gap })
}

fn document_from(tool: &str) -> Document {
    Document { complete: true, ..Document::new(Source { tool: tool.into(), version: None }) }
}
