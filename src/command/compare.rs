//! The `compare` command: two results as before and after, or each node against its fleet.

use super::fleet_files;
use crate::error::Error;
use crate::import::stream::{self, Contents};
use crate::judge::compare::{DEFAULT_TOLERANCE, compare};
use crate::judge::fleet::{self, CaseNumbers, Expected, NodeFile};
use crate::model::{Document, Verdict};
use crate::run::{Report, ReportOptions};
use crate::{render, text, units};
use clap::Args;
use std::path::{Path, PathBuf};

const MAX_HOSTFILE_BYTES: u64 = 4 * units::MIB;

#[derive(Args)]
pub struct CompareOptions {
    /// Before and after, or the results of a fleet
    ///
    /// Two files are before and after. A folder, more files, or results joined into one stream (as by `kubectl logs`;
    /// up to 1 GiB) are a fleet. It reads all that `show` does; - is standard input.
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The change that is still the same [default: 10%]
    #[arg(long, value_name = "PERCENT", value_parser = parse_tolerance)]
    tolerance: Option<f64>,

    /// The fleet's nodes: 16, node[01-16] or a file
    ///
    /// Their count, a list as Slurm writes it, or a file of names or such lists. A node that wrote nothing fails.
    #[arg(long, value_name = "NODES")]
    expect: Option<PathBuf>,

    #[command(flatten)]
    report: ReportOptions,
}

/// Parses a percentage such as `5%` into a fraction.
pub(super) fn parse_tolerance(text: &str) -> Result<f64, String> {
    let text = text.trim();
    let number = text.trim_end_matches('%').trim_end();
    match number.parse::<f64>() {
        Ok(fraction) if number == text && 0.0 < fraction && fraction < 1.0 => {
            let percent = (fraction * 1e6).round() / 1e4;
            Err(format!("that could be a fraction or a percentage; write {percent}% or {number}%"))
        }
        Ok(percent) if (0.0..100.0).contains(&percent) => Ok(percent / 100.0),
        _ => Err("write a percentage below 100, such as 5%".into()),
    }
}

pub fn run(options: &CompareOptions) -> Result<Verdict, Error> {
    let report = Report::open(&options.report, options.files.iter().chain(&options.expect).map(PathBuf::as_path))?;
    let tolerance = options.tolerance.unwrap_or(DEFAULT_TOLERANCE);
    let expected = options.expect.as_deref().map(read_expected).transpose().map_err(Error::Usage)?;
    let case_numbers = CaseNumbers::default();
    let entries = match &options.files[..] {
        [first, second] if expected.is_none() && !first.is_dir() && !second.is_dir() => {
            let read = |path| stream::read(path).map_err(|error| Error::Usage(error.in_file(path)));
            match [read(first)?, read(second)?] {
                [Contents::One(before), Contents::One(after)] => {
                    return run_pair((&text::name(first), &before), (&text::name(second), &after), tolerance, report);
                }
                both => {
                    let nodes =
                        |(path, contents): (&PathBuf, _)| fleet_files::digest(path, Ok(contents), &case_numbers);
                    options.files.iter().zip(both).flat_map(nodes).collect()
                }
            }
        }
        paths => {
            let files = fleet_files::list(paths, options.expect.as_deref()).map_err(Error::Usage)?;
            fleet_files::read(&files, &case_numbers)
        }
    };
    run_fleet(entries, case_numbers, expected, tolerance, report)
}

fn run_pair(
    before: (&str, &Document),
    after: (&str, &Document),
    tolerance: f64,
    mut report: Report,
) -> Result<Verdict, Error> {
    let comparison = compare(before, after, tolerance);
    report.finish_with(|format, screen| render::comparison(&comparison, format, screen))?;
    Ok(comparison.verdict)
}

fn run_fleet(
    entries: Vec<NodeFile>,
    case_numbers: CaseNumbers,
    expected: Option<Expected>,
    tolerance: f64,
    mut report: Report,
) -> Result<Verdict, Error> {
    if let Some(entry) = entries.iter().find(|entry| report.claims.is_output(entry.file.as_ref())) {
        return Err(Error::Usage(format!("--output would replace {}, which is an input", entry.file)));
    }
    if expected.is_none() && (entries.iter().all(|entry| entry.digest.is_err()) || entries.len() < 2) {
        let too_few = format!("compare needs two or more results, and found {}; `show` takes one", entries.len());
        return Err(Error::Usage(entries.into_iter().find_map(|entry| entry.digest.err()).unwrap_or(too_few)));
    }
    let fleet = fleet::judge(&entries, case_numbers, expected.as_ref(), tolerance);
    report.finish_with(|format, screen| render::fleet(&fleet, format, screen))?;
    Ok(fleet.verdict)
}

fn read_expected(argument: &Path) -> Result<Expected, String> {
    if let Some(count) = argument.to_str().and_then(|text| text.parse().ok()) {
        return Expected::count(count).map_err(|limit| format!("--expect {count}: {limit}"));
    }
    if let Some(list) = argument.to_str().filter(|text| text.contains(['[', ',']) && !argument.exists()) {
        return Expected::hosts(list).map_err(|cause| format!("--expect: {cause}"));
    }
    // A lone name is taken as a file, so that a mistyped path does not fail the fleet for a missing node.
    let hint = if argument.exists() { "" } else { "; for a single host, put a comma after its name" };
    let hostfile = text::read(argument, MAX_HOSTFILE_BYTES).map_err(|cause| format!("--expect {cause}{hint}"))?;
    Expected::hosts(&hostfile).map_err(|cause| format!("--expect {}: {cause}", text::name(argument)))
}
