//! The result format's promises: the schema, its page, and files saved long ago.

use crate::documents::*;
use p2pbench::record::*;
use p2pbench::render::{Format, Screen, render};
use serde_json::{Value, json};
use std::fs;

const SCHEMA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/result.schema.json");

fn schema() -> Value {
    json!(schemars::schema_for!(Document))
}

#[test]
fn the_published_schema_is_that_of_the_code() {
    let current = serde_json::to_string_pretty(&schema()).unwrap() + "\n";
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        fs::write(SCHEMA, &current).unwrap();
    }
    assert!(fs::read_to_string(SCHEMA).unwrap() == current, "run UPDATE_SCHEMA=1 cargo test --test render schema");
}

#[test]
fn csv_has_a_column_for_every_setting() {
    let csv = render(&machine(0), Format::Csv, &Screen::plain());
    let columns: Vec<&str> = csv.trim().split(',').collect();
    for setting in schema()["$defs"]["Settings"]["properties"].as_object().unwrap().keys() {
        assert!(columns.contains(&setting.as_str()), "add {setting} to src/render/csv.rs");
    }
}
