//! Parts of a document in words, and in the order that people number them.

use super::{Device, Document, Link, LinkClass, Measurement, Settings, Test};
use crate::units;
use itertools::Itertools;
use std::collections::BTreeMap;

impl Document {
    pub fn gpus(&self) -> Vec<&Device> {
        self.devices.iter().filter(|device| device.is_gpu()).collect()
    }
}

impl Device {
    /// The order that is the same on machines that are built alike. Without every address, the order given.
    pub fn in_pci_order(mut devices: Vec<&Self>) -> Vec<&Self> {
        if devices.iter().all(|device| device.pci.is_some() && !device.id.contains('@')) {
            devices.sort_by_key(|device| &device.pci);
        }
        devices
    }

    /// What to look for in the machine.
    pub fn address_or_id(&self) -> &str {
        self.pci.as_deref().filter(|_| !self.id.contains('@')).unwrap_or(&self.id)
    }
}

impl Link {
    /// `nvlink x18`, or `pcie-host`.
    pub fn kind_of(class: LinkClass, lanes: Option<u32>) -> String {
        lanes.map_or(class.to_string(), |lanes| format!("{class} x{lanes}"))
    }

    pub fn kind(&self) -> String {
        Self::kind_of(self.class, self.lanes)
    }
}

impl Measurement {
    /// `bandwidth of 64 MiB, cuda:0 to cuda:1`, or `allreduce of 1 KiB, 8 ranks`.
    pub fn title(&self) -> String {
        let who = match &self.devices[..] {
            [only] => only.clone(),
            [from, to] => format!("{from} to {to}"),
            ranks => format!("{} ranks", ranks.len()),
        };
        format!("{}, {who}", self.test.of_size(self.size_bytes))
    }
}

impl Test {
    pub fn of_size(self, bytes: Option<u64>) -> String {
        bytes.map_or(self.to_string(), |bytes| format!("{self} of {}", units::size(bytes)))
    }
}

impl Settings {
    /// Such as `engine copy,kernel` and `both-ways`, as a profile names them. Switches that are off are left out.
    pub fn in_words<'a>(all: impl IntoIterator<Item = &'a Self>) -> Vec<String> {
        let mut values: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for (name, value) in all.into_iter().flat_map(Self::by_name).filter(|(_, value)| value != "false").unique() {
            values.entry(name.replace('_', "-")).or_default().push(value);
        }
        let words = |(name, values): (String, Vec<_>)| {
            if values == ["true"] { name } else { format!("{name} {}", values.join(",")) }
        };
        values.into_iter().map(words).collect()
    }

    /// Those that are set, by their names in JSON.
    pub fn by_name(&self) -> BTreeMap<String, String> {
        let Ok(serde_json::Value::Object(settings)) = serde_json::to_value(self) else { unreachable!("a struct") };
        settings
            .into_iter()
            .map(|(name, value)| (name, value.as_str().map_or(value.to_string(), String::from)))
            .collect()
    }
}
