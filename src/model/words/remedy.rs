//! What to set for NCCL or RCCL.

use super::advice::gains_in_words;
use crate::model::*;
use itertools::Itertools;
use std::fmt::{Display, Formatter, Result};

/// As it would be typed before a command.
pub fn assignments<'a>(variables: impl IntoIterator<Item = (&'a String, &'a String)>) -> String {
    variables.into_iter().map(|(name, value)| format!("{name}={}", shell_words::quote(value))).join(" ")
}

/// For the end of a verdict's line.
impl Display for Remedy {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let library = self.vendor.library();
        match (&self.setting, self.tried.len()) {
            (Some(setting), 0) => write!(out, "set {} for now (not tried with {library})", assignments(setting)),
            (Some(setting), _) => write!(out, "{library} ran again and was right with {}", assignments(setting)),
            (None, 0) if !self.untried.is_empty() => {
                let imex = if self.across_nodes { "see that IMEX runs and has a channel, or " } else { "" };
                write!(
                    out,
                    "no setting was tried; {imex}try in turn {}",
                    self.untried.iter().map(assignments).join(", ")
                )
            }
            (None, 0) => write!(out, "{library} did not fail a second time, so no setting could be tried"),
            (None, tried) => write!(out, "{library} failed under all {tried} settings that were tried"),
        }
    }
}

impl Remedy {
    pub(super) fn wording(&self) -> Wording {
        let failed = self.tried.iter().filter(|&setting| Some(setting) != self.setting.as_ref());
        let mut message = self.to_string();
        if let Some(failed) = Some(failed.map(assignments).join(", ")).filter(|all| !all.is_empty()) {
            message += &format!("; did not help: {failed}");
        }
        if !self.broken_pairs.is_empty() {
            let pairs = self.broken_pairs.iter().map(|pair| pair.iter().join(" with ")).join(", ");
            message += &format!("; in other programs, such as llama.cpp, do not pair {pairs}");
        }
        Wording { message, advice: self.setting.as_ref().map(|setting| format!("export {}", assignments(setting))) }
    }
}

impl LibrarySpeed {
    pub(super) fn wording(&self) -> Wording {
        let library = self.vendor.library();
        let level = |LevelSpeed { level, gains }: &LevelSpeed| match &gains[..] {
            [] => format!("at {P2P_LEVEL}={level} it fails"),
            gains => format!("at {P2P_LEVEL}={level}, {} times its default speed", gains_in_words(gains)),
        };
        let message = match (&self.levels[..], &self.best) {
            ([], _) => format!("{library} did not run, so no setting of it was tried"),
            (levels, None) => format!("{library}'s default is as good as any: {}", levels.iter().map(level).join("; ")),
            (levels, Some(_)) => format!("{library} can be faster: {}", levels.iter().map(level).join("; ")),
        };
        Wording { message, advice: self.best.as_ref().map(|level| format!("export {P2P_LEVEL}={level}")) }
    }
}
