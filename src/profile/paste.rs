//! A profile as it comes out of a forum post or a terminal.

use crate::text::plain;
use itertools::Itertools;
use regex::Regex;
use toml::de::DeTable;

/// Blanks code fences and shell prompts, so that every line keeps its number. No valid line of TOML is touched.
pub fn cleaned(pasted: &str) -> String {
    let fence = r"^\s*(```|~~~)\w*\s*$";
    let prompt = r"[$#%>❯] +(\S*/)?(cat|type|less|more|bat|p2pbench) ";
    let idle_prompt = r"^(.*@.*)?[$#%]\s*$";
    let foreign = Regex::new(&format!("{fence}|^[^=]*{prompt}|{idle_prompt}")).expect("the pattern is valid");
    let is_foreign = |line: &str| foreign.is_match(line) && !line.contains('"') && !is_toml(line);
    plain(pasted).lines().map(|line| if is_foreign(line) { "" } else { line }).join("\n")
}

/// A table's heading counts even when it is mistyped: dropping it would give its keys to the table above.
fn is_toml(line: &str) -> bool {
    DeTable::parse(line).is_ok() || line.trim_start().starts_with('[') && !line.contains('@')
}
