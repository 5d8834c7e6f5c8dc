//! Opening the peers' device memory, by IPC, VMM or fabric handles.

mod multicast;

use super::Rank;
use crate::backend::{Address, Mapping, SharedHandle};
use crate::error::{Fault, Outcome};
use crate::model::Sharing;
use itertools::{Itertools, izip};
use serde::{Deserialize, Serialize};
use std::cell::Ref;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::LazyLock;

/// Identifies this process; PIDs repeat across containers. Ranks in one process cannot open each other's handles.
static PROCESS: LazyLock<u64> = LazyLock::new(|| fastrand::u64(..));

/// Containers have these to themselves, and IPC may need them to find the exporter's memory.
const NAMESPACES: [(&str, &str); 3] = [("pid", "PID"), ("ipc", "IPC"), ("mnt", "mount")];

/// A rank's process, and what it offers.
#[derive(Serialize, Deserialize)]
struct Owner {
    address: Option<Address>,
    process: u64,
    namespaces: [Option<PathBuf>; NAMESPACES.len()],
}

fn namespaces() -> [Option<PathBuf>; NAMESPACES.len()] {
    NAMESPACES.map(|(file, _)| std::fs::read_link(format!("/proc/self/ns/{file}")).ok())
}

impl Owner {
    /// Adds the likeliest cause to a failure to open its memory.
    fn explain(&self, mut fault: Fault, sharing: Sharing) -> Fault {
        let apart = izip!(NAMESPACES, &self.namespaces, namespaces()).filter(|(_, theirs, ours)| *theirs != ours);
        let names = apart.map(|((_, name), _, _)| name).join(", ");
        if sharing == Sharing::Ipc && !names.is_empty() {
            fault.reason += &format!(
                "; the two processes are in different namespaces ({names}), as in two containers: \
                 start both with --pid=host --ipc=host, or use --sharing vmm or --route host"
            );
        }
        fault
    }
}

impl Rank<'_> {
    /// Each rank may offer a `Purpose::Shared` allocation, and opens those of the ranks it `wants`. The rest are 0.
    pub fn expose(&self, own: Option<Address>, wants: impl Fn(usize) -> bool) -> Outcome<Vec<Address>> {
        self.step("export its memory");
        let owners = self.group.all_gather(&Owner { address: own, process: *PROCESS, namespaces: namespaces() })?;
        let is_here = |rank: usize| owners[rank].process == *PROCESS;
        let is_alone = (0..self.count()).all(is_here);
        let handle = own.filter(|_| !is_alone).map(|address| self.open.device.export(&self.owned_at(address)));
        let handles = self.exchange_handles(handle.transpose()?, |rank| !is_here(rank) && wants(rank))?;
        let open = |(rank, handle): (usize, Option<SharedHandle>)| {
            let owner = &owners[rank];
            let Some(handle) = handle else { return Ok(owner.address.filter(|_| is_here(rank)).unwrap_or(0)) };
            self.step(&format!("open the memory of {}", self.group.name(rank)));
            let mapping = self.open.device.import(&handle);
            Ok(self.keep_imported(mapping.map_err(|fault| owner.explain(fault, self.context.sharing))?))
        };
        let addresses = handles.into_iter().enumerate().map(open).collect::<Outcome<_>>()?;
        self.group.barrier()?;
        Ok(addresses)
    }

    /// Each rank may offer a handle, and gets those of the ranks that it `wants`.
    fn exchange_handles(
        &self,
        own: Option<SharedHandle>,
        wants: impl Fn(usize) -> bool,
    ) -> Outcome<Vec<Option<SharedHandle>>> {
        let mut handles = self.group.all_gather(&own)?;
        if handles.iter().flatten().any(SharedHandle::needs_file) {
            let files = self.pass_files(own.as_ref().and_then(|own| Some(own.file.as_ref()?.as_fd())), &wants)?;
            for (handle, file) in handles.iter_mut().zip(files) {
                handle.iter_mut().zip(file).for_each(|(handle, file)| handle.file = Some(file));
            }
        }
        Ok(handles.into_iter().enumerate().map(|(rank, handle)| handle.filter(|_| wants(rank))).collect())
    }

    fn owned_at(&self, address: Address) -> Ref<'_, Mapping> {
        Ref::map(self.owned.borrow(), |owned| {
            owned.iter().find(|mapping| mapping.address == address).expect("a rank shares only what it has allocated")
        })
    }

    /// Holds what refers to the peers' memory, which is closed before any rank frees its own.
    fn keep_imported(&self, mapping: Mapping) -> Address {
        let address = mapping.address;
        self.imported.borrow_mut().push(mapping);
        address
    }
}
