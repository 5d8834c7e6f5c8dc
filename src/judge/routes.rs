//! Results that differ only in their route.

use crate::model::{Measurement, Route, Settings, Test};
use std::collections::HashMap;

type Key<'a> = (Test, &'a [String], Option<u64>, Settings);

/// The rows that took the peer route, by all else about them.
pub struct Twins<'a>(HashMap<Key<'a>, &'a Measurement>);

/// A copy through the host is both written and read, so it names no access.
fn key(row: &Measurement) -> Key<'_> {
    let access = row.settings.access.filter(|_| row.test != Test::Bandwidth);
    (row.test, &row.devices, row.size_bytes, Settings { access, flag_memory: None, ..row.settings.clone() })
}

impl<'a> Twins<'a> {
    pub fn among(rows: &'a [Measurement]) -> Self {
        Self(rows.iter().filter(|row| row.route == Some(Route::Peer)).map(|row| (key(row), row)).collect())
    }

    pub fn by_peer<'b>(&'b self, row: &'b Measurement) -> Option<&'b Measurement> {
        let rows: &HashMap<Key<'b>, &Measurement> = &self.0;
        rows.get(&key(row)).copied()
    }
}
