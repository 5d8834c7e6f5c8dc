//! The links of a document, indexed by their ends. n GPUs have n² links, and as many rows look one up.

use super::{Endpoint, Link};
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, HashSet};
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct LinkTable {
    links: Vec<Link>,
    /// Made at the first look-up, and dropped at any change.
    #[serde(skip)]
    positions: OnceLock<HashMap<(Endpoint, Endpoint), usize>>,
}

impl LinkTable {
    pub fn between(&self, from: &Endpoint, to: &Endpoint) -> Option<&Link> {
        let position = |(at, link): (usize, &Link)| ((link.from.clone(), link.to.clone()), at);
        let positions = self.positions.get_or_init(|| self.links.iter().enumerate().rev().map(position).collect());
        positions.get(&(from.clone(), to.clone())).map(|&at| &self.links[at])
    }

    /// The links that have both ends among `devices`.
    pub fn among(&self, devices: &[Endpoint]) -> Vec<&Link> {
        match devices {
            [one, other] => self.between(one, other).into_iter().chain(self.between(other, one)).collect(),
            _ if self.links.is_empty() => Vec::new(),
            _ => {
                let devices: HashSet<_> = devices.iter().collect();
                self.links.iter().filter(|link| devices.contains(&link.from) && devices.contains(&link.to)).collect()
            }
        }
    }
}

impl FromIterator<Link> for LinkTable {
    fn from_iter<I: IntoIterator<Item = Link>>(links: I) -> Self {
        Self { links: links.into_iter().collect(), positions: OnceLock::new() }
    }
}

impl PartialEq for LinkTable {
    fn eq(&self, other: &Self) -> bool {
        self.links == other.links
    }
}

impl Deref for LinkTable {
    type Target = Vec<Link>;

    fn deref(&self) -> &Vec<Link> {
        &self.links
    }
}

impl DerefMut for LinkTable {
    fn deref_mut(&mut self) -> &mut Vec<Link> {
        self.positions.take();
        &mut self.links
    }
}
