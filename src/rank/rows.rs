//! Where a rank delivers its results.

use crate::model::{KeyTemplate, Row};

pub struct Rows<'a> {
    /// Makes the keys by which the supervisor knows them.
    pub template: &'a KeyTemplate,
    deliver: &'a dyn Fn(Row),
}

impl<'a> Rows<'a> {
    pub fn new(template: &'a KeyTemplate, deliver: &'a dyn Fn(Row)) -> Self {
        Self { template, deliver }
    }

    pub fn deliver(&self, row: Row) {
        (self.deliver)(row);
    }
}
