//! Where the processes of a session meet: what `--join` says, and what plain `--join` finds in the launcher's
//! variables.

use super::handshake::host_name;
use super::launcher::{self, Launched, Launcher, POD_INDEX, Variables};
use super::tcp::{Address, TcpRendezvous, Token};
use crate::error::Error;
use crate::judge::fleet::hostlist;
use crate::text::pattern;
use itertools::Itertools;
use sha2::{Digest, Sha256};
use std::net::{IpAddr, Ipv6Addr};
use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;

/// Gives plain `--join` a value, also where the command line cannot be changed.
const OVERRIDE: &str = "P2PBENCH_JOIN";
/// Below torchrun's usual ports, and those that Linux gives to outgoing connections.
const PORTS: Range<u16> = 20_000..29_000;

pub enum Rendezvous {
    /// In a private directory called `name` under `parent`, by default in shared memory.
    Directory {
        parent: Option<PathBuf>,
        name: String,
    },
    Tcp(TcpRendezvous),
}

/// The value of `--join`.
#[derive(Clone, Debug, PartialEq)]
pub enum JoinTarget {
    /// Plain `--join`: wherever the launcher's variables say.
    Launcher,
    Directory(PathBuf),
    Address(Address),
}

impl JoinTarget {
    /// What plain `--join` is short for.
    pub const PLAIN: &str = "auto";

    /// Where the job of `launched` meets.
    pub fn resolve(&self, launched: &Launched) -> Result<Rendezvous, Error> {
        let variables = launcher::own_variables();
        let over_tcp = |address, job: &str| {
            Ok(Rendezvous::Tcp(TcpRendezvous::new(address, Token::find(launched.launcher == Launcher::OpenMpi)?, job)))
        };
        let target = match variables.get(OVERRIDE).filter(|value| *self == Self::Launcher && !value.is_empty()) {
            Some(value) => value.parse().map_err(|cause| Error::Usage(format!("{OVERRIDE}={value:?}: {cause}")))?,
            None => self.clone(),
        };
        match target {
            Self::Directory(folder) => Ok(Rendezvous::Directory { parent: Some(folder), name: "job".into() }),
            Self::Address(address) => over_tcp(address, ""),
            Self::Launcher => {
                let host = host_name();
                let job = job_name(launched.launcher, &variables, &host);
                if launched.is_one_node {
                    // The host is part of the name: containers may share /dev/shm, and have jobs of one name.
                    let name = format!("job-{:016x}", digest(&format!("{job} {host}")));
                    return Ok(Rendezvous::Directory { parent: None, name });
                }
                let etc_hosts = std::fs::read_to_string("/etc/hosts").unwrap_or_default();
                let hosts = hosts_of_rank_0(launched.launcher, &variables, &host, &etc_hosts).ok_or_else(|| {
                    let advice = format!("try: --join HOST:PORT or {OVERRIDE}=HOST:PORT, with the host of rank 0");
                    Error::Usage(format!("the launcher does not say where rank 0 runs\n{advice}"))
                })?;
                over_tcp(Address { hosts, port: PORTS.start + (digest(&job) % PORTS.len() as u64) as u16 }, &job)
            }
        }
    }
}

/// A hash that is the same on every node, and in every build.
fn digest(text: &str) -> u64 {
    u64::from_be_bytes(*Sha256::digest(text).first_chunk().expect("it has 32 bytes"))
}

/// The pods of an Indexed Job are called `JOB-INDEX`. Gives the job and the rest of the name, such as `.service`.
fn split_pod_name<'a>(name: &'a str, variables: &Variables) -> Option<(&'a str, &'a str)> {
    let (pod, domain) = name.split_at(name.find('.').unwrap_or(name.len()));
    Some((pod.strip_suffix(variables.get(POD_INDEX)?)?.strip_suffix('-')?, domain))
}

/// Equal for the ranks of a job, and different for jobs that run side by side. It is no secret.
fn job_name(launcher: Launcher, variables: &Variables, host: &str) -> String {
    let names: &[&str] = match launcher {
        // torchrun's own store listens there. Its run id can differ from node to node.
        Launcher::Torchrun => &["MASTER_PORT"],
        Launcher::OpenMpi => &["PMIX_NAMESPACE"],
        Launcher::Hydra => &["SLURM_JOB_ID"],
        Launcher::Slurm => &["SLURM_JOB_ID", "SLURM_STEP_ID"],
        Launcher::Kubernetes => return split_pod_name(host, variables).unwrap_or_default().0.into(),
    };
    names.iter().filter_map(|name| variables.get(*name)).join(".")
}

fn hosts_of_rank_0(launcher: Launcher, variables: &Variables, host: &str, etc_hosts: &str) -> Option<Vec<String>> {
    let variable = |name: &str| variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
    if let Some(stated) = variable("MASTER_ADDR").filter(|_| !launcher::has_placeholders(variables)) {
        return Some(vec![stated.trim_matches(['[', ']']).into()]);
    }
    let first_of = |list: &str| Some(vec![hostlist::parse(variable(list)?).ok()?.swap_remove(0)]);
    match launcher {
        Launcher::Torchrun => None,
        Launcher::Slurm => first_of("SLURM_STEP_NODELIST").or_else(|| first_of("SLURM_JOB_NODELIST")),
        // MPI's ranks see the Slurm step of its daemons, which may lack the first node.
        Launcher::Hydra => first_of("SLURM_JOB_NODELIST"),
        Launcher::OpenMpi => {
            first_of("SLURM_JOB_NODELIST").or_else(|| mpirun_addresses(variable("OMPI_MCA_orte_hnp_uri")?))
        }
        Launcher::Kubernetes => {
            // The kubelet writes a pod's name within its service there.
            let in_full = etc_hosts.split_whitespace().find(|name| name.starts_with(&format!("{host}.")));
            let (job, domain) = split_pod_name(in_full.unwrap_or(host), variables)?;
            Some(vec![format!("{job}-0{domain}")])
        }
    }
}

/// From `7.0;tcp://10.0.0.1,10.1.0.1:4321;tcp6://[fd00::1]:4322`. Rank 0 usually runs beside `mpirun`.
fn mpirun_addresses(uri: &str) -> Option<Vec<String>> {
    let lists = uri.split(';').filter_map(|part| Some(part.split_once("://")?.1.rsplit_once(':')?.0));
    let addresses: Vec<_> = lists.flat_map(|list| list.trim_matches(['[', ']']).split(',')).map(String::from).collect();
    (!addresses.is_empty()).then_some(addresses)
}

impl FromStr for JoinTarget {
    type Err = String;

    /// What has a slash, or no colon, is a directory.
    fn from_str(text: &str) -> Result<Self, String> {
        let not_an_address = |cause: &str| Err(format!("{cause}; write HOST:PORT, or ./{text} for a directory"));
        let address = text.trim();
        let address = address.strip_prefix("tcp://").map_or(address, |rest| rest.trim_end_matches('/'));
        if let Some(parts) = pattern!(r"^(?:\[([^\]/]*)\]|([^:/]*)):([^:/]*)$").captures(address) {
            let host = parts.get(1).or(parts.get(2)).map_or("", |host| host.as_str());
            return match parts[3].parse() {
                _ if host.is_empty() => not_an_address("it names no host"),
                Ok(port) if port > 0 => Ok(Self::Address(Address { hosts: vec![host.into()], port })),
                _ => not_an_address("its port is not a number from 1 to 65535"),
            };
        }
        match address {
            "" => Err("it is empty".into()),
            Self::PLAIN => Ok(Self::Launcher),
            _ if address.rsplit_once(':').is_some_and(|(host, _)| host.parse::<Ipv6Addr>().is_ok()) => {
                not_an_address("an IPv6 address needs brackets, as in [::1]:7000")
            }
            _ if address.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || address != text.trim() => {
                not_an_address("it has no port")
            }
            _ => Ok(Self::Directory(text.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::launcher::tests::parse;
    use super::*;

    #[test]
    fn an_address_is_told_from_a_directory_and_a_mistyped_one_is_refused() {
        for (text, host) in [("node1:7000", "node1"), (" tcp://10.0.0.1:7000/", "10.0.0.1"), ("[::1]:7000", "::1")] {
            assert_eq!(text.parse(), Ok(JoinTarget::Address(Address { hosts: vec![host.into()], port: 7000 })));
        }
        for text in ["job", "./node1:7000", "/scratch/a:1", "run-08:15:00", "./auto"] {
            assert_eq!(text.parse(), Ok(JoinTarget::Directory(text.into())));
        }
        for (text, cause) in [
            (":7000", "no host"),
            ("node1:", "its port"),
            ("node1:0", "its port"),
            ("node1:70000", "its port"),
            ("10.0.0.1", "no port"),
            ("tcp://node1", "no port"),
            ("fd00::1:7000", "brackets"),
        ] {
            assert!(text.parse::<JoinTarget>().unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn each_launcher_says_where_rank_0_runs() {
        let slurm = "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_LOCALID=0 SLURM_JOB_NODELIST=n[07-10] \
                     SLURM_STEP_NODELIST=n[09-10]";
        let mpi = "OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_LOCAL_RANK=0";
        let etc_hosts = "127.0.0.1\tlocalhost\n10.1.2.3\tbench-2-13.bench.team.svc.cluster.local\tbench-2-13\n";
        for (variables, hosts) in [
            (slurm.into(), "n09"),
            (format!("{slurm} RANK=9 WORLD_SIZE=16 LOCAL_RANK=1 MASTER_ADDR=n10.lan"), "n10.lan"),
            (format!("{slurm} RANK=0 WORLD_SIZE=1 LOCAL_RANK=0 MASTER_ADDR=127.0.0.1"), "n09"),
            (format!("{slurm} {mpi}"), "n07"),
            (
                format!("{mpi} OMPI_MCA_orte_hnp_uri=7.0;tcp://10.0.0.1,10.1.0.1:41;tcp6://[fd00::1]:42"),
                "10.0.0.1 10.1.0.1 fd00::1",
            ),
            (mpi.into(), ""),
            ("JOB_COMPLETION_INDEX=13 WORLD_SIZE=16".into(), "bench-2-0.bench.team.svc.cluster.local"),
            ("JOB_COMPLETION_INDEX=3 WORLD_SIZE=16".into(), ""),
        ] {
            let parsed = parse(&variables);
            let launcher = Launched::read(&parsed).unwrap().unwrap().launcher;
            let found = hosts_of_rank_0(launcher, &parsed, "bench-2-13", etc_hosts);
            assert_eq!(found.unwrap_or_default().join(" "), hosts, "{variables}");
        }
    }
}
