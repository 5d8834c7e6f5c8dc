//! Where a rank delivers its results.

use crate::error::Outcome;
use crate::model::Measurement;

/// A case's rows, which come labelled and go back with figures, in order and alike from every rank.
pub struct Rows<'a> {
    blank: std::slice::Iter<'a, Measurement>,
    deliver: &'a dyn Fn(Measurement),
}

impl<'a> Rows<'a> {
    pub fn new(blank: &'a [Measurement], deliver: &'a dyn Fn(Measurement)) -> Self {
        Self { blank: blank.iter(), deliver }
    }

    pub fn fill(&mut self, measure: impl FnOnce(Measurement) -> Outcome<Measurement>) -> Outcome {
        let row = self.blank.next().expect("the case lists every row that its task delivers");
        measure(row.clone()).map(self.deliver)
    }
}
