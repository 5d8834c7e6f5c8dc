//! Drawing conclusions from result documents.

pub mod advice;
pub mod compare;
mod drift;
pub mod endurance;
pub mod fleet;
pub mod lagging;
pub mod limits;
pub mod repeats;
mod routes;
mod trust;
pub mod verdict;
