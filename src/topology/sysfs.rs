//! Attributes of sysfs. Any may be absent or forbidden, as in a container, so all are optional.

use std::fs;
use std::path::{Path, PathBuf};
use std::str::FromStr;

pub fn text(path: impl AsRef<Path>) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

pub fn number<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    text(path)?.parse().ok()
}

pub fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

/// A folder's entries whose names `parse` accepts, in the order of what it makes of them.
pub fn entries<T: Ord>(folder: impl AsRef<Path>, parse: impl Fn(&str) -> Option<T>) -> Vec<(T, PathBuf)> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut entries: Vec<_> =
        listing.filter_map(|entry| Some((parse(entry.file_name().to_str()?)?, entry.path()))).collect();
    entries.sort();
    entries
}

pub fn numbered(folder: impl AsRef<Path>) -> Vec<(u64, PathBuf)> {
    entries(folder, |name| name.parse().ok())
}

/// Follows a link into the top-level folder `top` of the tree at `root`, so that one in a captured tree never leads
/// to this machine. What is not a link is its own target.
pub fn follow(root: &Path, link: &Path, top: &str) -> PathBuf {
    let Ok(target) = fs::read_link(link) else { return link.into() };
    let parts: Vec<_> = target.iter().collect();
    let start = parts.iter().rposition(|part| *part == top).unwrap_or(parts.len());
    root.join(parts[start..].iter().collect::<PathBuf>())
}
