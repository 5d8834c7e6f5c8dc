//! One address for the same place in the memory of several GPUs, which an NVSwitch reduces from and broadcasts to.

use crate::backend::{Address, MulticastObject};
use crate::error::{Fault, Outcome};
use crate::rank::Rank;

impl Rank<'_> {
    /// Gives the multicast address of the memory that the ranks offer, or 0 to a rank that offers none. Each offers a
    /// whole `Purpose::Shared` allocation of the same size. The ranks must come from `Selection::for_multicast`.
    pub fn multicast(&self, own: Option<Address>) -> Outcome<Address> {
        self.step("create a multicast object");
        let members = self.group.all_gather(&own.is_some())?;
        let gpus = members.iter().filter(|&&is_member| is_member).count();
        let Some(creator) = members.iter().position(|&is_member| is_member) else { return Ok(0) };
        let creates = self.index() == creator;
        let hold = |created| own.map(|own| MulticastObject::new(&self.owned_at(own), gpus, created)).transpose();

        let mut object = if creates { hold(None)? } else { None };
        let handle = object.as_ref().map(MulticastObject::export).transpose()?;
        let handles = self.exchange_handles(handle, |_| own.is_some() && !creates)?;
        self.step("join the multicast object");
        if own.is_some() && !creates {
            object = hold(Some(handles[creator].as_ref().ok_or(Fault::failed("its handle did not come"))?))?;
        }
        object.iter().try_for_each(MulticastObject::add_gpu)?;
        // Otherwise the driver would wait in the next call for a rank that has failed.
        self.group.barrier()?;

        self.step("bind its memory to the multicast object");
        let mapping = object.map(MulticastObject::bind_and_map).transpose()?;
        let address = mapping.map_or(0, |mapping| self.keep_imported(mapping));
        self.group.barrier()?;
        Ok(address)
    }
}
