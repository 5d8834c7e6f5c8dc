//! Joining the views of processes that see different GPUs, or number them differently.

use super::Machine;
use crate::backend::DeviceInfo;
use crate::model::{Endpoint, Link, Location};

impl Machine {
    /// Takes in a device as `other` sees it, with its links to those known here, and gives it its name in results.
    /// It gets the `location` if that names a node, or if its plain name is taken.
    pub fn adopt(&mut self, other: &Self, device: &DeviceInfo, location: Location) -> DeviceInfo {
        let mut adopted = device.clone();
        if let Some(known) = self.gpus.iter().find(|gpu| gpu.is(device)) {
            adopted.record = known.record.clone();
            return adopted;
        }
        let is_taken = |id: &Endpoint| self.gpus.iter().any(|gpu| gpu.endpoint() == id);
        if location.node.is_some() || is_taken(device.endpoint()) {
            let duplicates = [None].into_iter().chain((2..).map(Some));
            let mut ids =
                duplicates.map(|duplicate| Endpoint::located(device.id, Location { duplicate, ..location.clone() }));
            adopted.record.id = ids.find(|id| !is_taken(id)).expect("some number is free");
        }
        if !device.is_gpu() {
            return adopted;
        }
        for known in &self.gpus {
            let Some(there) = other.gpus.iter().find(|gpu| gpu.is(known)) else { continue };
            for (link, from, to) in
                [(other.link(there, device), known, &adopted), (other.link(device, there), &adopted, known)]
            {
                self.links.extend(link.map(|link| Link {
                    from: from.endpoint().clone(),
                    to: to.endpoint().clone(),
                    ..link.clone()
                }));
            }
        }
        self.gpus.push(adopted.clone());
        adopted
    }
}
