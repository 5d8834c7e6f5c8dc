//! Results in; typed findings, figures and verdicts out. Nothing here words them, or has a side effect.

pub mod advice;
pub mod allowances;
mod case_totals;
pub mod cluster;
pub mod compare;
pub mod coverage;
mod culprits;
mod curves;
pub mod endurance;
pub mod fleet;
pub mod headline;
pub mod health;
pub mod limits;
mod noise;
mod nominal;
mod paths;
pub mod remedy;
mod repeats;
mod routes;
mod sharing;
pub mod speed;
pub mod steadiness;
pub mod suspects;
mod timeline;
pub mod verdict;
