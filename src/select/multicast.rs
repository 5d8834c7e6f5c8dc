//! Which sets of ranks can use NVSwitch multicast.

use super::{Routed, Selection};
use crate::error::Fault;
use crate::model::{Route, Sharing};

impl Selection<'_> {
    /// The same ranks, sharing memory as multicast needs it, or with the reason why they cannot use multicast.
    pub fn for_multicast(&self, routed: &Routed) -> Routed {
        let without = routed.slots.iter().map(|slot| &slot.device).find(|device| !device.abilities.multicast);
        let obstacle = if let Some(device) = without {
            let needs = "an NVIDIA GPU from Hopper on, an NVSwitch, and CUDA 12.3 or later";
            Some(format!("{} has no multicast: that needs {needs}", device.endpoint()))
        } else if routed.route != Route::Peer {
            Some("multicast needs the peer route, with every rank on a GPU of its own".into())
        } else {
            (self.sharing == Some(Sharing::Ipc)).then(|| "multicast cannot use IPC; use --sharing vmm".into())
        };
        match (obstacle, routed.key_template().sharing) {
            (Some(why), _) => routed.clone().refusing(Some(Fault::unsupported(why))),
            (None, Sharing::Ipc) => self.shared_by(routed.clone(), Sharing::Vmm),
            (None, Sharing::Vmm | Sharing::Fabric) => routed.clone(),
        }
    }
}
