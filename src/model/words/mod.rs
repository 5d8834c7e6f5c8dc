//! The sentences for everything in the model. They are only ever printed or saved, and never read back to decide.

mod advice;
mod case;
mod cluster;
mod comparison;
mod coverage;
mod curve;
mod finding;
mod fleet;
mod headline;
mod health;
mod limit;
mod remedy;
mod summary;

pub use case::settings_in_words;
pub use remedy::assignments;

use std::fmt::Display;

/// `prefix` and the value, or nothing.
fn clause(prefix: &str, value: Option<impl Display>) -> String {
    value.map(|value| format!("{prefix}{value}")).unwrap_or_default()
}
