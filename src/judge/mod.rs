//! Results in; typed findings, figures and verdicts out. Nothing here words them, or has a side effect.

pub mod advice;
pub mod compare;
pub mod coverage;
mod curves;
pub mod endurance;
pub mod fleet;
pub mod lagging;
pub mod limits;
mod noise;
mod paths;
mod repeats;
mod routes;
pub mod suspects;
pub mod verdict;
