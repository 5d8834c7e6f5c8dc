//! Reading results and other tools' output, and comparing them.

#[path = "../common/mod.rs"]
mod common;
mod fleet;
mod folder;
mod machines;
mod pair;
mod parsers;
mod properties;
mod show;
mod tools;
