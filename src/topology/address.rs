//! PCI addresses, by which every source names a GPU.

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    domain: u32,
    /// Bus, device and function, in 8, 5 and 3 bits.
    location: u16,
}

impl Address {
    pub fn new(domain: u32, location: u16) -> Self {
        Self { domain, location }
    }

    /// Takes the kernel's `0000:3b:00.0` and NVML's `00000000:3B:00.0`.
    pub fn parse(text: &str) -> Option<Self> {
        let (domain, rest) = text.split_once(':')?;
        let (bus, rest) = rest.split_once(':')?;
        let (device, function) = rest.split_once('.')?;
        let field = |digits, limit| u16::from_str_radix(digits, 16).ok().filter(|&value| value < limit);
        let location = field(bus, 256)? << 8 | field(device, 32)? << 3 | field(function, 8)?;
        Some(Self::new(u32::from_str_radix(domain, 16).ok()?, location))
    }

    /// Function 0 of the same device. AMD numbers a GPU's partitions as functions that the bus does not have.
    pub fn package(self) -> Self {
        Self { location: self.location & !7, ..self }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { domain, location } = self;
        write!(out, "{domain:04x}:{:02x}:{:02x}.{}", location >> 8, location >> 3 & 31, location & 7)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_nvml_and_kfd_spell_one_address() {
        let spellings = [Address::parse("0001:e3:1f.2"), Address::parse("00000001:E3:1F.2")];
        assert_eq!(spellings, [Some(Address::new(1, 0xe3fa)); 2]);
        assert_eq!(Address::new(1, 0xe3fa).to_string(), "0001:e3:1f.2");
        assert_eq!(Address::new(1, 0xe3fa).package().to_string(), "0001:e3:1f.0");
    }

    #[test]
    fn placeholders_and_root_buses_are_no_addresses() {
        assert_eq!(["FFFFFFFF:FF:FF.0", "pci0000:00", ""].map(Address::parse), [None; 3]);
    }
}
