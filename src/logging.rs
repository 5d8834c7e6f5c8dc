//! `-v`, `-vv` and `--quiet`. Every process of a run logs to the same stderr.

use clap::{ArgAction, Args};
use log::LevelFilter;
use std::io::Write;
use std::time::SystemTime;

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Output")]
pub struct Verbosity {
    /// Log each decision and each worker's steps to stderr; -vv adds every call to CUDA, HIP, NCCL or RCCL
    #[arg(long, short, action = ArgAction::Count, global = true)]
    verbose: u8,

    /// Print only the result and errors: no progress and no notices
    #[arg(long, global = true, conflicts_with = "verbose")]
    quiet: bool,
}

impl Verbosity {
    /// `info!` is for notices that users see by default, `debug!` for `-v`, and `trace!` for `-vv`.
    pub fn start_logging(self) {
        let level = match self.verbose {
            0 if self.quiet => LevelFilter::Error,
            0 => LevelFilter::Info,
            1 => LevelFilter::Debug,
            _ => LevelFilter::Trace,
        };
        let mut logger = env_logger::Builder::new();
        logger.filter_module(env!("CARGO_CRATE_NAME"), level);
        logger.format(move |out, record| {
            if level > LevelFilter::Info {
                let now = humantime::format_rfc3339_micros(SystemTime::now());
                let thread = std::thread::current();
                write!(out, "{now} [{} {}] ", std::process::id(), thread.name().unwrap_or("thread"))?;
            }
            writeln!(out, "{}", crate::text::printable(&record.args().to_string()))
        });
        logger.init();
    }
}

/// Whether to draw a progress bar, which a log would tear.
pub fn shows_progress() -> bool {
    log::max_level() == LevelFilter::Info
}

/// The flags that make a child process log as much as this one.
pub fn flags_for_child() -> Option<&'static str> {
    match log::max_level() {
        LevelFilter::Debug => Some("-v"),
        LevelFilter::Trace => Some("-vv"),
        _ => None,
    }
}
