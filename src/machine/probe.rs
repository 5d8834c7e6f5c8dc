//! Asking each vendor's runtime what it sees, in a process of its own: a broken driver can hang or crash the caller.

use crate::backend::{self, Inventory, Vendor};
use crate::child::{Child, Parent};
use crate::error::{Error, Fault, Outcome};
use crate::poll::poll;
use crate::rank::SET_UP_TIMEOUTS;
use crate::{interrupt, units};
use std::sync::mpsc;
use std::time::Duration;

/// What the probing process does.
pub fn answer(parent: &Parent, vendor: Vendor) {
    let inventory = backend::inventory(vendor).and_then(|inventory| match inventory.gpus.len() {
        0 => Err(Fault::unsupported(format!("the runtime finds no {} GPU", vendor.maker()))),
        _ => Ok(inventory),
    });
    parent.send(&inventory);
}

pub(super) fn ask(vendors: &[Vendor], timeout: Duration) -> Result<Vec<(Vendor, Outcome<Inventory>)>, Error> {
    let start = |&vendor: &Vendor| {
        let (sender, answers) = mpsc::channel::<Option<Outcome<Inventory>>>();
        let child = Child::spawn(&["probe", &vendor.to_string()], &[], move |answer| drop(sender.send(answer)))?;
        Ok((vendor, child, answers))
    };
    let patience = timeout * SET_UP_TIMEOUTS;
    let probes = vendors.iter().map(start).collect::<Outcome<Vec<_>>>()?;
    let mut found = Vec::new();
    for (vendor, mut child, answers) in probes {
        let inventory = match poll(patience, || interrupt::check().map(|()| answers.try_recv().ok()))? {
            Some(Some(inventory)) => {
                // An MPS server takes the killing of a client badly.
                child.ends_within(Duration::from_secs(1));
                inventory
            }
            Some(None) => Err(Fault::failed(format!("the runtime crashed on starting: {}", child.fate()))),
            None => Err(Fault::timeout(format!("the runtime did not start within {}", units::duration(patience)))),
        };
        found.push((vendor, inventory));
    }
    Ok(found)
}
