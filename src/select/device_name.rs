//! Devices as users name them.

use crate::backend::{DeviceInfo, cpu};
use crate::error::Error;
use crate::machine::Machine;
use crate::model::{DeviceId, Vendor};
use serde::{Deserialize, Serialize};
use std::str::FromStr;

/// Such as `cuda:0`. A bare number counts all the machine's GPUs, NVIDIA's first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceName {
    vendor: Option<Vendor>,
    index: u32,
}

impl FromStr for DeviceName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let parsed = match text.split_once(':') {
            Some((vendor, index)) => vendor.parse().ok().map(Some).zip(index.parse().ok()),
            None => text.parse().ok().map(|index| (None, index)),
        };
        let (vendor, index) = parsed.ok_or("write a device as cuda:N, hip:N, cpu:N or a GPU's number")?;
        Ok(Self { vendor, index })
    }
}

impl DeviceName {
    /// The runtimes that must be asked to find `names`, or the default devices.
    pub fn vendors(names: &[Self]) -> Vec<Vendor> {
        let is_needed = |vendor: &Vendor| names.iter().any(|name| name.vendor.is_none_or(|named| named == *vendor));
        Vendor::OF_GPUS.into_iter().filter(|vendor| names.is_empty() || is_needed(vendor)).collect()
    }

    pub fn find(self, machine: &Machine) -> Result<DeviceInfo, Error> {
        let Self { vendor, index } = self;
        if vendor == Some(Vendor::Cpu) {
            let mut allowed = machine.cores.clone();
            allowed.sort_unstable();
            let unknown = || Error::Usage(format!("there is no cpu:{index}; this process may use cores {allowed:?}"));
            return allowed.contains(&index).then(|| cpu::describe(index)).ok_or_else(unknown);
        }
        let candidates: Vec<_> =
            machine.gpus.iter().filter(|gpu| vendor.is_none_or(|named| named == gpu.id.vendor)).collect();
        let name = vendor.map_or(format!("GPU {index}"), |vendor| DeviceId { vendor, index }.to_string());
        if candidates.is_empty() {
            let causes = machine.unavailable.iter().filter(|(of, _)| vendor.is_none_or(|named| named == **of));
            let causes: Vec<_> = causes.map(|(_, fault)| fault.reason.as_str()).collect();
            return Err(Error::Unmeasured(format!("{name} cannot be used: {}", causes.join("\n"))));
        }
        let visible: Vec<_> = candidates.iter().map(|gpu| gpu.endpoint().to_string()).collect();
        let found = candidates.get(index as usize).map(|&gpu| gpu.clone());
        found.ok_or_else(|| Error::Usage(format!("there is no {name}; visible: {}", visible.join(", "))))
    }
}
