//! Drawing conclusions from result documents.

pub mod compare;
pub mod fleet;
pub mod lagging;
pub mod repeats;
mod trust;
pub mod verdict;
