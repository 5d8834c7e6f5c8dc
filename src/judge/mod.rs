//! Drawing conclusions from result documents.

pub mod verdict;
