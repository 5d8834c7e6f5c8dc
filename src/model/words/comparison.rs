//! What `compare` says of two results.

use super::clause;
use crate::model::*;
use crate::units;
use itertools::Itertools;
use std::fmt::{Display, Formatter, Result};

impl Display for ComparisonSummary {
    fn fmt(&self, out: &mut Formatter) -> Result {
        let judged = self.counts.iter().map(|(judgement, count)| (*count, judgement.to_string()));
        let one_sided = [(self.only_before, "only before".into()), (self.only_after, "only after".into())];
        let counts = judged.chain(one_sided).filter(|(count, _)| *count > 0);
        let counts =
            Some(counts.map(|(count, words)| format!("{count} {words}")).join(", ")).filter(|all| !all.is_empty());
        out.write_str(&counts.into_iter().chain(self.reasons.iter().map(VerdictReason::to_string)).join("; "))
    }
}

impl Display for VerdictReason {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::Slower { case, metric, before, after } => {
                write!(out, "{case} went from {} to {}", metric.text(*before), metric.text(*after))
            }
            Self::Lost { case, note } => write!(out, "{case} was{}", clause(" ", note.as_ref())),
            Self::Hardware(change) => {
                let [before, after] = [&change.before, &change.after].map(|fact| fact.as_deref().unwrap_or("absent"));
                write!(out, "{} was {before} and is {after}", change.subject)
            }
            Self::OwnVerdict { file, verdict: Verdict::Fail, summary } => write!(out, "{file} fails: {summary}"),
            Self::OwnVerdict { file, summary, .. } => write!(out, "{file}: {summary}"),
            Self::Incomplete { file } => write!(out, "{file} is incomplete"),
            Self::ModelsDiffer(sides) => {
                let [before, after] = sides.each_ref().map(|models| models.iter().join(" + "));
                write!(out, "the GPUs are of different models ({before} against {after}), so nothing is judged")
            }
            Self::NothingAlike => {
                out.write_str("no case was measured in the same way on both sides, so nothing is judged")
            }
            Self::NothingLost => out.write_str("no GPU or link was lost"),
            Self::NothingJudged => out.write_str("every change is within what noise can explain, so nothing is judged"),
            Self::Lacking { file, case } => write!(out, "{file} lacks {case}"),
            Self::Tail { case, note } => write!(out, "{case}: {note}"),
        }
    }
}

impl Display for CaseNote {
    fn fmt(&self, out: &mut Formatter) -> Result {
        match self {
            Self::MeasuredDifferently(differences) => {
                out.write_str(&differences.iter().map(difference).sorted().join("; "))
            }
            Self::Statuses { before, after, reason } => {
                write!(out, "{before} before and {after} after{}", clause(": ", reason.as_ref()))
            }
            Self::Emulated => out.write_str("its switch channels were emulated, so its time is compared with nothing"),
            Self::ModelsDiffer => out.write_str("the GPUs are of different models"),
            Self::NoRatio => out.write_str("there is no figure to divide by"),
            Self::Noise(noise) => noise.fmt(out),
            Self::LongerTail { before_p99_ns, after_p99_ns } => {
                write!(out, "p99 rose from {} to {}", units::time(*before_p99_ns), units::time(*after_p99_ns))
            }
        }
    }
}

fn difference(difference: &MethodDifference) -> String {
    let timed = |is_read| if is_read { "a read's round trip" } else { "one way" };
    let (name, absent, sides) = match difference {
        MethodDifference::Setting(sides) => {
            let axis = sides.iter().flatten().next().expect("one side has the setting").axis();
            let absent = match axis {
                Axis::Method => env!("CARGO_PKG_NAME"),
                Axis::Sharing => "ipc",
                _ => "unset",
            };
            (axis.name(), absent, sides.each_ref().map(|side| side.as_ref().map(Setting::to_string)))
        }
        MethodDifference::Route(sides) => ("route", "unset", sides.map(|side| side.map(|route| route.to_string()))),
        MethodDifference::Size(sides) => ("size", "unset", sides.map(|side| side.map(units::size))),
        MethodDifference::IsRead(sides) => ("timed", "", sides.map(|side| Some(timed(side).into()))),
    };
    let [before, after] = sides.map(|side| side.unwrap_or(absent.into()));
    format!("{name}: {before} against {after}")
}

impl Display for Noise {
    fn fmt(&self, out: &mut Formatter) -> Result {
        out.write_str(match self {
            Self::CpuCore => "a CPU core's figure depends on where the system runs it, by up to a factor of 2",
            Self::ContendedShare => "concurrent transfers share unevenly, by up to a factor of 2",
            Self::SampleSpread => "within the spread of the samples",
            Self::ClockTick => "within one tick of the clock",
            Self::ShortOperation => "an operation this short varies as much between runs",
            Self::HostMemoryTraffic => "the samples show other traffic in host memory",
        })
    }
}
