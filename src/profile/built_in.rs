//! The profiles under `profiles/`.

use super::ProfileText;

macro_rules! embedded {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../profiles/", $name, ".toml")))),*]
    };
}

const PROFILES: &[(&str, &str)] = embedded![
    "quick",
    "acceptance",
    "llm-inference",
    "latency-deep",
    "burn-in",
    "nvbandwidth",
    "8xa100",
    "8xh100",
    "8xmi300x"
];

pub fn names() -> impl Iterator<Item = &'static str> {
    PROFILES.iter().map(|&(name, _)| name)
}

pub fn named(name: &str) -> Option<ProfileText> {
    let found = PROFILES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|&(name, text)| ProfileText { name: name.into(), text: text.into(), file: None })
}

/// Each name, with the question that opens its file.
pub fn questions() -> impl Iterator<Item = (&'static str, &'static str)> {
    PROFILES.iter().map(|&(name, text)| (name, text.lines().next().unwrap_or_default().trim_start_matches("# ")))
}
