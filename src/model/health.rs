//! What a GPU's error counters and sensors showed during a run.

use super::Endpoint;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use std::collections::{BTreeMap, BTreeSet};

/// A field that is absent could not be read.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Health {
    pub device: Endpoint,
    /// From the first reading to the last.
    pub seconds: f64,
    /// Those that such a GPU should have. One that could not be read is null.
    pub counters: BTreeMap<Counter, Option<Count>>,
    /// The highest that was seen.
    pub temperature_c: Option<u32>,
    /// Every reason that was seen for lowered clocks.
    pub throttling: Option<BTreeSet<Throttle>>,
    /// The highest that was seen while copies ran.
    pub pcie_generation_under_load: Option<u32>,
    pub pcie_width_under_load: Option<u32>,
    pub fabric: Option<FabricState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Counter {
    EccUncorrectable,
    PcieFatal,
    PcieCorrectable,
    PcieReplay,
    NvlinkRecovery,
    NvlinkReplay,
    NvlinkCrc,
    XgmiUncorrectable,
    XgmiCorrectable,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Count {
    /// At the end, since the driver was loaded.
    pub total: u64,
    /// During the run.
    pub rise: u64,
    /// The rise on each NVLink that had one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by_link: Vec<LinkRise>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LinkRise {
    pub link: u32,
    pub rise: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Throttle {
    Thermal,
    PowerBrake,
    HardwareSlowdown,
    PowerCap,
}

/// Whether the fabric manager has joined the GPU to its NVSwitches. The worse state is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FabricState {
    /// The GPU needs none.
    Unused,
    Ready,
    InProgress,
    NotStarted,
    Failed,
}

impl Health {
    pub fn unread(device: Endpoint, counters: impl IntoIterator<Item = Counter>) -> Self {
        Self {
            device,
            seconds: 0.0,
            counters: counters.into_iter().map(|counter| (counter, None)).collect(),
            temperature_c: None,
            throttling: None,
            pcie_generation_under_load: None,
            pcie_width_under_load: None,
            fabric: None,
        }
    }

    /// The counters that were read.
    pub fn counts(&self) -> impl Iterator<Item = (Counter, &Count)> {
        self.counters.iter().filter_map(|(&counter, count)| Some((counter, count.as_ref()?)))
    }

    /// Adds what was seen of the same GPU in the time that followed.
    pub fn extend(&mut self, later: Self) {
        self.seconds += later.seconds;
        for (counter, count) in later.counters {
            let own = self.counters.entry(counter).or_default();
            count.into_iter().for_each(|count| own.get_or_insert_default().extend(count));
        }
        self.temperature_c = self.temperature_c.max(later.temperature_c);
        later.throttling.into_iter().for_each(|reasons| self.throttling.get_or_insert_default().extend(reasons));
        self.pcie_generation_under_load = self.pcie_generation_under_load.max(later.pcie_generation_under_load);
        self.pcie_width_under_load = self.pcie_width_under_load.max(later.pcie_width_under_load);
        self.fabric = self.fabric.max(later.fabric);
    }
}

impl Count {
    fn extend(&mut self, later: Self) {
        self.total = later.total;
        self.rise = self.rise.saturating_add(later.rise);
        for more in later.by_link {
            match self.by_link.iter_mut().find(|own| own.link == more.link) {
                Some(own) => own.rise = own.rise.saturating_add(more.rise),
                None => self.by_link.push(more),
            }
        }
    }
}
