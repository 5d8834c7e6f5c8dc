//! Finding the bad nodes of a cluster. `Search` says what to try next and is told how it went; it runs nothing itself.

mod findings;
mod layout;
mod record;
mod search;
#[cfg(test)]
mod simulation;

pub use findings::{add_to, summary};
pub use layout::{Layout, Node, RailGpu, RailNic};
pub use search::Search;
