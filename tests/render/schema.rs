//! The result format's promises: the schema, its page, and files saved long ago.

use crate::common::TestEnv;
use crate::documents::*;
use crate::{assert_says, output_of};
use p2pbench::model::*;
use p2pbench::render::{Format, Screen, render};
use serde_json::{Value, json};
use std::fs;

const SCHEMA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/result.schema.json");

fn schema() -> Value {
    json!(schemars::schema_for!(wire::Document))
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
        assert!(columns.contains(&setting.as_str()), "{setting} is not an Axis");
    }
}

#[test]
#[ignore = "needs python3-jsonschema"]
fn real_results_meet_the_schema_and_a_wrong_one_does_not() {
    let env = TestEnv::default();
    env.run("latency --samples 100 --output latency.json").expect(0);
    env.run("sweep --sizes 1K --samples 3 --output sweep.json").expect(0);
    let faulty = render(&faulty(), Format::Json, &Screen::plain());
    env.write("faulty.json", &faulty);
    env.write("old.json", include_str!("format-1.json"));
    env.write("wrong.json", faulty.replace("\"corrupt\"", "\"fine\""));
    let validator = |files: &[&str]| {
        let mut command = env.program("/usr/bin/jsonschema");
        command.args(files.iter().flat_map(|file| ["--instance", file])).arg(SCHEMA);
        command
    };
    output_of(&mut validator(&["latency.json", "sweep.json", "faulty.json", "old.json"]));
    assert_says(&String::from_utf8(validator(&["wrong.json"]).output().unwrap().stderr).unwrap(), "'fine' is not");
}

/// Whether all of `old` is in `new`, which may have more fields.
fn keeps(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, old)| keeps(&new[name], old)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| keeps(new, old))
        }
        _ => new == old,
    }
}

/// The file stands for those that users have kept: never edit it.
#[test]
fn a_file_of_format_1_is_still_read_in_full() {
    let env = TestEnv::default();
    let saved = include_str!("format-1.json");
    env.write("old.json", saved);
    let again = env.run("show old.json --format json").expect(0).stdout;
    assert!(keeps(&serde_json::from_str(&again).unwrap(), &serde_json::from_str(saved).unwrap()), "{again}");
    env.run("show old.json").expect(0).says("cuda:0 → cuda:1 589 700 745 788 811 811").says("█");
}
