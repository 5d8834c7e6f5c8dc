//! Grouping equal items, and finding what lists have in common.

use itertools::Itertools;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

/// For each item, the index of the first that is equal to it.
pub fn first_equals<T: Eq + Hash>(items: impl Iterator<Item = T>) -> Vec<usize> {
    let mut firsts = HashMap::new();
    items.enumerate().map(|(index, item)| *firsts.entry(item).or_insert(index)).collect()
}

/// The most frequent value. A tie goes to the greatest.
pub fn commonest<T: Ord>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().max_by_key(|&(_, count)| count).map(|(value, _)| value)
}

/// Groups the items that have equal keys, in order of first appearance. No group is empty.
pub fn grouped<'a, T, K: Ord>(items: impl IntoIterator<Item = &'a T>, key: impl Fn(&'a T) -> K) -> Vec<Vec<&'a T>> {
    let mut places = BTreeMap::new();
    let mut groups: Vec<Vec<&T>> = Vec::new();
    for item in items {
        let place = *places.entry(key(item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(item);
    }
    groups
}

/// The items without repeats, in order of first appearance.
pub fn distinct<T: Eq + Hash + Clone>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().unique().collect()
}

/// The items of the first list that are in every other list too, such as the GPU that all failing pairs share.
pub fn in_all<'a, T: PartialEq + 'a>(lists: impl IntoIterator<Item = &'a [T]>) -> Vec<&'a T> {
    let mut lists = lists.into_iter();
    let mut common = lists.next().into_iter().flatten().collect_vec();
    lists.for_each(|list| common.retain(|item| list.contains(item)));
    common
}
