//! Reading results and other tools' output, and comparing them.

#[path = "../common/mod.rs"]
mod common;
mod cuts;
mod fleet;
mod folder;
mod machines;
mod nccl_json;
mod pair;
mod parsers;
mod posted;
mod properties;
mod runs;
mod show;
mod tags;
mod tools;
