//! Matches the devices of two results: by UUID, then PCI address, then position. Indices are not used, since they
//! change with the environment.

use crate::model::{Device, Document, Endpoint};
use std::collections::HashMap;

/// Gives a device the same number on both sides, and a number of its own to one that only one side has.
pub struct Pairing<'a> {
    /// A device in both results, or in only one.
    pub pairs: Vec<[Option<&'a Device>; 2]>,
    /// How many GPUs were paired only by their position.
    pub by_position: usize,
    numbers: [HashMap<&'a Endpoint, usize>; 2],
}

type Identity = fn(&Device) -> Option<&String>;

impl<'a> Pairing<'a> {
    pub fn new(before: &'a Document, after: &'a Document) -> Self {
        let mut pairing = Self { pairs: Vec::new(), by_position: 0, numbers: Default::default() };
        let mut gpus = [before, after].map(|document| Device::in_pci_order(document.gpus()));
        pairing.pair_by(&mut gpus, |gpu| gpu.uuid.as_ref());
        if is_one_within_the_other(&gpus) {
            pairing.pair_by(&mut gpus, |gpu| gpu.pci.as_ref());
        }
        pairing.by_position = gpus[0].len().min(gpus[1].len());
        pairing.pair_in_order(gpus);
        pairing
            .pair_in_order([before, after].map(|side| side.devices.iter().filter(|core| !core.id.is_gpu()).collect()));
        pairing
    }

    /// Host memory, which is no device, is `None` on both sides.
    pub fn before(&self, id: &Endpoint) -> Option<usize> {
        self.numbers[0].get(id).copied()
    }

    pub fn after(&self, id: &Endpoint) -> Option<usize> {
        self.numbers[1].get(id).copied()
    }

    /// Whether some GPU stands against one of another model.
    pub fn models_differ(&self) -> bool {
        let mut pairs = self.pairs.iter().filter_map(|&[before, after]| before.zip(after));
        pairs.any(|(before, after)| before.id.is_gpu() && is_another_model(before, after))
    }

    fn add(&mut self, pair: [Option<&'a Device>; 2]) {
        for (numbers, device) in self.numbers.iter_mut().zip(pair) {
            numbers.extend(device.map(|device| (&device.id, self.pairs.len())));
        }
        self.pairs.push(pair);
    }

    /// Pairs the devices whose identity occurs exactly once on each side, and removes them from `left`.
    fn pair_by(&mut self, left: &mut [Vec<&'a Device>; 2], identity: Identity) {
        let [old, new] = left.each_ref().map(|devices| by_identity(devices, identity));
        for device in &left[0] {
            let Some(identity) = identity(device) else { continue };
            if let (Some([_]), Some([partner])) =
                (old.get(identity).map(Vec::as_slice), new.get(identity).map(Vec::as_slice))
            {
                self.add([Some(device), Some(partner)]);
            }
        }
        for (devices, numbers) in left.iter_mut().zip(&self.numbers) {
            devices.retain(|device| !numbers.contains_key(&device.id));
        }
    }

    fn pair_in_order(&mut self, [old, new]: [Vec<&'a Device>; 2]) {
        (0..old.len().max(new.len())).for_each(|at| self.add([old.get(at).copied(), new.get(at).copied()]));
    }
}

/// Compares only what both results state. Names are compared loosely, because drivers have renamed models and some
/// tools leave out the vendor.
fn is_another_model(one: &Device, other: &Device) -> bool {
    fn differ<T: PartialEq>(sides: [Option<T>; 2]) -> bool {
        matches!(sides, [Some(one), Some(other)] if one != other)
    }
    let words = |gpu: &Device| {
        let name = gpu.name.to_lowercase();
        let words = name.split([' ', '-']).filter(|word| !["", "nvidia", "tesla", "amd", "instinct"].contains(word));
        Some(words.collect::<String>()).filter(|words| !words.is_empty())
    };
    let both = [one, other];
    let is_one_gpu = one.uuid.is_some() && one.uuid == other.uuid;
    differ(both.map(|gpu| gpu.id.vendor()))
        || differ(both.map(|gpu| gpu.architecture.as_ref()))
        || differ(both.map(words)) && !is_one_gpu
}

fn by_identity<'a>(devices: &[&'a Device], identity: Identity) -> HashMap<&'a String, Vec<&'a Device>> {
    let mut found: HashMap<_, Vec<_>> = HashMap::new();
    for (identity, &device) in devices.iter().filter_map(|device| identity(device).zip(Some(device))) {
        found.entry(identity).or_default().push(device);
    }
    found
}

/// Whether one side's PCI addresses are a subset of the other's, as on one machine. Different machines can share a few
/// addresses by chance.
fn is_one_within_the_other(gpus: &[Vec<&Device>; 2]) -> bool {
    let [old, new] = gpus.each_ref().map(|gpus| by_identity(gpus, |gpu| gpu.pci.as_ref()));
    old.keys().all(|address| new.contains_key(address)) || new.keys().all(|address| old.contains_key(address))
}
