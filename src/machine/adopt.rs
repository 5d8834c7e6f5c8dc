//! Joining the views of processes that see different GPUs, or number them differently.

use super::Machine;
use crate::backend::DeviceInfo;
use crate::model::Link;

impl Machine {
    /// Takes in a device as `other` sees it, with its links to those known here, and gives it its name in results.
    /// `place` is added to a name that is taken, and with `elsewhere` to any.
    pub fn adopt(&mut self, other: &Self, device: &DeviceInfo, place: &str, elsewhere: bool) -> DeviceInfo {
        let mut adopted = device.clone();
        if let Some(known) = self.gpus.iter().find(|gpu| gpu.is(device)) {
            adopted.record = known.record.clone();
            return adopted;
        }
        let is_taken = |label: &str| self.gpus.iter().any(|gpu| gpu.label() == label);
        if elsewhere || is_taken(device.label()) {
            let placed = format!("{}@{place}", device.label());
            let numbered = (2..).map(|number| format!("{placed}#{number}"));
            adopted.record.id = [placed.clone()].into_iter().chain(numbered).find(|label| !is_taken(label)).unwrap();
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
                    from: from.label().into(),
                    to: to.label().into(),
                    ..link.clone()
                }));
            }
        }
        self.gpus.push(adopted.clone());
        adopted
    }
}
