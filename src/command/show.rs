//! The `show` command: one result or plan, or several results side by side.

use crate::error::Error;
use crate::judge::headline::side_by_side;
use crate::model::{Document, Verdict};
use crate::plan::Plan;
use crate::run::{Report, ReportOptions};
use crate::{import, render, text};
use clap::Args;
use itertools::Itertools;
use std::path::{Path, PathBuf};

const MOST_COLUMNS: usize = 8;

#[derive(Args)]
pub struct ShowOptions {
    /// A result, or two to eight to set side by side
    ///
    /// A p2pbench result, an MSCCL++ execution plan to validate, or the output of nccl-tests, rccl-tests, nvbandwidth,
    /// p2pBandwidthLatencyTest, nvidia-smi topo, rocm-smi --showtopo or amd-smi topology; - is standard input. At most
    /// 64 MiB, except for the log of a long run.
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Name the columns, in the order of the files
    ///
    /// Give it once for each file, or once with commas between the names. By default a column has its file's name.
    #[arg(long, value_name = "NAME")]
    label: Vec<String>,

    /// Add the links of this topology to one result
    ///
    /// It must be of the same machine.
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,

    #[command(flatten)]
    report: ReportOptions,
}

/// Exits 0 whenever the files could be read, whatever their own verdicts are.
pub fn run(options: &ShowOptions) -> Result<Verdict, Error> {
    let report = Report::open(&options.report, options.topology.iter().chain(&options.files).map(PathBuf::as_path))?;
    match &options.files[..] {
        [_] if !options.label.is_empty() => Err(Error::Usage("--label names the columns of two or more files".into())),
        [file] => show_one(file, options.topology.as_deref(), report),
        _ => show_several(options, report),
    }
    .map(|()| Verdict::Pass)
}

fn show_one(file: &Path, topology: Option<&Path>, mut report: Report) -> Result<(), Error> {
    let unreadable = |cause| Error::Usage(format!("{}: {cause}", text::name(file)));
    let read = match import::read_long_log(file) {
        Some(streamed) => streamed,
        None => {
            let text = text::read(file, import::MAX_FILE_BYTES).map_err(Error::Usage)?;
            if Plan::is_in(&text) {
                if topology.is_some() {
                    return Err(unreadable("it is an execution plan, which takes no --topology".into()));
                }
                let summary = Plan::parse(&text).map_err(unreadable)?.summary();
                return report.finish_with(|format, screen| render::plan(&summary, format, screen));
            }
            import::parse(&text)
        }
    };
    let mut document = read.map_err(|error| Error::Usage(error.in_file(file)))?;
    if let Some(path) = topology {
        let misfit = |cause| format!("{} does not fit {}: {cause}", text::name(path), text::name(file));
        let joined = import::read(path)
            .map_err(|error| error.in_file(path))
            .and_then(|topology| import::join(document, &topology).map_err(misfit));
        document = joined.map_err(Error::Usage)?;
    }
    report.finish(&document)
}

fn show_several(options: &ShowOptions, mut report: Report) -> Result<(), Error> {
    let files = &options.files;
    if files.len() > MOST_COLUMNS {
        let count = files.len();
        return Err(Error::Usage(format!(
            "show takes up to {MOST_COLUMNS} files, not {count}; `compare` takes a fleet"
        )));
    }
    if options.topology.is_some() {
        let advice = "join each first, as in `p2pbench show nccl.log --topology topo.txt --output joined.json`";
        return Err(Error::Usage(format!("--topology is of one machine; {advice}")));
    }
    let labels = labels(&options.label, files.len()).map_err(Error::Usage)?;
    let read = |file: &PathBuf| import::read(file).map_err(|error| Error::Usage(error.in_file(file)));
    let documents: Vec<Document> = files.iter().map(read).try_collect()?;
    let names = labels.unwrap_or_else(|| names(files, &documents));
    let sides = side_by_side(&names.iter().map(String::as_str).zip(&documents).collect_vec());
    report.finish_with(|format, screen| render::side_by_side(&sides, &documents, format, screen))
}

/// The column names from `--label`. A single `--label` is split at commas; one for each file is taken as it is.
fn labels(given: &[String], files: usize) -> Result<Option<Vec<String>>, String> {
    let labels = match given {
        [] => return Ok(None),
        [list] => list.split(',').map(str::trim).collect_vec(),
        each => each.iter().map(|label| label.trim()).collect(),
    };
    if labels.len() != files {
        Err(format!("--label: {files} files need {files} names, not {}", labels.len()))
    } else if labels.contains(&"") {
        Err("--label: a name is empty".into())
    } else if let Some(twice) = labels.iter().duplicates().next() {
        Err(format!("--label: {twice:?} names two columns"))
    } else {
        Ok(Some(labels.into_iter().map(String::from).collect()))
    }
}

/// Default column names. Uses the first of these that differs for every file: file name, folder, host name, path.
fn names(files: &[PathBuf], documents: &[Document]) -> Vec<String> {
    let by_path = |name: fn(&Path) -> Option<&std::ffi::OsStr>| {
        let name = |file: &PathBuf| Some(text::name(name(file)?.as_ref()));
        files.iter().map(name).collect::<Option<Vec<_>>>()
    };
    let choices = [
        by_path(Path::file_stem),
        by_path(|file| file.parent()?.file_name()),
        documents.iter().map(|document| document.host.name.clone().filter(|name| !name.is_empty())).collect(),
        by_path(|file| Some(file.as_os_str())),
    ];
    let numbered = || files.iter().zip(1..).map(|(file, number)| format!("{} ({number})", text::name(file))).collect();
    choices.into_iter().flatten().find(|names| names.iter().all_unique()).unwrap_or_else(numbered)
}
