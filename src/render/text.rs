//! Small pieces of wording.

pub use crate::text::{printable, some_of};
pub use crate::units::counted;

/// `2.50×`, with more decimals where two would say little.
pub fn times(ratio: f64) -> String {
    format!("{ratio:.*}×", if ratio < 0.03 { 4 } else { 2 })
}

/// The parts that are not empty, joined.
pub fn joined<T: AsRef<str>>(parts: impl IntoIterator<Item = T>, separator: &str) -> String {
    let parts: Vec<T> = parts.into_iter().collect();
    parts.iter().map(T::as_ref).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

/// Nothing for `None`.
pub fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
