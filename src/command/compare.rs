//! `compare`.

use super::fleet_files;
use crate::error::Error;
use crate::judge::compare::{DEFAULT_TOLERANCE, compare};
use crate::judge::fleet::{self, Catalogue, Expected};
use crate::model::Verdict;
use crate::run::{Report, ReportOptions};
use crate::{import, render, text, units};
use clap::Args;
use std::path::{Path, PathBuf};

const MAX_HOSTFILE_BYTES: u64 = 4 * units::MIB;

#[derive(Args)]
pub struct CompareOptions {
    /// Two files (before, then after), or a folder or more files of a fleet: anything that `show` reads
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The change that still counts as the same [default: 10%]
    #[arg(long, value_name = "PERCENT", value_parser = parse_tolerance)]
    tolerance: Option<f64>,

    /// How many nodes there are, or a file of their names; a node that wrote nothing fails
    #[arg(long, value_name = "N|HOSTFILE")]
    expect: Option<PathBuf>,

    #[command(flatten)]
    report: ReportOptions,
}

/// As a fraction.
fn parse_tolerance(text: &str) -> Result<f64, String> {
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
    let is_fleet = options.expect.is_some() || options.files.iter().any(|path| path.is_dir());
    match &options.files[..] {
        [before, after] if !is_fleet => run_pair(before, after, tolerance, report),
        _ => run_fleet(options, tolerance, report),
    }
}

fn run_pair(before: &Path, after: &Path, tolerance: f64, mut report: Report) -> Result<Verdict, Error> {
    let read = |path| import::read(path).map_err(|error| Error::Usage(error.in_file(path)));
    let old = read(before)?;
    let new = read(after)?;
    let comparison = compare((&text::name(before), &old), (&text::name(after), &new), tolerance);
    report.finish_with(|format, screen| render::comparison(&comparison, format, screen))?;
    Ok(comparison.verdict)
}

fn run_fleet(options: &CompareOptions, tolerance: f64, mut report: Report) -> Result<Verdict, Error> {
    let expected = options.expect.as_deref().map(read_expected).transpose().map_err(Error::Usage)?;
    let files = fleet_files::list(&options.files, options.expect.as_deref()).map_err(Error::Usage)?;
    let catalogue = Catalogue::default();
    let entries = fleet_files::read(&files, &catalogue);
    if let Some(entry) = entries.iter().find(|entry| report.claims.is_output(entry.file.as_ref())) {
        return Err(Error::Usage(format!("--output would replace {}, which is an input", entry.file)));
    }
    if expected.is_none() && (entries.iter().all(|entry| entry.digest.is_err()) || entries.len() < 2) {
        let too_few = format!("compare needs two or more results, and found {}; `show` takes one", entries.len());
        return Err(Error::Usage(entries.into_iter().find_map(|entry| entry.digest.err()).unwrap_or(too_few)));
    }
    let fleet = fleet::judge(&entries, catalogue, expected.as_ref(), tolerance);
    report.finish_with(|format, screen| render::fleet(&fleet, format, screen))?;
    Ok(fleet.verdict)
}

fn read_expected(argument: &Path) -> Result<Expected, String> {
    if let Some(count) = argument.to_str().and_then(|text| text.parse().ok()) {
        return Expected::count(count).map_err(|limit| format!("--expect {count}: {limit}"));
    }
    let hostfile = text::read(argument, MAX_HOSTFILE_BYTES).map_err(|cause| format!("--expect {cause}"))?;
    Expected::from_hostfile(&hostfile).map_err(|cause| format!("--expect {}: {cause}", text::name(argument)))
}
