//! The expected number of GPUs.

use super::{MISSED, UNMEASURED};
use crate::model::{Finding, Severity};
use crate::units::counted;

#[derive(Clone, Copy, Debug)]
pub struct Census {
    pub tested: usize,
    /// In the machine, whether or not this process may use them.
    pub installed: usize,
}

impl Census {
    /// A GPU that is not in the machine fails it. One that is only hidden or left out was not measured.
    pub fn against(self, expected: usize) -> Option<Finding> {
        let Self { tested, installed } = self;
        let wanted = format!("the profile expects {}", counted(expected, "GPU"));
        if tested == expected {
            None
        } else if tested > expected || (1..expected).contains(&installed) {
            Some(Finding::new(MISSED, Severity::Fail, format!("{wanted}, and this machine has {installed}")))
        } else {
            let message = format!("{wanted}, and tested {tested} of the {installed} in this machine");
            Some(Finding::new(UNMEASURED, Severity::Unmeasured, message))
        }
    }
}
