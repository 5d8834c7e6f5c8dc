//! The file of `-J`, in version 3 of nccl-tests' format.

use super::Invocation;
use super::job::PerfJob;
use super::log::{Line, Totals, now};
use crate::collective::perf::Blocking;
use crate::error::Error;
use crate::render::nccl_tests::Half;
use itertools::Itertools;
use serde_json::{Value, json};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

/// The variables that are saved. nccl-tests saves all of them, but they can hold secrets, such as the job's token.
const VARIABLE_PREFIXES: [&str; 6] = ["NCCL_", "RCCL_", "CUDA_", "HIP_", "HSA_", "ROCR_"];

pub struct JsonFile {
    pub path: PathBuf,
    file: File,
    start_time: String,
}

/// The format has its booleans as strings.
fn boolean(is_true: bool) -> String {
    is_true.to_string()
}

fn config(invocation: &Invocation, job: &PerfJob) -> Value {
    let flags = &invocation.flags;
    let method = job.perf().method;
    let mut config = json!({
        "nthreads": flags.nthreads,
        "ngpus": flags.ngpus,
        "minimum_bytes": flags.minbytes.min(job.perf().most_bytes),
        "maximum_bytes": job.perf().most_bytes,
        "warmup_iters": method.warm_up,
        "iterations": method.iterations,
        "aggregated_iterations": method.aggregated,
        "validation": method.checks,
        "graph": method.graph_launches,
        "blocking_collectives": boolean(method.blocking != Blocking::Never),
        "per_iter_timing": boolean(false),
        "per_iter_skip": 0,
        "parallel_init": boolean(flags.parallel_init),
        // The first rank of each task.
        "devices": job.ranks.iter().step_by(flags.gpus_per_task()).collect_vec(),
    });
    match flags.stepfactor {
        factor @ 2.. => config["step_factor"] = json!(factor),
        _ => config["step_bytes"] = json!(flags.stepbytes),
    }
    config
}

fn result(invocation: &Invocation, line: &Line) -> Value {
    let time = if invocation.flags.report_cputime { "cpu_time" } else { "time" };
    let figures = |half: &Half| {
        let wrong = half.wrong.map(|count| count as f64);
        json!({time: half.microseconds, "alg_bw": half.rate, "bus_bw": half.bus_rate, "nwrong": wrong})
    };
    json!({
        "size": line.size,
        "count": line.count,
        "type": line.dtype,
        "redop": line.reduce,
        "root": format!("{:6}", line.root),
        "out_of_place": line.halves.first().map(figures),
        "in_place": line.halves.get(1).map(figures),
        "actual_iterations": invocation.flags.iters,
        "experiment_name": "",
    })
}

impl JsonFile {
    /// No file is ever replaced: `wanted` gets the first free suffix of `.0`, `.1` and so on.
    pub fn create(wanted: &Path) -> io::Result<Self> {
        let numbered = (0_u64..).map(|number| wanted.with_added_extension(number.to_string()));
        let mut tries = [wanted.into()].into_iter().chain(numbered).map(|path| (File::create_new(&path), path));
        let is_taken =
            |file: &io::Result<File>| file.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists);
        if wanted.file_name().is_none() {
            return Err(ErrorKind::IsADirectory.into());
        }
        let (file, path) = tries.find(|(file, _)| !is_taken(file)).expect("some name is free");
        Ok(Self { path, file: file?, start_time: now() })
    }

    /// A run that did not reach its end has no `totals`.
    pub fn write(
        mut self,
        invocation: &Invocation,
        job: &PerfJob,
        lines: &[Line],
        totals: Option<&Totals>,
        failure: Option<String>,
    ) -> Result<(), Error> {
        let variables = std::env::vars_os().map(|(name, value)| format!("{}={}", name.display(), value.display()));
        let is_listed = |variable: &String| VARIABLE_PREFIXES.iter().any(|prefix| variable.starts_with(prefix));
        let mut whole = json!({
            "version": 3,
            "start_time": self.start_time,
            "args": std::env::args_os().map(|word| word.display().to_string()).collect_vec(),
            "env": variables.filter(is_listed).collect_vec(),
            "nccl_version": job.library_version,
            "config": config(invocation, job),
            "results": lines.iter().map(|line| result(invocation, line)).collect_vec(),
            "errors": [failure.unwrap_or_default()],
            "end_time": now(),
        });
        if let Some(totals) = totals {
            let is_fast_enough = totals.is_fast_enough.map_or("unchecked".into(), boolean);
            whole["out_of_bounds"] = json!({"count": totals.wrong, "okay": boolean(totals.wrong == 0)});
            whole["average_bus_bandwidth"] = json!({"bandwidth": totals.bus_rate, "okay": is_fast_enough});
        }
        let written = self.file.write_all(whole.to_string().as_bytes()).and_then(|()| self.file.sync_data());
        written.map_err(|error| Error::Failed(format!("cannot write -J {}: {error}", self.path.display())))
    }
}
