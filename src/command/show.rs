//! `show`.

use crate::error::Error;
use crate::model::Verdict;
use crate::plan::Plan;
use crate::run::{Report, ReportOptions};
use crate::{import, render, text};
use clap::Args;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct ShowOptions {
    /// A p2pbench result, an MSCCL++ execution plan to validate, or the output of nccl-tests, rccl-tests, nvbandwidth,
    /// p2pBandwidthLatencyTest, nvidia-smi topo, rocm-smi --showtopo or amd-smi topology; - is standard input. At most
    /// 64 MiB, except for the log of a long run
    file: PathBuf,

    /// Label the figures with the links of this topology, which is of the same machine
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,

    #[command(flatten)]
    report: ReportOptions,
}

/// A file that could be read is exit 0, whatever it says.
pub fn run(options: &ShowOptions) -> Result<Verdict, Error> {
    check_inputs(options.topology.iter().chain([&options.file]), &options.report)?;
    let mut report = Report::open(&options.report)?;
    let unreadable = |cause| Error::Usage(format!("{}: {cause}", text::name(&options.file)));
    let read = match import::read_long_log(&options.file) {
        Some(streamed) => streamed,
        None => {
            let text = text::read(&options.file, import::MAX_FILE_BYTES).map_err(Error::Usage)?;
            if Plan::is_in(&text) {
                if options.topology.is_some() {
                    return Err(unreadable("it is an execution plan, which takes no --topology".into()));
                }
                let summary = Plan::parse(&text).map_err(unreadable)?.summary();
                return report
                    .finish_with(|format, screen| render::plan(&summary, format, screen))
                    .map(|()| Verdict::Pass);
            }
            import::parse(&text)
        }
    };
    let mut document = read.map_err(|error| Error::Usage(error.in_file(&options.file)))?;
    if let Some(path) = &options.topology {
        let misfit = |cause| format!("{} does not fit {}: {cause}", text::name(path), text::name(&options.file));
        let joined = import::read(path)
            .map_err(|error| error.in_file(path))
            .and_then(|topology| import::join(document, &topology).map_err(misfit));
        document = joined.map_err(Error::Usage)?;
    }
    report.finish(&document).map(|()| Verdict::Pass)
}

/// Refuses to read standard input twice, or to replace a result with a report on it.
pub fn check_inputs<'a>(inputs: impl IntoIterator<Item = &'a PathBuf>, report: &ReportOptions) -> Result<(), Error> {
    let (piped, files): (Vec<_>, Vec<_>) = inputs.into_iter().partition(|path| text::is_stdin(path));
    if piped.len() > 1 {
        return Err(Error::Usage("standard input can be read only once".into()));
    }
    let outputs: Vec<_> = report.output.iter().filter_map(|path| path.canonicalize().ok()).collect();
    let is_output = |path: &Path| !outputs.is_empty() && path.canonicalize().is_ok_and(|path| outputs.contains(&path));
    match files.into_iter().find(|path| is_output(path)) {
        Some(path) => Err(Error::Usage(format!("--output would replace {}, which is an input", path.display()))),
        None => Ok(()),
    }
}
