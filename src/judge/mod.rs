//! Drawing conclusions from result documents.

pub mod compare;
pub mod fleet;
pub mod repeats;
pub mod lagging;
pub mod verdict;
