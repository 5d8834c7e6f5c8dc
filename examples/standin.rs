//! Runs a command on a machine with stand-in GPUs: `cargo run -q --example standin -- --help`.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/standin"]
mod standin {
    mod compile;
    pub mod fault;
    pub mod gpu;
    pub mod machine;
    mod sysfs;
    pub mod tree;
}

use clap::Parser;
use standin::fault::{Fault, HOST};
use standin::gpu::{Gpu, MIB};
use standin::machine::{Fabric, Machine};
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

/// As `env` and `timeout` use them.
const OWN_FAILURE: u8 = 125;
const CANNOT_RUN: u8 = 127;

/// Runs a command on a machine with stand-in GPUs, whose times come from a model and not from hardware.
///
/// The exit code is the command's, or 125 if the command broke a rule of the real runtimes.
#[derive(Parser)]
struct Options {
    /// Such as sm_89*4, gfx942*8 or sm_90*2,gfx1100*1
    #[arg(long, default_value = "sm_90*8", value_delimiter = ',', value_parser = parse_gpus)]
    gpus: Vec<(&'static str, usize)>,
    /// The memory of each GPU
    #[arg(long, default_value_t = 64)]
    mib: u32,
    #[arg(long, default_value = "pcie")]
    fabric: Fabric,
    /// Deny all peer access
    #[arg(long)]
    no_peer: bool,
    /// Let processes share an NVIDIA GPU without time slices
    #[arg(long)]
    mps: bool,
    /// Give every process an IMEX channel, which fabric handles need
    #[arg(long)]
    imex: bool,
    /// HIP's version as the runtime gives it; VMM needs 71300000, which is 7.13 [default: 7.2]
    #[arg(long, value_name = "N")]
    hip_version: Option<u32>,
    /// 'SITE FROM TO EFFECT [AMOUNT [AFTER [TIMES]]]', as in tests/standin/fault.rs; 32 is the host and 33 any GPU
    ///
    /// Such as 'KernelWrite 0 1 Lost', 'CopyEngine 2 33 Rate 50000000' or 'cuIpcOpenMemHandle_v2 33 33 Error 201'.
    #[arg(long, value_parser = Fault::parse)]
    fault: Vec<Fault>,
    /// Keep the machine in this folder, to share it between commands or to edit its sysfs
    #[arg(long, value_name = "FOLDER")]
    keep: Option<PathBuf>,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

fn parse_gpus(text: &str) -> Result<(&'static str, usize), String> {
    let (architecture, count) = text.split_once('*').unwrap_or((text, "1"));
    match count.parse() {
        Ok(count) if architecture.starts_with("sm_") || architecture.starts_with("gfx") => {
            Ok((architecture.to_owned().leak(), count))
        }
        _ => Err("expected an architecture and a count, such as sm_90*8".into()),
    }
}

fn machine(options: &Options) -> Result<Machine, String> {
    if options.gpus.iter().fold(0, |total: usize, (_, count)| total.saturating_add(*count)) > HOST {
        return Err(format!("a machine has at most {HOST} GPUs"));
    }
    let gpu = |architecture| Gpu { architecture, memory_bytes: u64::from(options.mib) * MIB, ..Gpu::nvidia() };
    let gpus = options.gpus.iter().flat_map(|&(architecture, count)| vec![gpu(architecture); count]);
    let mut machine = options.fault.iter().cloned().fold(Machine::of(gpus).fabric(options.fabric), Machine::with);
    if options.no_peer {
        machine = machine.without_peer_access();
    }
    if options.mps {
        machine = machine.mps();
    }
    if options.imex {
        machine = machine.imex();
    }
    if let Some(version) = options.hip_version {
        machine = machine.hip_version(version);
    }
    if let Some(folder) = &options.keep {
        let folder = std::fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
        machine = machine.kept_in(folder.map_err(|error| format!("--keep: {error}"))?);
    }
    Ok(machine)
}

fn run(options: &Options) -> Result<u8, (u8, String)> {
    let machine = machine(options).map_err(|cause| (OWN_FAILURE, cause))?;
    let variables = machine.variables().into_iter().chain(machine.nvml_variables());
    let earlier = machine.calls("violation").len();
    let program = &options.command[0];
    let status = Command::new(program).args(&options.command[1..]).envs(variables).status();
    let status = status.map_err(|error| (CANNOT_RUN, format!("{}: {error}", program.display())))?;
    if let Some(violation) = machine.calls("violation").get(earlier) {
        return Err((OWN_FAILURE, format!("a rule of the GPU runtime was broken: {}", violation.detail)));
    }
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).map_or(OWN_FAILURE, |code| code as u8))
}

fn main() -> ExitCode {
    ExitCode::from(run(&Options::parse()).unwrap_or_else(|(code, cause)| {
        eprintln!("standin: {cause}");
        code
    }))
}
