use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// The text of a file, or of every Rust file in a folder.
fn source(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|end| end == "rs") => fs::read_to_string(path).unwrap(),
        Err(_) => String::new(),
    }
}

/// The source of each top-level module, by its name.
fn modules() -> BTreeMap<String, String> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.map(|path| (path.file_stem().unwrap().to_str().unwrap().into(), source(&path))).collect()
}

/// A path in backquotes is only a mention in a comment.
#[test]
fn no_top_level_modules_depend_on_each_other_in_a_circle() {
    let modules = modules();
    let path = Regex::new(r"[^`]\bcrate::(\w+|\{[^;]*)").unwrap();
    let used = |(name, text): (&String, &String)| {
        let words = path.find_iter(text).flat_map(|found| found.as_str().split(|c: char| "{}:, \n".contains(c)));
        (name.clone(), words.filter(|word| word != name && modules.contains_key(*word)).map(String::from).collect())
    };
    let mut left: BTreeMap<String, BTreeSet<String>> = modules.iter().map(used).collect();
    assert!(left["cli"].contains("command") && left["command"].contains("run"), "{left:#?}");
    while let Some(lowest) = left.iter().find(|(_, needs)| needs.is_empty()).map(|(name, _)| name.clone()) {
        left.remove(&lowest);
        left.values_mut().for_each(|needs| _ = needs.remove(&lowest));
    }
    assert!(left.is_empty(), "these are in a circle, or depend on one: {left:#?}");
}

/// Cargo.toml denies it everywhere else.
#[test]
fn only_the_backend_allows_unsafe_code() {
    let allowing = modules().into_iter().filter(|(_, text)| text.contains("unsafe_code"));
    assert_eq!(allowing.map(|(name, _)| name).collect::<Vec<_>>(), ["backend"]);
}
