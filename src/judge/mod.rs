//! Turns results into findings, figures and verdicts. It writes no text and has no side effects.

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
pub mod slowdown;
pub mod speed;
pub mod suspects;
mod timeline;
pub mod verdict;
