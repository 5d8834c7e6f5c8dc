//! `show`.

use crate::error::Error;
use crate::model::Verdict;
use crate::plan::Plan;
use crate::run::{Report, ReportOptions};
use crate::{import, render, text};
use clap::Args;
use std::path::PathBuf;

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
    let mut report = Report::open(&options.report, options.topology.as_deref().into_iter().chain([&*options.file]))?;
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
