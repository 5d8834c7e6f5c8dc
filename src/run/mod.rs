//! Running a job: its workers, the loop over its cases, long runs, and every file that it writes.

mod atomic_file;
mod claims;
pub mod cluster;
mod interval_log;
mod job;
pub mod joined;
pub mod long_run;
mod outputs;
pub mod pair;
mod report;
mod runner;
mod schedule;
mod task_files;
pub mod workers;

pub use claims::Claims;
pub use job::{Job, Workload};
pub use outputs::Outputs;
pub use report::{Report, ReportOptions, print_only};
pub use runner::{Criteria, Runner};
