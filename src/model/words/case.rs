//! Cases, their settings, and the parts of a machine.

use super::clause;
use crate::model::{CaseKey, Endpoint, LinkKind, Setting, Source, Spec, Test};
use crate::units;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::fmt::{Display, Formatter, Result};

/// `bandwidth of 64 MiB, cuda:0 to cuda:1`, or `allreduce of 1 KiB, 8 ranks`.
impl Display for CaseKey {
    fn fmt(&self, out: &mut Formatter) -> Result {
        if let Spec::CclCheck(spec) = &self.spec {
            return write!(out, "check {}, {} ranks", spec.check, self.parties.len());
        }
        let test = self.test().of_size(self.size_bytes) + &clause(", run ", self.run);
        match &self.parties[..] {
            [Endpoint::UncountedRanks] => write!(out, "{test}, an unknown number of ranks"),
            [only] => write!(out, "{test}, {only}"),
            [one, other] if self.test().is_collective() => write!(out, "{test}, {one} and {other}"),
            [from, to] => write!(out, "{test}, {from} to {to}"),
            ranks => write!(out, "{test}, {} ranks", ranks.len()),
        }
    }
}

impl Test {
    pub fn of_size(self, bytes: Option<u64>) -> String {
        format!("{self}{}", clause(" of ", bytes.map(units::size)))
    }
}

/// `nvlink x18`, or `pcie-host`.
impl Display for LinkKind {
    fn fmt(&self, out: &mut Formatter) -> Result {
        write!(out, "{}{}", self.class, clause(" x", self.lanes))
    }
}

impl Display for Source {
    fn fmt(&self, out: &mut Formatter) -> Result {
        write!(out, "{}{}", self.tool, clause(" ", self.version.as_ref()))
    }
}

/// Such as `engine copy,kernel` and `both-ways`, as a profile names them. Switches that are off are left out.
pub fn settings_in_words(settings: impl IntoIterator<Item = Setting>) -> Vec<String> {
    let mut by_name: BTreeMap<String, Vec<Setting>> = BTreeMap::new();
    for setting in settings.into_iter().filter(|setting| setting.switch() != Some(false)).unique() {
        by_name.entry(setting.axis().name().replace('_', "-")).or_default().push(setting);
    }
    let words = |(name, values): (String, Vec<Setting>)| {
        if values[0].switch().is_some() { name } else { format!("{name} {}", values.iter().join(",")) }
    };
    by_name.into_iter().map(words).collect()
}
