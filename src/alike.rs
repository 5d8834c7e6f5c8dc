//! Which items of a list are equal, and which value is the usual one.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

/// For each item, the index of the first that is equal to it.
pub fn first_equals<T: Eq + Hash>(items: impl Iterator<Item = T>) -> Vec<usize> {
    let mut firsts = HashMap::new();
    items.enumerate().map(|(index, item)| *firsts.entry(item).or_insert(index)).collect()
}

/// A tie goes to the greatest.
pub fn commonest<T: Ord>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(value, _)| value)
}
